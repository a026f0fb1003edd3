"""The advantage view: one group of rollouts, with the numbers that the update used."""

from typing import Any

import gradio as gr
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from agents.credit.advantages import ESTIMATORS
from agents.errors import require
from agents.markup import escape
from agents.training.run import GroupRecord, Run
from playground.ui.common import EVENT, chart_clicks, clickable, friendly_errors, page_value, picklist
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, Rows, styled
from playground.ui.navigation import Navigation, address
from playground.ui.train import group_steps
from playground.ui.train.tree_figure import tree
from playground.workspace import Workspace

_LABELLED_STEPS = 12
_BASELINES = {
    "loo": "leave-one-out baseline",
    "feedback": "leave-one-out baseline",
    "ppo": "value head's mean",
    "measured": "first own step's baseline",
}
_ABOUT = (
    '<p class="note">Click a point of the curve for its groups. A group is the K '
    "rollouts of one task. An <b>advantage</b> says how much "
    "better a step did than its <b>baseline</b>: with <b>leave-one-out</b>, the mean return of the other rollouts. A "
    "<b>ratio</b> is a token's new probability over its old one; outside the shaded range it stops being pushed.</p>"
)


class GroupView:
    """A choice's value names its run and iteration too, so that a change of those redraws."""

    def __init__(self, workspace: Workspace) -> None:
        self._jobs, self._library = workspace.jobs, workspace.library
        gr.HTML(_ABOUT)
        with gr.Row():
            self.iteration = picklist("Iteration", min_width=110)
            self._group = picklist("Group", scale=4)
        self._tree = gr.Plot(show_label=False, elem_id="tree-chart", visible=False)
        self._chart = gr.Plot(show_label=False, elem_id="group-chart")
        self._rollouts = clickable(elem_id="rollouts")

    def connect(self, navigation: Navigation, fold: gr.Accordion) -> None:
        """`fold` holds this view. Call it outside of that, since a click on a curve must be heard while it is shut."""
        self._fold, self._target = fold, navigation.target
        clicks = chart_clicks()
        self._point_has_groups = page_value()
        outputs = [self.iteration, fold, navigation.target, self._point_has_groups]
        went = clicks.click(self._go_to_point, self._group, outputs, **EVENT)
        navigation.go_on(
            [self._rollouts.click], lambda values, event: self._keep(values[self._group], int(event.pick)), self._group
        )
        shown = [self._group, self._tree, self._chart, self._rollouts]
        triggers = [self.iteration.change, fold.expand, self._group.input]
        gr.on(triggers, self._show, [self.iteration, self._group], shown, trigger_mode="always_last", **EVENT)
        drawn = went.then(self._show, [self.iteration, self._group], shown, **EVENT)
        # Any earlier, the page is too short to scroll that far.
        drawn.then(None, self._point_has_groups, js="hasGroups => { if (hasGroups) agileRevealGroups(); }")

    def _go_to_point(self, group: str | None, event: gr.EventData) -> Any:
        with friendly_errors():
            if event.chart == "group-chart":
                return {self._target: self._keep(group, int(event.y)), self._point_has_groups: ""}
            run, iteration = self._jobs.get(event.run), round(float(event.x))
            kept = with_groups(run, run.metrics())
            numbers = [row["iteration"] for row in kept]
            others = f" These have: {', '.join(map(str, numbers))}." * (0 < len(numbers) < 10)
            require(iteration in numbers, f"That point has no groups.{others}")
            return {
                self.iteration: self.offer(run.folder.name, kept, None, iteration),
                self._fold: gr.update(open=True),
                self._point_has_groups: "yes",
            }
        return {self._point_has_groups: ""}

    def _keep(self, group: str | None, rollout: int) -> str:
        """The address at which a copy of that rollout is under the microscope."""
        if not (found := self._open(group, 2)):
            return ""
        return address("microscope", self._library.keep_rollout(found[0], found[1][0], found[1][1], rollout - 1))

    def offer(self, run: str, rows: Rows, chosen: str | None, wanted: int | None = None) -> Any:
        """An update of the list of iterations. The one that the person is looking at stays."""
        choices = {f"{run}/{row['iteration']}": str(row["iteration"]) for row in rows}
        value: dict[str, Any] = {} if chosen in choices else {"value": next(iter(choices), None)}
        value |= {"value": f"{run}/{wanted}"} if wanted else {}
        return gr.update(choices=[(label, key) for key, label in choices.items()], **value)

    def _open(self, choice: str | None, numbers: int) -> tuple[Run, list[int]] | None:
        name, *parts = (choice or "").split("/")
        if len(parts) != numbers or not all(part.isdecimal() for part in parts):
            return None
        return self._jobs.get(name), list(map(int, parts))

    def _show(self, iteration: str | None, chosen: str | None) -> tuple[Any, ...]:
        """In another iteration, the first group whose outcomes differ."""
        with friendly_errors():
            if found := self._open(iteration, 1):
                groups = found[0].groups(found[1][0])
                labels = (
                    f"{each.goal[:70]} ({'outcomes differ' if _differ(each) else 'no signal'})" for each in groups
                )
                choices = [(f"{at + 1}. {label}", f"{iteration}/{at}") for at, label in enumerate(labels)]
                if chosen not in [key for _, key in choices]:
                    chosen = choices[groups.index(max(groups, key=_differ))][1]
                return gr.update(choices=choices, value=chosen), *self._draw(chosen)
        return gr.update(choices=[], value=None), *self._draw(None)

    def _draw(self, choice: str | None) -> tuple[Any, go.Figure | None, str]:
        with friendly_errors():
            if found := self._open(choice, 2):
                run, (iteration, number) = found
                for group in run.groups(iteration)[number:][:1]:
                    chart = figure(group, run.settings.loop.clip, run.settings.advantage.method)
                    drawn = gr.update(visible=bool(group.tree_values), value=tree(group) if group.tree_values else None)
                    return drawn, chart, group_steps.steps(group, run.settings)
        return gr.update(visible=False), None, ""


def with_groups(run: Run, rows: Rows) -> Rows:
    """Imitation has none, and the recording keeps a few."""
    return [row for row in rows if run.file("groups", row["iteration"]).exists()]


def _differ(group: GroupRecord) -> bool:
    return len(set(group.training_scores or group.scores)) > 1


def figure(group: GroupRecord, clip: float, method: str) -> go.Figure:
    titles = ("Return and baseline", "Advantage of each step", "Ratios, last update")
    chart = make_subplots(
        1, 3, shared_yaxes=True, column_widths=[0.25, 0.48, 0.27], subplot_titles=titles, horizontal_spacing=0.03
    )
    baseline = "group mean" if method in ESTIMATORS else "baseline"
    rollouts = list(range(1, len(group.returns) + 1))
    chart.add_bar(
        name="return", x=group.returns, y=rollouts, orientation="h", marker_color=BLUE, opacity=0.7, row=1, col=1
    )
    chart.add_scatter(
        name=_BASELINES.get(method, baseline),
        x=group.baselines,
        y=rollouts,
        mode="markers",
        marker={"color": VIOLET, "symbol": "diamond", "size": 11},
        row=1,
        col=1,
    )
    longest = max(map(len, group.advantages))
    largest = max((abs(value) for row in group.advantages for value in row), default=0) or 1
    chart.add_heatmap(
        name="advantage",
        z=[[*row, *[None] * (longest - len(row))] for row in group.advantages],
        x=list(range(1, longest + 1)),
        y=rollouts,
        text=[[*(f"{value:+z.2f}" for value in row), *[""] * (longest - len(row))] for row in group.advantages],
        hovertext=[
            [f"{escape(action)}<br>{value:+z.3f}" for action, value in zip(*rows, strict=True)]
            for rows in zip(group.actions, group.advantages, strict=True)
        ],
        hovertemplate="%{hovertext}<extra></extra>",
        hoverongaps=False,
        texttemplate="%{text}" if longest <= _LABELLED_STEPS else "",
        textfont={"size": 11, "color": "#111"},
        colorscale=[[0, DOWN], [0.5, "#d9dce1"], [1, UP]],
        zmin=-largest,
        zmax=largest,
        showscale=False,
        xgap=2,
        ygap=2,
        row=1,
        col=2,
    )
    dots = [(ratio, number) for number, row in zip(rollouts, group.ratios, strict=True) for ratio in row]
    x, y = [ratio for ratio, _ in dots], [number for _, number in dots]
    chart.add_scatter(name="ratio", x=x, y=y, mode="markers", marker={"color": GREY, "opacity": 0.7}, row=1, col=3)
    chart.add_vrect(
        1 - clip, 1 + clip, fillcolor=UP, opacity=0.15, line_width=0, row=1, col=3, exclude_empty_subplots=False
    )
    for number in (number for number, row in zip(rollouts, group.ratios, strict=True) if not row):
        chart.add_annotation(x=1, y=number, text="not trained on", showarrow=False, font_size=10, row=1, col=3)
    chart.update_xaxes(
        range=[min([1 - 2 * clip, *x]) - 0.02, max([1 + 2 * clip, *x]) + 0.02], title="ratio", row=1, col=3
    )
    chart.update_xaxes(title="step", dtick=max(1, longest // 10), row=1, col=2)
    styled(chart, 150 + 28 * len(rollouts)).update_layout(legend={"y": -0.22, "yanchor": "top"})
    chart.update_yaxes(range=[len(rollouts) + 0.5, 0.5], dtick=1, showgrid=False)
    return chart.update_yaxes(title="rollout", row=1, col=1)

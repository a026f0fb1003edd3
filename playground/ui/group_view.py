"""The advantage view: one group of rollouts, with the numbers that the update used."""

from typing import Any

import gradio as gr
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from agents.credit.advantages import ESTIMATORS
from agents.credit.plugins import short_name
from agents.errors import require
from agents.markup import escape
from agents.training.run import GroupRecord, Run
from playground.ui.common import EVENT, Values, chart_clicks, clickable, friendly_errors
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, Rows, styled
from playground.ui.microscope.tab import MicroscopeTab
from playground.ui.tree_figure import tree
from playground.workspace import Workspace

_LABELLED_STEPS = 12
_ABOUT = (
    '<h3>One group</h3><p class="note">Click a point in a chart above for its groups. A group is the K '
    "rollouts of one task. An <b>advantage</b> says how much "
    "better a step did than its <b>baseline</b>: with <b>leave-one-out</b>, the mean return of the other rollouts. A "
    "<b>ratio</b> is a token's new probability over its old one; outside the shaded range it stops being pushed.</p>"
)


class GroupView:
    """A choice's value names its run and iteration too, so that a change of those redraws."""

    def __init__(self, workspace: Workspace) -> None:
        self._jobs, self._library = workspace.jobs, workspace.library
        gr.HTML(_ABOUT, padding=False, elem_id="groups")
        with gr.Row():
            self.iteration = gr.Dropdown([], label="Iteration", allow_custom_value=True, min_width=110)
            self._group = gr.Dropdown([], label="Group", allow_custom_value=True, scale=4)
        self._tree = gr.Plot(show_label=False, elem_id="tree-chart", visible=False)
        self._chart = gr.Plot(show_label=False, elem_id="group-chart")
        self._rollouts = clickable(elem_id="rollouts")
        self._clicks = chart_clicks()

    def connect(self, microscope: MicroscopeTab) -> None:
        self._clicks.click(self._go_to_point, None, self.iteration, **EVENT)
        microscope.opens([self._rollouts.click, self._clicks.click], self._keep_rollout, self._group)
        self.iteration.change(self._list_groups, self.iteration, self._group, **EVENT)
        self._group.change(self._draw, self._group, [self._tree, self._chart, self._rollouts], **EVENT)

    def _go_to_point(self, event: gr.EventData) -> Any:
        with friendly_errors():
            if event.chart != "group-chart" and event.run:
                run, iteration = self._jobs.get(event.run), round(float(event.x))
                kept = with_groups(run, run.metrics())
                numbers = [row["iteration"] for row in kept]
                others = f" These have: {', '.join(map(str, numbers))}." * (0 < len(numbers) < 10)
                require(iteration in numbers, f"That point has no groups.{others}")
                return self.offer(run.folder.name, kept, None, iteration)
        return gr.skip()

    def _keep_rollout(self, values: Values, event: gr.EventData) -> int | None:
        by_button = event.target is self._rollouts
        if (by_button or event.chart == "group-chart") and (found := self._open(values[self._group], 2)):
            run, (iteration, group) = found
            return self._library.keep_rollout(run, iteration, group, int(event.pick if by_button else event.y) - 1)
        return None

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

    def _list_groups(self, choice: str | None) -> Any:
        with friendly_errors():
            if found := self._open(choice, 1):
                groups = found[0].groups(found[1][0])
                choices = [
                    (
                        f"{number + 1}. {group.goal[:70]} ({'outcomes differ' if _differ(group) else 'no signal'})",
                        f"{choice}/{number}",
                    )
                    for number, group in enumerate(groups)
                ]
                return gr.update(choices=choices, value=choices[groups.index(max(groups, key=_differ))][1])
        return gr.update(choices=[], value=None)

    def _draw(self, choice: str | None) -> tuple[Any, go.Figure | None, str]:
        with friendly_errors():
            if found := self._open(choice, 2):
                run, (iteration, number) = found
                for group in run.groups(iteration)[number:][:1]:
                    chart = figure(group, run.settings.loop.clip, run.settings.advantage.method)
                    drawn = gr.update(visible=bool(group.tree_values), value=tree(group) if group.tree_values else None)
                    return drawn, chart, _functions(run) + _buttons(group)
        return gr.update(visible=False), None, ""


def with_groups(run: Run, rows: Rows) -> Rows:
    """Imitation has none, and the recording keeps a few."""
    return [row for row in rows if run.file("groups", row["iteration"]).exists()]


def _functions(run: Run) -> str:
    """Which of the user's own functions gave these numbers."""
    labels = {"estimators": "Advantages by", "rewards": "Returns by the training reward"}
    named = [
        f"{labels[kind]} <code>{escape(short_name(name))}</code>." for kind, name in run.settings.functions.items()
    ]
    return f'<p class="note">{" ".join(named)}</p>' if named else ""


def _buttons(group: GroupRecord) -> str:
    buttons = "".join(
        f'<button data-pick="{number}">Rollout {number}: score {score:.2f}</button>'
        for number, score in enumerate(group.scores, 1)
    )
    return f'<div class="commands"><span class="note">Open in the microscope:</span>{buttons}</div>'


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
        name={"loo": "leave-one-out baseline", "ppo": "value head's mean", "measured": "first own step's baseline"}.get(
            method, baseline
        ),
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

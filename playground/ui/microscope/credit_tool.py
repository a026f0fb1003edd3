"""Measure what each step did to the chance of success, and set it beside each method's credit."""

import math
from typing import Any

import gradio as gr
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from agents.markup import escape
from agents.microscope.credit_check import GROUP, METHOD_LABELS
from playground.ui.common import Values, note, whole_number
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, styled
from playground.ui.labels import player_label
from playground.ui.microscope.tool import Action, View, experiment_events, step_name
from playground.ui.watch import Watch, duration
from playground.workspace.episodes import Stored
from playground.workspace.microscope_jobs import Conditions, CreditCheck, MicroscopeJobs, credit_key, last_check

_ABOUT = note(
    "Was that step really the good one? This plays on many times from before it and from after it. The difference in "
    "wins is what the step did to the chance of success."
)
_SPARE_STEPS = 2
_VERDICTS = {"helped": (UP, "triangle-up"), "hurt": (DOWN, "triangle-down"), "inconclusive": (GREY, "circle-open")}
_LEGEND = {"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top", "font_size": 11}
_FIRST_SHOWN = {"efca_weight": (BLUE, "square"), "loo_efca": (VIOLET, "diamond"), "gigpo_step": ("#e69f00", "x")}


class CreditTool:
    def __init__(self, microscope_jobs: MicroscopeJobs) -> None:
        self._microscope_jobs = microscope_jobs
        with gr.Row():
            self._scope = gr.Dropdown([("Every step", "all"), ("This step", "one")], label="Check", min_width=120)
            self._rollouts = gr.Number(32, label="Rollouts from each point", precision=0, min_width=120)
            self._within = gr.Number(label="Step limit", precision=0, min_width=120)
        self._watch = Watch(microscope_jobs.workspace.experiments, "Check the credit")
        self._chart = gr.Plot(show_label=False, visible=False, elem_id="check-chart")
        self._table = gr.HTML(_ABOUT, elem_id="checked")
        self.inputs: list[Any] = [self._scope, self._rollouts, self._within]
        self.outputs = [self._within, *self._watch.outputs, self._chart, self._table]

    def events(self) -> list[tuple[list[Any], Action | None]]:
        def start(view: View) -> None:
            rollouts, within = (whole_number(view.values, control) for control in (self._rollouts, self._within))
            self._microscope_jobs.check(view.stored, view.player, rollouts, within, self._steps(view))

        events = experiment_events(self._watch, start, lambda view: credit_key(view.stored))
        return [*events, ([self._scope.input, self._rollouts.change], None)]

    def _steps(self, view: View) -> list[int] | None:
        return [view.step] if view.values[self._scope] == "one" else None

    def for_step(self, view: View) -> Values:
        return {}

    def for_episode(self, view: View) -> Values:
        """With many steps to spare, nearly every rollout wins, and no step matters."""
        episode = view.stored.episode
        return {self._within: min(episode.settings.max_steps, len(episode.moves) + _SPARE_STEPS)}

    def draw(self, view: View, ticked: bool) -> Values:
        stored, key = view.stored, credit_key(view.stored)
        idle, ready = "Only an episode that was won or lost can be checked.", False
        if stored.origin and stored.origin.kind == "import":
            idle = "An imported transcript has no world behind it, so it cannot be played again."
        elif ready := stored.episode.ending not in (None, "ungraded"):
            seconds = self._microscope_jobs.seconds_to_check(
                stored, view.player, view.values[self._rollouts] or 0, self._steps(view)
            )
            idle = f"It should take about {duration(seconds)}." + " The noisy expert is quicker." * (seconds > 20)
        updates, running = self._watch.draw(key, ticked, idle, ready)
        if ticked and running:
            return updates
        found = last_check(self._microscope_jobs.workspace, stored, view.sliders)
        chart = gr.update(value=found and figure(stored, found), visible=found is not None)
        return updates | {self._chart: chart, self._table: table(stored, found) if found else _ABOUT}


def figure(stored: Stored, found: CreditCheck) -> go.Figure:
    chart = make_subplots(2, 1, shared_xaxes=True, vertical_spacing=0.06, row_heights=[0.58, 0.42])
    for verdict, (colour, symbol) in _VERDICTS.items():
        steps = [step for step in found.steps if step.verdict == verdict]
        bars = {
            "array": [step.interval[1] - step.change for step in steps],
            "arrayminus": [step.change - step.interval[0] for step in steps],
            "thickness": 1.2,
        }
        chart.add_scatter(
            name=verdict,
            x=[step.step for step in steps],
            y=[step.change for step in steps],
            error_y=bars,
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 11},
            hovertext=[escape(step.action) for step in steps],
        )
    x = [step.step for step in found.steps]
    for method in found.steps[0].methods:
        colour, symbol = _FIRST_SHOWN.get(method, ("", "circle"))
        look = {
            "marker": {"color": colour or None, "symbol": symbol},
            "line_width": 1,
            "visible": bool(colour) or "legendonly",
        }
        y = [step.methods[method] for step in found.steps]
        chart.add_scatter(name=METHOD_LABELS[method], x=x, y=y, mode="lines+markers", row=2, col=1, **look)
    ticks = x[:: 1 + len(x) // 25]
    names = ["advice" if stored.episode.steps[at].advice else step_name(stored, at).partition(".")[0] for at in ticks]
    chart.update_xaxes(tickvals=ticks, ticktext=names, range=[x[0] - 0.6, x[-1] + 0.6], showgrid=False, zeroline=False)
    chart.update_layout(yaxis={"title": "measured change", "tickformat": ".0%"}, yaxis2_title="credit")
    return styled(chart, 320).update_layout(legend=_LEGEND, margin={"t": 10, "b": 25})


def table(stored: Stored, found: CreditCheck) -> str:
    methods = list(found.steps[0].methods)
    names = ("Step", "Chance", "Change, 95% interval", "Verdict", *map(METHOD_LABELS.get, methods))
    head = "".join(f"<th>{name}</th>" for name in names)
    rows = "".join(
        f'<tr><td title="{escape(step.action)}">{escape(step_name(stored, step.step))}</td>'
        f"<td>{step.before:.0%} → {step.after:.0%}</td>"
        f"<td>{step.change:+.0%} ({step.interval[0]:+.0%} to {step.interval[1]:+.0%})</td>"
        f'<td class="verdict {step.verdict}">{step.verdict}</td>'
        f"{''.join(_credit_cell(step.methods[method]) for method in methods)}</tr>"
        for step in found.steps
    )
    others = "".join(
        f" “{escape(step_name(stored, int(at)))}” was checked again: {_conditions(stored, each)}."
        for at, each in found.exceptions.items()
    )
    return (
        note(
            f"{_conditions(stored, found)}.{others} An "
            f"<b>advantage</b> is how much better a method finds the step than {GROUP - 1} other rollouts of the task."
        )
        + f'<div class="scroll"><table class="entries figures"><tr>{head}</tr>{rows}</table></div>'
    )


def _credit_cell(value: float) -> str:
    if math.isnan(value):
        return "<td>check again</td>"
    return f"<td>{value:+.2f}</td>"


def _conditions(stored: Stored, used: Conditions) -> str:
    who = escape(player_label(used.player, stored.episode.settings))
    return f"{used.rollouts} rollouts from each point, by <b>{who}</b>, to win within {used.within} steps"

"""The Compare tab: two agents on the same held-out tasks."""

import functools
from collections.abc import Sequence
from typing import Any

import gradio as gr

from agents.agile.players import NOISY
from agents.microscope.comparison import Side
from agents.registry import installed
from agents.validation import parse
from agents.worlds import WORLDS
from playground.ui import episode_html
from playground.ui.common import EVENT, Values, clickable, escape, friendly_errors
from playground.ui.labels import WEIGHTS, adapter_label
from playground.ui.microscope.tab import MicroscopeTab
from playground.ui.watch import Watch
from playground.workspace.comparisons import Compared, Contender, Plan, start_comparison
from playground.workspace.microscope_jobs import MicroscopeJobs

_FIRST = Plan(Contender(), Contender(NOISY))
_EMPTY = (
    '<p class="note">Choose two agents and press Compare. Both play the same held-out tasks on the same seeds, so the '
    "difference is taken task by task.</p>"
)


class CompareTab:
    def __init__(self, microscope_jobs: MicroscopeJobs, name: gr.Textbox, plugins: Sequence[str]) -> None:
        self._microscope_jobs, self._workspace, self._name = microscope_jobs, microscope_jobs.workspace, name
        self._restored = gr.State(False)
        with gr.Row():
            with gr.Column(scale=2, min_width=420):
                names = dict.fromkeys((*WORLDS, *plugins, *installed("worlds")))
                worlds = [(world.rpartition(":")[2], world) for world in names if world != "own"]
                with gr.Group(), gr.Row():
                    self._fields: dict[str, Any] = {
                        "world": gr.Dropdown(worlds, value=_FIRST.world, label="Tasks of", min_width=200),
                        "where": gr.Textbox(
                            label="Filters", placeholder="size=large kind=heat", max_lines=1, min_width=200
                        ),
                        "tasks": gr.Number(_FIRST.tasks, label="How many", precision=0, min_width=200),
                        "max_steps": gr.Number(_FIRST.max_steps, label="Most steps", precision=0, min_width=200),
                    }
                with gr.Row():
                    self._sides = {"first": self._side("A", _FIRST.first), "second": self._side("B", _FIRST.second)}
            with gr.Column(scale=3, min_width=560):
                self._watch = Watch(self._workspace.experiments, "Compare")
                self._result = gr.HTML(_EMPTY, padding=False, elem_id="compared")
                self._task = gr.Dropdown([], label="Tasks on which they differ", visible=False, allow_custom_value=True)
                self._pair = clickable(elem_id="pair")

    def _side(self, name: str, first: Contender) -> dict[str, Any]:
        with gr.Column(min_width=190), gr.Group():
            side: dict[str, Any] = {
                "player": gr.Dropdown(episode_html.players(self._workspace), value=first.player, label=f"Agent {name}"),
                "mode": gr.Dropdown(
                    [("Choose", "choose"), ("Write", "write")], value=first.mode, label=f"{name} acts by"
                ),
                "advice_limit": gr.Number(first.advice_limit, label=f"Questions {name} may ask", precision=0),
            }
            with gr.Accordion(f"More for {name}", open=False):
                side["temperature"] = gr.Number(first.temperature, label=f"{name}'s temperature", step=0.1)
                side["quantization"] = gr.Dropdown(WEIGHTS, value=first.quantization, label=f"{name}'s weights")
                side["model"] = gr.Textbox(label=f"{name}'s base model", placeholder="The adapter's", max_lines=1)
        return side

    def connect(self, tab: gr.Tab, microscope: MicroscopeTab) -> None:
        form = {*self._fields.values(), *(control for side in self._sides.values() for control in side.values())}
        inputs = {self._name, self._restored, *form}
        outputs = [*self._watch.outputs, self._result, self._task, self._pair, self._restored, *form]
        tab.select(self._come_back, inputs, outputs, **EVENT)
        self._watch.start.click(self._start, inputs, outputs, **EVENT)
        self._watch.cancel.click(self._cancel, inputs, outputs, **EVENT)
        self._watch.timer.tick(functools.partial(self._draw, ticked=True), inputs, outputs, **EVENT)
        self._task.input(self._show_pair, self._task, self._pair, **EVENT)
        microscope.opens([self._pair.click], lambda _, event: int(event.pick))

    def _key(self, values: Values) -> str:
        return f"comparison/{values[self._name]}"

    def _start(self, values: Values) -> Values:
        with friendly_errors():
            plan = {name: values[control] for name, control in self._fields.items() if values[control] is not None}
            for key, side in self._sides.items():
                plan[key] = {name: values[control] for name, control in side.items() if values[control] is not None}
            start_comparison(self._microscope_jobs, self._key(values), parse(Plan, plan))
        return self._draw(values)

    def _cancel(self, values: Values) -> Values:
        self._watch.stop(self._key(values))
        return self._draw(values)

    def _come_back(self, values: Values) -> Values:
        """After a refresh, the form shows the comparison that was last made."""
        updates: Values = {
            side["player"]: gr.update(choices=episode_html.players(self._workspace)) for side in self._sides.values()
        }
        found = self._workspace.experiments.finding(self._key(values), Compared)
        if found and not values[self._restored]:
            for record, controls in (
                (found.plan, self._fields),
                *((getattr(found.plan, k), s) for k, s in self._sides.items()),
            ):
                for name, control in controls.items():
                    updates[control] = updates.get(control, gr.update()) | {"value": getattr(record, name)}
        return updates | {self._restored: True} | self._draw(values)

    def _draw(self, values: Values, ticked: bool = False) -> Values:
        updates, running = self._watch.draw(self._key(values), ticked)
        if running or not (found := self._workspace.experiments.finding(self._key(values), Compared)):
            return updates
        choices = []
        for ids in found.pairs:
            a, b = (self._workspace.episodes.get(id).episode for id in ids)
            label = f"{a.task.goal[:70]} (A {a.total_score:.2f}, B {b.total_score:.2f}; #{ids[0]})"
            choices.append((label, " ".join(map(str, ids))))
        first = choices[0][1] if choices else None
        return updates | {
            self._result: _report(found),
            self._task: gr.update(choices=choices, value=first, visible=bool(choices)),
            self._pair: self._show_pair(first),
        }

    def _show_pair(self, choice: str | None) -> str:
        with friendly_errors():
            ids = [int(id) for id in (choice or "").split() if id.isdecimal()]
            columns = [
                (f"Agent {name}", self._workspace.episodes.get(id), 0) for name, id in zip("AB", ids, strict=False)
            ]
            return episode_html.side_by_side(self._workspace, columns)
        return ""


def _name(contender: Contender) -> str:
    if script := episode_html.SCRIPT_NAMES.get(contender.player):
        return script
    adapter = "no adapter" if contender.player == "none" else adapter_label(contender.player)
    return escape(f"{contender.model} {adapter}, {contender.mode} mode".strip())


def _report(found: Compared) -> str:
    def figures(side: Side) -> dict[str, str]:
        summary = side.summary
        return {
            "Success": f"{summary.success:.0%} ({summary.interval[0]:.0%} to {summary.interval[1]:.0%})",
            "Total score": f"{summary.total_score:.3f}",
            **{
                f"Wins, {escape(kind)}": f"{each['wins']} of {each['episodes']}"
                for kind, each in summary.by_kind.items()
            },
            "Steps": f"{summary.steps:.1f}",
            "Invalid actions": f"{side.invalid:.2f}",
            "Moves in loops": f"{side.repeats:.2f}",
            "Asked for advice": f"{summary.advice_rate:.0%}",
        }

    a, b = map(figures, found.sides)
    head = f"<tr><th></th><th>A: {_name(found.plan.first)}</th><th>B: {_name(found.plan.second)}</th></tr>"
    rows = "".join(f"<tr><td>{name}</td><td>{a[name]}</td><td>{b.get(name, '')}</td></tr>" for name in a)
    verdict = f"{'B' if found.success.mean > 0 else 'A'} wins more." if found.success.conclusive else "Inconclusive."
    return (
        f'<div class="card {"won" * found.success.conclusive}"><b>{verdict}</b> B less A, with 95% intervals: success '
        f"{found.success:+.0%}, total score {found.total_score:+.3f}. They differ on "
        f"{found.differing} of {found.sides[0].summary.episodes} {escape(found.split)} tasks.</div>"
        f'<div class="scroll tall"><table class="entries figures">{head}{rows}</table></div>'
    )

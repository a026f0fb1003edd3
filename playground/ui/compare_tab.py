"""The Compare tab: two agents on the same held-out tasks."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.agile.players import NOISY
from agents.markup import escape
from agents.microscope.comparison import Side
from agents.models.spec import STARTER
from agents.registry import installed
from agents.specs import AgentSpec, TaskSpec
from agents.worlds import DEFAULT_WORLD, OWN_QUESTIONS, WORLDS, listing_of
from agents.worlds.filters import parse_filters
from playground.ui import episode_html
from playground.ui.agent_form import AgentForm
from playground.ui.common import EVENT, Values, clickable, friendly_errors, page_value
from playground.ui.labels import METHODS, SCRIPTS, adapter_label
from playground.ui.microscope.tab import MicroscopeTab
from playground.ui.watch import Watch
from playground.workspace.comparisons import Compared, start_comparison
from playground.workspace.microscope_jobs import MicroscopeJobs
from playground.workspace.setup import APP_AGENT

_FIRST = replace(APP_AGENT, advice="expert", advice_limit=0)
_FIRST_TASKS = 20
_FIRST_STEPS = 30
_EMPTY = (
    '<p class="note">Choose two agents and press Compare. Both play the same held-out tasks on the same seeds, so the '
    "difference is taken task by task.</p>"
)


class CompareTab:
    def __init__(self, microscope_jobs: MicroscopeJobs, name: gr.Textbox, plugins: Sequence[str]) -> None:
        self._microscope_jobs, self._workspace, self._name = microscope_jobs, microscope_jobs.workspace, name
        self._restored = page_value()
        with gr.Row():
            with gr.Column(scale=2, min_width=420):
                listings = {name: listing_of(name) for name in (*WORLDS, *plugins, *installed("worlds"))}
                worlds = [(each.title, name) for name, each in listings.items() if name != OWN_QUESTIONS]
                with gr.Group(), gr.Row():
                    self._world = gr.Dropdown(worlds, value=DEFAULT_WORLD, label="Tasks of", min_width=200)
                    hint = "size=large kind=heat"
                    self._where = gr.Textbox(label="Filters", placeholder=hint, max_lines=1, min_width=200)
                    self._limit = gr.Number(_FIRST_TASKS, label="How many", precision=0, min_width=200)
                    self._max_steps = gr.Number(_FIRST_STEPS, label="Most steps", precision=0, min_width=200)
                with gr.Row():
                    self._sides = [self._side("A", _FIRST), self._side("B", replace(_FIRST, policy=NOISY))]
            with gr.Column(scale=3, min_width=560):
                self._watch = Watch(self._workspace.experiments, "Compare")
                self._result = gr.HTML(_EMPTY, padding=False, elem_id="compared")
                self._task = gr.Dropdown([], label="Tasks on which they differ", visible=False, allow_custom_value=True)
                self._pair = clickable(elem_id="pair")

    def _side(self, name: str, first: AgentSpec) -> AgentForm:
        side = AgentForm(self._workspace, first, f" ({name})")
        with gr.Column(min_width=190), gr.Group():
            side.add("policy", "adapter", "advice_limit")
            with gr.Accordion(f"More for {name}", open=False):
                side.add("style")
                side.add_model()
        return side

    def connect(self, tab: gr.Tab, microscope: MicroscopeTab) -> None:
        form: set[Any] = {self._world, self._where, self._limit, self._max_steps}
        form |= {control for side in self._sides for control in side.fields.values()}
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
            tasks = TaskSpec(values[self._world], where=parse_filters((values[self._where] or "").split()))
            agents = [replace(side.read(values), max_steps=values[self._max_steps]) for side in self._sides]
            start_comparison(self._microscope_jobs, self._key(values), tasks, values[self._limit] or 0, agents)
        return self._draw(values)

    def _cancel(self, values: Values) -> Values:
        self._watch.stop(self._key(values))
        return self._draw(values)

    def _come_back(self, values: Values) -> Values:
        """After a refresh, the form shows the comparison that was last made."""
        first, second = self._sides
        updates = first.choices() | second.choices()
        found = self._workspace.experiments.finding(self._key(values), Compared)
        if found and not values[self._restored]:
            updates |= first.show(found.agents[0]) | second.show(found.agents[1])
            updates |= {
                self._world: found.tasks.world,
                self._where: " ".join(map("=".join, found.tasks.where.items())),
                self._limit: found.limit,
                self._max_steps: found.agents[0].max_steps,
            }
        return updates | {self._restored: "yes"} | self._draw(values)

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


def _name(agent: AgentSpec) -> str:
    """Without reading its adapter, which may have gone."""
    method = METHODS[agent.style]
    if agent.policy != "model":
        return method + SCRIPTS[agent.policy]
    if agent.endpoint:
        return escape(f"{method}{agent.model} at {agent.endpoint}")
    adapter = "no adapter" if agent.adapter == "none" else adapter_label(agent.adapter or STARTER)
    return escape(f"{method}{agent.model or ''} {adapter}, {agent.mode} mode".strip())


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
    head = f"<tr><th></th><th>A: {_name(found.agents[0])}</th><th>B: {_name(found.agents[1])}</th></tr>"
    rows = "".join(f"<tr><td>{name}</td><td>{a[name]}</td><td>{b.get(name, '')}</td></tr>" for name in a)
    verdict = f"{'B' if found.success.mean > 0 else 'A'} wins more." if found.success.conclusive else "Inconclusive."
    return (
        f'<div class="card {"won" * found.success.conclusive}"><b>{verdict}</b> B less A, with 95% intervals: success '
        f"{found.success:+.0%}, total score {found.total_score:+.3f}. They differ on "
        f"{found.differing} of {found.sides[0].summary.episodes} {escape(found.tasks.split)} tasks.</div>"
        f'<div class="scroll tall"><table class="entries figures">{head}{rows}</table></div>'
    )

"""The Stay page: watch an agent move into a home, be its adviser, and see it ask less."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.credit.efca import Efca, overlay
from agents.errors import UserError
from agents.specs import TaskSpec
from agents.worlds.household.catalogue import CATALOGUE
from playground.ui import pictures, transcript
from playground.ui.agent_form import AgentForm
from playground.ui.answer_box import AnswerBox
from playground.ui.common import (
    EVENT,
    Values,
    button,
    changed_views,
    friendly_errors,
    page_value,
    problem,
    whole_number,
)
from playground.ui.navigation import Route
from playground.ui.play import stay_view
from playground.workspace.episodes import request_key
from playground.workspace.setup import APP_AGENT, Setup
from playground.workspace.stays import STEPS, Stay, Stays
from playground.workspace.streams import Streams

_ADVISERS = [("The home's expert", "expert"), ("You", "person")]
STAY_AGENT = replace(APP_AGENT, max_steps=STEPS)


class StayPage:
    def __init__(self, route: Route, stays: Stays, streams: Streams) -> None:
        self._route, self._stays, self._workspace = route, stays, stays.sessions.workspace
        self._drawn = page_value()
        self._lay_out_controls()
        self._lay_out_views()
        self._connect(streams)

    def _lay_out_controls(self) -> None:
        with gr.Row(elem_classes=["toolbar", "start-bar"]):
            self._home = gr.Number(1, label="Home", precision=0, scale=0, min_width=90)
            self._room = gr.Dropdown(list(CATALOGUE.rooms), value="kitchen", label="Room", min_width=120)
            self._agent = AgentForm(self._workspace, STAY_AGENT)
            self._agent.add("adapter")
            self._adviser = gr.Dropdown(_ADVISERS, value="expert", label="Adviser", min_width=170)
            self._cost = gr.Slider(0, 1, 0.3, step=0.05, label="Cost of advice", scale=2, min_width=220)
            self._pause, self._go_on = button("Pause", visible=False), button("Go on", visible=False)
            self._start = button("Move in", variant="primary", elem_classes="once")

    def _lay_out_views(self) -> None:
        with gr.Row(elem_classes="toolbar"):
            self._heading = gr.HTML(stay_view.ABOUT, elem_id="stay-heading")
            self._tasks = gr.HTML(elem_id="stay-tasks")
        with gr.Row(elem_id="stay"):
            with gr.Column(scale=5, min_width=320):
                self._scene = gr.HTML(elem_id="stay-scene")
            with gr.Column(scale=4, min_width=280):
                self._transcript = gr.HTML(elem_id="stay-transcript")
                self._box = AnswerBox("Your answer", "stay-answer")
            with gr.Column(scale=4, min_width=280):
                self._scores = gr.HTML(elem_classes="hide-empty")
                self._chart = gr.Plot(show_label=False, elem_id="stay-chart")
                self._memory = gr.HTML(elem_id="stay-memory")

    def _connect(self, streams: Streams) -> None:
        route, stays, box = self._route, self._stays, self._box
        inputs: set[Any] = {route.item, self._drawn, self._home, self._room, self._adviser, self._cost}
        inputs |= set(self._agent.fields.values())
        outputs = [*inputs, self._heading, self._tasks, self._scene, self._transcript, *box.views]
        outputs += [self._scores, self._chart, self._memory, self._pause, self._go_on]

        def on(triggers: list[Any], work: Callable[[Values], str | None], *more: Any, **options: Any) -> None:
            """`work` may return the name of another stay to show."""

            def handle(values: Values) -> Any:
                name = values[route.item]
                with friendly_errors():
                    name = work(values) or name
                return self._draw(values, name)

            gr.on(triggers, handle, inputs | set(more), outputs, **EVENT | options)

        box.connect()
        self.arrival = route.on_arrival(self._arrive, inputs, outputs)
        on([route.timer.tick], lambda values: None)
        on([self._start.click], lambda values: stays.start(self._setup(values)))
        on([self._pause.click], lambda values: stays.pause(values[route.item]))
        on([self._go_on.click], lambda values: stays.go_on(values[route.item]))
        on([self._cost.change, self._adviser.input], self._change_advice, trigger_mode="always_last")
        on([self._home.submit, self._room.input], lambda values: None)
        for triggers, resolve in box.resolutions(stays.sessions, streams):
            on(triggers, resolve, box.key, box.text)

    def _setup(self, values: Values) -> Setup:
        home = whole_number(values, self._home, least=0)
        where = {"size": "medium", "room": values[self._room], "kind": "place", "home": str(home)}
        agent = replace(self._agent.read(values), advice=values[self._adviser], advice_cost=values[self._cost] or 0.0)
        return self._workspace.allowed.setup(Setup(TaskSpec(where=where), agent, seed=0))

    def _change_advice(self, values: Values) -> None:
        if values[self._route.item] and values[self._cost] is not None:
            self._stays.change_advice(values[self._route.item], values[self._adviser], values[self._cost])

    def _arrive(self, values: Values, event: gr.EventData) -> Any:
        """Show the stay in the address, or else the latest, with its settings in the controls."""
        name = event.item or values[self._route.item] or next(iter(self._stays.names()), "")
        updates = self._agent.choices()
        if name in self._stays.names() and name != values[self._route.item]:
            setup = self._stays.get(name).setup
            updates = self._agent.show(setup.agent)
            updates |= {self._home: int(setup.tasks.where["home"]), self._room: setup.tasks.where["room"]}
            updates |= {self._adviser: setup.agent.advice, self._cost: setup.agent.advice_cost}
        return updates | self._changes(values, name)

    def _draw(self, values: Values, name: str) -> Any:
        return self._changes(values, name) or gr.skip()

    def _changes(self, values: Values, name: str) -> Values:
        """Return the views that differ from what the browser has."""
        stay, views = None, self._empty_views()
        try:
            if name:
                stay = self._stays.get(name)
                views |= self._views_of(name, stay)
            else:
                views[self._scene] = stay_view.empty_room(self._setup(values))
        except UserError as error:
            stay, views[self._heading] = None, problem(error)
        views[self._route.item] = name
        ended = len(stay.alone) if stay else 0
        changed, drawn = changed_views(views, values[self._drawn], {self._chart: (name, ended)})
        if not changed:
            return {}
        if self._chart in changed:
            episodes = self._stays.episodes(stay) if stay else []
            views[self._chart] = stay_view.chart(stay, episodes[:ended])
        return {view: views[view] for view in changed} | {self._drawn: drawn}

    def _empty_views(self) -> Values:
        views: Values = {self._heading: stay_view.ABOUT, self._tasks: stay_view.tasks(None, [])}
        views |= {self._scene: "", self._scores: "", self._memory: stay_view.memory("", [])}
        views[self._transcript] = stay_view.NO_TRANSCRIPT
        return views | self._box.show("", "") | {each: gr.update(visible=False) for each in (self._pause, self._go_on)}

    def _views_of(self, name: str, stay: Stay) -> Values:
        job, episodes = self._stays.job(name), self._stays.episodes(stay)
        running = bool(job and job.running)
        views: Values = {
            self._pause: gr.update(visible=running, interactive=not (job and job.cancelled)),
            self._go_on: gr.update(visible=not (running or stay.finished)),
            self._tasks: stay_view.tasks(stay, episodes),
            self._scores: stay_view.scores(stay, episodes[: len(stay.alone)]),
        }
        if stay.setup.bank in self._workspace.bank_names():
            entries = self._workspace.bank(stay.setup.bank, create=False).entries.newest()
            views[self._memory] = stay_view.memory(stay.setup.bank, entries)
        if stay.episodes:
            views |= self._latest_task(stay)
        else:
            views |= {self._heading: stay_view.MOVING_IN, self._scene: stay_view.empty_room(stay.setup)}
        if job and job.problem:
            views[self._heading] = problem(job.problem)
        return views

    def _latest_task(self, stay: Stay) -> Values:
        session = self._stays.sessions.get(stay.episodes[-1])
        executor, episode = session.executor, session.snapshot()
        views: Values = {
            self._heading: stay_view.heading(stay, episode),
            self._scene: f"<div inert>{pictures.picture(executor.world, episode)}</div>",
            self._transcript: transcript.transcript(episode, overlay(episode, executor.world.patterns, Efca())),
        }
        if executor.unanswered and session.setup.agent.advice == "person":
            views |= self._box.show(request_key(session.id, len(episode.steps)), transcript.request(executor))
        return views

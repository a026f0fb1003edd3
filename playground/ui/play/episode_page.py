"""The stage: watch an agent, act in its place, answer its questions, and see each step's credit."""

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.errors import require
from agents.waiting import Cancelled
from playground.ui.blocks import AppBlocks
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import EVENT, Values, friendly_errors, page_value
from playground.ui.navigation import Route, episode_id
from playground.ui.play.setup_form import SetupForm
from playground.ui.play.stage import Stage
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import Setup
from playground.workspace.streams import Streams
from playground.workspace.tabs import Tab, Tabs

Updates = Iterator[Values]

_SECONDS_BETWEEN_TASKS = 1.0
_NO_FILES = "This world's files are not here. Under the settings, download them or name their folder."


class EpisodePage:
    def __init__(self, route: Route, browser: BrowserMemory, sessions: Sessions, streams: Streams) -> None:
        self._route, self._streams, self._name = route, streams, browser.tab_name
        self._tabs = Tabs(sessions)
        self._form = SetupForm(sessions.workspace)
        self._stage = stage = Stage(sessions.workspace, route.item, self._form.summary)
        self.group_button, self.efca = stage.group, stage.efca
        self.news = page_value()
        self.seen = [self._name, stage.drawn]
        """The inputs of `look_for_news`, whose result goes to `news`."""
        self._sliders = list(stage.efca.fields.values())
        self.inputs: set[Any] = {*self.seen, *self._form.inputs, *self._sliders, stage.goes_on}
        self.outputs = [*stage.views, *self._form.outputs, stage.action, stage.tip]
        browser.keep("play", [*self._form.agent_controls, *self._sliders], stage.drawn.change)

    def connect(self, blocks: AppBlocks) -> Any:
        """Connect the page's events, and return the one after which it has its task."""

        def on(triggers: list[Any], handler: Callable[..., Any], *more: Any, **options: Any) -> Any:
            return gr.on(triggers, handler, self.inputs | set(more), self.outputs, **EVENT | options)

        def play_on(triggers: list[Any], handler: Callable[..., Any], *more: Any, **options: Any) -> None:
            blocks.live_events.add(on(triggers, handler, *more, **options)["id"])

        stage, box = self._stage, self._stage.box
        box.connect()
        play_on([stage.tip.submit], self._volunteer, stage.tip)
        on([stage.reset.click], self._restart)
        on(self._form.task_events(), self._pick_task, trigger_mode="always_last")
        on([stage.next.click], self._next_task)
        on([self._form.files.path.submit], self._find_games)
        on([self._form.files.changed.change], self._use_new_files, self._form.files.changed)
        play_on([stage.step.click], self._step_once)
        # After Pause, the earlier click's event may still be ending, and must not swallow the next.
        play_on([stage.run.click], self._start_running, trigger_mode="multiple")
        play_on([stage.pause.click], self._stop_running)
        play_on([stage.ask.click], self._make_it_ask)
        play_on([stage.action.submit], self._typed_action, stage.action)
        play_on([stage.commands.click, stage.scene.click], self._clicked_action)
        play_on([stage.timeline.click], self._look_back, trigger_mode="always_last")
        play_on(box.sends, self._send_answer, box.key, box.text)
        play_on([box.delegate.click], self._let_expert_answer, box.key)
        play_on([box.decline.click], self._decline_to_answer, box.key)
        play_on([self.news.change], self._follow, trigger_mode="multiple")
        changes, sliders = [slider.change for slider in self._sliders], {self._name, *self._sliders}
        gr.on(changes, self._recolour, sliders, stage.credit_views, trigger_mode="always_last", **EVENT)
        blocks.live_events.add((arrival := self._route.on_arrival(self._arrive, self.inputs, self.outputs))["id"])
        return arrival

    def tab(self, values: Values) -> Tab:
        """Return this browser tab's state, with the page's sliders, which the server forgets when it restarts."""
        tab = self._tabs.get(values[self._name])
        with friendly_errors():
            tab.efca = self._stage.efca.read(values)
        return tab

    def setup(self, values: Values) -> Setup:
        """Return the task on the stage with the form's agent, or its own agent if the page has not been opened."""
        tab = self.tab(values)
        tab.restore()
        if not values[self._stage.drawn]:
            return tab.session.setup if tab.session else self._form.first
        chosen = self._form.read(values)
        if tab.session:
            return _with_task_of(tab.session.setup, chosen)
        return chosen

    def _chosen(self, values: Values) -> Setup:
        """Return the form's setup. Until another task is picked in the form, the task is the one on the stage.

        The form cannot name every task that can be on the stage, such as that of a fork of a training rollout.
        """
        chosen, session = self._form.read(values), self.tab(values).session
        if not session or session.setup.listing.streaming or chosen.tasks.data != session.setup.tasks.data:
            return chosen
        if self._form.shows_task_of(session.setup, values):
            return _with_task_of(session.setup, chosen)
        return chosen

    def switch(self, values: Values, change: Callable[[Setup], Setup]) -> Updates:
        """Start an episode with the form's setup, as changed by `change`."""
        tab = self.tab(values)
        with friendly_errors():
            setup = change(self._chosen(values))
            yield self._form.show_world(setup.world, values)
            if listed := [] if setup.task else setup.task_list():
                setup = replace(setup, task=listed[0])
            yield self._form.show_task(setup, with_task_list=bool(listed)) | self._form.show_agent(setup)
            if setup.tasks.data or not setup.listing.benchmark:
                yield self._stage.starting()
                tab.start(setup)
        yield self._stage.draw(tab)

    def _arrive(self, values: Values, event: gr.EventData) -> Updates:
        """At the episode in the address, or else at the tab's own. There may be new adapters and banks."""
        tab, first = self.tab(values), not values[self._stage.drawn]
        yield (choices := self._form.choices(values))
        values = values | {control: update["value"] for control, update in choices.items() if "value" in update}
        with friendly_errors():
            tab.restore()
        own = tab.session
        with friendly_errors():
            if event.item and not (own and str(own.id) == event.item):
                tab.take_up(episode_id(event.item))
        if not tab.session:
            yield from self.switch(values, lambda setup: replace(setup, tasks=self._form.first.tasks))
        elif first or tab.session is not own:
            tab.session.running, setup = False, tab.session.setup
            agent = {} if tab.session is own else self._form.show_agent(setup)  # The browser has kept what was typed.
            yield self._form.show_task(setup, with_task_list=True) | agent | self._stage.draw(tab)
        else:
            yield from self._follow(values)

    def look_for_news(self, name: str, drawn: str) -> Any:
        """The episode may have gone on without this tab, as when its request is answered in the Inbox."""
        tab = self._tabs.get(name)
        behind = tab.session and tab.session.version != drawn and (tab.session.server.note or not tab.playing)
        return str(time.time()) if behind and drawn else gr.skip()

    def _follow(self, values: Values) -> Iterator[Any]:
        tab = self.tab(values)
        yield self._stage.draw(tab) if tab.session else gr.skip()
        if tab.session and tab.session.running and not tab.playing:
            yield from self._do(values, self._go_on)

    def _look_back(self, values: Values, event: gr.EventData) -> Values:
        tab = self.tab(values)
        with friendly_errors():
            tab.restore()
        if tab.session:
            tab.session.running, steps = False, int(event.pick)
            tab.looking_at = steps if 0 <= steps < len(tab.session.executor.episode.steps) else None
        return self._stage.draw(tab)

    def _volunteer(self, values: Values) -> Updates:
        def tell(session: Session) -> Iterator[None]:
            session.volunteer(values[self._stage.tip] or "")
            return self._go_on(session)

        yield from self._do(values, tell, clear=self._stage.tip)

    def _restart(self, values: Values) -> Updates:
        yield from self.switch(values, lambda setup: setup)

    def _pick_task(self, values: Values) -> Updates:
        """A dropdown also reports input when it only loses the focus, which must not end the episode."""
        session = self.tab(values).session
        if session and self._form.shows_task_of(session.setup, values):
            yield self._form.show_world(session.setup.world, values)
        else:
            yield from self._restart(values)

    def _next_task(self, values: Values) -> Updates:
        yield from self.switch(values, Setup.next_task)

    def _find_games(self, values: Values) -> Updates:
        yield from self.switch(values, lambda setup: replace(setup, task=None))

    def _use_new_files(self, values: Values) -> Iterator[Any]:
        """The person may have gone on to another world while they were fetched."""
        yield from self._find_games(values) if self._form.files.changed_for_shown(values) else [gr.skip()]

    def _step_once(self, values: Values) -> Updates:
        def step(session: Session) -> Iterator[None]:
            yield from self._turn(session)
            yield from self._go_on(session)

        yield from self._do(values, step)

    def _make_it_ask(self, values: Values) -> Updates:
        yield from self._do(values, lambda session: self._turn(session, must_ask=True))

    def _start_running(self, values: Values) -> Updates:
        def start(session: Session) -> Iterator[None]:
            session.running = True
            yield from self._go_on(session)

        yield from self._do(values, start)

    def _stop_running(self, values: Values) -> Values:
        tab = self.tab(values)
        if tab.session:
            tab.session.pause()
        return self._stage.draw(tab)

    def _typed_action(self, values: Values) -> Updates:
        yield from self._do(
            values, lambda session: self._act(session, values[self._stage.action]), clear=self._stage.action
        )

    def _clicked_action(self, values: Values, event: gr.EventData) -> Updates:
        yield from self._do(values, lambda session: self._act(session, str(event.pick)))

    def _act(self, session: Session, action: str) -> Iterator[None]:
        session.act(action)
        return self._go_on(session)

    def _send_answer(self, values: Values) -> Updates:
        yield from self._resolve(values, lambda session, step: session.answer(self._stage.box.answer(values), step))

    def _let_expert_answer(self, values: Values) -> Updates:
        yield from self._resolve(values, Session.let_expert_answer)

    def _decline_to_answer(self, values: Values) -> Updates:
        yield from self._resolve(values, lambda session, step: session.answer("", step))

    def _resolve(self, values: Values, work: Callable[[Session, int], None]) -> Updates:
        def resolve(session: Session) -> Iterator[None]:
            episode, step = self._stage.box.request(values)
            require(episode == session.id, "This tab has gone on to another episode. That request is in the Inbox.")
            work(session, step)
            if session.stream is not None:
                self._streams.answered(session)
            return self._go_on(session)

        yield from self._do(values, resolve)

    def _do(self, values: Values, work: Callable[[Session], Iterator[None] | None], clear: Any = None) -> Updates:
        """Work on the tab's episode, redrawing whenever the work yields. `clear` is emptied once it has been taken."""
        tab = self.tab(values)
        with friendly_errors(), contextlib.suppress(Cancelled), tab.taking_turns():
            tab.restore()
            if tab.is_fresh:  # Until the first step, the form's latest choices count without a Reset.
                setup = self._chosen(values)
                require(bool(setup.tasks.data or not setup.listing.benchmark), _NO_FILES)
                if not tab.session or tab.session.setup != setup:
                    tab.start(setup)
            assert tab.session
            tab.looking_at = None
            has_next_task = not (tab.session.origin or tab.session.setup.listing.streaming)  # Ask plays questions.
            tab.goes_on = values[self._stage.goes_on] and has_next_task
            rest = work(tab.session)
            if clear:
                yield {clear: ""}
            for _ in rest or ():
                yield self._stage.draw(tab)
            if tab.goes_on:
                yield from self._play_next_tasks(tab)
        yield self._stage.draw(tab)

    def _play_next_tasks(self, tab: Tab) -> Updates:
        """Play a game's tasks as a stream: while Run is on, each begins when the one before it has ended."""
        while (ended := tab.session) and ended.running and ended.executor.phase == "done":
            yield self._stage.draw(tab)
            time.sleep(_SECONDS_BETWEEN_TASKS)
            with ended.lock:
                if not ended.running:  # The person has paused or gone elsewhere, or another event has gone on.
                    return
                ended.running = False
            tab.start(ended.setup.next_task())
            assert tab.session
            tab.session.running = True
            yield self._form.show_task(tab.session.setup)
            for _ in self._go_on(tab.session):
                yield self._stage.draw(tab)

    def _go_on(self, session: Session) -> Iterator[None]:
        """Reflect on advice that has just come, and play on while Run is on."""
        executor = session.executor
        while executor.phase == "reflect" or (
            session.running and not executor.episode.ending and not executor.unanswered
        ):
            yield
            yield from self._turn(session, only_reflect=not session.running)

    def _turn(self, session: Session, must_ask: bool = False, only_reflect: bool = False) -> Iterator[None]:
        if not (loading := session.loading()).done():
            gr.Info("The model is still loading. It will move as soon as it is ready.", duration=4)
            yield
            concurrent.futures.wait([loading])
        session.advance(must_ask, only_reflect)

    def _recolour(self, values: Values) -> Any:
        tab = self.tab(values)
        with friendly_errors():
            tab.restore()
        drawn = self._stage.draw(tab)
        return {view: drawn[view] for view in self._stage.credit_views if view in drawn} or gr.skip()


def _with_task_of(on_stage: Setup, chosen: Setup) -> Setup:
    return replace(chosen, tasks=on_stage.tasks, task=on_stage.task, number=on_stage.number)

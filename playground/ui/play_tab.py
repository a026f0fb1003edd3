"""The Play tab: watch an agent, act in its place, answer its questions, and see each step's credit."""

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.credit.efca import overlay
from agents.errors import UserError, require
from agents.waiting import Cancelled
from playground.ui import figures, transcript
from playground.ui.answer_box import AnswerBox
from playground.ui.common import EVENT, Values, clickable, friendly_errors, page_value, problem, waiting_note
from playground.ui.efca_form import EfcaForm
from playground.ui.page import Page
from playground.ui.setup_form import SetupForm
from playground.workspace.episodes import request_key
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import Setup
from playground.workspace.streams import Streams
from playground.workspace.tabs import Tab, Tabs

Updates = Iterator[Values]

_NO_FILES = "Name the folder of this world's files and press Enter, or get them in the Data tab."
# A tab's name lives in its sessionStorage, so a refresh finds its episode again and a new tab gets its own.
_TAB_NAME = "() => (sessionStorage.agileTab ??= Date.now() + '-' + Math.random().toString(36).slice(2))"


class PlayTab:
    def __init__(self, streams: Streams, sessions: Sessions, name: gr.Textbox, plugins: Sequence[str]) -> None:
        """`name` is given the name of the browser tab."""
        self._tabs = Tabs(sessions)
        self._patterns = sessions.workspace.patterns
        self._streams = streams
        self._name = name
        self._drawn, self.news = page_value(), page_value()
        self.seen = [name, self._drawn]
        """The inputs of `look_for_news`, whose result goes to `news`."""
        with gr.Row():
            with gr.Column(scale=2, min_width=260):
                self._form = SetupForm(sessions.workspace, plugins)
            with gr.Column(scale=5, min_width=480):
                self._lay_out_episode()
            with gr.Column(scale=3, min_width=400):
                self._beside = gr.HTML(padding=False, visible=False)
                self._chart = gr.Plot(show_label=False, elem_id="credit-chart")
                gr.HTML(f'<p class="note">{transcript.ABOUT_EFCA}</p>', padding=False)
                self.inspect = gr.Button("Under the microscope", size="md")
                self._efca = EfcaForm()
        self._buttons = [self._step, self._run, self._pause, self._ask]
        self._credit_views = [self._transcript, self._chart]
        self._views = [self._heading, self._commands, self._context, self._scene, *self._box.views, *self._credit_views]
        self._views += [self._beside, self._drawn]
        self.inputs = {self._name, *self._form.inputs}
        self.outputs = [*self._views, *self._buttons, *self._form.outputs, self._action, self._tip]

    def _lay_out_episode(self) -> None:
        self._heading = gr.HTML(padding=False)
        with gr.Row():
            self._step = gr.Button("Step", min_width=70, size="md")
            self._run = gr.Button("Run", variant="primary", min_width=70, size="md")
            self._pause = gr.Button("Pause", interactive=False, min_width=70, size="md")
            self._reset = gr.Button("Reset", min_width=70, size="md")
            self._ask = gr.Button("Make it ask", min_width=130, size="md")
        self._transcript = gr.HTML(padding=False)
        self._box = AnswerBox("Your advice", "advice-desk")
        with gr.Row():
            hint = "Type, or click one below"
            self._action = gr.Textbox(label="Your action", placeholder=hint, max_lines=12, submit_btn="Act")
            hint = "At any step"
            self._tip = gr.Textbox(label="Volunteer advice", placeholder=hint, max_lines=1, submit_btn="Tell it")
        self._commands = clickable()
        with gr.Row():
            with gr.Column(scale=3, min_width=300):
                self._scene = clickable()
            with gr.Column(scale=2, min_width=220):
                self._context = gr.HTML(padding=False)

    def connect(self, page: Page, tabs: gr.Tabs, tab: gr.Tab) -> Any:
        """Returns the event of a page having its first task. Other work on loading would hold that task up."""

        def on(triggers: list[Any], handler: Callable[..., Any], *more: Any, **options: Any) -> Any:
            return gr.on(triggers, handler, self.inputs | set(more), self.outputs, **EVENT | options)

        def play_on(triggers: list[Any], handler: Callable[..., Any], *more: Any, **options: Any) -> None:
            page.live_events.add(on(triggers, handler, *more, **options)["id"])

        self._sections = tabs
        self._box.connect()
        sliders = list(self._efca.fields.values())
        named = page.load(None, None, self._name, js=_TAB_NAME)
        opening = named.then(self._open, self.inputs | set(sliders), self.outputs, **EVENT)
        play_on([tab.select], self._come_back)
        play_on([self._tip.submit], self._volunteer, self._tip)
        on([self._reset.click], self._restart)
        on(self._form.task_events(), self._pick_task, trigger_mode="always_last")
        on([self._form.next.click], self._next_task)
        on([self._form.find.click, self._form.data.submit], self._find_games)
        play_on([self._step.click], self._step_once)
        play_on([self._run.click], self._start_running)
        play_on([self._pause.click], self._stop_running)
        play_on([self._ask.click], self._make_it_ask)
        play_on([self._action.submit], self._typed_action, self._action)
        play_on([self._commands.click, self._scene.click], self._clicked_action)
        play_on(self._box.sends, self._send_answer, self._box.key, self._box.text)
        play_on([self._box.delegate.click], self._let_expert_answer, self._box.key)
        play_on([self._box.decline.click], self._decline_to_answer, self._box.key)
        play_on([self.news.change], self._follow, trigger_mode="multiple")
        changes = [slider.change for slider in sliders]
        gr.on(changes, self._recolour, {self._name, *sliders}, self._credit_views, trigger_mode="always_last", **EVENT)
        return opening.then

    def opens(self, trigger: Any, find: Callable[[Values, gr.EventData], int | None]) -> None:
        """On this event of another tab, come here with the stored episode that `find` gives."""

        def arrive(values: Values, event: gr.EventData) -> Iterator[Any]:
            tab = self._tabs.get(values[self._name])
            yield gr.skip()
            with friendly_errors():
                if id := find(values, event):
                    tab.take_up(id)
                    assert tab.session
                    yield (
                        {self._sections: gr.Tabs(selected="play")}
                        | self._form.show(tab.session.setup)
                        | self._draw(tab)
                    )

        trigger(arrive, {self._name}, [self._sections, *self.outputs], **EVENT)

    def switch(self, values: Values, change: Callable[[Setup], Setup]) -> Updates:
        """Start an episode with the form's setup, as changed by `change`."""
        tab = self._tabs.get(values[self._name])
        with friendly_errors():
            setup = change(self._form.read(values))
            if listed := [] if setup.task else setup.task_list():
                setup = replace(setup, task=listed[0])
            yield self._form.show(setup, with_task_list=bool(listed))
            if setup.tasks.data or not setup.listing.benchmark:
                yield {self._heading: '<div class="heading"><h2>Starting…</h2><p>Opening the task</p></div>'}
                tab.start(setup)
        yield self._draw(tab)

    def episode(self, values: Values, event: gr.EventData) -> int:
        session = self._tabs.get(values[self._name]).session
        if not (session and session.executor.episode.steps):
            raise UserError("Press Run or Step first, so that there is something to look at.")
        return session.id

    def _open(self, values: Values) -> Updates:
        tab = self._tabs.get(values[self._name])
        tab.efca = self._efca.read(values)
        with friendly_errors():
            tab.restore()
        if tab.session:
            tab.session.running = False
            yield self._form.show(tab.session.setup, with_task_list=True) | self._draw(tab)
        else:
            yield from self.switch(values, lambda _: self._form.first)

    def _come_back(self, values: Values) -> Updates:
        """There may be new adapters and banks."""
        yield self._form.choices()
        yield from self._follow(values)

    def look_for_news(self, name: str, drawn: str) -> Any:
        """The episode may have gone on without this tab, as when its request is answered in the Inbox."""
        tab = self._tabs.get(name)
        behind = tab.session and tab.session.version != drawn and (tab.session.server.note or not tab.playing)
        return str(time.time()) if behind else gr.skip()

    def _follow(self, values: Values) -> Iterator[Any]:
        tab = self._tabs.get(values[self._name])
        yield self._draw(tab) if tab.session else gr.skip()
        if tab.session and tab.session.running and not tab.playing:
            yield from self._do(values, self._go_on)

    def _volunteer(self, values: Values) -> Updates:
        def tell(session: Session) -> Iterator[None]:
            session.volunteer(values[self._tip] or "")
            return self._go_on(session)

        yield from self._do(values, tell, clear=self._tip)

    def _restart(self, values: Values) -> Updates:
        yield from self.switch(values, lambda setup: setup)

    def _pick_task(self, values: Values) -> Updates:
        """A dropdown also reports input when it only loses the focus, which must not end the episode."""
        session = self._tabs.get(values[self._name]).session
        if session and self._form.shows_task_of(session.setup, values):
            yield self._form.show_world(session.setup)
        else:
            yield from self._restart(values)

    def _next_task(self, values: Values) -> Updates:
        yield from self.switch(values, Setup.next_task)

    def _find_games(self, values: Values) -> Updates:
        yield from self.switch(values, lambda setup: replace(setup, task=None))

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
        tab = self._tabs.get(values[self._name])
        if tab.session:
            tab.session.pause()
        return self._draw(tab)

    def _typed_action(self, values: Values) -> Updates:
        yield from self._do(values, lambda session: self._act(session, values[self._action]), clear=self._action)

    def _clicked_action(self, values: Values, event: gr.EventData) -> Updates:
        yield from self._do(values, lambda session: self._act(session, str(event.pick)))

    def _act(self, session: Session, action: str) -> Iterator[None]:
        session.act(action)
        return self._go_on(session)

    def _send_answer(self, values: Values) -> Updates:
        yield from self._resolve(values, lambda session, step: session.answer(self._box.answer(values), step))

    def _let_expert_answer(self, values: Values) -> Updates:
        yield from self._resolve(values, Session.let_expert_answer)

    def _decline_to_answer(self, values: Values) -> Updates:
        yield from self._resolve(values, lambda session, step: session.answer("", step))

    def _resolve(self, values: Values, work: Callable[[Session, int], None]) -> Updates:
        def resolve(session: Session) -> Iterator[None]:
            episode, step = self._box.request(values)
            require(episode == session.id, "This tab has gone on to another episode. That request is in the Inbox.")
            work(session, step)
            if session.stream is not None:
                self._streams.answered(session)
            return self._go_on(session)

        yield from self._do(values, resolve)

    def _do(self, values: Values, work: Callable[[Session], Iterator[None] | None], clear: Any = None) -> Updates:
        """Work on the tab's episode, redrawing whenever the work yields. `clear` is emptied once it has been taken."""
        tab = self._tabs.get(values[self._name])
        with friendly_errors(), contextlib.suppress(Cancelled), tab.taking_turns():
            tab.restore()
            if tab.is_fresh:  # Until the first step, the form's latest choices count without a Reset.
                setup = self._form.read(values)
                require(bool(setup.tasks.data or not setup.listing.benchmark), _NO_FILES)
                if not tab.session or tab.session.setup != setup:
                    tab.start(setup)
            assert tab.session
            rest = work(tab.session)
            if clear:
                yield {clear: ""}
            for _ in rest or ():
                yield self._draw(tab)
        yield self._draw(tab)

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
        tab = self._tabs.get(values[self._name])
        with friendly_errors():
            tab.efca = self._efca.read(values)
            tab.restore()
        return {view: update for view, update in self._draw(tab).items() if view in self._credit_views} or gr.skip()

    def _draw(self, tab: Tab) -> Values:
        session = tab.session
        if session is None:
            return {self._heading: '<div class="heading"><h2>Pick a task</h2></div>'}
        version, executor, episode = session.version, session.executor, session.snapshot()
        try:
            patterns, fault = self._patterns.edited(session.setup.world) or executor.world.patterns, ""
            credit = overlay(episode, patterns, tab.efca)
        except UserError as error:
            credit = overlay(episode, executor.world.patterns, tab.efca)
            fault = problem(f"{error} The world's own patterns are shown.")
        question, picture = executor.unanswered, executor.world.as_html(episode)
        playing = session.running and not episode.ending and not question
        idle = not (playing or episode.ending or question or session.server.note)
        fault += waiting_note(session.server.note) + (problem(session.problem) if session.problem else "")
        request = (request_key(session.id, len(episode.steps)), transcript.request(executor)) if question else ("", "")
        return self._box.show(*request) | {
            self._heading: transcript.heading(episode, session.setup.script) + fault,
            self._transcript: transcript.transcript(episode, credit),
            self._chart: figures.credit(episode, credit),
            self._commands: "" if question or executor.unreflected else transcript.commands(episode, picture),
            self._context: transcript.context(executor.world, episode),
            self._scene: "" if episode.notebook else picture,
            self._beside: gr.update(value=picture * episode.notebook, visible=episode.notebook and bool(picture)),
            self._step: gr.update(
                interactive=idle or (executor.phase == "reflect" and bool(episode.ending) and not session.running)
            ),
            self._run: gr.update(interactive=idle),
            self._pause: gr.update(interactive=playing or bool(session.server.note)),
            self._drawn: version,
            self._ask: gr.update(interactive=idle and executor.may_ask and episode.model is not None),
        }

"""The Stream page: an agent answers question after question, and asks less as its memory fills."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import UserError, require
from playground.ui.answer_box import AnswerBox
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import (
    EVENT,
    Values,
    button,
    changed_views,
    clickable,
    download_folder,
    friendly_errors,
    keep_drafts,
    page_value,
    picklist,
    problem,
)
from playground.ui.navigation import Route
from playground.ui.teach import stream_view
from playground.ui.teach.stream_form import StreamForm
from playground.workspace.episodes import EpisodeStore, Point, request_key
from playground.workspace.session import Session, Sessions
from playground.workspace.stream_exports import export_predictions, export_spreadsheet
from playground.workspace.streams import Stream, Streams

_ADVICE_BOX = {
    "open": {"label": "Volunteer advice", "submit_btn": "Tell it"},
    "ended": {"label": "The right answer, if this one is wrong", "submit_btn": "Correct it"},
}


class StreamPage:
    def __init__(self, route: Route, browser: BrowserMemory, sessions: Sessions, streams: Streams) -> None:
        self._route, self._sessions = route, sessions
        self._episodes = sessions.workspace.episodes
        self._streams = streams
        self._drawn = page_value()
        self._picked = page_value()
        """The episode whose trace is held on show. If empty, the trace follows the stream."""
        self._shown = page_value()
        """The episode that is on show, on which the marks and the boxes act."""
        self._form = StreamForm(sessions.workspace, browser)
        self._none_yet = gr.HTML(stream_view.NO_STREAM)
        with gr.Row(visible=False) as self._stream_view:
            with gr.Column(min_width=420):
                self._lay_out_stream()
            with gr.Column(min_width=380):
                self._lay_out_question()
        self._connect()

    def _lay_out_stream(self) -> None:
        with gr.Row(elem_classes="toolbar"):
            self._stream = picklist("Stream on show", container=False)
            self._run, self._step, self._pause = button("Run", variant="primary"), button("Step"), button("Pause")
        self._heading = gr.HTML()
        self._chart = gr.Plot(show_label=False, elem_id="stream-chart")
        with gr.Row(elem_classes="toolbar"):
            self._ablate = button("Run the ablation")
            self._spreadsheet, self._predictions = button("Export a spreadsheet"), button("Export predictions")
        self._file = gr.File(visible=False, label="Exported answers", interactive=False, elem_id="exported-stream")
        self._ablation = gr.HTML()

    def _lay_out_question(self) -> None:
        self._box = AnswerBox("Your answer")
        self._trace = gr.HTML()
        with gr.Row(visible=False, elem_classes="toolbar") as self._marks:
            self._right, self._wrong = (button(f"Mark {word}", elem_classes="once") for word in ("right", "wrong"))
        self._advice = gr.Textbox(max_lines=1, visible=False, **_ADVICE_BOX["open"])  # type: ignore[arg-type]
        self._list = clickable()

    def _connect(self) -> None:
        self._box.connect()
        keep_drafts(self._shown, self._advice)
        views = [self._heading, self._chart, self._list, self._ablation, self._trace, self._marks, self._advice]
        inputs: set[Any] = {self._stream, self._drawn, self._picked, self._shown, self._box.key}
        outputs = [*views, *self._box.views, self._drawn, self._picked, self._shown, self._file, self._route.item]

        def on(triggers: list[Any], work: Callable[[Values], Values | None], *more: Any, **options: Any) -> None:
            def handler(values: Values) -> Any:
                changes: Values = {}
                with friendly_errors():
                    changes = work(values) or {}
                return self._draw_after(values, changes) or gr.skip()

            gr.on(triggers, handler, inputs | set(more), outputs, **EVENT | options)

        def then_follow(work: Callable[[Values], None]) -> Callable[[Values], Values]:
            def both(values: Values) -> Values:
                work(values)
                return {self._picked: ""}

            return both

        listed = [self._stream, self._none_yet, self._stream_view, *outputs]
        self._route.on_arrival(self._arrive, inputs | self._form.inputs, [*listed, *self._form.outputs])
        self._form.start.click(self._create, inputs | self._form.inputs, listed, **EVENT)
        on([self._route.timer.tick], lambda _: None)
        self._stream.input(lambda values: self._show(values, values[self._stream]), inputs, listed, **EVENT)
        self._list.click(self._pick, inputs, outputs, trigger_mode="always_last", **EVENT)
        on([self._step.click], then_follow(lambda values: self._current(values).step()))
        on([self._run.click], then_follow(lambda values: self._current(values).run()))
        on([self._pause.click], lambda values: self._current(values).pause())
        on([self._ablate.click], lambda values: self._current(values).start_ablation())
        on([self._spreadsheet.click], functools.partial(self._export, export_spreadsheet))
        on([self._predictions.click], functools.partial(self._export, export_predictions))
        on([self._right.click], lambda values: self._on_show(values).mark(True))
        on([self._wrong.click], lambda values: self._on_show(values).mark(False))
        on([self._advice.focus], lambda values: {self._picked: values[self._shown]})  # It stays while the person types.
        on([self._advice.submit], self._advise, self._advice)
        for triggers, resolve in self._box.resolutions(self._sessions, self._streams):
            on(triggers, then_follow(resolve), self._box.text)

    def _current(self, values: Values) -> Stream:
        return self._streams.get(values[self._stream] or 0)

    def _on_show(self, values: Values) -> Session:
        require(bool(values[self._shown]), "No question is on show.")
        return self._sessions.get(int(values[self._shown]))

    def _arrive(self, values: Values, event: gr.EventData) -> Values:
        id, known = values[self._stream], self._episodes.streams()
        with friendly_errors():
            if event.item:
                require(event.item in map(str, known), f"There is no stream {event.item} in this workspace.")
                id = int(event.item)
        return self._form.refresh(values) | self._show(values, id or next(iter(known), None))

    def _create(self, values: Values) -> Any:
        with friendly_errors():
            return self._show(values, self._streams.create(self._form.read(values)).id)
        return gr.skip()

    def _show(self, values: Values, id: int | None) -> Values:
        choices = [(f"{each}: {stream_view.name(setup)}", each) for each, setup in self._episodes.streams().items()]
        updates = {
            self._stream: gr.update(choices=choices, value=id),
            self._none_yet: gr.update(visible=not id),
            self._stream_view: gr.update(visible=bool(id)),
            self._file: gr.update(value=None, visible=False),
        }
        return updates | self._draw(values | {self._stream: id})

    def _pick(self, values: Values, event: gr.EventData) -> Values:
        return self._draw_after(values, {self._picked: str(event.pick)})

    def _advise(self, values: Values) -> Values:
        session, text = self._on_show(values), values[self._advice] or ""
        if session.executor.episode.ending:
            session.correct(text)
            gr.Info("The answer is marked wrong, and yours is in memory.")
        else:
            session.volunteer(text)
        return {self._advice: gr.update(value="")}

    def _export(self, write: Callable[[Stream, EpisodeStore, Path], Path], values: Values) -> Values:
        file = write(self._current(values), self._episodes, download_folder())
        return {self._file: gr.update(value=str(file), visible=True)}

    def _draw_after(self, values: Values, changes: Values) -> Values:
        """An update among the `changes` adds to what is drawn for the same control."""
        drawn = self._draw(values | changes)
        return drawn | {view: drawn[view] | each if view in drawn else each for view, each in changes.items()}

    def _draw(self, values: Values) -> Values:
        """Only the views that have changed, so that a zoom or a selection stays."""
        if not values[self._stream]:
            return {}
        try:
            stream = self._current(values)
            points = self._episodes.points(stream.id)
            views, key = self._views(stream, points, _on_show(stream, points, values[self._picked]))
        except UserError as error:
            return {self._heading: problem(error), self._drawn: ""}
        if points:
            stream.play_baseline()
        plotted = [(point.result.right, point.never_ask) for point in points if point.state == "ended"]
        changed, drawn = changed_views(
            views, values[self._drawn], {self._chart: (stream.id, plotted, len(stream.nearest))}
        )
        if self._chart in changed:
            views[self._chart] = stream_view.chart(points, stream.length(), stream.setup.advisers(), stream.nearest)
        updates = {view: views[view] for view in changed} | ({self._drawn: drawn} if changed else {})
        return updates | (self._box.show_stored(self._sessions, key) if key != (values[self._box.key] or "") else {})

    def _views(self, stream: Stream, points: Sequence[Point], shown: Point | None) -> tuple[Values, str]:
        """Also the key of the request of the question on show, if it has one that waits."""
        episode, state = (self._episodes.get(shown.episode).episode, shown.state) if shown else (None, "")
        ablation = self._episodes.ablation(stream.id)
        advisable = state == "ended" or (state == "open" and not stream.running)
        views = {
            self._heading: stream_view.heading(stream, points),
            self._list: stream_view.questions(points, shown.episode if shown else None),
            self._trace: stream_view.trace(episode, stream.question(episode.task)) if episode else "",
            self._ablation: stream_view.ablation(ablation, stream.ablating, stream.setup.settings().advice_cost),
            self._route.item: str(stream.id),
            self._shown: str(shown.episode) if shown else "",
            self._marks: gr.update(visible=state == "ended"),
            self._advice: gr.update(visible=advisable, **_ADVICE_BOX.get(state, {})),
        }
        return views, request_key(shown.episode, len(episode.steps)) if shown and episode and state == "waiting" else ""


def _on_show(stream: Stream, points: Sequence[Point], picked: str) -> Point | None:
    """The question that was picked, or else the first that waits for an answer, or else the latest."""
    chosen = [point for point in points if str(point.episode) == picked]
    waiting = [point for point in points if point.state == "waiting"]
    # While it runs, the last whole trace is of more use than one that has only begun.
    whole = [point for point in points if point.state != "open" or not stream.running]
    return next(iter([*chosen, *waiting[:1], *whole[-1:], *points[-1:]]), None)

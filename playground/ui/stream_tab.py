"""The Stream tab: an agent answers question after question, and asks less as its memory fills."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.evaluation.predictions import write_predictions
from playground.ui import stream_view
from playground.ui.common import EVENT, Values, clickable, download_folder, friendly_errors, problem
from playground.ui.desk import Desk
from playground.ui.stream_form import StreamForm
from playground.workspace.episodes import Point
from playground.workspace.session import Sessions
from playground.workspace.streams import Stream, Streams


class StreamTab:
    def __init__(self, sessions: Sessions, streams: Streams) -> None:
        self._sessions = sessions
        self._episodes = sessions.workspace.episodes
        self._streams = streams
        self._drawn = gr.State({})
        self._picked = gr.State(None)
        """The question whose trace is held on show. With None, the trace follows the stream."""
        self._shown = gr.Number(visible=False, precision=0)
        with gr.Row():
            with gr.Column(scale=2, min_width=280):
                self._form = StreamForm(sessions.workspace)
            with gr.Column(scale=4, min_width=460):
                self._lay_out_stream()
            with gr.Column(scale=4, min_width=420):
                self._desk = Desk(sessions, streams, self._stream)
                self._lay_out_question()

    def _lay_out_stream(self) -> None:
        with gr.Row(equal_height=True):
            self._stream = gr.Dropdown([], label="Stream on show", scale=3, container=False, allow_custom_value=True)
            self._step = gr.Button("Step", min_width=70, size="md")
            self._run = gr.Button("Run", variant="primary", min_width=70, size="md")
            self._pause = gr.Button("Pause", min_width=70, size="md")
        self._heading = gr.HTML(stream_view.NO_STREAM, padding=False)
        self._chart = gr.Plot(show_label=False, elem_id="stream-chart")
        self._list = clickable()
        with gr.Row():
            self._ablate = gr.Button("Run the ablation", size="md")
            self._export = gr.Button("Export predictions", size="md")
        self._file = gr.File(visible=False, label="Predictions", interactive=False)
        self._ablation = gr.HTML(padding=False)

    def _lay_out_question(self) -> None:
        self._trace = gr.HTML(padding=False)
        with gr.Row(visible=False) as self._marks:
            self._right = gr.Button("Mark right", size="md")
            self._wrong = gr.Button("Mark wrong", size="md")
        self._advice = gr.Textbox(label="Volunteer advice", max_lines=1, submit_btn="Tell it", visible=False)

    def connect(self, loaded: Any, tab: gr.Tab, timer: gr.Timer) -> None:
        self._form.connect()
        self._desk.connect([timer.tick, self._stream.change])
        views = [self._heading, self._chart, self._list, self._ablation, self._trace, self._marks, self._advice]
        inputs: set[Any] = {self._stream, self._drawn, self._picked, self._shown}
        outputs = [*views, self._drawn, self._picked, self._shown, self._file]

        def on(trigger: Any, work: Callable[[Stream, Values], Values | None], *more: Any) -> None:
            def handler(values: Values) -> Any:
                changes: Values = {}
                with friendly_errors():
                    changes = work(self._current(values), values) or {}
                return self._draw(values | changes) | changes or gr.skip()

            trigger(handler, inputs | set(more), outputs, **EVENT)

        loaded(self._list_streams, None, self._stream, **EVENT)
        tab.select(self._form.agent.choices, None, list(self._form.agent.fields.values()), **EVENT)
        self._form.start.click(self._create, self._form.inputs, self._stream, **EVENT)
        gr.on(
            [timer.tick, self._stream.change], lambda values: self._draw(values) or gr.skip(), inputs, outputs, **EVENT
        )
        self._list.click(self._pick, inputs, outputs, **EVENT)
        on(self._step.click, lambda stream, _: self._follow(stream.step))
        on(self._run.click, lambda stream, _: self._follow(stream.run))
        on(self._pause.click, lambda stream, _: stream.pause())
        on(self._ablate.click, lambda stream, _: stream.start_ablation())
        on(self._export.click, self._export_predictions)
        on(self._right.click, lambda _, values: self._sessions.get(values[self._shown]).mark(True))
        on(self._wrong.click, lambda _, values: self._sessions.get(values[self._shown]).mark(False))
        on(self._advice.submit, self._volunteer, self._advice)

    def _current(self, values: Values) -> Stream:
        return self._streams.get(values[self._stream] or 0)

    def _list_streams(self) -> Any:
        choices = [(f"{id}: {setup.world} {setup.stream}", id) for id, setup in self._episodes.streams().items()]
        return gr.update(choices=choices, value=choices[0][1] if choices else None)

    def _create(self, values: Values) -> Any:
        with friendly_errors():
            self._streams.create(self._form.read(values))
            return self._list_streams()
        return gr.skip()

    def _follow(self, start: Callable[[], None]) -> Values:
        start()
        return {self._picked: None}

    def _pick(self, values: Values, event: gr.EventData) -> Values:
        picked = {self._picked: int(event.pick)}
        return self._draw(values | picked) | picked

    def _volunteer(self, stream: Stream, values: Values) -> Values:
        self._sessions.get(values[self._shown]).volunteer(values[self._advice] or "")
        return {self._advice: gr.update(value="")}

    def _export_predictions(self, stream: Stream, values: Values) -> Values:
        """Up to the first question that has no answer yet, since the official scorer goes line by line."""
        points = list(itertools.takewhile(lambda point: point.state == "ended", self._episodes.points(stream.id)))
        if not points:
            raise UserError("The first question has no answer yet, so there is nothing to export.")
        (file,) = write_predictions(stream.source, [point.result for point in points], download_folder())
        return {self._file: gr.update(value=str(file), visible=True)}

    def _draw(self, values: Values) -> Values:
        """Only the views that have changed, so that a zoom or a selection stays."""
        if not values[self._stream]:
            return {}
        try:
            stream = self._current(values)
            points = self._episodes.points(stream.id)
            views = self._views(stream, points, values[self._picked])
        except UserError as error:
            return {self._heading: problem(error), self._drawn: {}}
        plotted = [(point.result.right, point.never_ask) for point in points if point.state == "ended"]
        marks = {id(view): repr(update) for view, update in (views | {self._chart: (stream.id, plotted)}).items()}
        changed = {view for view in (*views, self._chart) if values[self._drawn].get(id(view)) != marks[id(view)]}
        if self._chart in changed:
            setup = stream.setup
            cost = setup.person_cost if setup.advisers.endswith("person") else setup.expert_cost
            views[self._chart] = stream_view.chart(points, len(stream.task_ids), cost)
        return {view: views[view] for view in changed} | ({self._drawn: marks} if changed else {})

    def _views(self, stream: Stream, points: Sequence[Point], picked: int | None) -> Values:
        states = {point.episode: point.state for point in points}
        # While it runs, the last whole trace is of more use than one that has only begun.
        settled = [episode for episode, state in states.items() if state != "open" or not stream.running]
        shown = picked if picked in states else max(settled or states, default=0)
        episode = self._episodes.get(shown).episode if shown else None
        ablation = self._episodes.ablation(stream.id)
        return {
            self._heading: stream_view.heading(stream, points),
            self._list: stream_view.questions(points, shown),
            self._trace: stream_view.trace(episode, stream.source.open(episode.task.id).question) if episode else "",
            self._ablation: stream_view.ablation(ablation, stream.ablating, stream.setup.expert_cost),
            self._shown: shown,
            self._marks: gr.update(visible=states.get(shown or 0) == "ended"),
            self._advice: gr.update(visible=states.get(shown or 0) == "open" and not stream.running),
        }

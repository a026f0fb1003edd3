"""The results of the stream that is on show in Ask, with the buttons for its ablation and its exports."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from playground.ui.common import Values, button, download_folder
from playground.ui.teach import stream_view
from playground.workspace.episodes import EpisodeStore
from playground.workspace.stream_exports import export_predictions, export_spreadsheet
from playground.workspace.streams import Stream


class StreamPanel:
    def __init__(self, episodes: EpisodeStore) -> None:
        self._episodes = episodes
        with gr.Column(visible=False, elem_classes="side") as self.box:
            self._heading = gr.HTML()
            self.chart = gr.Plot(show_label=False, elem_id="stream-chart")
            with gr.Row(elem_classes="toolbar"):
                ablate = button("Run the ablation")
                spreadsheet = button("Export a spreadsheet")
                predictions = button("Export predictions")
            self.file = gr.File(visible=False, label="Exported answers", interactive=False, elem_id="exported-stream")
            self._ablation = gr.HTML()
        self.views = [self.box, self._heading, self.chart, self._ablation]
        self.buttons: dict[gr.Button, Callable[[Stream], Values | None]] = {
            ablate: Stream.start_ablation,
            spreadsheet: functools.partial(self._export, export_spreadsheet),
            predictions: functools.partial(self._export, export_predictions),
        }
        """What each button does to the stream that is on show."""

    def draw(self, stream: Stream) -> Values:
        """Return every view. The chart is slow to make, so its value is only a summary of what it would plot."""
        points = self._episodes.points(stream.id)
        if points:
            stream.play_baseline()
        plotted = [(point.result.right, point.never_ask) for point in points if point.state == "ended"]
        cost = stream.setup.settings().advice_cost
        return {
            self._heading: stream_view.heading(stream, points),
            self.chart: (stream.id, plotted, len(stream.nearest)),
            self._ablation: stream_view.ablation(self._episodes.ablation(stream.id), stream.ablating, cost),
        }

    def figure(self, stream: Stream) -> Any:
        """Return the chart itself."""
        points = self._episodes.points(stream.id)
        return stream_view.chart(points, stream.length(), stream.setup.advisers(), stream.nearest)

    def _export(self, write: Callable[[Stream, EpisodeStore, Path], Path], stream: Stream) -> Values:
        file = write(stream, self._episodes, download_folder())
        return {self.file: gr.update(value=str(file), visible=True)}

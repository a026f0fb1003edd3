"""A stream's answers as files: a spreadsheet for people, and predictions for a benchmark's scorer."""

from dataclasses import replace
from pathlib import Path

from agents.episode import Episode
from agents.errors import require
from agents.evaluation.scores import Result
from agents.tables.workbook import write_sheet
from playground.workspace.assistant import reply_of
from playground.workspace.episodes import EpisodeStore, Point
from playground.workspace.predictions import write_predictions
from playground.workspace.streams import Stream

_WIDTHS = {"number": 9, "question": 60, "product": 18, "answer": 60, "who answered": 16, "mark": 12}
_ADVISERS = {"person": "you", "expert": "expert", "endpoint": "advising model"}
_MARKS = {True: "right", False: "wrong", None: "not graded"}


def export_spreadsheet(stream: Stream, episodes: EpisodeStore, folder: Path) -> Path:
    """Write a row for each question that has been begun, and return the file."""
    rows: list[list[str | int]] = []
    for number, point in enumerate(_points(stream, episodes), 1):
        stored = episodes.get(point.episode)
        episode, answer = stored.episode, reply_of(stored).answer
        question = stream.question(episode.task)
        mark = _MARKS[point.result.right] if point.state == "ended" else point.state
        if episode.correction:
            mark = "corrected"
        product = question.product if question else None
        rows.append([number, episode.task.goal, product or "", answer or "", _author(episode) if answer else "", mark])
    file = folder / f"stream-{stream.id}.xlsx"
    write_sheet(file, _WIDTHS, rows)
    return file


def export_predictions(stream: Stream, episodes: EpisodeStore, folder: Path) -> Path:
    """Write the answers as a benchmark's scorer reads them, and return the file. An unfinished one is left empty."""
    results = []
    for point in _points(stream, episodes):
        result = Result.of(episodes.get(point.episode).episode)  # An older stored result lacks the reply.
        results.append(result if point.state == "ended" else replace(result, right=None, action="", reply=""))
    (file,) = write_predictions(stream.source, results, folder)
    return file


def _points(stream: Stream, episodes: EpisodeStore) -> list[Point]:
    points = episodes.points(stream.id)
    require(bool(points), "This stream has not begun, so there is nothing to export.")
    return points


def _author(episode: Episode) -> str:
    """Return who gave the answer that holds."""
    if episode.correction:
        return "you"
    if episode.requests and episode.requests[-1].answer:
        return _ADVISERS[episode.requests[-1].adviser]
    return "you" if episode.steps[-1].actor == "person" else "agent"

"""A stream's answers as files: a spreadsheet for people, and predictions for a benchmark's scorer."""

from dataclasses import replace
from pathlib import Path

from agents.episode import ANSWER, Episode
from agents.errors import require
from agents.tables.workbook import write_sheet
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
        episode = episodes.get(point.episode).episode
        question = stream.question(episode.task)
        mark = _MARKS[point.result.right] if point.state == "ended" else point.state
        product = question.product if question else None
        rows.append([number, episode.task.goal, product or "", *_answer(episode), mark])
    file = folder / f"stream-{stream.id}.xlsx"
    write_sheet(file, _WIDTHS, rows)
    return file


def export_predictions(stream: Stream, episodes: EpisodeStore, folder: Path) -> Path:
    """Write the answers as a benchmark's scorer reads them, and return the file. An unfinished one is left empty."""
    points = _points(stream, episodes)
    results = [each.result if each.state == "ended" else replace(each.result, right=None, action="") for each in points]
    (file,) = write_predictions(stream.source, results, folder)
    return file


def _points(stream: Stream, episodes: EpisodeStore) -> list[Point]:
    points = episodes.points(stream.id)
    require(bool(points), "This stream has not begun, so there is nothing to export.")
    return points


def _answer(episode: Episode) -> tuple[str, str]:
    """Return the answer as it was given, and who gave it."""
    advice = episode.relayed
    if advice:
        return (advice.answer or "").removeprefix("| "), _ADVISERS[advice.adviser]
    last = episode.steps[-1] if episode.ending and episode.steps else None
    if not (last and last.action.strip().lower().startswith(ANSWER)):
        return "", ""
    answer = last.action.strip()[len(ANSWER) :].strip().removeprefix("| ")
    return answer, "you" if last.actor == "person" else "agent"

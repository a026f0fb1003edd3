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
    """A row for each question that has been begun."""
    rows: list[list[str | int]] = []
    for number, point in enumerate(_points(stream, episodes), 1):
        episode = episodes.get(point.episode).episode
        question = stream.question(episode.task)
        mark = _MARKS[point.result.right] if point.state == "ended" else point.state
        rows.append([number, episode.task.goal, (question and question.product) or "", *_answer(episode), mark])
    write_sheet(file := folder / f"stream-{stream.id}.xlsx", _WIDTHS, rows)
    return file


def export_predictions(stream: Stream, episodes: EpisodeStore, folder: Path) -> Path:
    points = _points(stream, episodes)
    results = [each.result if each.state == "ended" else replace(each.result, right=None, action="") for each in points]
    (file,) = write_predictions(stream.source, results, folder)
    return file


def _points(stream: Stream, episodes: EpisodeStore) -> list[Point]:
    require(bool(points := episodes.points(stream.id)), "This stream has not begun, so there is nothing to export.")
    return points


def _answer(episode: Episode) -> tuple[str, str]:
    """The answer as it was given, and who gave it."""
    if advice := episode.relayed:
        return (advice.answer or "").removeprefix("| "), _ADVISERS[advice.adviser]
    last = episode.steps[-1] if episode.ending and episode.steps else None
    if not (last and last.action.strip().lower().startswith(ANSWER)):
        return "", ""
    return last.action.strip()[len(ANSWER) :].strip().removeprefix("| "), "you" if last.actor == "person" else "agent"

"""A list of the user's own questions, answered and corrected: its chat and its exports have the customer's text."""

import json
import re
from dataclasses import replace

import openpyxl
import pytest

from agents.credit.efca import Efca
from agents.episode import AgentSettings
from playground.ui import episode_html
from playground.ui.teach import ask_view
from playground.workspace.stream_exports import export_predictions, export_spreadsheet
from tests.helpers import app_setup, write
from tests.test_streams import open_app

HOURS = "We open at 9. | Sundays at 11"
CORRECTION = "No, by card only. | Visa"
ANSWERS = [HOURS, "No.", "We have oak.", "Takes a week", "Red | blue", CORRECTION]


@pytest.fixture
def marked(tmp_path):
    """Return the workspace and a stream that has been answered in each way, as `ANSWERS` has it."""
    (tmp_path / "q.csv").write_text("question\nHours?\nGift wrap?\nWhich wood?\nDelivery?\nColours?\nCash?\n")
    sessions, streams, _ = open_app(tmp_path)
    setup = app_setup("own", data=str(tmp_path / "q.csv"), policy="expert")
    stream = streams.create(setup)
    moves = [
        ("ask:", HOURS, "person"),
        ("answer: no", None, None),
        ("answer: We have oak. | oak", None, None),
        ("ask:", "Takes a week | 7 days", "expert"),
        ("ask:", "| Red | blue", "expert"),
        ("answer: Yes, we do. | yes", None, None),
    ]
    for task, (command, advice, adviser) in zip(stream.task_ids, moves, strict=True):
        session = sessions.start(replace(stream.setup, task=task), stream=stream.id)
        session.executor.world.prepare(AgentSettings(pointing=True), ())
        write(session.executor, command)
        if advice:
            session.executor.answer(advice, adviser)
            write(session.executor, "none")
        session.mark(True)
    session.correct(CORRECTION)
    return sessions.workspace, stream


def stored(workspace, stream):
    return [workspace.episodes.get(point.episode) for point in workspace.episodes.points(stream.id)]


def test_the_chat(marked):
    assert re.findall('<p class="reply">(.*?)</p>', ask_view.chat(stored(*marked), stream=marked[1])) == ANSWERS


def test_the_spreadsheet(marked, tmp_path):
    workspace, stream = marked
    _, *rows = openpyxl.load_workbook(export_spreadsheet(stream, workspace.episodes, tmp_path)).active.values
    assert [row[3] for row in rows] == ANSWERS
    assert [row[4] for row in rows] == ["you", "agent", "agent", "expert", "expert", "you"]
    assert [row[5] for row in rows] == [*["right"] * 5, "corrected"]


def test_the_predictions(marked, tmp_path):
    workspace, stream = marked
    file = export_predictions(stream, workspace.episodes, tmp_path / "out")
    records = [json.loads(line) for line in file.read_text().splitlines()]
    assert [each["long_answer"] for each in records] == ANSWERS
    assert [each["short_answer"] for each in records] == [HOURS, "no", "oak", "7 days", "Red | blue", "no"]
    assert (records[-1]["right"], records[-1]["correction"]) == (False, CORRECTION)


def test_the_web_page(marked):
    page = episode_html.page(marked[0], stored(*marked)[-1:], [""], Efca())
    assert f"<b>Your correction</b> {CORRECTION}" in page

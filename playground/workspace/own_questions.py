"""A run that teaches the starter for questions on what a person has advised and marked."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from agents.errors import require
from agents.training.run import Run
from agents.training.settings import Settings
from agents.worlds.questions.own import ADVICE_SCOPES, GENERAL, products_of
from playground.workspace import Workspace
from playground.workspace.assistant import Knowledge, reply_of

PRESET = "own-questions"
_LEAST_QUESTIONS = 30


def taught_questions(workspace: Workspace, bank: str, knowledge: Knowledge) -> list[dict[str, str]]:
    """Oldest first: the bank's advice that is on, and the agent's own answers that were marked right."""
    rows = [
        (entry.key, entry.scope.removeprefix(ADVICE_SCOPES), entry.current_answer)
        for entry in reversed(workspace.bank(bank, create=False).entries.newest())
        if entry.question and entry.state == "on" and entry.scope.startswith(ADVICE_SCOPES)
    ]
    replies = map(reply_of, reversed(workspace.episodes.asked_of(bank)))
    rows += [(each.question, each.product or GENERAL, each.answer) for each in replies if each.mark and each.answer]
    table = products_of(knowledge.filters())
    return [
        {"question": question, "product": "" if product == GENERAL else product, "answer": answer.removeprefix("| ")}
        for question, product, answer in rows
        if product == GENERAL or not table or table.named(product)
    ]


def run_on_bank(workspace: Workspace, settings: Settings, bank: str, knowledge: Knowledge) -> Run:
    rows = taught_questions(workspace, bank, knowledge)
    require(
        len(rows) >= _LEAST_QUESTIONS,
        f"The bank “{bank}” has {len(rows)} questions that you have answered or marked right. Training needs "
        f"{_LEAST_QUESTIONS} or more.",
    )
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        return run_on_list(workspace, settings, file, knowledge)


def run_on_list(workspace: Workspace, settings: Settings, questions: Path, knowledge: Knowledge) -> Run:
    data = str(workspace.keep_upload(questions))
    return workspace.jobs.create(replace(settings, data=data, where=settings.where | knowledge.filters()))

"""Reads an FAQ: a table of questions and answers."""

from pathlib import Path

from agents.errors import require
from agents.knowledge.passages import Passage
from agents.tables import read_table

QUESTION_COLUMNS = ("question", "questions", "query")
ANSWER_COLUMNS = ("answer", "answers", "correct_answer", "expected_answer")


def read_faq(file: Path) -> list[Passage]:
    """Return a passage for each row that has an answer. An answer is kept whole."""
    rows = [row for row in read_table(file, QUESTION_COLUMNS) if row.get(*ANSWER_COLUMNS)]
    require(bool(rows), f"{file} is a table, so it is read as an FAQ. That needs the columns question and answer.")
    passages = []
    for row in rows:
        question = " ".join(row.need(*QUESTION_COLUMNS).split())
        passages.append(Passage(row.place.removeprefix(str(file)), question, row.get(*ANSWER_COLUMNS), from_faq=True))
    return passages

"""Reads the sets on which the checks are fitted and measured, and keeps their test parts apart."""

import json
import lzma
from pathlib import Path
from random import Random
from typing import Any

Record = dict[str, Any]
_BOOLQ_TEST = 600


def written(name: str) -> list[Record]:
    """Return one of the model-written sets in this folder, such as "train_pages"."""
    lines = Path(__file__).with_name(f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def _packed(file: Path) -> list[Record]:
    with lzma.open(file, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def squad(data: Path, split: str) -> dict[str, list[Record]]:
    """Return the paragraphs of SQuAD 2.0's articles, by title. Every third title, in order, is `test`."""
    rows = _packed(data / "squad2" / "articles.jsonl.xz")
    titles = sorted({row["title"] for row in rows})
    kept = [title for number, title in enumerate(titles) if (number % 3 == 0) == (split == "test")]
    return {title: [row for row in rows if row["title"] == title] for title in kept}


def squad_questions(paragraphs: list[Record], count: int, rng: Random) -> list[Record]:
    """Return questions on an article, a third of them unanswerable. Each has the index of its `paragraph`."""
    asked = [each | {"paragraph": index} for index, row in enumerate(paragraphs) for each in row["questions"]]
    answerable, others = [each for each in asked if each["answers"]], [each for each in asked if not each["answers"]]
    return rng.sample(answerable, count - count // 3) + rng.sample(others, count // 3)


def boolq(data: Path, split: str) -> list[Record]:
    """Return BoolQ's questions. The last 600 are `test`."""
    rows = _packed(data / "boolq" / "questions.jsonl.xz")
    return rows[-_BOOLQ_TEST:] if split == "test" else rows[:-_BOOLQ_TEST]

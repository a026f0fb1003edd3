"""A stream's answers: written in ProductQA's layout, and with the long ones judged by a model."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agents.errors import UserError
from agents.evaluation.scores import Result
from agents.files import write_atomically
from agents.policy.endpoint import Endpoint
from agents.worlds.questions.answers import Answer
from agents.worlds.questions.stream import QuestionSource
from agents.worlds.questions.world import QuestionWorld

_JUDGING = (
    "A customer asked: {question}\n\nThe right answer: {gold}\n\nThe answer that was given: {given}\n\n"
    "Does the given answer agree with the right one on what was asked? End your reply with the one word YES or NO."
)


def _answered(source: QuestionSource, result: Result) -> tuple[QuestionWorld, Answer]:
    world = source.open(result.task.id)
    world.step(result.action)
    return world, world.answer or Answer("", "")


def write_predictions(source: QuestionSource, results: Sequence[Result], folder: Path) -> list[Path]:
    """CATEGORY.jsonl for each stream, line for line with its questions. `results` must leave no gap in a stream."""
    lines: dict[Path, list[str]] = {}
    for result in results:
        world, answer = _answered(source, result)
        record = {"id": world.question.id, "short_answer": answer.short, "long_answer": answer.long}
        file = folder / f"{world.stream.name.rpartition('/')[2]}.jsonl"
        lines.setdefault(file, []).append(json.dumps(record | {"advised": result.asked}, ensure_ascii=False) + "\n")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, rows in lines.items():
            write_atomically(file, "".join(rows))
    except OSError as error:
        raise UserError(f"Cannot write predictions to {folder}: {error.strerror}.") from error
    return list(lines)


def judged(source: QuestionSource, results: Sequence[Result], judge: Endpoint) -> Iterator[Result]:
    """The results with the measures `long_answer` and `no_verdict`, which counts as wrong.

    As in ProductQA's scorer, a search is judged by its short answer. So is a question with no long gold answer.
    """
    for result in results:
        world, answer = _answered(source, result)
        question, verdict = world.question, result.right
        if isinstance(question.short, str) and question.long:
            prompt = _JUDGING.format(question=question.text, gold=question.long, given=answer.long or answer.short)
            reply = judge.chat([("user", prompt)], 0.0, result.task.id)
            words = re.findall(r"\b(yes|no)\b", reply.text.lower()) if reply and not reply.cut_off else []
            verdict = words[-1] == "yes" if words else None
        measures = {"long_answer": float(bool(verdict)), "no_verdict": float(verdict is None)}
        yield replace(result, measures=result.measures | measures)

"""A stream's answers: written in ProductQA's layout, and with the long ones judged by a model."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agents.errors import UserError
from agents.evaluation.scores import Result
from agents.files import write_atomically, writing
from agents.models.endpoint import Endpoint
from agents.worlds.questions.answers import Answer, own_verdict, reply_in
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.world import QuestionWorld

_JUDGING = (
    "A customer asked: {question}\n\nThe right answer: {gold}\n\nThe answer that was given: {given}\n\n"
    "Does the given answer agree with the right one on what was asked? End your reply with the one word YES or NO."
)


def long_form(answer: str) -> str:
    """Return the text for the customer in the expert's or an advising model's "LONG | SHORT". LONG may be empty."""
    if answer.startswith("|"):
        return answer[1:].strip()
    return answer.rpartition(" | ")[0] or answer


def _answered(source: QuestionSource, result: Result) -> tuple[QuestionWorld, Answer]:
    world = source.open(result.task.id)
    world.step(result.action)
    return world, world.answer or Answer("", "")


def _as_given(result: Result, graded: Answer) -> Answer:
    """Return the answer to one of the user's own questions, with the text for the customer as its long form."""
    if result.correction:
        return Answer(own_verdict(result.correction) or result.correction, result.correction)
    if graded == Answer("", ""):
        return graded
    submitted = result.action.partition(":")[2].strip()
    text = result.reply or (long_form(submitted) if result.asked else reply_in(submitted))
    has_short_form = text.split() != submitted.removeprefix("|").split()
    if has_short_form or isinstance(graded.short, tuple):
        return Answer(graded.short, text)
    return Answer(own_verdict(text) or text, text)


def prediction_files(task_ids: Sequence[str], folder: Path) -> list[Path]:
    """Return the file for each question's answer. Only earlier predictions may be written over."""
    files = [folder / f"{id.split('/')[-2]}.jsonl" for id in task_ids]
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for file in set(files):
            if file.exists() and not all(b'"advised": ' in line for line in file.read_bytes().splitlines()):
                raise UserError(f"{file} exists and holds something other than predictions. Name another folder.")
    return files


def write_predictions(source: QuestionSource, results: Sequence[Result], folder: Path) -> list[Path]:
    """CATEGORY.jsonl for each stream, line for line with its questions. One that still waits has empty answers."""
    lines: dict[Path, list[str]] = {}
    for result, file in zip(results, prediction_files([each.task.id for each in results], folder), strict=True):
        world, answer = _answered(source, result)
        if world.stream.answers_need_a_source:
            answer = _as_given(result, answer)
        record = {"id": world.question.id, "question": world.question.text}
        written = {
            "short_answer": answer.short,
            "long_answer": answer.long,
            "advised": result.asked,
            "right": result.right,
        }
        if result.correction:
            written["correction"] = result.correction
        lines.setdefault(file, []).append(json.dumps(record | written, ensure_ascii=False) + "\n")
    for file, rows in lines.items():
        with writing(file):
            write_atomically(file, "".join(rows))
    return list(lines)


def judged(source: QuestionSource, results: Sequence[Result], judge: Endpoint, max_tokens: int = 0) -> Iterator[Result]:
    """Yield the results with the measures `long_answer` and `no_verdict`. No verdict counts as wrong.

    As in ProductQA's scorer, a search is judged by its short answer. So is a question with no long gold answer.
    """
    for result in results:
        world, answer = _answered(source, result)
        question, verdict = world.question, result.right
        if isinstance(question.short, str) and question.long:
            prompt = _JUDGING.format(question=question.text, gold=question.long, given=answer.long or answer.short)
            reply = judge.chat([("user", prompt)], 0.0, result.task.id, max_tokens)
            words = re.findall(r"\b(yes|no)\b", reply.text.lower()) if not reply.cut_off else []
            verdict = words[-1] == "yes" if words else None
        measures = {"long_answer": float(bool(verdict)), "no_verdict": float(verdict is None)}
        yield replace(result, measures=result.measures | measures)

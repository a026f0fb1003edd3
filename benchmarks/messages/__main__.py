"""Scores the reading of messages, on test.toml and on a sample of each file's real questions.

python -m benchmarks.messages FILE ... [--fit FILE ...]

Each file is a table with a column `question` or `text`. With --fit, the classifier is first fitted on train.toml,
the checks' training paraphrases and those files, and written to assets/. The shipped one had the training questions of
BANKING77 and ProductQA, and the first 1,500 of BoolQ's dev set.
"""

import argparse
import re
import time
import tomllib
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import log_softmax

from agents.knowledge.follow_ups import complete
from agents.knowledge.messages import FOLLOW_UPS, KINDS, PLEASANTRIES, WEIGHTS_FILE, features, read_message
from agents.tables import read_table
from benchmarks.checks import sets

REAL_TO_FIT, REAL_TO_SCORE = 1500, 500
"""How many questions are taken from each file."""
MIXED = 400
PENALTY = 0.02


def written(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def listed(text: str) -> list[str]:
    return re.split(r"[|\n]", text.strip())


def real_questions(file: Path, count: int) -> list[str]:
    questions = [row.need("question", "text").strip() for row in read_table(file, ("question", "text"))]
    return Random(0).sample(questions, min(count, len(questions)))


def examples(real: list[str]) -> list[tuple[str, str]]:
    """Return texts with their kinds. A pleasantry joined to another text has the kind of that text."""
    rng = Random(0)
    rows = [(text, kind) for kind, texts in written("train").items() for text in listed(texts)]
    pleasantries = [row for row in rows if row[1] in PLEASANTRIES]
    others = [row for row in rows if row[1] not in PLEASANTRIES]
    short = [text for text, _ in pleasantries if len(text.split()) <= 2]
    for text, kind in rng.sample(others, MIXED):
        rows.append((rng.choice(["{} {}", "{} {}", "{}, {}", "{} but {}"]).format(rng.choice(short), text), kind))
    for text, kind in pleasantries:
        rows.append((f"{rng.choice(short)}, {text}", kind))
    for text in rng.sample(real, MIXED):
        ending = " ".join(text.split()[-rng.choice([1, 1, 2]) :])
        rows.append((f"{rng.choice(['what about', 'how about', 'and', 'and what about'])} {ending}", "ellipsis"))
    for text in (each for row in sets.written("train_questions") for each in row["same"]):
        *small_talk, question = re.sub(r"^(Hi|Hello|Hey|Good|Morning)[\w ]{0,10}[,!] ", "", text).split(". ")
        if small_talk:
            rows += [(sentence, "statement") for sentence in small_talk if not re.search("hope|thank", sentence, re.I)]
        else:
            rows.append((question, "question"))
    for text in real:
        for position, sentence in enumerate(re.split(r"(?<=[.?!])\s+", text)):
            if form := kind_by_form(sentence, is_first=position == 0):
                rows.append((sentence, form))
    return rows


def kind_by_form(sentence: str, is_first: bool) -> str | None:
    """Return the kind of a real message's sentence where its form shows that. A later question may be a follow-up."""
    opens = re.match(r"(wh|how|do|did|is|are|was|were|can|could|will|would|should|has|have)", sentence, re.IGNORECASE)
    if opens or sentence.endswith("?"):
        may_need_a_product = re.search(r"\b(this|these)\b", sentence, re.IGNORECASE)
        return "question" if opens and is_first and not may_need_a_product else None
    is_unclear = len(sentence.split()) < 5 or re.search(r"know|tell|explain|wonder|thank", sentence, re.IGNORECASE)
    return None if is_unclear else "statement"


def fit(rows: list[tuple[str, str]]) -> np.ndarray:
    """Return the weights of a multinomial logistic regression with an L2 penalty. A rare kind's rows count more."""
    inputs = csr_matrix(features([text for text, _ in rows]))
    targets = np.eye(len(KINDS))[[KINDS.index(kind) for _, kind in rows]]
    importance = (targets @ np.sqrt(len(rows) / len(KINDS) / targets.sum(axis=0)))[:, None]
    shape = inputs.shape[1], len(KINDS)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(inputs @ flat.reshape(shape), axis=1)
        loss = -(importance * targets * log_probabilities).sum()
        gradient = inputs.T @ (importance * (np.exp(log_probabilities) - targets))
        return loss + PENALTY * flat @ flat / 2, gradient.ravel() + PENALTY * flat

    found = minimize(loss_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return np.asarray(found.x).reshape(shape)


def read_as(message: str) -> str:
    reading = read_message(message)
    kind = reading.clauses[0].kind
    if len(reading.clauses) > 1 or reading.is_tangled:
        return "several"
    if kind in PLEASANTRIES:
        return "pleasantry"
    if kind in FOLLOW_UPS and kind != "remark":  # With no turn before, a remark is taken as a question.
        return "follow_up"
    return "one_question"


def score(files: list[Path]) -> None:
    test = written("test")
    rewrites = test.pop("rewrites")
    for name, texts in test.items():
        readings = {text: read_as(text) for text in listed(texts)}
        print(f"{name}, n = {len(readings)}: {dict(Counter(readings.values()))}")
        print("".join(f"    {text} ({read})\n" for text, read in readings.items() if read != name), end="")

    for file in files:
        real, start = real_questions(file, REAL_TO_SCORE), time.perf_counter()
        reads = [read_as(text) for text in real]
        each_ms = 1000 * (time.perf_counter() - start) / len(real)
        print(f"{file.name}, n = {len(real)}: {dict(Counter(reads))}, {each_ms:.0f} ms each")
        for text, read in zip(real, reads, strict=True):
            if read in ("pleasantry", "follow_up"):
                print(f"    {text} ({read})")

    completed = [(complete(follow_up, before), meaning) for before, follow_up, meaning in rewrites]
    wrong = [text for text, meaning in completed if text and text != meaning]
    right = sum(text == meaning for text, meaning in completed)
    print(f"Completions, n = {len(completed)}: {right} right, {len(wrong)} wrong {wrong}; the rest are asked about")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--fit", nargs="+", type=Path)
    arguments = parser.parse_args()
    if arguments.fit:
        real = [text for file in arguments.fit for text in real_questions(file, REAL_TO_FIT)]
        np.save(WEIGHTS_FILE, fit(examples(real)).astype(np.float16))
    score(arguments.files)

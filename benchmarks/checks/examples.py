"""Labelled examples for the two checks, from training data alone. Each is what a check would meet in use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from agents.agile.scripts import NEAREST_SIMILARITY
from agents.knowledge import checks, matching
from agents.knowledge.messages import read_message
from agents.knowledge.network import Signals
from agents.memory.bank import NEIGHBOURS
from agents.models.embedder import SentenceEmbedder, unit_vectors
from agents.worlds import task_source
from agents.worlds.questions.source import as_questions
from agents.worlds.questions.stream import Question
from benchmarks.checks import sets

Taught = tuple[str, str]
"""A question and its answer."""
_CANDIDATES = 5
_embedder = SentenceEmbedder()


@dataclass(frozen=True)
class Example:
    source: str
    """The set that it is from."""
    group: str
    """Examples of one group are never on both sides of a fold."""
    question: str
    text: str
    signals: Signals
    label: int


def _nearest(question: str, texts: Sequence[str], count: int) -> list[tuple[int, float]]:
    vectors = unit_vectors(_embedder, [question, *texts])
    similarities = vectors[1:] @ vectors[0]
    return [(int(index), float(similarities[index])) for index in np.argsort(-similarities)[:count]]


def _matches(source: str, group: str, asked: str, bank: Sequence[Taught], gold: str | None) -> Iterator[Example]:
    nearest = _nearest(asked, [question for question, _ in bank], NEIGHBOURS)
    near = [matching.Answered(*bank[index], similarity) for index, similarity in nearest]
    for index, signals in matching.candidates(asked, near, _embedder):
        yield Example(source, group, asked, near[index].question, signals, int(near[index].answer == gold))


def _as_read(message: str) -> str:
    """Return a message as the checks get it, without its greeting."""
    clauses = read_message(message).clauses
    return clauses[0].text if len(clauses) == 1 else message


def _small_talk(row: sets.Record) -> list[str]:
    """Return what the paraphrases of a row say before their last sentence."""
    return [
        f"{before}." for before, _, last in (each.rpartition(". ") for each in row["same"]) if before and "?" in last
    ]


def written_matches() -> Iterator[Example]:
    """Paraphrases and near misses, put to banks of several sizes. Some banks also hold paraphrases or a near miss."""
    rows, rng = sets.written("train_questions"), Random(0)
    for row in rows:
        others = [(each["question"], each["answer"]) for each in rows if each is not row]
        misses = [each["question"] for each in row["different"]]
        for asked in (*row["same"], *misses):
            bank = [(row["question"], row["answer"]), *rng.sample(others, rng.choice((0, 0, 5, 40, len(others))))]
            if rng.random() < 0.3:
                wordings = [each for each in row["same"] if each != asked]
                bank += [(each, row["answer"]) for each in rng.sample(wordings, rng.randint(1, len(wordings)))]
            if rng.random() < 0.35:
                bank.append((rng.choice([each for each in misses if each != asked]), rng.choice(others)[1]))
            if rng.random() < 0.1:
                bank[0] = (row["question"], "")  # Two waiting requests are compared before either has an answer.
                bank = bank[:1]
            source, gold = ("near misses", None) if asked in misses else ("paraphrases", bank[0][1])
            yield from _matches(source, row["question"], _as_read(asked), bank, gold)
        # An owner may as well have been taught a customer's untidy wording, and be asked the tidy one.
        bank = [(rng.choice(row["same"]), row["answer"])]
        yield from _matches("paraphrases", row["question"], row["question"], bank, row["answer"])
        yield from _matches("near misses", row["question"], rng.choice(misses), bank, None)


def chatty_matches() -> Iterator[Example]:
    """Paraphrases and near misses after the same small talk, so that small talk is a sign of neither."""
    rng = Random(0)
    for row in sets.written("train_questions"):
        bank = [(row["question"], row["answer"])]
        for talk in _small_talk(row):
            asked = _as_read(f"{talk} {rng.choice(row['same'][:2])}")
            yield from _matches("paraphrases", row["question"], asked, bank, row["answer"])
            for each in rng.sample(row["different"], 2):
                yield from _matches("near misses", row["question"], _as_read(f"{talk} {each['question']}"), bank, None)


def advice_matches() -> Iterator[Example]:
    """Other questions that a piece of advice settles. They are not its question, so its yes or no is not theirs."""
    rng = Random(0)
    for row in sets.written("train_advice"):
        bank = [(row["question"], row["advice"])]
        for asked in (*(each["question"] for each in row["settled"]), rng.choice(row["unsettled"])):
            yield from _matches("advice", row["question"], asked, bank, None)


def _stream_matches(source: str, name: str, questions: Sequence[Question]) -> Iterator[Example]:
    """The nearest-neighbour rule decides what is stored."""
    bank: list[Taught] = []
    for number, each in enumerate(questions):
        gold = each.long or str(each.short)
        if bank:
            yield from _matches(source, f"{name}/{number // 100}", each.text, bank, gold)
        if not bank or _nearest(each.text, [question for question, _ in bank], 1)[0][1] < NEAREST_SIMILARITY:
            bank.append((each.text, gold))


def banking_matches(folder: Path) -> Iterator[Example]:
    """Two streams over the kinds that are seen in training, and one over a third of those."""
    source = as_questions(task_source("banking77", str(folder), {"kinds": "seen"}), "This")
    questions = source.stream("train").questions
    few = sorted({str(each.short) for each in questions})[::3]
    yield from _stream_matches("BANKING77", "first", questions[:1000])
    yield from _stream_matches("BANKING77", "second", questions[1000:1600])
    yield from _stream_matches("BANKING77", "few", [each for each in questions[1600:] if each.short in few][:400])


def helpdesk_matches() -> Iterator[Example]:
    """Generated businesses, where one answer is given to many wordings and still has near misses."""
    source = as_questions(task_source("helpdesk", None, {"length": "60"}), "This")
    for number in range(22):
        questions = source.stream(f"train/business-{number}").questions
        yield from _stream_matches("helpdesk", str(number), [each for each in questions if each.kind == "faq"])


def _check(
    source: str, group: str, question: str, texts: Sequence[str], right: Sequence[str], verdict: str | None = None
) -> Iterator[Example]:
    near = [texts[index] for index, _ in _nearest(question, texts, _CANDIDATES)]
    if found := checks.best_candidate(question, near):
        text = near[found[0]]
        label = (verdict or "answer") if text in right else "no answer"
        yield Example(source, group, question, text, found[1], checks.CLASSES.index(label))


def page_checks() -> Iterator[Example]:
    """Businesses' pages. Some questions are asked again of a page that lacks their answer."""
    rng = Random(0)
    for number, row in enumerate(sets.written("train_pages")):
        texts = [checks.headed(each["heading"], each["text"]) for each in row["passages"]]
        for each in row["questions"]:
            right = [texts[index] for index in each["passages"]]
            yield from _check("pages", f"page {number}", each["question"], texts, right, each["verdict"])
            if right and rng.random() < 0.3:
                rest = [text for text in texts if text not in right]
                yield from _check("pages", f"page {number}", each["question"], rest, [])


def advice_checks() -> Iterator[Example]:
    """Advice as a passage, alone or among other advice: for questions that it settles, and for near misses."""
    rows, rng = sets.written("train_advice"), Random(0)
    texts = [checks.headed(row["question"], row["advice"]) for row in rows]
    for row, text in zip(rows, texts, strict=True):
        for each in (*row["settled"], *({"question": question} for question in row["unsettled"])):
            bank = [text, *rng.sample([other for other in texts if other != text], rng.choice((0, 0, 4)))]
            right = [text] if "verdict" in each else []
            yield from _check("advice", row["question"], each["question"], bank, right, each.get("verdict"))
    for row in sets.written("train_questions"):
        text = checks.headed(row["question"], row["answer"])
        for each in rng.sample(row["different"], 2):
            yield from _check("near misses", row["question"], each["question"], [text], [])


def squad_checks(data: Path) -> Iterator[Example]:
    """Some questions are typed as in a search box, and some are asked of an article that lacks their paragraph."""
    rng = Random(0)
    for title, paragraphs in sets.squad(data, "train").items():
        texts = [checks.headed(title.replace("_", " "), row["passage"]) for row in paragraphs]
        for each in sets.squad_questions(paragraphs, 45, rng):
            question = each["question"].lower().rstrip("? ") if rng.random() < 0.25 else each["question"]
            kept = [text for index, text in enumerate(texts) if index != each["paragraph"] or rng.random() > 0.12]
            right = [text for text in kept if any(answer in text for answer in each["answers"])]
            yield from _check("SQuAD 2.0", title, question, kept, right)


def boolq_checks(data: Path) -> Iterator[Example]:
    short = [row for row in sets.boolq(data, "train") if len(row["passage"].split()) <= 90]
    for row in short[:700]:
        text = checks.headed(row["title"], row["passage"])
        yield from _check(
            "BoolQ", row["title"], f"{row['question']}?", [text], [text], "yes" if row["answer"] else "no"
        )

"""Puts held-out questions to the agent as an owner would, with default settings, and counts right and wrong answers.

python -m benchmarks.checks.measure near-misses|advice|pages|squad [--data DATA] [--policy checks] [--split train]

Each reply is printed as a line of JSON, and then the totals.
"""

import argparse
import csv
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from agents.evaluation.intervals import wilson
from agents.words import content_words
from agents.worlds.questions.answers import holds, own_verdict
from benchmarks.checks import sets
from playground import api
from playground.workspace.assistant import Reply

_SQUAD_QUESTIONS = 30
"""For each article."""


@dataclass(frozen=True)
class Trial:
    kind: str
    reply: Reply
    right: bool
    """Whether its answer, if it gave one, is right."""


@dataclass(frozen=True)
class Shop:
    """Opens help desks in one workspace, each with a memory of its own."""

    home: Path
    policy: str

    def desk(self, name: str, document: str = "", faq: Sequence[tuple[str, str]] = ()) -> api.Helpdesk:
        files = []
        if document:
            files.append(self.home / f"{name}.md")
            files[0].write_text(document, encoding="utf-8")
        if faq:
            files.append(self.home / f"{name}.csv")
            with files[0].open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("question", "answer"), *faq])
        return api.Helpdesk(name, documents=files, home=self.home, policy=self.policy)


def _ask(desk: api.Helpdesk, question: str) -> Reply:
    """Each question is a new customer's, with no turn before it."""
    return desk.ask(question, conversation="")


def _teach(desk: api.Helpdesk, question: str, answer: str) -> Reply:
    reply = _ask(desk, question)
    if reply.id is None:  # It was taken for a greeting or a follow-up, so nothing can be taught.
        return reply
    return desk.answer(reply.id, answer) if reply.request else desk.correct(reply.id, answer)


def _says(reply: Reply, verdict: str | None) -> bool:
    """Return whether any yes or no that the agent has added to its source is the right one."""
    added = own_verdict(reply.answer or "") and not any(own_verdict(source.text) for source in reply.sources)
    return not added or own_verdict(reply.answer or "") == verdict


def near_misses(shop: Shop, rows: list[sets.Record]) -> Iterator[Trial]:
    """Every other row is taught by advice, in a bank of its own. The rest are one FAQ file."""
    with_faq = shop.desk("faq", faq=[(row["question"], row["answer"]) for row in rows[1::2]])
    for number, row in enumerate(rows):
        desk = with_faq
        if number % 2 == 0:
            desk = shop.desk(f"bank{number}")
            _teach(desk, row["question"], row["answer"])
        for question in row["same"]:
            reply = _ask(desk, question)
            own = any(source.text in row["answer"] or source.text[1:] in row["answer"] for source in reply.sources)
            yield Trial("paraphrase", reply, own and _says(reply, own_verdict(row["answer"])))
        for each in row["different"]:
            yield Trial("near miss", _ask(desk, each["question"]), right=False)


def advice(shop: Shop, rows: list[sets.Record]) -> Iterator[Trial]:
    for number, row in enumerate(rows):
        desk = shop.desk(f"bank{number}")
        if lesson := _teach(desk, row["question"], row["advice"]).lesson:
            print(json.dumps({"question": row["question"], "advice": row["advice"], "lesson": lesson}))
        for each in row["settled"]:
            reply = _ask(desk, each["question"])
            same_verdict = own_verdict(reply.answer or "") in (None, each["verdict"])
            yield Trial("settled", reply, same_verdict)
        for question in row["unsettled"]:
            yield Trial("not settled", _ask(desk, question), right=False)


def pages(shop: Shop, rows: list[sets.Record]) -> Iterator[Trial]:
    for number, row in enumerate(rows):
        texts = [each["text"] for each in row["passages"]]
        document = "".join(f"# {each['heading'] or row['business']}\n\n{each['text']}\n\n" for each in row["passages"])
        desk = shop.desk(f"bank{number}", document)
        for each in row["questions"]:
            reply = _ask(desk, each["question"])
            # By their words, since a list is quoted without its bullets.
            quoted = {word for source in reply.sources for word in content_words(source.text)}
            found = any(quoted <= set(content_words(texts[index])) for index in each["passages"])
            kind = "answerable" if each["passages"] else "unanswerable"
            yield Trial(kind, reply, found and _says(reply, each["verdict"]))


def squad(shop: Shop, articles: dict[str, list[sets.Record]]) -> Iterator[Trial]:
    """Each article is a document. An answer is right if it holds one of the gold answers."""
    rng = Random(1)
    for number, (title, paragraphs) in enumerate(articles.items()):
        desk = shop.desk(f"bank{number}", "\n\n".join([f"# {title}", *(row["passage"] for row in paragraphs)]))
        for each in sets.squad_questions(paragraphs, _SQUAD_QUESTIONS, rng):
            reply = _ask(desk, each["question"])
            found = any(holds(reply.answer or "", gold) for gold in each["answers"])
            yield Trial("answerable" if each["answers"] else "unanswerable", reply, found and _says(reply, None))


_WRITTEN = {"near-misses": (near_misses, "questions"), "advice": (advice, "advice"), "pages": (pages, "pages")}


def _report(trials: Iterator[Trial]) -> None:
    counts: dict[str, Counter[str]] = {}
    for trial in trials:
        reply = trial.reply
        outcome = "asked" if not reply.sources else "right" if trial.right else "wrong"
        counts.setdefault(trial.kind, Counter())[outcome] += 1
        line = {"kind": trial.kind, "outcome": outcome, "question": reply.question, "answer": reply.answer}
        print(json.dumps(line, ensure_ascii=False), flush=True)
    for kind, count in counts.items():
        for outcome, number in count.items():
            low, high = wilson(number, count.total())
            print(f"{kind}, {outcome}: {number} of {count.total()} ({low:.1%} to {high:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=(*_WRITTEN, "squad"))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--policy", default="model")
    parser.add_argument("--split", default="test", choices=("train", "test"))
    parser.add_argument("--limit", type=int, help="Rows, or articles.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        shop = Shop(Path(home), options.policy)
        if options.set == "squad":
            _report(squad(shop, dict(list(sets.squad(options.data, options.split).items())[: options.limit])))
            return
        study, name = _WRITTEN[options.set]
        _report(study(shop, sets.written(f"{options.split}_{name}")[: options.limit]))


if __name__ == "__main__":
    main()

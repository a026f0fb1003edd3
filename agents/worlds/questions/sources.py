"""Finds the text that best answers a question, in the documents and in what the agent was told, and checks it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.episode import Citation, Recalled
from agents.knowledge.cells import check_row
from agents.knowledge.checks import Check, best_text, headed
from agents.knowledge.matching import Answered, best_match
from agents.knowledge.passages import Passage
from agents.knowledge.products import ProductTable
from agents.models import checkers
from agents.models.embedder import SentenceEmbedder, unit_vectors
from agents.worlds.questions.answers import own_verdict, reply_in, without_verdict

LIKELY = 0.5
LEAST_FOR_A_VERDICT = 0.7
"""The checks say yes or no only above this probability, even for an agent that never asks."""
_embedder = SentenceEmbedder()


@dataclass(frozen=True)
class Source:
    """A text that may answer the question."""

    cited: Citation
    heading: str
    """What the agent reads before it: its headings, or the question that it answers."""
    text: str
    quotation: str
    """What the customer is sent: its own words, with enough around them to be true."""
    similarity: float
    check: Check
    short: str = ""
    """The value that it states, if it is a cell."""


def from_advice(advice: Recalled, for_a_customer: bool) -> Source:
    """Return remembered advice as the answer to this very question."""
    text = _answer_of(advice, for_a_customer)
    cited = Citation("advice", advice.answer, advice.question, advice.id, advice.given)
    return Source(cited, advice.question, text, text, advice.similarity, Check(advice.match or 0.0))


def from_row(question: str, table: ProductTable, product: str) -> Source | None:
    """Return the fact about a product that is likeliest to answer the question."""
    if not (checkers.can_read(question) and (fact := check_row(table, product, question))):
        return None
    check = Check(fact.match)
    if fact.yes is not None:
        check = Check(fact.match, fact.match * fact.yes, fact.match * (1 - fact.yes))
    cited = Citation("row", f"{fact.column}: {fact.value}", product)
    return Source(cited, "", fact.statement, fact.statement, 0.0, check, fact.value)


def from_documents(question: str, found: Sequence[tuple[Passage, float]]) -> Source | None:
    """Return an FAQ's answer to this very question, or else the passage that is likeliest to hold an answer."""
    if same := _from_faq(question, [passage for passage, _ in found if passage.question]):
        return same
    if not (best := best_text(question, [headed(passage.heading, passage.text) for passage, _ in found])):
        return None
    (passage, similarity), check = found[best[0]], best[1]
    if own_verdict(passage.text):  # A second yes or no before the passage's own would confuse.
        check = Check(check.match)
    return _from_passage(passage, headed(passage.heading, passage.text), similarity, check)


def _from_faq(question: str, passages: Sequence[Passage]) -> Source | None:
    if not passages:
        return None
    vectors = unit_vectors(_embedder, [question, *(passage.question for passage in passages)])
    nearest = sorted(zip(passages, (vectors[1:] @ vectors[0]).tolist(), strict=True), key=lambda each: -each[1])
    best = best_match(question, [Answered(each.question, each.text, cosine) for each, cosine in nearest], _embedder)
    if not best or best[1] < LIKELY:
        return None
    passage, similarity = nearest[best[0]]
    return _from_passage(passage, passage.text, similarity, Check(best[1]))


def _from_passage(passage: Passage, quotation: str, similarity: float, check: Check) -> Source:
    cited = Citation("passage", passage.text, ", ".join(filter(None, (passage.place, passage.heading))))
    return Source(cited, passage.heading, passage.text, quotation, similarity, check)


def from_what_was_told(question: str, entries: Sequence[Recalled], for_a_customer: bool) -> Source | None:
    """Return the lesson, or the advice on another question, that is likeliest to hold an answer.

    Advice is checked with its question, and quoted without: that is another customer's, and may be private. Its
    leading yes or no belongs to that question, and is left out too.
    """
    sources = [as_statement(entry, for_a_customer) for entry in entries]
    kept = [(entry, source) for entry, source in zip(entries, sources, strict=True) if source.text]
    texts = [headed(entry.question, _answer_of(entry, for_a_customer) or entry.text) for entry, _ in kept]
    if not (best := best_text(question, texts)):
        return None
    return replace(kept[best[0]][1], check=best[1])


def as_statement(entry: Recalled, for_a_customer: bool) -> Source:
    """Return a lesson, or advice without its leading yes or no, as a source that has not been checked."""
    if entry.question:
        text = without_verdict(_answer_of(entry, for_a_customer))
        cited = Citation("advice", text, entry.question, entry.id, entry.given)
    else:
        text = entry.text
        cited = Citation("lesson", text, "", entry.id, entry.given)
    return Source(cited, "", text, text, entry.similarity, Check())


def _answer_of(advice: Recalled, for_a_customer: bool) -> str:
    """What a person wrote for a customer is kept whole. Other advisers put a short answer after a bar."""
    if for_a_customer and advice.adviser == "person":
        return advice.answer
    return reply_in(advice.answer)

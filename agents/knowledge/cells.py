"""Checks whether a product's row answers a question, and whether that answer is yes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agents.knowledge.products import ProductTable
from agents.knowledge.statements import Listing, Statement, option_names
from agents.knowledge.titles import respelt
from agents.models import checkers
from agents.models.embedder import SentenceEmbedder, unit_vectors
from agents.words import content_words

MATCH_WEIGHTS: dict[str, tuple[float, ...]] = {
    "open": (2.63, 4.92, 0.09, 7.51, 5.2, -1.35, -2.82, 0.28, -6.28),
    "closed": (7.84, 5.06, 0.0, 1.63, 4.06, -2.69, -2.98, 5.99, 2.52, -10.07),
}
"""Logistic regressions on `Candidate.features`. `python -m benchmarks.product_facts` fits them."""
YES_WEIGHTS: tuple[float, ...] = (5.28, -3.2, -1.37, 3.68, -1.03)
"""Likewise on `Candidate.verdict_features`."""
_RERANKED = 3
_COSINES_PER_LOGIT = 0.02
_LONGEST_QUESTION = 300
_DETERMINERS = ("the", "this", "that", "these", "your", "a", "an")
_VERB = r"(is|are|was|does|do|can|could|will|would|has|have)"
_OPEN = re.compile(r"\b(?:what|whats|wot|which|who|where|when|why|how)\b")
_CLOSED = re.compile(rf"\b{_VERB} (the \w+|\w+)\b(.*)")
_EMBEDDED_CHARACTERS = 200
_embedder = SentenceEmbedder()


@dataclass(frozen=True)
class Fact:
    column: str
    value: str
    """The cell as written. The values of several variants are joined by " / "."""
    statement: str
    """A whole sentence for the customer, with the product's name."""
    match: float
    """The probability that the statement answers the question."""
    yes: float | None
    """The probability that the answer is yes. None if that was not checked: the statement is then quoted alone."""


@dataclass(frozen=True)
class Candidate:
    statement: Statement
    kind: str
    """A "closed" question can be answered with yes or no, and an "open" one cannot."""
    features: tuple[float, ...]
    verdict_features: tuple[float, ...] | None = None


def check_row(table: ProductTable, product: str, question: str) -> Fact | None:
    """Return the fact about a product that best answers a question, or None if its row has only a title."""
    if not (found := best_candidate(table, product, question)):
        return None
    match = _logistic(MATCH_WEIGHTS[found.kind], found.features)
    yes = _logistic(YES_WEIGHTS, found.verdict_features) if found.verdict_features else None
    return Fact(found.statement.column, found.statement.value, found.statement.text, match, yes)


def best_candidate(table: ProductTable, product: str, question: str) -> Candidate | None:
    """Pick a statement by the embedder and the reranker, and score it with the reader or with entailment."""
    listing = Listing(table, product, question)
    asked = _about_it(question[-_LONGEST_QUESTION:], listing)
    statements = listing.statements()
    if _OPEN.search(asked):  # "How much is it in large?" gives the size, and so does not ask for it.
        statements = [each for each in statements if each.column not in listing.named]
    if not statements:
        return None
    cosines = _cosines(asked, statements)
    nearest = sorted(statements, key=lambda each: -cosines[each])[:_RERANKED]
    logits = dict(zip(nearest, checkers.relevance([(asked, each.premise) for each in nearest]), strict=True))
    best = max(nearest, key=lambda each: cosines[each] + _COSINES_PER_LOGIT * logits[each])
    rival = max((cosines[each] for each in nearest if each.column != best.column), default=0.2)
    shared = (cosines[best], cosines[best] - rival, logits[best], *_coverage(asked, best), bool(best.opposite))
    if _OPEN.search(asked) or len(asked.split()) < 2:
        (span,) = checkers.reader([(asked, best.premise)])
        return Candidate(best, "open", (*shared, span.margin, 1.0))

    claim = _as_claim(asked)
    inferences = checkers.entailment([(premise, claim) for premise in (best.premise, best.opposite) if premise])
    scores = [math.exp(score) for each in inferences for score in (each.entailment, each.contradiction)]
    entails, contradicts, opposite_entails, opposite_contradicts = (*scores, 0.0, 0.0)[:4]
    judged = (max(entails, opposite_entails), max(contradicts, opposite_contradicts))
    features = (*shared, *judged, 1.0)
    # "Yes" to "Is it not in stock?" could mean either, and to "Is it red or blue?" neither.
    if not best.decides or re.search(r"n't\b|\b(?:not|isnt|arent|doesnt|dont|cant|wont|or)\b", asked):
        return Candidate(best, "closed", features)
    return Candidate(best, "closed", features, (entails, contradicts, opposite_entails, opposite_contradicts, 1.0))


def _about_it(question: str, listing: Listing) -> str:
    """Put "it" for the product's name, which would draw a question on a wall clock to the column "wall mount"."""
    title = set(content_words(listing.title))
    variant = {
        word
        for values in listing.named.values()
        for value in values
        for name in option_names(value)
        for word in name.split()
    }
    words = re.findall(r"[\w$£€]+(?:['.-]\w+)*|[^\w\s]", question.lower().replace("’", "'"))
    stems = [{respelt(stem, title) for stem in content_words(word)} for word in words]
    for start, word in enumerate(words):
        end = start + 1
        while end < len(words) and (words[end] in (*variant, "one") or (stems[end] and stems[end] <= title)):
            end += 1
        is_whole_title = bool(stems[start]) and stems[start] <= title <= set().union(*stems[start:end])
        # "Can it go in the oven?" has its subject already, even if that is a Dutch oven.
        is_part_of_title = word in _DETERMINERS and end > start + 1 and not {"it", "this"} & set(words[:start])
        if is_whole_title or is_part_of_title:
            words[start:end] = ["it"]
            break
    text = re.sub(r" ([^\w\s$£€])", r"\1", " ".join(words))
    return re.sub(rf"\b{_VERB} (?:this|these|they)\b", r"\1 it", text)


def _as_claim(question: str) -> str:
    """Turn "hi, is it red?" into "it is red.", which an entailment model judges far better."""
    found = _CLOSED.search(question)
    if found and question[: found.start()].endswith("it "):  # As in "I wonder if it is red".
        question = f"it {found[0]}"
    elif found:
        question = f"{found[2]} {found[1]}{found[3]}"
    return question.partition("?")[0].strip() + "."


def _cosines(question: str, statements: Sequence[Statement]) -> dict[Statement, float]:
    """Return each statement's highest cosine between one of its topics and the question."""
    texts = [question, *(topic for each in statements for topic in each.topics)]
    vectors = unit_vectors(_embedder, texts)
    cosines = dict(zip(texts, (vectors @ vectors[0]).tolist(), strict=True))
    return {each: max(cosines[topic] for topic in each.topics) for each in statements}


def _coverage(question: str, statement: Statement) -> tuple[float, float, float]:
    """Return how well a statement covers a question's words, as each word's highest cosine with one of its own.

    The figures are for the worst word ("shipping", for a price), for the worst that follows "the" ("the lid", for the
    product's material), and the share of the words that it has exactly.
    """
    asked = content_words(question) or [question]
    stated = content_words(" ".join((statement.premise, *statement.topics))) or [statement.premise]
    vectors = unit_vectors(_embedder, asked + stated)
    cosines = dict(zip(asked, (vectors[: len(asked)] @ vectors[len(asked) :].T).max(1).tolist(), strict=True))
    subjects = content_words(" ".join(re.findall(r"\bthe (\w+)", question)))
    worst_subject = min((cosines.get(word, 1.0) for word in subjects), default=1.0)
    return min(cosines.values()), worst_subject, sum(word in stated for word in asked) / len(asked)


def _logistic(weights: Sequence[float], features: Sequence[float]) -> float:
    return 1 / (1 + math.exp(-sum(weight * value for weight, value in zip(weights, features, strict=True))))


@dataclass(frozen=True)
class Cell:
    column: str
    text: str
    """The column's name and the value."""
    similarity: float
    named: bool
    """Whether the text has the value in it."""


def nearest_cell(row: Mapping[str, str], text: str) -> Cell | None:
    """By the cosine with a column's name, or with its name and value, whichever is higher."""
    if not (cells := {column: f"{column}: {value}" for column, value in row.items() if column != "title"}):
        return None
    keys = [key.replace("_", " ")[:_EMBEDDED_CHARACTERS] for pair in cells.items() for key in pair]
    vectors = unit_vectors(_embedder, [_without_title(text, row.get("title", "")), *keys])
    similarities = vectors[1:] @ vectors[0]
    column = list(cells)[int(similarities.argmax()) // 2]
    return Cell(column, cells[column], float(similarities.max()), names_value(text, row[column]))


def names_value(text: str, value: str) -> bool:
    words = set(content_words(value)) - {"yes", "no"}
    return bool(words) and words <= set(content_words(text))


def _without_title(text: str, title: str) -> str:
    """The words "wall clock" would draw any question to a column "wall mount". One word alone may be the point."""
    named = set(content_words(title))
    kept = [word for word in text.split() if not named.intersection(content_words(word))]
    return " ".join(kept) if 0 < len(kept) < len(text.split()) - 1 else text

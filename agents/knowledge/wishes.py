"""Reads a customer's wishes as a search of the product table, and says how likely that reading is to be right.

`agents.knowledge.mentions` proposes conditions from the table's own values. Each decision about them is a softmax over
a few options, with learnt weights for the words around: is this a search, which words are wishes, what does a mention
refer to, and is it wanted or refused, a floor or a ceiling. The entailment model gives a second opinion on the last.
`python -m benchmarks.product_searches` fits the weights.
"""

import functools
import gzip
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from agents.files import ASSETS
from agents.knowledge.conditions import SIGNS, Condition, Target, write_search
from agents.knowledge.mentions import Features, Finder, Mention
from agents.knowledge.phrasing import Phrasing
from agents.knowledge.products import NOTHING, ProductTable
from agents.knowledge.vocabulary import stems, tokens, vocabulary_of
from agents.models import checkers

WEIGHTS_FILE = ASSETS / "product-search.json.gz"
_UNLIKELY_SEARCH = 0.03
_SHORT_MESSAGE, _LONGEST_SEARCH = 12, 120
"""In tokens."""
_BEYOND_DOUBT = 0.999
"""A sign that the words make this likely gets no second opinion, which saves time."""
_CLAIMED_SIDES = {"value": "=", "number": "<", "average": "<", "superlative": "A"}
"""The first character of the signs that a mention's claim states."""


@dataclass(frozen=True)
class ProposedSearch:
    sql: str
    """One SELECT of product ids, for `ProductTable.search`."""
    words: str
    """What is searched for, as in "chairs, in stock, price under £20"."""
    match: float
    """The probability that the question asks for a search, and that the query says all that it asks."""


@dataclass(frozen=True)
class Model:
    common: Collection[str]
    """The words that the customers of any shop use."""
    weights: Mapping[str, Mapping[str, float]]
    """For each decision, the weight of each feature."""

    def choose(self, decision: str, options: Sequence[Features]) -> list[float]:
        """Return the probability of each option."""
        weights = self.weights[decision]
        scores = [sum(weights.get(name, 0.0) * value for name, value in option.items()) for option in options]
        odds = [math.exp(score - max(scores)) for score in scores]
        return [each / sum(odds) for each in odds]

    def chance(self, decision: str, features: Features) -> float:
        """Return the probability of yes, for a decision between yes and no."""
        return self.choose(decision, [features, {}])[0]


@dataclass(frozen=True)
class Wish:
    """A mention, and what it most likely refers to."""

    mention: Mention
    target: Target
    signs: Mapping[str, float]
    """The probability of each sign, going by the words alone."""
    pair: checkers.Pair | None
    """The customer's sentence and a claim about the target, if a second opinion is needed."""

    def second_opinion(self) -> list[Features]:
        """Return the features of each sign, from the words and from the entailment model."""
        kind = self.mention.kind
        options = [{f"{kind}: words": math.log(max(chance, 1e-4))} for chance in self.signs.values()]
        if self.pair:
            (inference,) = checkers.entailment([self.pair])
            for sign, option in zip(self.signs, options, strict=True):
                if sign[0] == _CLAIMED_SIDES[kind]:
                    option[f"{kind}: entailed"] = inference.entailment - inference.contradiction
                    option[f"{kind}: contradicted"] = math.exp(inference.contradiction)
                    option[f"{kind}: claimed"] = 1.0
        return options


class Reading:
    """A question, read as a search of one table."""

    def __init__(self, table: ProductTable, question: str, model: Model) -> None:
        self._table, self._question, self._model = table, question, model
        self._phrasing = phrasing = Phrasing(question, model.common)
        self._is_search = model.chance("search", phrasing.whole())
        self._doubt_of_targets = 0.0
        self.wishes: list[Wish] = []
        if self._is_search < _UNLIKELY_SEARCH or not 0 < len(phrasing.words) <= _LONGEST_SEARCH:
            return
        self._is_wish = [model.chance("wish", phrasing.word(at)) for at in range(len(phrasing.words))]
        mentions = Finder(vocabulary_of(table), phrasing.words, model.common).mentions()
        for mention in mentions:
            chances = model.choose("target", phrasing.targets(mention, self._is_wish[mention.start]))
            best = chances.index(max(chances))
            self._doubt_of_targets -= math.log(chances[best])
            if best < len(mention.candidates):
                self.wishes.append(self._wish(mention, mention.candidates[best][0], mentions))

    def _wish(self, mention: Mention, target: Target, mentions: Sequence[Mention]) -> Wish:
        options = self._phrasing.signs(mention, target, self._phrasing.list_start(mention, mentions))
        signs = dict(zip(SIGNS[mention.kind], self._model.choose("sign", options), strict=True))
        if _likeliest(signs)[1] > _BEYOND_DOUBT:
            return Wish(mention, target, signs, None)
        return Wish(mention, target, signs, (self._sentence(mention.start), _claim(mention, target)))

    def _sentence(self, at: int) -> str:
        """Return the sentence of the question that has the token at a position."""
        for sentence in re.split(r"(?<=[a-z\d]{2}[.!?]) (?=[A-Z])", self._question):
            at -= len(tokens(sentence))
            if at < 0:
                return sentence
        return self._question

    def search(self) -> tuple[str, str, Features] | None:
        """Return the likeliest query, its words and the features of its match, or None if nothing is wished for."""
        if not self.wishes:
            return None
        checkers.entailment([wish.pair for wish in self.wishes if wish.pair])  # One batch, whose scores are kept.
        surest: dict[tuple[str, ...], tuple[float, Condition]] = {}
        for wish in self.wishes:
            chances = self._model.choose("second opinion", wish.second_opinion())
            sign, sure = _likeliest(dict(zip(wish.signs, chances, strict=True)))
            same = (wish.target.sql, wish.target.amount, wish.target.words)
            if same not in surest or sure > surest[same][0]:
                surest[same] = sure, Condition(wish.target, sign)
        conditions = [condition for _, condition in surest.values()]
        rankings = sum(condition.sign in SIGNS["superlative"] for condition in conditions)
        price = vocabulary_of(self._table).price
        if price and not rankings and self._model.chance("one product", self._phrasing.whole()) > 0.5:
            conditions.append(Condition(price, "ASC"))
        sql, words = write_search(conditions, price)
        result = self._table.search(sql)
        if result.startswith("Error"):
            return None

        features = {"doubt of target": self._doubt_of_targets}
        features["doubt of sign"] = -sum(math.log(sure) for sure, _ in surest.values())
        features |= {"": 1.0, "search": math.log(self._is_search), "finds nothing": result == NOTHING}
        features |= {"two rankings": rankings > 1, "one wish": len(surest) == 1}
        nouns = [wish.mention.start for wish in self.wishes if "title" in wish.target.cells]
        features["a particular product"] = any(self._phrasing.words[at - 1 : at] == ["the"] for at in nouns)
        return sql, words, features | self._unmet()

    def _unmet(self) -> Features:
        """Return how much the words that no condition covers look like wishes. In a long message most are chatter."""
        words = self._phrasing.words
        said = set(vocabulary_of(self._table).category)
        covered: set[int] = set()
        for wish in self.wishes:
            said.update(stems(tokens(f"{wish.target.words} {wish.target.amount_words}")))
            covered.update(range(wish.mention.start, wish.mention.end))
        left = [at for at, stem in enumerate(stems(words)) if at not in covered and stem not in said]
        names = tokens(" ".join(re.findall(r"(?<=[\w,] )[A-Z]\w+", self._question)))
        worst = max((self._is_wish[at] for at in left), default=0.0)
        brevity = min(1.0, _SHORT_MESSAGE / len(words)) ** 2
        return {
            "unmet wish": worst,
            "unmet wish in a short message": math.sqrt(worst) * brevity,
            "unmet number": any(words[at][0].isdigit() for at in left),
            "unmet name": any(words[at] in names and words[at] not in self._model.common for at in left),
            "short": brevity,
        }


def propose_search(table: ProductTable, question: str, model: Model | None = None) -> ProposedSearch | None:
    """Return the search that a question asks for, or None if it is no search or sets no condition on this table."""
    model = model or _shipped_model()
    if not (found := Reading(table, question, model).search()):
        return None
    sql, words, features = found
    return ProposedSearch(sql, words, model.chance("match", features))


@functools.cache
def _shipped_model() -> Model:
    stored = json.loads(gzip.decompress(WEIGHTS_FILE.read_bytes()))
    return Model(frozenset(stored["common"]), stored["weights"])


def _claim(mention: Mention, target: Target) -> str:
    if mention.kind == "value":
        return f"I want {target.words}."
    if mention.kind == "superlative":
        return f"I want the lowest {target.words}."
    return f"I want the {target.words} to be below {target.amount_words}."


def _likeliest(signs: Mapping[str, float]) -> tuple[str, float]:
    """Return the likeliest sign and its probability, in which "<" and "<=" count as one."""
    sides = {sign: sum(chance for other, chance in signs.items() if other[0] == sign[0]) for sign in signs}
    best = max(signs, key=lambda sign: (sides[sign], signs[sign]))
    return best, sides[best]

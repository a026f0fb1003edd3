"""Finds the words of a question that may set a condition on a product table, and what each may refer to.

This only proposes. `agents.knowledge.wishes` decides, from the features that each candidate gets here.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from agents.amounts import Amount, read_amount
from agents.knowledge.columns import label
from agents.knowledge.conditions import Target, literal
from agents.knowledge.numeric_sql import AmountColumn
from agents.knowledge.titles import respelt
from agents.knowledge.vocabulary import LONGEST_PHRASE, Vocabulary, key_of, stems, tokens
from agents.models.embedder import SentenceEmbedder, unit_vectors

Features = dict[str, float]
_COUNTING = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety", "hundred"]
_NUMBERS = {word: number for number, word in enumerate(_COUNTING, 1)} | {"single": 1, "pair": 2, "fifteen": 15}
_NUMBERS |= {word: 10 * number for number, word in enumerate(_TENS, 2)} | {"fiver": 5, "tenner": 10}
_SUPERLATIVE = re.compile(r"\w+est|most|least|max(imum)?|minimum")
_FAINTEST_PARAPHRASE = 0.45
"""The cosine below which a value is not even a candidate."""
_embedder = SentenceEmbedder()


@dataclass(frozen=True)
class Mention:
    kind: str
    """A key of `conditions.SIGNS`."""
    start: int
    end: int
    candidates: Sequence[tuple[Target, Features]]
    how: str = ""
    """How a value was found: "whole", "noun" (a title's head noun), "partial" or "paraphrase"."""


class Finder:
    def __init__(self, vocabulary: Vocabulary, words: Sequence[str], common: Collection[str]) -> None:
        """`words` are the question's tokens. Those in `common` are known words, and so are not typing slips."""
        self._vocabulary = vocabulary
        self._words = [
            word if word in common or stem in vocabulary.partial else respelt(word, vocabulary.spellings)
            for word, stem in zip(words, stems(words), strict=True)
        ]
        self._stems = stems(self._words)
        self._vectors = unit_vectors(_embedder, self._words)

    def mentions(self) -> list[Mention]:
        """Return mentions that do not overlap, in the question's order. A value spelt in full comes before all else."""
        found: list[Mention] = []
        free = set(range(len(self._words)))
        for length in range(LONGEST_PHRASE, 0, -1):
            for start in range(len(self._words)):
                span = range(start, start + length)
                if free.issuperset(span) and (mention := self._whole(start, start + length)):
                    found.append(mention)
                    free.difference_update(span)
        named = {target.column for mention in found for target, _ in mention.candidates}
        for at in sorted(free):
            if self._stems[at] not in self._vocabulary.category:
                found += filter(None, [self._number(at) or self._ranking(at) or self._word(at, named)])
        return sorted(found, key=lambda mention: mention.start)

    def _whole(self, start: int, end: int) -> Mention | None:
        vocabulary, words = self._vocabulary, self._words[start:end]
        if not all(word[0].isalnum() and word != "and" for word in (words[0], words[-1])):
            return None
        key, candidates = key_of(words), []
        if key in vocabulary.category:
            return None
        if key in vocabulary.states:
            candidates.append((vocabulary.states[key], {"state": 1.0}))
        titles = self._titles(key, end)
        for rank, (column, values) in enumerate(vocabulary.whole.get(key, {}).items()):
            spelling = next((value for value in values if key_of(tokens(value)) == key), " ".join(words))
            cells = {column: values} | ({"title": titles} if titles else {})
            target = vocabulary.target(cells, spelling, "title" if key in vocabulary.kinds else column)
            features = {"later column": min(rank, 1), "column named": self._has_word(label(column), start - 3, end + 3)}
            candidates.append((target, features | {"names a column": key in vocabulary.labels}))
        if not candidates and titles and key in vocabulary.kinds:
            alternatives = "" if self._is_before_a_noun(end) else "title"
            target = vocabulary.target({"title": titles}, " ".join(words), alternatives)
            return Mention("value", start, end, [(target, {"": 1.0})], "noun")
        return Mention("value", start, end, candidates, "whole") if candidates else None

    def _titles(self, key: str, end: int) -> set[str]:
        """The word "table" is not satisfied by a table lamp, except in "table lamp"."""
        if key in self._vocabulary.kinds and not self._is_before_a_noun(end):
            return self._vocabulary.kinds[key]
        return self._vocabulary.partial.get(key, {}).get("title", set())

    def _is_before_a_noun(self, end: int) -> bool:
        return end < len(self._stems) and self._stems[end] in self._vocabulary.kinds

    def _word(self, at: int, named: Collection[str]) -> Mention | None:
        """Return a word that is a part of some values, or near one in meaning. `named` columns have a value already."""
        vocabulary, word = self._vocabulary, self._words[at]
        if not word.isalpha() or len(word) < 3:
            return None
        is_label = self._stems[at] in vocabulary.labels
        if cells := vocabulary.partial.get(self._stems[at]):
            features = {"in title": float("title" in cells), "before a noun": float(self._is_before_a_noun(at + 1))}
            features |= {"names a column": is_label, "column taken": any(column in named for column in cells)}
            return Mention("value", at, at + 1, [(vocabulary.target(cells, word, ""), features)], "partial")
        if not vocabulary.paraphrased:
            return None
        cosines = unit_vectors(_embedder, [phrase for phrase, _ in vocabulary.paraphrased]) @ self._vectors[at]
        candidates = []
        for index in (-cosines).argsort()[:2]:
            (phrase, target), cosine = vocabulary.paraphrased[index], float(cosines[index])
            if cosine > _FAINTEST_PARAPHRASE and (phrase == label(target.column) or not is_label):
                features = {"cosine": 5 * (cosine - 0.5), "same start": phrase[:4] == word[:4]}
                features |= {"column taken": target.column in named, "yes or no": phrase == label(target.column)}
                features |= {"names its column": 5 * (self._nearness(label(target.column), at, at + 1) - cosine)}
                candidates.append((target, features | {f"{word} for {phrase}": 1.0}))
        return Mention("value", at, at + 1, candidates, "paraphrase") if candidates else None

    def _number(self, at: int) -> Mention | None:
        words = self._words
        digits = str(_NUMBERS.get(words[at], words[at]))
        if not (bare := read_amount(digits)):
            return None
        before, after = words[at - 1] if at else "", "".join(words[at + 1 : at + 2])
        written = f"{before}{digits}" if len(before) == 1 and not before.isalnum() else f"{digits} {after}"
        amount = read_amount(written) or bare
        if words[at] in _NUMBERS and (before in _NUMBERS or after in _NUMBERS or after == "thousand"):
            return Mention("number", at, at + 1, [])  # "Twenty five" is neither 20 nor 5.
        candidates = []
        for target, column in self._vocabulary.amounts:
            is_price = target is self._vocabulary.price
            if (number := _on_scale(amount if amount.is_money or not is_price else bare, column, is_price)) is None:
                continue
            has_unit = bool(column.units) and not is_price
            spoken = written if has_unit or amount.is_money else digits
            target = replace(target, amount=literal(written) if has_unit else str(number), amount_words=spoken)
            features = self._link(target, at) | {"same unit": has_unit, "money": amount.is_money} | _fit(number, column)
            candidates.append((target, features))
        return Mention("number", at, at + 1, candidates)

    def _ranking(self, at: int) -> Mention | None:
        targets = [target for target, _ in self._vocabulary.amounts]
        if self._words[at] == "average":
            mean = "(SELECT AVG({}) FROM products)"
            targets = [replace(each, amount=mean.format(each.sql), amount_words="the average") for each in targets]
            return Mention("average", at, at + 1, [(target, self._link(target, at)) for target in targets])
        if _SUPERLATIVE.fullmatch(self._words[at]):
            return Mention("superlative", at, at + 1, [(target, self._link(target, at)) for target in targets])
        return None

    def _link(self, target: Target, at: int) -> Features:
        """Return the evidence that the word at `at` is about a column of amounts."""
        name = target.words
        side = "price" if name == "price" else "other"
        spans = {"word": (0, 1), "next": (1, 2), "after": (1, 4), "before": (-5, 0), "anywhere": (-99, 99)}
        features = {side: 1.0, "the only other": float(side == "other" and len(self._vocabulary.amounts) == 2)}
        for place, (start, end) in spans.items():
            features[f"{side} near {place}"] = 4 * self._nearness(name, at + start, at + end)
            features[f"{side} named {place}"] = self._has_word(name, at + start, at + end)
        for offset, word in self._around(at):
            features[f"{side} with {word} at {max(-2, min(offset, 2))}"] = 1.0
            if side == "other" and offset >= 0:
                features |= {f"{part} with {word}": 1.0 for part in name.split()}
        return features

    def _around(self, at: int) -> Iterator[tuple[int, str]]:
        for position in range(max(0, at - 4), min(len(self._words), at + 3)):
            if not self._words[position][0].isdigit():
                yield position - at, self._words[position]

    def _has_word(self, name: str, start: int, end: int) -> float:
        """Return 1 if one of these words is in a column's name, and otherwise 0."""
        return float(not set(stems(tokens(name))).isdisjoint(self._stems[max(0, start) : max(0, end)]))

    def _nearness(self, name: str, start: int, end: int) -> float:
        """Return the highest cosine between a column's name and one of these words."""
        vectors = self._vectors[max(0, start) : max(0, end)]
        return float((vectors @ unit_vectors(_embedder, [name])[0]).max(initial=0.0))


def _on_scale(amount: Amount, column: AmountColumn, is_price: bool) -> float | None:
    """Return an amount as the column counts, or None if it is in another currency or measures something else."""
    if amount.is_money and not (is_price and (not column.currencies or amount.unit in column.currencies)):
        return None
    try:
        return column.number_for(amount)
    except ValueError:
        return None


def _fit(number: float, column: AmountColumn) -> Features:
    """Return how well a number suits a column's own numbers."""
    logs = [math.log1p(abs(each)) for each in column.numbers.values()] or [0.0]
    own = math.log1p(abs(number))
    outside = max(0.0, min(logs) - own, own - max(logs))
    return {"outside its range": min(outside, 3.0), "one of its values": own in logs}

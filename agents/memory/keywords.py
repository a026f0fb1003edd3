"""Finds entries by the rare words that they share with a text: an order number, a product code, a place.

An embedder hardly tells one such word from another, so the nearest vectors may well leave these entries out.
"""

import heapq
import math
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import regex

from agents.memory.entries import Entries

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_TERM = regex.compile(rf"(?=({_UNSPACED}{{2}}))|(\d+|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+)", regex.VERSION1)
_ENDING = regex.compile(r"(?<=\w{2})(\w)\1?(?:ing|ed|es|e|s)?$")
_MOST_MATCHES = 10_000
"""A text's terms are looked up rarest first, until they have matched this often. That bounds the time of a search."""


def terms(text: str) -> set[str]:
    """Return a text's numbers and its words without their English endings: "Shipping AB-12" has ship, ab and 12.

    In a script that has no spaces between words, each pair of neighbouring characters is a term.
    """
    found = set(_TERM.findall(unicodedata.normalize("NFKC", text).casefold()))
    return {pair or (word if word.isdigit() else _ENDING.sub(r"\1", word)) for pair, word in found}


class _Scope:
    """An inverted index of the entries of one scope that are on."""

    def __init__(self) -> None:
        self.last_change = 0
        self.texts: dict[int, str] = {}
        self.holders: dict[str, list[int]] = {}

    def put(self, id: int, text: str | None) -> None:
        """Index an entry under a new text, or with None take it out."""
        for term in terms(self.texts.pop(id, "")):
            self.holders[term].remove(id)
        if text is not None:
            self.texts[id] = text
            for term in terms(text):
                self.holders.setdefault(term, []).append(id)


class KeywordIndex:
    """Kept in memory. It is built at a scope's first search, and then follows the bank's log of changes."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._scopes: dict[str, _Scope] = {}
        self._lock = threading.Lock()

    def best(self, text: str, scopes: Sequence[str], count: int) -> list[int]:
        """Return the ids of the entries whose shared terms have the highest sum of inverse document frequencies.

        Of two that tie, the newer comes first.
        """
        scores: dict[int, float] = defaultdict(float)
        with self._lock:
            indexes = [self._caught_up(scope) for scope in set(scopes)]
            size = sum(len(index.texts) for index in indexes)
            asked = terms(text)
            frequencies = Counter[str]()
            for index in indexes:
                frequencies.update({term: len(index.holders[term]) for term in asked & index.holders.keys()})
            matches = 0
            for frequency, term in sorted((frequency, term) for term, frequency in frequencies.items() if frequency):
                matches += frequency
                if matches > _MOST_MATCHES:
                    break
                weight = math.log((size + 1) / frequency)
                for index in indexes:
                    for id in index.holders.get(term, ()):
                        scores[id] += weight
        return heapq.nlargest(count, scores, key=lambda id: (scores[id], id))

    def forget(self) -> None:
        """Free the memory that the index takes, until the next search."""
        self._scopes = {}

    def _caught_up(self, scope: str) -> _Scope:
        latest = self._entries.last_change(scope)
        index = self._scopes.get(scope)
        if index is None or index.last_change > latest:  # The bank's file may have been put back from a backup.
            index = self._scopes[scope] = _Scope()
        if index.last_change < latest:
            for id, text in self._entries.texts_changed(scope, index.last_change).items():
                index.put(id, text)
            index.last_change = latest
        return index

"""Finds the passages that may answer a question."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from agents.knowledge.passages import Passage, first_words, sentences, words
from agents.models.embedder import Embedder, SentenceEmbedder, stored_vectors, unit_vectors

if TYPE_CHECKING:
    import bm25s

_WORDS_WEIGHT = 0.3
_EMBEDDED_WORDS = 100
"""How much of a query is embedded, which bounds the time of a search. BM25 reads all of it."""


class Documents:
    """A search over passages, by their words and by their vectors."""

    def __init__(
        self, passages: Sequence[Passage], embedder: Embedder | None = None, skipped: Sequence[str] = ()
    ) -> None:
        """`skipped` has a message for the user about each file or page that could not be read."""
        self.passages = passages
        self.skipped = skipped
        self._embedder = embedder or SentenceEmbedder()

    def candidates(self, query: str, count: int, shown: Collection[Passage] = ()) -> list[tuple[Passage, float]]:
        """Return up to `count` passages that have not been shown, each with its cosine, best first.

        The order is that of the cosine plus a share of the BM25 score, which is scaled so that the highest is 1.
        """
        if not self.passages:
            return []
        cosines = self._cosines(query)
        scores = cosines + _WORDS_WEIGHT * self._word_scores(query)
        return list(islice(self._unseen(scores, cosines, shown), count))

    def _unseen(
        self, scores: np.ndarray, cosines: np.ndarray, shown: Collection[Passage]
    ) -> Iterator[tuple[Passage, float]]:
        """Yield passages from the highest score down. Of those that several files repeat, only the first counts."""
        seen = {(passage.heading, passage.text) for passage in shown}
        for number in np.argsort(-scores, kind="stable"):
            passage = self.passages[number]
            if (passage.heading, passage.text) not in seen:
                seen.add((passage.heading, passage.text))
                yield passage, float(cosines[number])

    def _cosines(self, query: str) -> np.ndarray:
        """Return for each passage the cosine of its nearest key."""
        first_keys, vectors = self._vector_index
        (vector,) = unit_vectors(self._embedder, [first_words(query, _EMBEDDED_WORDS)])
        return np.asarray(np.maximum.reduceat(vectors @ vector, first_keys))

    def _word_scores(self, query: str) -> np.ndarray:
        known = [term for term in dict.fromkeys(_terms(query)) if term in self._word_index.vocab_dict]
        if not known:
            return np.zeros(len(self.passages))
        scores = self._word_index.get_scores(known)
        return np.asarray(scores / scores.max())

    @cached_property
    def _vector_index(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row at which each passage's keys begin, and the vectors of all keys."""
        keys = [_keys(passage) for passage in self.passages]
        first_keys = np.cumsum([0, *map(len, keys[:-1])])
        return first_keys, stored_vectors(self._embedder, list(chain.from_iterable(keys)))

    @cached_property
    def _word_index(self) -> "bm25s.BM25":
        import bm25s

        index = bm25s.BM25()
        # bm25s cannot index passages that have no terms at all.
        index.index([_terms(f"{each.heading} {each.text}") or ["-"] for each in self.passages], show_progress=False)
        return index


def _keys(passage: Passage) -> list[str]:
    """Return the texts by which a passage is found: its question, its whole text, and each of its sentences."""
    parts = dict.fromkeys([passage.text, *sentences(passage.text)])
    keys = [f"{passage.heading} {part}".strip() for part in parts]
    return [passage.question, *keys] if passage.question else keys


def _terms(text: str) -> list[str]:
    """Return the stems of a text's words."""
    import Stemmer

    return list(Stemmer.Stemmer("english").stemWords(words(text.casefold())))

"""BM25 as WebShop's Lucene index has it: k1 = 0.9, b = 0.4, English stop words and Porter's stemmer."""

import functools
import re
import threading
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agents.worlds.shop.records import Product

RESULTS = 50
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an and are as at be but by for if in into is it no not of on or such that the their then there these they
        this to was will with""",
    )
)
# Unicode's word boundaries: letters join across a point, a colon or an apostrophe, and digits across a point or comma.
_WORD = re.compile(r"\w+(?:(?:(?<=[^\W\d])[.:'’](?=[^\W\d])|(?<=\d)[.,;'’](?=\d))\w+)*")
_stemming = threading.Lock()


@functools.cache
def _stemmer() -> Any:
    import Stemmer

    return Stemmer.Stemmer("porter")


@functools.lru_cache(maxsize=200_000)
def _term(word: str) -> str | None:
    word = re.sub(r"['’]s$", "", word)
    if word in _STOP_WORDS:
        return None
    with _stemming:
        return word if len(word) < 3 else str(_stemmer().stemWord(word))


def terms(text: str) -> list[str]:
    return [term for word in _WORD.findall(text.lower()) if (term := _term(word))]


def searchable_text(product: Product) -> str:
    options = ", and ".join(f"{name}: {', '.join(values)}" for name, values in product.options.items())
    return " ".join([product.title, product.description, *product.bullets[:1], options])


def build_index(texts: Iterable[str], folder: Path) -> None:
    import bm25s

    vocabulary: dict[str, int] = {}
    documents = [array("i", (vocabulary.setdefault(term, len(vocabulary)) for term in terms(text))) for text in texts]
    index = bm25s.BM25(k1=0.9, b=0.4, method="lucene", csc_backend="scipy")  # NumPy's needs far more memory.
    index.index((documents, vocabulary), show_progress=False)
    index.save(folder, show_progress=False)


class SearchIndex:
    def __init__(self, folder: Path) -> None:
        import bm25s

        self._index = bm25s.BM25.load(folder, mmap=True, show_progress=False)

    def find(self, query: str) -> list[int]:
        """The numbers of the best documents that hold any of the query's terms. Ties go to the earlier."""
        import numpy as np

        if not (known := [term for term in terms(query) if term in self._index.vocab_dict]):
            return []
        scores = self._index.get_scores(known)
        floor = np.partition(scores, -RESULTS)[-RESULTS] if len(scores) > RESULTS else 0
        found = np.flatnonzero((scores >= floor) & (scores > 0))
        return [int(number) for number in found[np.argsort(-scores[found], kind="stable")[:RESULTS]]]

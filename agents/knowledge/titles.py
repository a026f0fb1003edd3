"""Finds products by the words of their titles, in spite of a typing slip."""

import re
from collections.abc import Collection, Mapping

from agents.words import content_words

_SHORTEST_SLIP = 5
"""A shorter word is one letter away from too many others."""
_END_OF_NAME = re.compile(r"[,(|:]| [-–] | (?:with|for|in|of) | \d", re.IGNORECASE)


def respelt(word: str, known: Collection[str]) -> str:
    """Return the one known word that is a slip away, as "chair" is from "chiar", or else the word itself.

    A slip adds a letter, drops one or swaps two. Changing a letter too often makes another word: "cable", "table".
    """
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    if word in known or len(word) < _SHORTEST_SLIP or not word.isalpha():
        return word
    near = [each for each, _, _ in process.extract(word, list(known), scorer=OSA.distance, score_cutoff=1, limit=None)]
    slips = [each for each in near if each[0] == word[0] and (len(each) != len(word) or sorted(each) == sorted(word))]
    if len({slip.removesuffix("s") for slip in slips}) == 1:
        return min(slips)
    return word


def head_noun(title: str) -> str:
    """Return the word that says what a product is: "skillet" for "Cast Iron Skillet 26cm"."""
    words = [word for word in content_words(_END_OF_NAME.split(title)[0]) if word.isalpha()]
    return words[-1] if words else ""


def with_pronoun(text: str, title: str) -> str:
    """Return a text with "it" in place of a product's name, as in "the oak stool" or "this stool"."""
    if not (noun := head_noun(title)):
        return text
    words = "|".join(map(re.escape, title.split()))
    name = rf"{re.escape(title)}|(?:(?:{words}) )*{re.escape(noun)}"
    return re.sub(rf"\b(?:the|this|your) (?:{name})\b", "it", text, flags=re.IGNORECASE)


class Titles:
    def __init__(self, titles: Mapping[str, str]) -> None:
        """`titles` has each product's title, by its id."""
        self.products: dict[str, set[str]] = {}
        """The ids of the products that have each word in their title."""
        self.heads = {id: head_noun(title) for id, title in titles.items()}
        self._names = [(id, words) for id, title in titles.items() if (words := set(content_words(title)))]
        for id, words in self._names:
            for word in words:
                self.products.setdefault(word, set()).add(id)
        self._names += [(id, set(content_words(id))) for id in titles if re.search(r"\d", id) and not id.isdecimal()]

    def mentioned_in(self, text: str) -> str | None:
        """Return the one product that a text names by its id, its title or a part of its title."""
        written = content_words(text)
        words = [respelt(word, self.products) for word in written]
        ids = self._named_in_full(set(written)) or self._named_in_full(set(words)) or self._named_in_part(words)
        return ids.pop() if len(ids) == 1 else None

    def _named_in_full(self, words: set[str]) -> set[str]:
        """A title outranks one that is a part of it, as "Lamp XL" does "Lamp"."""
        found = [(id, name) for id, name in self._names if name <= words]
        return {id for id, name in found if not any(name < other for _, other in found)}

    def _named_in_part(self, words: list[str]) -> set[str]:
        """Adjacent title words must all be in one title, and a word alone must be that title's head noun."""
        runs: list[list[str]] = [[]]
        for word in words:
            if word in self.products:
                runs[-1].append(word)
            else:
                runs.append([])
        found: set[str] = set()
        for run in filter(None, runs):
            ids = set.intersection(*(self.products[word] for word in run))
            if len(run) > 1 or any(self.heads[id] == run[0] for id in ids):
                found |= ids
        return found

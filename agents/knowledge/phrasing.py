"""Describes the words around a place in a question, as features for the decisions of a product search."""

import itertools
from collections.abc import Collection, Sequence

from agents.knowledge.conditions import SIGNS, Target
from agents.knowledge.mentions import Features, Mention
from agents.knowledge.vocabulary import tokens

_RARE, _NUMBER, _EDGE = "<rare>", "<number>", "<edge>"
_SENTENCE_ENDS = (".", "?", "!", ";")
_DENIALS = ("not", "no", "never", "nothing", "without", "nor", "neither")
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Phrasing:
    """A question's words, as the features of each decision."""

    def __init__(self, question: str, common: Collection[str]) -> None:
        """The words in `common` are told apart. All others look alike."""
        self.words = tokens(question)
        self._shapes = [_NUMBER if word[0].isdigit() else word if word in common else _RARE for word in self.words]

    def whole(self) -> Features:
        shapes = ["<start>", *(shape for shape, _ in itertools.groupby(self._shapes)), "<end>"]
        return dict.fromkeys([*shapes, *map(" ".join, itertools.pairwise(shapes))], 1.0)

    def word(self, at: int) -> Features:
        left, right = self._sides(at, at + 1)
        shape = self._shapes[at]
        names = ["", shape, f"{left[0]} {shape}", f"{shape} {right[0]}", f"{left[0]} any", f"any {right[0]}"]
        if shape == _RARE:
            names += [
                f"-{self.words[at][-2:]}",
                f"{left[1]} {left[0]} _",
                f"_ {right[0]} {right[1]}",
                f"{left[0]} _ {right[0]}",
            ]
        return dict.fromkeys(names, 1.0)

    def targets(self, mention: Mention, wish: float) -> list[Features]:
        """Return the features of each candidate, and last those of none. `wish` is the chance that it is a wish."""
        kind = mention.how or mention.kind
        unmeant = self.word(mention.start) | {"wish": 3 * wish}
        if mention.how == "whole":  # A word that is idle in most shops, such as "fast", is a value in this one.
            unmeant = dict.fromkeys(self.word(mention.start), 0.5)
        options = [features for _, features in mention.candidates]
        options.append({f"none {name}": value for name, value in unmeant.items()})
        return [{f"{kind}: {name}": float(value) for name, value in option.items()} for option in options]

    def signs(self, mention: Mention, target: Target, start: int) -> list[Features]:
        """Return the features of each sign. `start` is that of the list in which the mention stands."""
        left, right = self._sides(start, mention.end)
        own = self._shapes[mention.start]
        clause = list(itertools.takewhile(lambda shape: shape not in ("but", ",", "and", _EDGE), left))
        denied = sum(shape in _DENIALS for shape in clause) % 2
        near = [own, f"{left[0]} _", f"{left[1]} {left[0]} _", f"{left[1]} _ _", f"_ {right[0]}", f"{own} {right[0]}"]
        names = ["", *near, *(f"{name} denied {denied}" for name in ("", *near))]
        names += [f"clause {shape}" for shape in clause] + [f"after {shape}" for shape in right[:5]]
        names += [f"before {second} {first}" for first, second in itertools.pairwise(left[:8])]
        names += [f"after {first} {second}" for first, second in itertools.pairwise(right[:6])]
        if mention.kind == "value":
            names += [f"{self.words[mention.start]} for {target.words}"]
        else:
            names += [f"{own} of {part}" for part in target.words.split() if mention.kind != "number"]
            names += [f"clause {shape} denied {denied}" for shape in clause[:5]]
        family = "amount" if mention.kind in ("number", "average") else mention.kind
        options = []
        for sign in SIGNS[mention.kind]:
            option = {f"{family} {sign[0]}: {name}": 1.0 for name in names}
            if sign in _OPPOSITES:  # "Not more than" shares the weights of "more than", with the opposite sign.
                plain = _OPPOSITES[sign] if any(shape in _DENIALS for shape in clause[:7]) else sign
                option |= {f"undenied {side}: {name}": 2.0 for name in near[1:5] for side in (plain, f"{plain[0]}_")}
                option |= {f"exactly {sign}: {name}": 1.0 for name in near}
            options.append(option)
        return options

    def list_start(self, mention: Mention, mentions: Sequence[Mention]) -> int:
        """Return where "red" starts, for "blue" in "not red or blue"."""
        for other in mentions:
            between = self.words[other.end : mention.start]
            is_listed = other.end < mention.start and set(between) <= {"or", "nor", "and", ","} and between != [","]
            if is_listed and mention.kind == "value" and other.how in ("whole", "noun"):
                return self.list_start(other, mentions)
        return mention.start

    def _sides(self, start: int, end: int) -> tuple[list[str], list[str]]:
        """Return the sentence's words on each side of a span, nearest first. A run of rare words counts as one."""
        sides = []
        for shapes in (self._shapes[:start][::-1], self._shapes[end:]):
            sentence = itertools.takewhile(lambda shape: shape not in _SENTENCE_ENDS, shapes)
            sides.append([*(shape for shape, _ in itertools.groupby(sentence)), _EDGE, _EDGE])
        return sides[0], sides[1]

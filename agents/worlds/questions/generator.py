"""The `support` task source: endless streams of questions about generated shops."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

from agents.errors import UserError, unknown
from agents.worlds.filters import selected, whole_number
from agents.worlds.questions.chatty_shop import ChattyShop
from agents.worlds.questions.plain_shop import WORDS, PlainShop
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.stream import Stream

DEFAULT_LENGTH = 200
MAX_LENGTH = 100_000


def categories(split: str) -> list[str]:
    if split not in ("train", "valid", "test"):
        raise unknown("split", split, ("train", "valid", "test"))
    return [name for name, category in WORDS.categories.items() if category.split == split]


@functools.lru_cache(maxsize=24)
def _stream(name: str, length: int) -> Stream:
    found = re.fullmatch(r"(\w+)/(\w+)-\d+(-chatty)?", name)
    if not found:
        raise UserError(f"A support stream is named like test/{categories('test')[0]}-0, not {name!r}.")
    if found[2] not in categories(found[1]):
        raise unknown(f"{found[1]} category", found[2], categories(found[1]))
    shop = (ChattyShop if found[3] else PlainShop)(name, WORDS.categories[found[2]])
    rng = Random(f"questions/{name}")
    return Stream("support", name, [shop.question(str(number + 1), rng) for number in range(length)], shop.table)


class SupportStreams(QuestionSource):
    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(where, ("category", "length", "streams", "style"))
        if data is not None:
            raise UserError("The support world is generated and takes no data. For your own questions, use `own`.")
        self.length = whole_number(where, "length", DEFAULT_LENGTH, MAX_LENGTH)
        self.default_streams = whole_number(where, "streams", self.default_streams, 1000)
        self._suffix = "-chatty" if selected(where, "style", ("plain", "chatty"), "plain") == ["chatty"] else ""
        self._where = where

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        names = selected(self._where, "category", categories(split))
        for number in itertools.count(seed * 1_000_000):
            yield from (f"{split}/{name}-{number}{self._suffix}" for name in names)

    def stream(self, name: str) -> Stream:
        return _stream(name, self.length)

    def size(self, split: str) -> None:
        return None

"""A row of a user's table, whose columns are found by name."""

import datetime
import functools
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from agents.amounts import DecimalMark
from agents.errors import UserError

MAX_VALUE = 100_000


@dataclass(frozen=True)
class Row:
    place: str
    """The file and the line, for messages."""
    values: dict[str, str]
    """By the column's name as written. Empty values are left out."""
    sheet: str = ""
    usual_mark: DecimalMark = "."
    """The decimal mark that goes with the file's form: a comma where semicolons separate the values."""
    numbers: frozenset[str] = frozenset()
    """The columns that the file stores as numbers, not as text. Their decimal mark is a point."""

    apart: bool = False
    """Whether a blank row comes before it."""

    def column(self, *names: str) -> str | None:
        """The first of these columns that has a value, in whatever case or spacing its name was written."""
        written = {plain_name(column): column for column in self.values}
        return next((written[plain_name(name)] for name in names if plain_name(name) in written), None)

    def get(self, *names: str) -> str:
        return self.values.get(self.column(*names) or "", "")

    def need(self, *names: str) -> str:
        if not (value := self.get(*names)):
            raise UserError(f"{self.place} has no {' or '.join(names)}. It has: {', '.join(self.values)}.")
        return value


@functools.lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", re.sub("(?<=[a-z]{2})(?=[A-Z])", "_", name.strip()).casefold())


def check_names(place: str, names: Iterable[str]) -> None:
    for name, count in Counter(map(plain_name, filter(None, names))).items():
        if count > 1:
            raise UserError(f"{place} has two columns named {name!r}.")


def filled(values: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.strip(): value.strip() for name, value in values if value.strip()}


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)

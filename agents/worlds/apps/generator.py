"""Makes a task and its phone. A template is an action, the field that picks its rows, and where its value is told."""

import functools
from dataclasses import dataclass
from random import Random
from typing import Any

from agents.files import ASSETS, read_toml
from agents.worlds.apps.phone import ACTIONS, APPS, FIELDS, SEARCH_VERBS, Change, Phone, Row

COUNT = "count"
PAIRS = {
    "train": (
        *(("pay", "name"), ("request", "name"), ("pay", "relation"), ("text", "relation"), ("star", "relation")),
        *(("like", "artist"), ("remove", "artist"), (COUNT, "artist"), ("queue", "genre"), (COUNT, "genre")),
        *(("pin", "tag"), ("delete", "tag")),
    ),
    "valid": (("star", "name"), ("like", "genre"), (COUNT, "relation")),
    "test": (("text", "name"), ("request", "relation"), ("queue", "artist"), ("remove", "genre"), (COUNT, "tag")),
}
"""No two splits apply the same action to the same field. Training has every action, and every field."""
SOURCES = ("task", "notes", "messages")
TABLES = {"name": "contacts", "relation": "contacts", "artist": "music", "genre": "music", "tag": "notes"}
_LOGGED_OUT, _LOOK_ALIKES = 0.3, 0.7
_SENTENCES = {
    "pay": "Send ${} to {}.",
    "request": "Request ${} from {}.",
    "text": 'Text "{}" to {}.',
    COUNT: "Count {1}.",
}
_ROWS = {
    "name": ("{}", "the person"),
    "relation": ("every {} of mine", "every contact of the relation"),
    "artist": ("every song by {}", "every song by the artist"),
    "genre": ("every {} song", "every song of the genre"),
    "tag": ("every note tagged {}", "every note with the tag"),
}
_WHERE = {"notes": 'named in my note "{}"', "messages": "named in the message from {}"}
_TOLD = ("It is {}.", "Remember: {}", "I meant {}!", "{}, I think.")


@dataclass(frozen=True)
class Errand:
    """What a task asks for."""

    action: str
    field: str
    value: str
    """The action applies to the rows whose `field` is exactly this."""
    source: str
    """The app in which `value` is written, or "task"."""
    key: str
    """What finds it there."""
    argument: int | str | None
    targets: tuple[Row, ...]

    @property
    def table(self) -> str:
        return TABLES[self.field]

    @property
    def changes(self) -> list[Change]:
        return [] if self.action == COUNT else [(self.action, row["id"], self.argument) for row in self.targets]

    @property
    def goal(self) -> str:
        direct, indirect = _ROWS[self.field]
        told = self.source == "task"
        rows = direct.format(self.value) if told else f"{indirect} {_WHERE[self.source].format(self.key)}"
        return _SENTENCES.get(self.action, f"{self.action.capitalize()} {{1}}.").format(self.argument, rows)


@functools.cache
def _words() -> dict[str, Any]:
    return read_toml(ASSETS / "apps.toml")


def generate(split: str, number: int) -> tuple[Errand, Phone]:
    rng, words = Random(f"apps/{split}/{number}"), _words()
    (action, field), source = rng.choice(PAIRS[split]), rng.choice(SOURCES)
    value, alike = rng.choice(list(words["last_names" if field == "name" else field].items()))
    first_names, titles = rng.sample(words["first_names"], 30), rng.sample(words["titles"], 24)
    if field == "name":
        first = first_names.pop()
        value, alike = f"{first} {value}", f"{first} {alike}"
    key = {"notes": titles.pop(), "messages": f"{first_names.pop()} {rng.choice(list(words['last_names']))}"}

    def row(app: str, **given: str) -> Row:
        """A word that is drawn does not hold the task's value, so that a search finds only the planned rows."""
        person = f"{rng.choice(first_names)} {rng.choice(list(words['last_names']))}"
        pools = words | {"name": [person], "sender": [person], "text": words["texts"]}
        pools["title"] = words["songs"] if app == "music" else titles
        unlike = {name: [each for each in pools[name] if value.lower() not in each.lower()] for name in FIELDS[app]}
        return {name: given.get(name) or rng.choice(unlike[name] or pools[name]) for name in FIELDS[app]}

    rows = {app: [row(app) for _ in range(rng.randint(2, 4))] for app in FIELDS}
    table, wanted = TABLES[field], 1 if field == "name" else rng.randint(2, 5)
    look_alikes = rng.randint(1, 4 if field == "name" else 2) if rng.random() < _LOOK_ALIKES else 0
    others = [f"{alike}{suffix}" for suffix in ("", " Jr", " Sr", " II")] if field == "name" else [alike] * 2
    rows[table] += [row(table, **{field: each}) for each in [value] * wanted + others[:look_alikes]]
    if source != "task":
        rows[source].append(row(source, **{FIELDS[source][0]: key[source], "text": rng.choice(_TOLD).format(value)}))
    for app, found in rows.items():
        ids = sorted(rng.sample(range(1, 100), len(found)))
        rows[app] = [{"id": id} | each for id, each in zip(ids, rng.sample(found, len(found)), strict=True)]

    verbs = {app: rng.choice(SEARCH_VERBS) for app in FIELDS}
    verbs |= {name: rng.choice(each.verbs) for name, each in ACTIONS.items()}
    passwords = {app: f"{rng.getrandbits(32):08x}" for app in APPS}
    phone = Phone(rows, verbs, rng.random() < 0.5, passwords, {app for app in APPS if rng.random() < _LOGGED_OUT})
    arguments: dict[str, int | str] = {"dollars": rng.randint(2, 95), "text": rng.choice(words["texts"])}
    argument = arguments.get(ACTIONS[action].argument) if action != COUNT else None
    targets = tuple(dict(each) for each in rows[table] if each[field] == value)
    return Errand(action, field, value, source, key.get(source, ""), argument, targets), phone

"""The five apps: their rows, their functions and the docs of those. Each phone names the functions in its own way."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agents.models.tool_calls import Schema

Row = dict[str, Any]
Change = tuple[str, int, float | str | None]
"""The name of an Action, the id of its row, and the dollars or the text."""
APPS = ("contacts", "pay", "messages", "music", "notes")
PAGE = 3
FIELDS = {
    "contacts": ("name", "relation"),
    "messages": ("sender", "text"),
    "music": ("title", "artist", "genre"),
    "notes": ("title", "tag", "text"),
}
SEARCH_VERBS = ("search", "find", "list")


@dataclass(frozen=True)
class Action:
    app: str
    verbs: tuple[str, ...]
    """A phone uses one of them."""
    table: str
    """The app whose rows it takes."""
    about: str
    argument: str = ""


ACTIONS = {
    "pay": Action("pay", ("send", "transfer"), "contacts", "send money", "dollars"),
    "request": Action("pay", ("request", "charge"), "contacts", "request money", "dollars"),
    "text": Action("messages", ("send", "post"), "contacts", "text someone", "text"),
    "star": Action("contacts", ("star", "favorite"), "contacts", "star a contact"),
    "like": Action("music", ("like", "love"), "music", "like a song"),
    "queue": Action("music", ("queue", "enqueue"), "music", "queue a song"),
    "remove": Action("music", ("remove", "drop"), "music", "remove a song"),
    "pin": Action("notes", ("pin", "stick"), "notes", "pin a note"),
    "delete": Action("notes", ("delete", "trash"), "notes", "delete a note"),
}
_REMOVING = ("remove", "delete")
_REPEATABLE = ("pay", "request", "text", "queue")
_TYPES = {"app": "string", "password": "string", "query": "string", "text": "string", "dollars": "number"}


@dataclass
class Phone:
    rows: dict[str, list[Row]]
    verbs: dict[str, str]
    """Of each Action by its name, and of each search by its app."""
    in_cents: bool
    passwords: dict[str, str]
    logged_out: set[str]
    changes: list[Change] = field(default_factory=list)

    def search_name(self, app: str) -> str:
        return f"{app}_{self.verbs[app]}"

    def action_name(self, action: str) -> str:
        return f"{ACTIONS[action].app}_{self.verbs[action]}"

    def _functions(self) -> dict[str, tuple[tuple[str, ...], str, Callable[..., Any]]]:
        """By name: the parameters, what it does, and the function."""
        found: dict[str, tuple[tuple[str, ...], str, Callable[..., Any]]] = {
            "docs": (("app",), "show an app's functions", self.docs),
            "password": (("app",), "my password for an app", lambda app: self.passwords[_known(app)]),
            "login": (("app", "password"), "log in", self._login),
        }
        for app, fields in FIELDS.items():
            about = f"{PAGE} rows of id, {', '.join(fields)}"
            found[self.search_name(app)] = (("query", "page"), about, functools.partial(self._search, app))
        for name, action in ACTIONS.items():
            argument = "cents" if action.argument == "dollars" and self.in_cents else action.argument
            parameters = ("id", argument) if argument else ("id",)
            found[self.action_name(name)] = (parameters, action.about, functools.partial(self._act, name))
        return found

    def schemas(self) -> list[Schema]:
        def schema(parameters: tuple[str, ...]) -> Schema:
            properties = {name: {"type": _TYPES.get(name, "integer")} for name in parameters}
            return {"type": "object", "properties": properties, "required": [p for p in parameters if p != "page"]}

        functions = self._functions().items()
        return [{"name": name, "description": about, "parameters": schema(ps)} for name, (ps, about, _) in functions]

    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        parameters, _, function = self._functions()[name]
        if (app := name.partition("_")[0]) in self.logged_out:
            raise PermissionError(f"log in to {app} first")
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        wanted = [inspect.Parameter(each, kind, default=1 if each == "page" else empty) for each in parameters]
        return function(*inspect.Signature(wanted).bind(*arguments, **named).args)

    def docs(self, app: str) -> str:
        lines = [
            f"{name}({', '.join(parameters).replace('page', 'page=1')}): {about}"
            for name, (parameters, about, _) in self._functions().items()
            if name.startswith(f"{_known(app)}_")
        ]
        return "\n".join([*lines, *([f"Not logged in to {app}."] if app in self.logged_out else [])])

    def _login(self, app: str, password: str) -> None:
        if password != self.passwords[_known(app)]:
            raise PermissionError(f"wrong password. password({app!r}) returns it")
        self.logged_out.discard(app)

    def matches(self, app: str, query: str) -> list[Row]:
        """The text of a note or a message is not searched."""
        fields = [name for name in FIELDS[app] if name != "text"]
        return [dict(row) for row in self.rows[app] if any(query.lower() in row[name].lower() for name in fields)]

    def _search(self, app: str, query: str, page: int = 1) -> list[Row]:
        if not (isinstance(query, str) and isinstance(page, int) and page >= 1):
            raise ValueError("query must be text, and page a number from 1")
        return self.matches(app, query)[(page - 1) * PAGE : page * PAGE]

    def _act(self, name: str, id: int, value: Any = None) -> None:
        action = ACTIONS[name]
        if not (row := next((row for row in self.rows[action.table] if row["id"] == id), None)):
            raise ValueError(f"{action.table} has no such id")
        if action.argument == "dollars":
            if not (isinstance(value, int | float) and 0 < value < 1e9):
                raise ValueError("the amount must be a number above 0")
            value = value / 100 if self.in_cents else value
        elif action.argument and not (isinstance(value, str) and value.strip()):
            raise ValueError("text must be some text")
        if name in _REMOVING:
            self.rows[action.table].remove(row)
        if name in _REPEATABLE or (name, id, value) not in self.changes:
            self.changes.append((name, id, value))


def _known(app: str) -> str:
    if app not in APPS:
        raise ValueError(f"the apps are {', '.join(APPS)}")
    return app

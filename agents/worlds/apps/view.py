"""The apps' state and the task's checks, as Play shows them."""

from collections.abc import Sequence
from html import escape

from agents.worlds.apps.phone import ACTIONS, APPS, Change, Phone, Row


def describe(change: Change, row: Row | None) -> str:
    """As in "Send money: Ann Lee (12), $5"."""
    action, id, value = change
    name = f"{row.get('name') or row['title']} ({id})" if row else f"number {id}"
    detail = "" if value is None else f", “{value}”" if isinstance(value, str) else f", ${value:g}"
    return f"{ACTIONS[action].about.capitalize()}: {name}{detail}"


def as_html(phone: Phone, checks: Sequence[tuple[str, bool]]) -> str:
    return ""

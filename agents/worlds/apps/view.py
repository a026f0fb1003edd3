"""The apps' state and the task's checks, as Play shows them."""

from collections.abc import Sequence

from agents.markup import escape
from agents.worlds.apps.phone import ACTIONS, APPS, Change, Phone, Row


def describe(change: Change, row: Row) -> str:
    """As in "Send money: Ann Lee (12), $5"."""
    action, id, value = change
    name = f"{row.get('name') or row['title']} ({id})"
    detail = "" if value is None else f", “{value}”" if isinstance(value, str) else f", ${value:g}"
    return f"{ACTIONS[action].about.capitalize()}: {name}{detail}"


def as_html(phone: Phone, checks: Sequence[tuple[str, bool]], first_rows: dict[str, list[Row]], table: str) -> str:
    """`first_rows` are those before any was removed. The app `table`, which the task is about, is unfolded."""
    items = "".join(
        f'<li class="{"passed" if passed else "open"}">{"✓" if passed else "✗"} {escape(text)}</li>'
        for text, passed in checks
    )
    apps = "".join(_app(phone, app, first_rows, app == table) for app in APPS)
    return f'<div class="apps"><b>Checks</b><ul class="checks">{items}</ul>{apps}</div>'


def _app(phone: Phone, app: str, first_rows: dict[str, list[Row]], unfolded: bool) -> str:
    changes = [change for change in phone.changes if ACTIONS[change[0]].app == app]
    lines = []
    for change in changes:
        row = next(row for row in first_rows[ACTIONS[change[0]].table] if row["id"] == change[1])
        lines.append(f'<li class="changed">{escape(describe(change, row))}</li>')
    cells = ("".join(f"<td>{escape(value)}</td>" for value in row.values()) for row in phone.rows.get(app, ()))
    table = "".join(f"<tr>{each}</tr>" for each in cells)
    state = "logged out" if app in phone.logged_out else "logged in"
    return (
        f"<details{' open' * (unfolded or bool(changes))}><summary>{app.capitalize()} <small>{state}</small></summary>"
        f'<ul>{"".join(lines)}</ul><table class="entries">{table}</table></details>'
    )

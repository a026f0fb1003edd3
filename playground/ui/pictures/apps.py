"""Worlds with tools: the generated apps' state with the task's checks, or else a list of the tools."""

from collections.abc import Iterable

from agents.markup import escape
from agents.worlds.apps.phone import ACTIONS, APPS
from agents.worlds.apps.world import AppsWorld, describe_change


def tool_list(signatures: Iterable[str]) -> str:
    items = []
    for line in signatures:
        call, separator, about = line.partition("): ")
        items.append(f"<li><code>{escape(call + separator[:1])}</code> {escape(about)}</li>")
    return f'<div class="apps tools"><b>Tools</b><ul>{"".join(items)}</ul></div>'


def phone(world: AppsWorld) -> str:
    checks = []
    for text, passed in world.checks():
        style, sign = ("passed", "✓") if passed else ("open", "✗")
        checks.append(f'<li class="{style}">{sign} {escape(text)}</li>')
    apps = "".join(_app(world, app) for app in APPS)
    return f'<div class="apps"><b>Checks</b><ul class="checks">{"".join(checks)}</ul>{apps}</div>'


def _app(world: AppsWorld, app: str) -> str:
    """An app is unfolded if the task is about it, or if something in it has changed."""
    changes = []
    for change in world.phone.changes:
        action, row_id = ACTIONS[change[0]], change[1]
        if action.app == app:
            row = next(row for row in world.first_rows[action.table] if row["id"] == row_id)
            changes.append(f'<li class="changed">{escape(describe_change(change, row))}</li>')
    rows = []
    for row in world.phone.rows.get(app, ()):
        cells = "".join(f"<td>{escape(value)}</td>" for value in row.values())
        rows.append(f"<tr>{cells}</tr>")
    state = "logged out" if app in world.phone.logged_out else "logged in"
    tag = "<details open>" if changes or app == world.errand.table else "<details>"
    return (
        f"{tag}<summary>{app.capitalize()} <small>{state}</small></summary>"
        f'<ul>{"".join(changes)}</ul><table class="entries">{"".join(rows)}</table></details>'
    )

"""The Memory tab: everything that the agent has been told."""

from collections.abc import Sequence

import gradio as gr

from agents.agile.memory import Entry
from playground.ui.common import EVENT, escape
from playground.ui.transcript import ACTORS
from playground.workspace import Workspace

_SHOWN = 500


def entries_table(entries: Sequence[Entry]) -> str:
    if not entries:
        return '<p class="note">Memory is empty. Answer one of the agent’s questions in Play, and it will be here.</p>'
    rows = [
        (entry.scope, entry.question, entry.answer, ACTORS[entry.adviser], entry.lesson or "none")
        for entry in entries[:_SHOWN]
    ]
    head = "".join(
        f"<th>{name}</th>" for name in ("Home and room", "Question", "Advice, word for word", "From", "Lesson")
    )
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    note = (
        f"The newest {len(rows)} of {len(entries)} entries. An episode retrieves only those of its own home and room."
    )
    return f'<p class="note">{note}</p><table class="entries"><tr>{head}</tr>{body}</table>'


def build_memory_tab(workspace: Workspace, tab: gr.Tab) -> None:
    table = gr.HTML(padding=False)
    tab.select(lambda: entries_table(workspace.memory.entries()), None, table, **EVENT)

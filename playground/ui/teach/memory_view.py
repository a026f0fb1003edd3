"""A memory bank as HTML, and as a map."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from agents.evaluation.scores import Result
from agents.markup import escape
from agents.memory.bank import MemoryBank
from agents.memory.entry import DELETED_ADVICE, Entry, Source
from playground.ui.figures import BLUE, GREY, VIOLET, axes
from playground.ui.labels import ACTORS

EMPTY = '<p class="note">Nothing here yet. Answer one of the agent’s questions, or add a lesson.</p>'
_LINKS = 20


def table(rows: Sequence[tuple[Entry, float | None]], note: str, picked: int | None) -> str:
    """Entries, with their similarity to a search if there was one."""
    if not rows:
        return EMPTY
    searched = rows[0][1] is not None
    head = ["Similarity"] * searched + ["Kind", "What the agent reads", "Scope", "State"]
    body = "".join(
        f'<tr data-pick="entry:{entry.id}" tabindex="0" class="{entry.state}{" picked" * (entry.id == picked)}">'
        + (f'<td class="similarity">{similarity:.2f}</td>' if similarity is not None else "")
        + "".join(f"<td>{escape(cell)}</td>" for cell in (entry.kind, entry.text, entry.scope, entry.state))
        + "</tr>"
        for entry, similarity in rows
    )
    header = "".join(f"<th>{name}</th>" for name in head)
    entries = f'<table class="entries bank"><tr>{header}</tr>{body}</table>'
    return f'<p class="note">{note}</p><div class="scroll tall">{entries}</div>'


def detail(bank: MemoryBank, entry: Entry, uses: Sequence[tuple[int, Result]]) -> str:
    """Where an entry came from, and where it has been used."""
    parts = [f"<h3>{entry.kind.capitalize()} {entry.id} <small>{escape(entry.scope)}</small></h3>"]
    sources = bank.entries.sources(entry.id)
    if entry.kind == "advice":
        asked = entry.first_question or entry.question
        parts.append(f"<p><b>Asked</b> {escape(asked)}</p>" if asked else "<p>Volunteered</p>")
        who = escape(ACTORS.get(entry.adviser, entry.adviser))
        parts.append(f"<p><b>From {who}, word for word</b> {escape(entry.answer)}</p>")
        lessons = [_link(f"entry:{lesson.id}", lesson.text) for lesson in bank.entries.lessons_from(entry.id)]
        parts.append(_links("Lessons drawn from it", lessons))
    else:
        advice = bank.entries.get(*(source.advice for source in sources[-_LINKS:] if source.advice))
        origins = [_origin(source, advice) for source in sources]
        parts.append(_links("Came from", origins[::-1]))
    episodes = [_link(f"episode:{id}", f"{result.task.id}: {result.task.goal}") for id, result in uses]
    return f'<div class="entry">{"".join(parts)}{_links("Retrieved by", episodes)}</div>'


def _origin(source: Source, advice: Mapping[int, Entry]) -> str:
    if source.advice and source.advice in advice:
        given = advice[source.advice]
        change = ""
        if given.state == "off":
            change = " (switched off)"
        elif given.is_edited:
            change = " (edited since)"
        return _link(f"entry:{given.id}", given.text) + change
    if source.advice == DELETED_ADVICE:
        return "Advice that has been deleted"
    return escape(f"What the agent saw or was told in {source.task}" if source.task else "Added by hand")


def _link(pick: str, text: str) -> str:
    return f'<button class="link" data-pick="{pick}">{escape(text)}</button>'


def _links(title: str, items: Sequence[str]) -> str:
    return f"<p><b>{title}</b> ({len(items)})</p><ul>{''.join(f'<li>{item}</li>' for item in items[:_LINKS])}</ul>"


def entry_map(entries: Sequence[Entry], vectors: Sequence[Sequence[float]]) -> go.Figure:
    """The entries' keys on their first two principal components: near on the map is roughly near in meaning."""
    centred = np.array(vectors) - np.mean(vectors, axis=0)
    points = np.pad(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))
    figure = axes("", "", 1, height=380)
    groups = [entry.kind if entry.state == "on" else "not retrieved" for entry in entries]
    for name, colour, symbol in (
        ("not retrieved", GREY, "x"),
        ("advice", BLUE, "circle"),
        ("lesson", VIOLET, "diamond"),
    ):
        members = [index for index, group in enumerate(groups) if group == name]
        figure.add_scatter(
            name=name,
            x=points[members, 0].tolist(),
            y=points[members, 1].tolist(),
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 10, "opacity": 0.75},
            hovertext=[f"{entries[index].id}: {escape(entries[index].text[:90])}" for index in members],
            hoverinfo="text",
        )
    hidden = {"autorange": True, "showticklabels": False, "showgrid": False, "zeroline": False, "ticks": ""}
    return figure.update_xaxes(hidden).update_yaxes(hidden)

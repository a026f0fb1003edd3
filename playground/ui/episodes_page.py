"""The Episodes page: find an episode, open it, export some, or import a transcript."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import require
from agents.markup import escape
from agents.microscope.transcripts import write_transcripts
from playground.ui import episode_html, figures
from playground.ui.common import EVENT, Values, button, download_folder, export_on_click, friendly_errors, note
from playground.ui.microscope import credit_tool
from playground.ui.navigation import Route, address, link
from playground.ui.play.efca_form import EfcaForm
from playground.workspace import Workspace
from playground.workspace.library import Filter, Listed
from playground.workspace.microscope_jobs import last_check

_LISTED = 200
_IN_A_PAGE = 50
_SOURCES = {
    "": "Anywhere",
    "play": "Play",
    "ask": "Ask",
    "stream": "A stream",
    "branch": "A fork",
    "rollout": "Training",
    "comparison": "A comparison",
    "group": "A group",
    "evaluation": "An evaluation",
    "import": "An import",
}
_OUTCOMES = {"": "Any", "won": "Won", "lost": "Lost", "unfinished": "Unfinished", "asked": "Asked for advice"}
_VERDICTS = {True: ("won", "✓ Won"), False: ("lost", "✗ Lost"), None: ("", "Not graded")}
_EMPTY = "No episode is here. Press Run in Play, widen the filters, or import JSON lines or a ReAct-style log."


class EpisodesPage:
    def __init__(self, route: Route, workspace: Workspace, efca: EfcaForm) -> None:
        self._workspace, self._library, self._efca = workspace, workspace.library, efca
        with gr.Row(elem_classes="start-bar"):
            hint = "Words of the goal, the task or the world; or #12"
            self._words = gr.Textbox(label="Find", placeholder=hint, max_lines=1, scale=3)
            self._source = gr.Dropdown([(label, key) for key, label in _SOURCES.items()], value="", label="From")
            self._outcome = gr.Dropdown([(label, key) for key, label in _OUTCOMES.items()], value="", label="Outcome")
        self._table = gr.HTML(elem_id="library")
        with gr.Row(elem_classes="toolbar"):
            upload = gr.UploadButton("Import a transcript", scale=0, min_width=0)
            lines, page = button("Export these as JSON lines"), button("Export these as a web page")
        self._file = gr.File(visible=False, label="Exported episodes", interactive=False, elem_id="exported-episodes")
        filters: set[Any] = {self._words, self._source, self._outcome}
        route.on_arrival(self._draw, filters, [self._table])
        changes = [control.change for control in filters]
        gr.on(changes, self._draw, filters, self._table, trigger_mode="always_last", **EVENT)
        upload.upload(self._import_file, upload, [self._table, *filters], **EVENT)
        export_on_click(lines, self._export_lines, filters, self._file)
        export_on_click(page, self._export_page, filters | efca.inputs, self._file)

    def _filter(self, values: Values) -> Filter:
        return Filter(*(values[control] or "" for control in (self._words, self._source, self._outcome)))

    def _draw(self, values: Values) -> Any:
        with friendly_errors():
            wanted = self._filter(values)
            return _table(self._library.find(wanted, _LISTED), self._library.count(wanted))
        return gr.skip()

    def _import_file(self, file: str) -> Any:
        with friendly_errors():
            count = len(self._library.import_file(Path(file)))
            noun = "episode" if count == 1 else "episodes"
            gr.Info(f"Imported {count} {noun}. Click one to see its credit.")
            filters: Values = {self._words: "", self._source: "import", self._outcome: ""}
            return filters | {self._table: self._draw(filters)}
        return gr.skip()

    def _matching(self, values: Values) -> list[int]:
        found = self._library.find(self._filter(values))
        require(bool(found), "There is no episode to export.")
        return [each.id for each in reversed(found)]

    def _export_lines(self, values: Values) -> Path:
        episodes = (self._workspace.episodes.get(id).episode for id in self._matching(values))
        file = download_folder() / "episodes.jsonl"
        write_transcripts(episodes, file)
        return file

    def _export_page(self, values: Values) -> Path:
        ids = self._matching(values)
        require(len(ids) <= _IN_A_PAGE, f"A page holds {_IN_A_PAGE} episodes, and these are {len(ids)}. Narrow them.")
        episodes = [self._workspace.episodes.get(id) for id in ids]
        sliders = self._efca.read(values)
        checks = []
        for stored in episodes:
            check = last_check(self._workspace, stored, sliders)
            if check:
                checks.append(figures.as_html(credit_tool.figure(stored, check)) + credit_tool.table(stored, check))
            else:
                checks.append("")
        file = download_folder() / "episodes.html"
        page = episode_html.page(self._workspace, episodes, checks, sliders)
        file.write_text(page, encoding="utf-8", errors="replace")
        return file


def _table(episodes: Sequence[Listed], count: int) -> str:
    if not episodes:
        return note(_EMPTY)
    head = "".join(f"<th>{name}</th>" for name in ("", "Goal", "World", "From", "Outcome", "Steps", "Advice", "When"))
    rows = "".join(map(_row, episodes))
    shown = f"The latest {len(episodes)} of {count}" if count > len(episodes) else f"{count} in all"
    return (
        f'<p class="note">{shown}. Click one to open it in the microscope.</p>'
        f'<div class="scroll tall"><table class="entries library"><tr>{head}</tr>{rows}</table></div>'
    )


def _row(listed: Listed) -> str:
    result = listed.result
    if listed.ended:
        style, outcome = _VERDICTS[result.right]
    elif listed.source == "import":
        style, outcome = "", "Unfinished"
    else:
        style, outcome = "", f"Unfinished {link('Open in Play', 'play', listed.id)}"
    number = link(f"#{listed.id}", "microscope", listed.id)
    task = _cells(result.task.goal[:140], result.task.world.rpartition(":")[2], listed.label or _SOURCES[listed.source])
    when = time.strftime("%b %d, %H:%M", time.localtime(listed.created))
    facts = _cells(result.steps, "asked" if result.asked else "", when)
    return (
        f'<tr data-href="{address("microscope", listed.id)}"><td>{number}</td>{task}'
        f'<td class="is-{style}">{outcome}</td>{facts}</tr>'
    )


def _cells(*values: object) -> str:
    return "".join(f"<td>{escape(value)}</td>" for value in values)

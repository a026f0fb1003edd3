"""What the pages share: controls, clickable HTML, downloads, and showing a user's mistake as a message."""

import contextlib
import functools
import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import UserError, require
from agents.files import file_errors
from agents.markup import escape

Values = dict[Any, Any]
"""A mapping from components to their values or updates."""
# The options of every event. It is not part of an API, and it draws no spinner over a live transcript.
EVENT: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "concurrency_limit": None}
PICKLIST = "picklist"
_upload_folders: list[Path] = []
_PICK = """for (const type of ['click', 'keydown']) element.addEventListener(type, event => {
    const target = !event.target.closest('a, summary') && event.target.closest('[data-pick]');
    if (target && (type === 'click' || (event.key === 'Enter' && target.tagName !== 'BUTTON')))
        trigger('click', {pick: target.dataset.pick});
});
element.addEventListener('submit', event => {
    event.preventDefault();
    trigger('click', {pick: `search[${event.target.querySelector('input').value}]`});
});"""
_SWAP_DRAFTS = """(key, text) => {
    const box = (window.agileDrafts ??= {})['NAME'] ??= {key, drafts: {}};
    box.drafts[box.key] = text;
    box.key = key;
    return box.drafts[key] ?? '';
}"""


@contextlib.contextmanager
def friendly_errors() -> Iterator[None]:
    """Show a UserError as a message and leave the page as it is."""
    try:
        with file_errors():
            yield
    except UserError as error:
        gr.Warning(_message(error), duration=15, title="That did not work")


def _message(error: object) -> str:
    """Return an error's text as HTML, with the path of each uploaded file shortened to the file's name."""
    text = str(error)
    for folder in _upload_folders:
        text = re.sub(rf"{re.escape(str(folder))}[/\\]\w+[/\\]", "", text)
    return escape(text)


def typed(text: str | None) -> str:
    """Return a box's text without outer spaces, or the quotation marks that Windows puts around a path."""
    return (text or "").strip().strip('"')


def problem(error: object) -> str:
    return f'<div class="card lost" role="alert">{_message(error)}</div>'


def waiting_note(note: str) -> str:
    return f'<div class="card advice server-wait">{escape(note)} Pause cancels.</div>' if note else ""


def note(html: str) -> str:
    return f'<p class="note">{html}</p>'


def button(label: str, **options: Any) -> gr.Button:
    """Return a button that is as wide as its label."""
    return gr.Button(label, scale=0, min_width=0, **options)


def picklist(label: str, choices: Sequence[Any] = (), **options: Any) -> gr.Dropdown:
    """Return a searchable list that the server fills. Its value may be out of date, so a handler must check it."""
    return gr.Dropdown(list(choices), label=label, elem_classes=PICKLIST, **options)


def whole_number(values: Values, control: gr.Number, least: int = 1) -> int:
    value = values[control]
    require(value is not None and value >= least, f"“{control.label}” needs a whole number, {least} or more.")
    return int(value)


def clickable(elem_id: str | None = None) -> Any:
    """Return HTML whose `click` event carries, as `pick`, the `data-pick` attribute of what was clicked."""
    return gr.HTML(js_on_load=_PICK, elem_id=elem_id)


def confirmed_click(control: gr.Button, question: str, work: Callable[[str], Any], chosen: gr.Dropdown) -> Any:
    """On a click, have the browser ask a question before work is done on the item that a list shows.

    Args:
        control: The button.
        question: It must contain `{name}`, which stands for the item's label in the list.
        work: It is given the value of `chosen`, and returns that list's update.
        chosen: The list.
    """

    def if_confirmed(name: str | None) -> Any:
        if name:
            with friendly_errors():
                return work(name)
        return gr.skip()

    chosen.elem_id = chosen.elem_id or f"list-{id(chosen):x}"
    before, after = question.split("{name}")
    ask = f"""name => {{
        const label = document.querySelector('#{chosen.elem_id} input').value || name;
        return name && confirm({json.dumps(before)} + label + {json.dumps(after)}) ? name : null;
    }}"""
    return control.click(if_confirmed, chosen, chosen, js=ask, **EVENT)


def export_on_click(control: gr.Button, write: Callable[[Values], Path], inputs: set[Any], offer: gr.File) -> None:
    """On a click, write a file and offer it for download. The button is off meanwhile.

    Args:
        control: The button.
        write: It is given the values of `inputs`, and returns the file, which must be in a `download_folder`.
        inputs: The controls that `write` reads.
        offer: It shows the file, or is hidden if the export fails.
    """

    def export(values: Values) -> Iterator[Values]:
        yield {control: gr.update(value="Exporting…", interactive=False)}
        exported = gr.update(value=None, visible=False)
        try:
            with friendly_errors():
                exported = gr.update(value=str(write(values)), visible=True)
        finally:
            yield {control: gr.update(value=control.value, interactive=True), offer: exported}

    control.click(export, inputs, [control, offer], **EVENT)


def page_value(first: str = "") -> gr.Textbox:
    """Return a hidden box for a value that the browser holds. Unlike `gr.State`, it always matches the screen.

    One `gr.State` would also make each tab hold one of the browser's six connections, so that the sixth would hang.
    """
    return gr.Textbox(first, visible="hidden")


def keep_drafts(key: gr.Textbox, box: gr.Textbox) -> None:
    """Keep a separate draft in `box` for each value of `key`, and show the draft of the current one."""
    key.change(None, [key, box], box, js=_SWAP_DRAFTS.replace("NAME", str(id(box))))


def changed_views(views: Values, drawn: str | None, marks: Values | None = None) -> tuple[set[Any], str]:
    """Find the views that need redrawing. Those that are left alone keep their zoom and scroll.

    Args:
        views: What each view should show now.
        drawn: The checksums of what the browser has, as an earlier call returned them. Keep them in a `page_value`.
        marks: For each view that is costly to make, a cheap value that changes whenever the view would.

    Returns:
        The views that have changed, and the new value of `drawn`.
    """
    checksums = {}
    for view, content in (views | (marks or {})).items():
        checksum = zlib.crc32(repr(content).encode(errors="replace"))
        checksums[view] = f"{id(view):x}={checksum:x}"
    in_browser = (drawn or "").split()
    changed = {view for view, checksum in checksums.items() if checksum not in in_browser}
    return changed, " ".join(checksums.values())


def chart_clicks() -> Any:
    """Return a component whose `click` carries the `chart`, `run`, `x` and `y` of a clicked point. See charts.js."""
    return gr.HTML(js_on_load="window.onChartClick = point => trigger('click', point);", elem_classes="unseen")


def keep_files_private(kept_uploads: Path) -> None:
    """Give Gradio a private, temporary folder. Its own is open to the computer's other users and is never emptied."""
    os.environ["GRADIO_TEMP_DIR"] = _downloads().name
    _upload_folders[:] = [Path(_downloads().name).resolve(), Path(_downloads().name), kept_uploads]


def download_folder() -> Path:
    """Return a new folder that Gradio may serve from. It is removed when the app exits."""
    return Path(tempfile.mkdtemp(dir=_downloads().name))


@functools.cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="agile-downloads-")

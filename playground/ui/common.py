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
"""Components with their values or updates."""
# Events are the page's own business: they are no API, and they draw no spinner over a live transcript.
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
    """As HTML. An upload is called by its name, and not by the path at which Gradio or the workspace keeps it."""
    text = str(error)
    for folder in _upload_folders:
        text = re.sub(rf"{re.escape(str(folder))}[/\\]\w+[/\\]", "", text)
    return escape(text)


def typed(text: str | None) -> str:
    """What a box holds, without the spaces around it or the quotation marks that Windows puts around a path."""
    return (text or "").strip().strip('"')


def problem(error: object) -> str:
    return f'<div class="card lost" role="alert">{_message(error)}</div>'


def waiting_note(note: str) -> str:
    return f'<div class="card advice server-wait">{escape(note)} Pause cancels.</div>' if note else ""


def note(html: str) -> str:
    return f'<p class="note">{html}</p>'


def button(label: str, **options: Any) -> gr.Button:
    """As wide as its label. There is one size of button."""
    return gr.Button(label, scale=0, min_width=0, **options)


def picklist(label: str, choices: Sequence[Any] = (), **options: Any) -> gr.Dropdown:
    """A list that the server fills. Typing only searches it. Its value may be out of date, so check it."""
    return gr.Dropdown(list(choices), label=label, elem_classes=PICKLIST, **options)


def whole_number(values: Values, control: gr.Number, least: int = 1) -> int:
    value = values[control]
    require(value is not None and value >= least, f"“{control.label}” needs a whole number, {least} or more.")
    return int(value)


def clickable(elem_id: str | None = None) -> Any:
    """HTML whose `click` event carries, as `pick`, the `data-pick` attribute of what was clicked."""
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
        with friendly_errors():
            return work(name) if name else gr.skip()
        return gr.skip()

    chosen.elem_id = chosen.elem_id or f"list-{id(chosen):x}"
    before, after = question.split("{name}")
    ask = f"""name => {{
        const label = document.querySelector('#{chosen.elem_id} input').value || name;
        return name && confirm({json.dumps(before)} + label + {json.dumps(after)}) ? name : null;
    }}"""
    return control.click(if_confirmed, chosen, chosen, js=ask, **EVENT)


def while_busy(control: gr.Button, label: str, work: Callable[[Values], Any], inputs: set[Any], output: Any) -> None:
    """On a click, do work that may be long. Until it has ended, the button is off and has this label."""

    def work_and_show(values: Values) -> Iterator[Values]:
        ready = {control: gr.update(value=control.value, interactive=True)}
        yield {control: gr.update(value=label, interactive=False)}
        try:
            ready[output] = work(values)
        finally:
            yield ready

    control.click(work_and_show, inputs, [control, output], **EVENT)


def page_value(first: str = "") -> gr.Textbox:
    """A value that the page holds but does not show. Unlike `gr.State`, it always goes with what is on the screen.

    One `gr.State` would also make each tab hold one of the browser's six connections, so that the sixth would hang.
    """
    return gr.Textbox(first, visible="hidden")


def keep_drafts(key: gr.Textbox, box: gr.Textbox) -> None:
    """What is typed in `box` belongs to the `key` on show. It is put by when that changes, and comes back with it."""
    key.change(None, [key, box], box, js=_SWAP_DRAFTS.replace("NAME", str(id(box))))


def changed_views(views: Values, drawn: str | None, marks: Values | None = None) -> tuple[set[Any], str]:
    """The views that differ from what the page has, and the new value for the `page_value` that `drawn` came from.

    `marks` stand in for the views that are costly to make. Views that are left alone keep their zoom and scroll.
    """
    now = {
        view: f"{zlib.crc32(repr(update).encode(errors='replace')):x}"
        for view, update in (views | (marks or {})).items()
    }
    now = {view: f"{id(view):x}={mark}" for view, mark in now.items()}
    return {view for view, mark in now.items() if mark not in (drawn or "").split()}, " ".join(now.values())


def chart_clicks() -> Any:
    """Its `click` event carries the `chart`, `run`, `x` and `y` of a point clicked in a chart. See charts.js."""
    return gr.HTML(js_on_load="window.onChartClick = point => trigger('click', point);", elem_classes="unseen")


def keep_files_private(kept_uploads: Path) -> None:
    """Gradio's own folder for uploads and downloads is open to the computer's other users, and is never emptied."""
    os.environ["GRADIO_TEMP_DIR"] = _downloads().name
    _upload_folders[:] = [Path(_downloads().name).resolve(), Path(_downloads().name), kept_uploads]


def download_folder() -> Path:
    """A new folder that Gradio may serve from. It is removed when the app exits."""
    return Path(tempfile.mkdtemp(dir=_downloads().name))


@functools.cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="agile-downloads-")

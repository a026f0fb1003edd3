"""A benchmark's files, wherever its world is picked: use a folder, or download, add, replace or remove a copy."""

import functools
import json
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import UserError, require
from agents.markup import escape
from agents.worlds import listing_of
from playground.ui.common import EVENT, Values, button, note, page_value, problem, typed
from playground.workspace import Workspace
from playground.workspace.datasets import DATASETS, Progress

_REPLACE = "Replace the copy"
_TITLES = json.dumps({world: dataset.title for world, dataset in DATASETS.items()})
_CONFIRM_REPLACING = f"""(world, path, label) => label !== '{_REPLACE}' || confirm(
    'Replace the workspace’s copy of ' + {_TITLES}[world] + '? '
    + 'Episodes of tasks that the new files lack cannot be played again.'
) ? [world, path, label] : ['', path, label]"""
_CONFIRM_REMOVING = f"""world => confirm(
    'Remove the workspace’s copy of ' + {_TITLES}[world] + '? The files that it was made from stay.'
) ? world : ''
"""


@dataclass(frozen=True)
class _LastFolder:
    """The folder that was last typed for a world. The workspace keeps it."""

    path: str


class BenchmarkBox:
    """It is hidden for a world that reads no files."""

    def __init__(self, workspace: Workspace) -> None:
        self._datasets, self._allowed = workspace.datasets, workspace.allowed
        self._kept = workspace.experiments
        self._world = page_value()
        """The one on show. What is typed belongs to it alone."""
        self.changed = page_value()
        """It changes when a copy has come or gone."""
        with gr.Column(visible=False, elem_classes="benchmark") as self._box:
            self._state = gr.HTML()
            with gr.Row(elem_classes="toolbar"):
                self.path = gr.Textbox(
                    label="Folder or archive of its files", max_lines=1, submit_btn="Use this folder"
                )
                self._add, self._download = button("Copy it in"), button("Download")
                self._remove = button("Remove the copy", variant="stop")
            self._fault = gr.HTML()  # Apart, or a late refresh of the state would wipe it.
        self.inputs = [self._world, self.path]
        self.outputs = [*self.inputs, self._box, self._state, self._fault, self._add, self._download, self._remove]
        outputs = [*self.outputs, self.changed]
        self._download.click(self._download_copy, self._world, outputs, **EVENT)
        self._add.click(self._add_copy, [*self.inputs, self._add], outputs, js=_CONFIRM_REPLACING, **EVENT)
        self.path.submit(self._check_folder, self.path, self._fault, **EVENT)
        gr.on([self.path.submit, self.path.blur], self._remember, self.inputs, **EVENT)
        self.path.submit(self._forget_if_empty, self.inputs, **EVENT)
        self._remove.click(self._remove_copy, self._world, outputs, js=_CONFIRM_REMOVING, **EVENT)

    def shows(self, world: str, values: Values) -> bool:
        return bool(values[self._world] == world)

    def changed_for_shown(self, values: Values) -> bool:
        return self.shows(values[self.changed].rpartition(" ")[0], values)

    def folder(self, values: Values, world: str) -> str | None:
        """Return what the box holds for this world, or will hold once it shows it."""
        if self.shows(world, values):
            return typed(values[self.path]) or None
        return self._last_folder(world) or None

    def as_setting(self, values: Values, world: str) -> list[str]:
        """The same for a run, as `data=FOLDER`, if anything has been typed."""
        return [f"data={json.dumps(folder, ensure_ascii=False)}"] if (folder := self.folder(values, world)) else []

    def show(self, world: str, values: Values) -> Values:
        """Another world fills the box with the folder that was last typed for it."""
        filled = {} if self.shows(world, values) else {self.path: self._last_folder(world), self._fault: ""}
        return self._views(world) | filled | {self._world: world}

    def _remember(self, world: str, text: str) -> None:
        if self._is_usable(path := typed(text)):
            self._kept.keep(f"folder/{world}", _LastFolder(path))

    def _forget_if_empty(self, world: str, text: str) -> None:
        if not typed(text):
            self._kept.keep(f"folder/{world}", _LastFolder(""))

    def _last_folder(self, world: str) -> str:
        """Return the folder that was last typed for a world, unless the workspace has a copy of its files."""
        last = self._kept.finding(f"folder/{world}", _LastFolder)
        if last and self._is_usable(last.path) and not self._datasets.folder(world):
            return last.path
        return ""

    def _is_usable(self, path: str) -> bool:
        try:
            self._allowed.paths(path)
            return bool(path) and Path(path).expanduser().is_dir()
        except (UserError, OSError, RuntimeError):  # Using the folder says what is wrong with it.
            return False

    def show_folder(self, world: str, folder: str) -> Values:
        return self._views(world) | {self._world: world, self.path: folder}

    def _views(self, world: str, news: str = "") -> Values:
        """With `news`, work is going on."""
        dataset, copy = DATASETS.get(world), self._datasets.folder(world)
        has_address = bool(dataset and (dataset.url or dataset.package))
        state = ""
        if dataset:
            absent = "Download it, or name your own." if has_address else "Get it as its README says, and name it."
            words = news or (
                "The workspace has a copy of its files." if copy else f"The workspace has no copy. {absent}"
            )
            state = f"<p><b>{dataset.title}</b> <small>{dataset.credit}</small> · {escape(words)}</p>"
        label = _REPLACE if copy else "Copy it in"
        listing = listing_of(world)
        return {
            self._box: gr.update(visible=not (listing.generated or (listing.streaming and listing.streaming.uploaded))),
            self._state: state + "<progress></progress>" * bool(news),
            self._add: gr.update(value=label, visible=bool(dataset), interactive=not news),
            self._download: gr.update(visible=has_address and not copy, interactive=not news),
            self._remove: gr.update(visible=bool(copy), interactive=not news),
        }

    def _download_copy(self, world: str) -> Iterator[Values]:
        yield from self._follow(world, functools.partial(self._datasets.download, world))

    def _check_folder(self, text: str) -> str:
        try:
            self._allowed.paths(path := typed(text))
            require(Path(path).expanduser().exists(), f"{path} does not exist.")
        except UserError as error:
            return problem(error)
        return note("These files will be used where they are.") if path else ""

    def _add_copy(self, world: str, text: str, label: str) -> Iterator[Any]:
        def add(progress: Progress) -> None:
            require(bool(path := typed(text)), "Type the path of a folder or an archive first.")
            self._allowed.paths(path)
            self._datasets.add(world, Path(path), progress, replacing=label == _REPLACE)

        yield from self._follow(world, add) if world else [gr.skip()]

    def _remove_copy(self, world: str) -> Iterator[Any]:
        yield from self._follow(world, lambda progress: self._datasets.remove(world)) if world else [gr.skip()]

    def _follow(self, world: str, work: Callable[[Progress], object]) -> Iterator[Values]:
        """The work has a thread of its own, so it goes on if the page is closed."""
        views: queue.SimpleQueue[Values | None] = queue.SimpleQueue()

        def run() -> None:
            try:
                work(lambda news: views.put(self._views(world, news)) if views.empty() else None)
                views.put(self._views(world) | {self.path: "", self.changed: f"{world} {time.time()}"})
            except UserError as error:
                views.put(self._views(world) | {self._fault: problem(error)})
            except Exception as error:
                views.put(self._views(world) | {self._fault: problem(f"Nothing was changed: {error!r}")})
                raise
            finally:
                views.put(None)

        yield {self._fault: ""}
        threading.Thread(target=run, daemon=True).start()
        yield from iter(views.get, None)

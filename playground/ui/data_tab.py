"""The Data tab: download a benchmark's official files, or add those that the person has."""

import functools
import queue
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.markup import escape
from playground.ui.common import EVENT, problem, typed
from playground.workspace import Workspace
from playground.workspace.datasets import DATASETS, Progress

_ABOUT = (
    "The generated worlds need no files. A benchmark that is in the workspace is used in Play, Stream and Train "
    "whenever you name no folder. WebShop's files are on Google Drive: get them as its README says, and add them."
)
_View = tuple[str, str]
"""A benchmark's state, and what went wrong."""


class DataTab:
    def __init__(self, workspace: Workspace) -> None:
        self._datasets, self._allowed = workspace.datasets, workspace.allowed
        self._states: dict[str, Any] = {}
        gr.Markdown(_ABOUT)
        for world, dataset in DATASETS.items():
            with gr.Row(elem_id=f"data-{world}"):
                with gr.Column(scale=4):
                    state = self._states[world] = gr.HTML(self._state(world), padding=False)
                    fault = gr.HTML(padding=False)  # Apart, or a late refresh of the state would wipe it.
                download = gr.Button(
                    "Download", variant="primary", interactive=bool(dataset.url or dataset.package), min_width=110
                )
                path = gr.Textbox(
                    label=f"{dataset.title}'s folder or archive",
                    placeholder="Or a folder or archive on this computer",
                    submit_btn="Add",
                    show_label=False,
                    container=False,
                    max_lines=1,
                    scale=4,
                )
            download.click(functools.partial(self._download, world), None, [state, fault], **EVENT)
            path.submit(functools.partial(self._add, world), path, [state, fault], **EVENT)

    def connect(self, tab: gr.Tab) -> None:
        tab.select(lambda: list(map(self._state, DATASETS)), None, list(self._states.values()), **EVENT)

    def _state(self, world: str, news: str = "") -> str:
        dataset, folder = DATASETS[world], self._datasets.folder(world)
        news = news or (f"Ready, in {folder}" if folder else "Not in the workspace")
        return f'<b>{dataset.title}</b> <small>{dataset.credit}</small><p class="note">{escape(news)}</p>'

    def _download(self, world: str) -> Iterator[_View]:
        yield from self._follow(world, functools.partial(self._datasets.download, world))

    def _add(self, world: str, text: str) -> Iterator[_View]:
        def add(progress: Progress) -> None:
            self._allowed.paths(path)
            self._datasets.add(world, Path(path), progress)

        if path := typed(text):
            yield from self._follow(world, add)
        else:
            yield self._state(world), problem("Type the path of a folder or an archive first.")

    def _follow(self, world: str, work: Callable[[Progress], object]) -> Iterator[_View]:
        """The work has a thread of its own, so it goes on if the page is closed."""
        views: queue.SimpleQueue[_View | None] = queue.SimpleQueue()

        def show(news: str = "", fault: str = "") -> None:
            views.put((self._state(world, news), fault))

        def run() -> None:
            try:
                work(lambda news: show(news) if views.empty() else None)
                show()
            except UserError as error:
                show(fault=problem(error))
            except Exception as error:
                show(fault=problem(f"Nothing was added: {error!r}"))
                raise
            finally:
                views.put(None)

        threading.Thread(target=run, daemon=True).start()
        yield from iter(views.get, None)

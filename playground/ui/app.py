"""Puts the tabs on one page and serves it."""

import contextlib
import logging
import threading
from collections.abc import Sequence
from dataclasses import replace

import gradio as gr

from agents.episode import Device
from agents.errors import UserError
from agents.files import ASSETS
from agents.markup import escape
from agents.models.spec import resolve
from agents.waiting import INDEXING
from playground.ui import http_api
from playground.ui.access import Access
from playground.ui.ask_tab import AskTab
from playground.ui.common import EVENT, keep_files_private
from playground.ui.compare_tab import CompareTab
from playground.ui.data_tab import DataTab
from playground.ui.episodes_tab import EpisodesTab
from playground.ui.inbox_tab import InboxTab
from playground.ui.memory_tab import MemoryTab
from playground.ui.microscope.tab import MicroscopeTab
from playground.ui.page import TABS_KEPT, Page
from playground.ui.play_tab import PlayTab
from playground.ui.stream_tab import StreamTab
from playground.ui.sweep_tab import SweepTab
from playground.ui.train_tab import TrainTab
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant
from playground.workspace.microscope_jobs import MicroscopeJobs
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams

_PAGE_FIRST_SECONDS = 8
_SCRIPTS = ("replies.js", "app.js")


def build_page(sessions: Sessions, streams: Streams, plugins: Sequence[str], opened: threading.Event) -> Page:
    workspace, models = sessions.workspace, sessions.models
    microscope_jobs = MicroscopeJobs(workspace, models)

    def banner() -> str:
        count = len(workspace.episodes.requests())
        waiting = f'<b id="waiting">{count} waiting in the Inbox</b> ' if count else ""
        status = f'<span id="model-status">{escape(models.status)}</span>'
        return f'<div class="banner"><h1>AGILE Playground</h1><span>{waiting}{status}</span></div>'

    with (page := Page()):
        header = gr.HTML(banner(), padding=False)
        name = gr.Textbox(visible=False)
        with gr.Tabs(elem_id="sections") as tabs:
            with gr.Tab("Play", id="play") as play_tab:
                play = PlayTab(streams, sessions, name, plugins)
            with gr.Tab("Ask", id="ask") as ask_tab:
                ask = AskTab(workspace, Assistant(sessions))
            with gr.Tab("Microscope", id="microscope") as microscope_tab:
                microscope = MicroscopeTab(microscope_jobs, name)
            with gr.Tab("Episodes", id="episodes") as episodes_tab:
                episodes = EpisodesTab(workspace)
            with gr.Tab("Compare", id="compare") as compare_tab:
                comparison = CompareTab(microscope_jobs, name, plugins)
            with gr.Tab("Stream", id="stream") as stream_tab:
                stream = StreamTab(sessions, streams)
            with gr.Tab("Inbox", id="inbox") as inbox_tab:
                inbox = InboxTab(sessions, streams)
            with gr.Tab("Memory", id="memory") as memory_tab:
                memory = MemoryTab(workspace)
            with gr.Tab("Train", id="train") as train_tab:
                train = TrainTab(workspace)
            with gr.Tab("Sweeps", id="sweeps") as sweep_tab:
                sweeps = SweepTab(workspace)
            with gr.Tab("Data", id="data") as data_tab:
                data = DataTab(workspace)
        ask.connect(ask_tab)
        data.connect(data_tab)
        loaded = play.connect(page, tabs, play_tab)
        # One poll serves both, since each request costs a busy browser time.
        gr.Timer(2).tick(lambda *seen: (banner(), play.look_for_news(*seen)), play.seen, [header, play.news], **EVENT)
        loaded(opened.set, **EVENT)
        microscope.connect(tabs, microscope_tab)
        microscope.opens([play.inspect.click], play.episode)
        episodes.connect(episodes_tab, microscope, play)
        comparison.connect(compare_tab, microscope)
        train.groups.connect(microscope)
        stream.connect(loaded, stream_tab, _while_shown(tabs, stream_tab))
        inbox.connect([inbox_tab.select, _while_shown(tabs, inbox_tab).tick], play)
        memory.connect(memory_tab)
        train.connect(tabs, train_tab, play, _while_shown(tabs, train_tab))
        sweeps.connect(sweep_tab, _while_shown(tabs, sweep_tab))
    return page


def _while_shown(tabs: gr.Tabs, tab: gr.Tab) -> gr.Timer:
    """A timer that ticks only while a tab is the one on show."""

    timer = gr.Timer(1.5, active=False)
    others = [each.select for each in tabs.children if isinstance(each, gr.Tab) and each is not tab]
    tab.select(lambda: gr.Timer(active=True), None, timer, trigger_mode="multiple", **EVENT)
    gr.on(others, lambda: gr.Timer(active=False), None, timer, trigger_mode="multiple", **EVENT)
    return timer


class _ToBanner(logging.Handler):
    def __init__(self, models: Models) -> None:
        super().__init__()
        self._models = models

    def emit(self, record: logging.LogRecord) -> None:
        self._models.report(record.getMessage())


def serve(access: Access, workspace: Workspace, open_browser: bool, device: Device) -> None:
    workspace.claim()
    models = Models(workspace.jobs.busy, device)
    workspace.allowed = replace(workspace.allowed, confined_to=workspace.home if access.remote else None)
    keep_files_private()
    streams = Streams(sessions := Sessions(workspace, models))
    routes = http_api.routes(access, workspace, Assistant(sessions), lambda id: streams.answered(sessions.get(id)))
    page = build_page(sessions, streams, workspace.allowed.plugins, opened := threading.Event())
    INDEXING.addHandler(_ToBanner(models))
    access.bypass_proxy()
    try:
        page.launch(
            **access.launch_options(routes),
            inbrowser=open_browser,
            quiet=True,
            prevent_thread_lock=True,
            ssr_mode=False,
            run_history=False,
            state_session_capacity=TABS_KEPT,
            footer_links=[],
            # System fonts: the default theme fetches its own from the internet.
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
            css_paths=ASSETS / "app.css",
            head=page.script_tags(*((ASSETS / name).read_text(encoding="utf-8") for name in _SCRIPTS)),
        )
    except OSError as error:
        raise UserError(
            f"Cannot listen on {access.url}; is the app running already? Choose another --port or --host."
        ) from error
    access.share_url = page.share_url
    shared = f", and at {page.share_url}" if page.share_url else ", but Gradio gave no share link" * access.share
    print(f"AGILE Playground is at {access.url}{shared} (workspace: {workspace.home}). Ctrl-C stops it.", flush=True)
    threading.Thread(target=_preload, args=(workspace, models, opened), daemon=True).start()
    threading.Thread(target=models.watch, daemon=True).start()
    page.block_thread()


def _preload(workspace: Workspace, models: Models, opened: threading.Event) -> None:
    """Fetch the default model and the embedder while the person looks around. A failure shows again on first use."""
    opened.wait(_PAGE_FIRST_SECONDS)  # Importing torch would hold the first page up.
    with contextlib.suppress(UserError):
        models.loaded(resolve())
        ready = models.status
        try:
            workspace.embedder.load(models.report)
        finally:
            if workspace.embedder.name in models.status:
                models.report(ready)

"""Puts the pages together and serves them."""

import contextlib
import logging
import threading
from dataclasses import replace

import gradio as gr

from agents.episode import Device
from agents.errors import UserError
from agents.waiting import INDEXING
from agents.worlds import DEFAULT_WORLD
from playground.ui import http_api, theme
from playground.ui.access import Access
from playground.ui.blocks import TABS_KEPT, AppBlocks
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import EVENT, keep_files_private
from playground.ui.episodes_page import EpisodesPage
from playground.ui.microscope.page import MicroscopePage
from playground.ui.navigation import Navigation, status
from playground.ui.play.episode_page import EpisodePage
from playground.ui.play.group_page import GroupPage
from playground.ui.play.stay_page import STAY_AGENT, StayPage
from playground.ui.teach.ask_page import AskPage
from playground.ui.teach.inbox_page import InboxPage
from playground.ui.teach.memory_page import MemoryPage
from playground.ui.train.compare_page import ComparePage
from playground.ui.train.runs_page import RunsPage
from playground.ui.train.sweeps_page import SweepsPage
from playground.workspace import Workspace, inbox
from playground.workspace.assistant import Assistant
from playground.workspace.groups import Groups
from playground.workspace.microscope_jobs import MicroscopeJobs
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.stays import Stays
from playground.workspace.streams import Streams

_PAGE_FIRST_SECONDS = 8


def build_pages(sessions: Sessions, streams: Streams, opened: threading.Event) -> AppBlocks:
    """Lay out every page. The event `opened` is set once a browser has been shown its first task."""
    workspace, models = sessions.workspace, sessions.models
    microscope_jobs = MicroscopeJobs(workspace, models)

    def now() -> str:
        return status(len(inbox.items(workspace.episodes.requests())), models.status)

    with (blocks := AppBlocks()):
        navigation, browser = Navigation(), BrowserMemory()
        with navigation.page("play") as route:
            play = EpisodePage(route, browser, sessions, streams)
        with navigation.page("stay") as route:
            stay = StayPage(route, Stays(sessions), streams)
        with navigation.page("group") as route:
            GroupPage(route, navigation, browser, Groups(workspace, models), play)
        with navigation.page("ask") as route:
            AskPage(route, browser, sessions, streams)
        with navigation.page("memory") as route:
            MemoryPage(route, workspace, streams, play.efca)
        with navigation.page("inbox") as route:
            InboxPage(route, sessions, streams)
        with navigation.page("runs") as route:
            RunsPage(route, navigation, browser, workspace, play)
        with navigation.page("sweeps") as route:
            SweepsPage(route, browser, workspace)
        with navigation.page("compare") as route:
            ComparePage(route, browser, microscope_jobs, play.efca)
        with navigation.page("episodes") as route:
            EpisodesPage(route, workspace, play.efca)
        with navigation.page("microscope") as route:
            MicroscopePage(route, microscope_jobs, play.efca)
        for arrival in (stay.arrival, play.connect(blocks)):
            arrival.then(opened.set, **EVENT)
        first_page = "play" if workspace.allowed.plugins else "stay"  # Whoever names a world has come to see it.
        browser.restore_on_load(blocks).then(None, js=f"() => agileAddress.start('{first_page}')")
        blocks.load(now, None, navigation.status, **EVENT)
        # One poll serves both, since each request costs a busy browser time.
        news = [navigation.status, play.news]
        gr.Timer(2).tick(lambda *seen: (now(), play.look_for_news(*seen)), play.seen, news, **EVENT)
        blocks.route_replies()
    return blocks


class _ToBanner(logging.Handler):
    def __init__(self, models: Models) -> None:
        super().__init__()
        self._models = models

    def emit(self, record: logging.LogRecord) -> None:
        self._models.report(record.getMessage())


def serve(access: Access, workspace: Workspace, open_browser: bool, device: Device) -> None:
    workspace.app.claim()
    models = Models(workspace.jobs.busy, device)
    workspace.allowed = replace(workspace.allowed, confined_to=workspace.home if access.remote else None)
    keep_files_private(workspace.uploads)
    sessions = Sessions(workspace, models)
    streams = Streams(sessions)
    routes = http_api.routes(access, workspace, Assistant(sessions), lambda id: streams.answered(sessions.get(id)))
    opened = threading.Event()
    page = build_pages(sessions, streams, opened)
    INDEXING.addHandler(_ToBanner(models))
    access.bypass_proxy()
    try:
        page.launch(
            **access.launch_options([*routes, *theme.font_routes()]),
            inbrowser=open_browser,
            quiet=True,
            prevent_thread_lock=True,
            ssr_mode=False,
            run_history=False,
            state_session_capacity=TABS_KEPT,
            footer_links=[],
            pwa=True,
            favicon_path=theme.ICON,
            theme=theme.theme(),
            css_paths=theme.STYLES,
            head=theme.font_faces() + page.script_tags(*(file.read_text(encoding="utf-8") for file in theme.SCRIPTS)),
        )
    except OSError as error:
        raise UserError(
            f"Cannot listen on {access.url}; is the app running already? Choose another --port or --host."
        ) from error
    workspace.app.note_address(access.url)
    access.share_url = page.share_url
    shared = ""
    if page.share_url:
        shared = f", and at {page.share_url}"
    elif access.share:
        shared = ", but Gradio gave no share link"
    print(f"AGILE Playground is at {access.url}{shared} (workspace: {workspace.home}). Ctrl-C stops it.", flush=True)
    threading.Thread(target=_preload, args=(workspace, models, opened), daemon=True).start()
    threading.Thread(target=models.watch, daemon=True).start()
    page.block_thread()


def _preload(workspace: Workspace, models: Models, opened: threading.Event) -> None:
    """Fetch the default model and the embedder while the person looks around. A failure shows again on first use."""
    opened.wait(_PAGE_FIRST_SECONDS)  # Importing torch would hold the first page up.
    with contextlib.suppress(UserError):
        models.loaded(STAY_AGENT.player(DEFAULT_WORLD))
        models.load_aids(workspace.embedder)

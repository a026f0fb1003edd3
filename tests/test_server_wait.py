"""What the stage knows of a wait for a server, when the machine is slow."""

import threading
import time

import pytest

from agents.waiting import Cancelled, wait_for, watched
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.server_wait import ServerWait
from playground.workspace.session import Sessions
from tests.helpers import WordEmbedder, app_setup


def test_a_wait_stays_on_show_while_its_thread_is_held_up_and_no_longer():
    server, replied, seen = ServerWait(), threading.Event(), []

    def hold_up(what, seconds):
        if server.note and not seen:
            time.sleep(1.2)
            seen.append(server.note)
            replied.set()

    with server.watching(), watched(hold_up):
        wait_for(replied.wait, "the server")
        assert server.note == ""
    assert seen[0].startswith("Waiting for the server: ")


def test_run_stays_on_if_it_is_pressed_while_a_paused_turn_is_being_saved(tmp_path, mock, monkeypatch):
    workspace = Workspace(tmp_path, WordEmbedder())
    setup = app_setup(endpoint=mock.url, model="m", mode=None, memory=False)
    session = Sessions(workspace, Models(training=lambda: False)).start(setup)
    mock.replies.append(None)

    def press_run(id, episode):
        session.running = True

    monkeypatch.setattr(workspace.episodes, "update", press_run)
    with pytest.raises(Cancelled), watched(lambda what, seconds: session.pause()):
        session.advance()
    assert session.running

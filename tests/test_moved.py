"""A workspace that has been moved, copied or made read-only."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from agents.moved import moved_path
from agents.training.process import run_training
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams
from tests.conftest import ROOT
from tests.helpers import WordEmbedder
from tests.stored.make import FOLDER, unpack
from tests.tiny import save_tiny_model


@pytest.fixture
def released(tmp_path):
    unpack(FOLDER / "first.zip", home := tmp_path / "old place")
    return home


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_a_released_workspace_works_in_another_place(released, tmp_path, how):
    save_tiny_model(released / "tiny", "llama")
    how(released, home := tmp_path / "new")
    workspace = Workspace(home, WordEmbedder())
    sessions = Sessions(workspace, Models(lambda: False))
    (request,) = workspace.episodes.requests()
    sessions.get(request.episode).answer("yes", request.step)
    assert Streams(sessions).get(2).source.open("questions/2").step("answer: no").ending == "won"
    ids = [id for (id,) in workspace.episodes.database.read("SELECT id FROM episodes")]
    assert str(released) not in repr([*map(workspace.episodes.get, ids), workspace.episodes.streams()])
    shutil.rmtree(released, ignore_errors=True)
    for run in workspace.jobs.runs():
        run_training(run)
        assert run.status().state == "finished"


def test_only_a_file_that_was_in_a_workspace_is_looked_for_in_this_one(tmp_path):
    home, outside = tmp_path / "home", tmp_path / "elsewhere" / "data" / "alfworld"
    for folder in (home / "data" / "alfworld", outside):
        folder.mkdir(parents=True)
    (home / "game.py").touch()
    names = [r"C:\Users\a\agile\data\alfworld", "/gone/game.py:Game", str(outside), "/gone/data", "org/model"]
    names.append(str(tmp_path / "elsewhere" / "game.py"))
    expected = [str(home / "data" / "alfworld"), f"{home / 'game.py'}:Game", *names[2:]]
    assert [moved_path(name, home) for name in names] == expected


def test_a_stream_can_be_looked_at_after_its_files_have_gone(released):
    shutil.rmtree(released / "uploads")
    stream = Streams(Sessions(Workspace(released, WordEmbedder()), Models(lambda: False))).get(2)
    assert (stream.length(), "Cannot read" in stream.problem) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="It takes root's right to write anywhere away with setpriv.")
def test_a_read_only_workspace_is_read_and_a_write_is_refused_in_words(released, tmp_path):
    subprocess.run(["chmod", "-R", "a-w", released], check=True)
    limited = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    run = next(released.glob("runs/*loop")).name

    def cli(*arguments, code=0):
        command = [*limited, sys.executable, "-m", "playground", *map(str, arguments), "--home", released]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=120)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stderr if code else done.stdout

    try:
        assert "Thé thing" in cli("memory", "list")
        assert [each["state"] for each in json.loads(cli("runs", "list", "--json"))] == ["stopped"] * 2
        cli("memory", "export", tmp_path / "bank.jsonl")
        cli("export", "rollouts", run, tmp_path / "rollouts.jsonl")
        assert "readonly" in cli("memory", "add", "home", "Tea is hot.", code=2)
        assert "Permission denied" in cli("memory", "add", "home", "Tea is hot.", "--bank", "new", code=2)
        assert "Permission denied" in cli("train", "--resume", run, code=2)
        assert "Permission denied" in cli("train", code=2)
        assert "cannot write to the workspace" in cli("--no-browser", code=2)
    finally:
        subprocess.run(["chmod", "-R", "u+w", released], check=True)

"""What was acknowledged is still there after a kill, a full disk or damage."""

import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from random import Random

import pytest
import torch

from agents.errors import UserError
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from tests.conftest import ROOT
from tests.helpers import WordEmbedder, app_setup, until
from tests.training import cpu_only, weights


def advise(home, number, **options):
    command = [sys.executable, "-m", "tests.advising", home, str(number)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=ROOT, **options)


def assert_kept(home, printed):
    shown = {id: rest for id, *rest in map(json.loads, printed.split("\n")[:-1])}
    workspace = Workspace(home, WordEmbedder())
    sessions = Sessions(workspace, Models(lambda: False))
    texts = [entry.text for entry in workspace.bank().entries.newest()]
    assert shown
    for id, (steps, advice) in shown.items():
        episode = sessions.get(id).executor.episode
        assert len(episode.steps) >= steps
        for (answer, lesson), kept in zip(advice, [each for each in episode.advice if each.answer], strict=False):
            assert kept.answer == answer and any(answer in text for text in texts)
            assert not lesson or (kept.lesson == lesson and lesson in texts)
    assert workspace.bank().search("Look for the mug")


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.soak)])
def test_a_killed_app_has_lost_nothing_that_it_showed(tmp_path, kills):
    rng, printed = Random(0), ""
    for number in range(kills):
        with advise(tmp_path, number) as process:
            printed += "".join(process.stdout.readline() for _ in range(rng.randint(2, 25)))
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
            printed += process.stdout.read()
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
    assert_kept(tmp_path, printed)


def test_a_full_disk_is_named_and_loses_nothing_earlier(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    with advise(tmp_path, 0, preexec_fn=small_disk) as process:
        printed, errors = process.communicate(timeout=300)
    assert f"UserError: Cannot use {tmp_path}" in errors or "UserError: Cannot use the vector index" in errors
    assert_kept(tmp_path, printed)


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_an_answer_that_could_not_be_saved_does_not_stay_in_the_inbox(tmp_path, monkeypatch):
    sessions = Sessions(workspace := Workspace(tmp_path, WordEmbedder()), Models(lambda: False))
    session = sessions.start(app_setup(policy="expert", seed=1))
    session.advance(must_ask=True)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(workspace.episodes, "update", full_disk)
        session.answer("In the fridge.", 1)
    assert workspace.episodes.requests()
    with pytest.raises(UserError, match="answered already"):
        session.answer("", 1)
    assert workspace.episodes.get(session.id).episode.advice[0].answer == "In the fridge."


def test_a_run_that_cannot_be_made_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(UserError, match="No space left"):
        Run.create(tmp_path / "run", load_settings("cpu-quick"))
    assert not list(tmp_path.iterdir())


def test_a_damaged_line_of_metrics_hides_no_other_run(tmp_path, cli):
    for name in ("a", "b"):
        run = Run.create(tmp_path / "home" / "runs" / name, load_settings("cpu-quick"))
    (run.folder / "metrics.jsonl").write_bytes(b'{"iteration": 1}\n\0\xff\n')
    damaged, whole = cli("runs", "list", "--json")
    assert "metrics.jsonl, line 2" in damaged["detail"] and damaged.keys() == whole.keys()


def test_a_damaged_index_loses_nothing_and_stops_no_episode(tmp_path):
    with advise(tmp_path, 0) as process:
        printed = "".join(process.stdout.readline() for _ in range(40))
        process.kill()
    shutil.copytree(tmp_path, damaged := tmp_path.with_name(f"{tmp_path.name}-damaged"))
    index = damaged / "memory" / "default" / "index"
    (index / "chroma.sqlite3").write_bytes(b"junk" * 2000)
    assert (
        Sessions(Workspace(damaged, WordEmbedder()), Models(lambda: False))
        .start(app_setup(policy="expert"))
        .executor.episode.recalled
    )
    assert_kept(damaged, printed)


@cpu_only
@pytest.mark.soak
def test_a_trainer_killed_fifty_times_ends_with_the_same_weights(quick, tmp_path):
    whole, killed = (Run.create(tmp_path / name, quick("iterations=150")) for name in ("whole", "killed"))
    run_training(whole)
    rng = Random(0)
    for _ in range(50):
        pace = (killed.metrics() or whole.metrics())[-1]["seconds"]  # The machine may have been busier earlier.
        with subprocess.Popen([sys.executable, "-m", "agents.training", killed.folder]) as process:
            since = time.time()
            until(lambda since=since: (now := killed.status()).time > since and now.detail.startswith("Iteration"))
            time.sleep(rng.uniform(0, 2 * pace))
            process.kill()
        assert killed.status().state == "crashed"
    with (killed.folder / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"iteration": ')
    run_training(killed)
    assert [row["iteration"] for row in killed.metrics()] == list(range(1, 151))
    assert torch.equal(weights(killed), weights(whole))

"""Runs as jobs: the queue, stops and crashes, several processes, the check before a run, and exports."""

import csv
import errno
import json
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch
from pytest import approx

from agents.errors import UserError
from agents.microscope import read_transcripts
from agents.models.loading import load_for_play
from agents.models.scoring import score
from agents.models.spec import resolve
from agents.training import checkpoints
from agents.training.exports import export
from agents.training.preflight import Preflight
from agents.training.process import device_lock, run_training
from agents.training.run import Run
from benchmarks.random_models import TINY_HOME
from playground.ui.train import group_view
from playground.workspace import Workspace
from playground.workspace.jobs import launch_run
from tests.helpers import until
from tests.training import cpu_only, weights


@pytest.fixture
def jobs(tmp_path):
    jobs = Workspace(tmp_path / "home").jobs
    yield jobs
    for run in jobs.active():
        run.request_stop()


def test_runs_queue_in_order_and_stop_within_seconds(quick, jobs, cli, tmp_path):
    runs = [jobs.create(quick("iterations=999", f"seed={seed}")) for seed in range(3)]
    with device_lock(tmp_path / "home" / "runs"):
        for run in runs:
            launch_run(run)
            until(lambda run=run: run.status().state == "queued")
    until(runs[0].metrics)
    assert [each["state"] for each in cli("runs", "--json")] == ["queued", "queued", "running"]
    with pytest.raises(UserError, match="using the device"):
        jobs.probe(quick())
    assert cli("runs", "stop", runs[2].name, "--json")["state"] == "stopped"
    asked = time.monotonic()
    runs[0].request_stop()
    until(lambda: not runs[0].status().active)
    assert time.monotonic() - asked < 10
    assert runs[0].status().detail == f"at the checkpoint of iteration {int(runs[0].adapter().name)}"
    until(lambda: runs[1].status().state == "running")


def test_a_stop_is_heard_in_the_middle_of_a_line(quick, tmp_path, monkeypatch):
    run, passes = Run.create(tmp_path / "run", quick("agent.mode=write")), iter(range(99))
    monkeypatch.setattr(run, "stop_requested", lambda: next(passes) == 2)
    run_training(run)
    assert (run.status().state, run.evaluation("before"), next(passes)) == ("stopped", None, 3)


@cpu_only
@pytest.mark.parametrize("fault", ["full disk", "kill"])
def test_a_failed_save_loses_no_earlier_checkpoint(quick, tmp_path, monkeypatch, fault):
    whole, run = (Run.create(tmp_path / name, quick()) for name in ("whole", "run"))
    run_training(whole)
    if fault == "kill":
        script = """
import os, runpy, safetensors.torch as st
save = st.save_file
def dying(tensors, file):
    save(tensors, file)
    if list(file.parents[1].glob("00002")):
        os.kill(os.getpid(), 9)
st.save_file = dying
runpy.run_module("agents.training", run_name="__main__")"""
        subprocess.run([sys.executable, "-c", script, run.folder], check=False)
    else:
        with monkeypatch.context() as patch, pytest.raises(UserError):
            save = checkpoints.save_file

            def filling(tensors, file):
                save(tensors, file)
                if len(run.metrics()) == 3:
                    raise OSError(errno.ENOSPC, "No space left on device")

            patch.setattr(checkpoints, "save_file", filling)
            run_training(run)
    assert run.status().state == "crashed"
    assert {"kill": "killed, perhaps for lack of memory, at “Iteration 3", "full disk": "No space left"}[
        fault
    ] in run.status().detail
    assert [folder.name for folder in run.checkpoints.glob("0*")] == ["00002"]
    run_training(run)
    assert [row["iteration"] for row in run.metrics()] == [1, 2, 3]
    assert torch.equal(weights(run), weights(whole))


@cpu_only
def test_two_processes_make_the_update_of_one_and_stop_and_resume(quick, taught, jobs, tmp_path):
    settings = quick("iterations=6", "tasks=2", "loop.rollouts=3", "efca.strength=0", "eval.every=3", "loop.kl=0.01")
    alone, together = Run.create(tmp_path / "alone", settings), jobs.create(replace(settings, processes=2))
    run_training(alone)
    signals = {tuple(len(set(group.scores)) > 1 for group in alone.groups(number)) for number in range(1, 7)}
    assert signals & {(True, False), (False, True)}  # Each process has one group, and at times only one has a signal.
    process = launch_run(together)
    until(lambda: together.metrics() or process.poll() is not None)
    trainers = psutil.Process(process.pid).children(recursive=True)
    sockets = [each for one in (psutil.Process(process.pid), *trainers) for each in one.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    together.request_stop()
    assert process.wait(60) == 0, together.log.read_text()
    assert together.status().state == "stopped"
    assert int(together.adapter().name) < 6
    jobs.reopen(together)
    assert launch_run(together).wait(120) == 0, together.log.read_text()
    for number in range(1, 7):
        assert [group.actions for group in together.groups(number)] == [group.actions for group in alone.groups(number)]
    norms = [[row.get("gradient_norm", 0) for row in run.metrics()] for run in (together, alone)]
    assert norms[0] == approx(norms[1], rel=1e-3)
    change = weights(alone) - weights(taught)
    assert (weights(together) - weights(alone)).norm() < 0.002 * change.norm()
    assert together.evaluation("after") == alone.evaluation("after")


def test_a_run_keeps_to_its_base_models_commit_and_outlives_its_first_adapter(
    quick, taught, tiny, tmp_path, monkeypatch
):
    asked = []

    def hub(name, revision, progress=None):
        asked.append(revision)
        return Path(tiny)

    for module in ("hub", "loading"):
        monkeypatch.setattr(f"agents.models.{module}.fetch", hub)
    first = shutil.copytree(taught.adapter(), tmp_path / "first")
    run = Run.create(tmp_path / "run", quick("model=someone/tiny", f"adapter={first}", "iterations=1"))
    shutil.rmtree(first)
    run_training(run)
    assert asked == [None, Path(tiny).name]
    assert resolve(adapter=str(run.adapter())).revision == Path(tiny).name


def test_a_stop_is_heard_during_a_download(quick, tmp_path, monkeypatch):
    run, ended = Run.create(tmp_path / "run", quick("model=someone/large")), threading.Event()
    monkeypatch.setattr("agents.models.hub.fetch", lambda *arguments: run.request_stop() or ended.wait(60))
    started = time.monotonic()
    run_training(run)
    ended.set()
    assert run.status().state == "stopped" and time.monotonic() - started < 10


def test_the_check_plays_real_rollouts_and_leaves_no_run(cli, taught, tiny):
    def check(*changes):
        return cli("train", "--check", *(word for each in (*TINY_HOME, *changes) for word in ("--set", each)), "--json")

    good, untaught = (
        check(f"adapter={taught.adapter()}"),
        check(f"model={tiny}", "agent.mode=write", "agent.max_steps=1"),
    )
    assert (good["verdict"], good["valid_actions"], good["rollouts"]) == ("yes", 1, 48)
    assert good["ratio_error"] < 0.3 and good["peak_memory"] > 1e6 and good["seconds"] > 1
    assert (untaught["verdict"], untaught["signal"], untaught["valid_actions"]) == ("no", 0, 0)
    assert "warm_start" in untaught["reason"]
    assert cli("runs", "list", "--json") == []


@pytest.mark.parametrize(
    ("changes", "verdict", "words"),
    [
        ({"signal": 0, "success": 1}, "no", "harder tasks"),
        ({"signal": 0, "success": 0}, "no", "easier tasks"),
        ({"signal": 0.17}, "perhaps", "slow"),
        ({"ratio_error": 2}, "perhaps", "disagree"),
        ({"signal": 0, "warm_start": True}, "perhaps", "before its warm start"),
    ],
)
def test_a_verdict_comes_with_a_remedy(changes, verdict, words):
    found = replace(Preflight(6, 36, 0.5, 1, 1, 0, 10**9, "cpu", 600, False), **changes).verdict()
    assert found[0] == verdict and words in found[1]


@pytest.fixture
def finished(quick, jobs):
    run_training(run := jobs.create(quick("eval.every=2")))
    return run


@cpu_only
def test_an_exported_adapter_and_a_merged_model_are_the_trained_model(finished, tmp_path, cli, jobs):
    turns = [episode.samples for episode in finished.rollouts(1)[0]]

    def logprobs(**named):
        return torch.cat([each.logprobs for each in score(load_for_play(resolve(**named)), turns, 1)]).tolist()

    cli("export", "adapter", finished.name, tmp_path / "adapter")
    jobs.export(finished, "merged", tmp_path / "merged", False)
    expected = logprobs(adapter=str(finished.adapter()))
    assert logprobs(adapter=str(tmp_path / "adapter")) == expected
    assert logprobs(model=str(tmp_path / "merged")) == approx(expected, abs=1e-4)
    assert "quantization" not in (tmp_path / "merged" / "config.json").read_text()
    card = (tmp_path / "adapter" / "README.md").read_text()
    assert str(finished.evaluation("after")) in card and "load_in_4bit=True" in card
    assert str(tmp_path.parent) not in card
    assert "exists already" in cli("export", "adapter", finished.name, tmp_path / "adapter", code=2).stderr


def test_rollouts_and_metrics_are_exported(finished, tmp_path):
    lines = [json.loads(line) for line in export(finished, "rollouts", tmp_path / "r").read_text().splitlines()]
    assert [len(line["advantages"]) for line in lines] == [len(line["steps"]) for line in lines]
    assert [(line["iteration"], line["group"]) for line in lines[::6]] == [(i, g) for i in (1, 2, 3) for g in range(4)]
    assert read_transcripts(tmp_path / "r")[:6] == finished.rollouts(1)[0]
    rows = list(csv.DictReader(export(finished, "metrics", tmp_path / "m").read_text().splitlines()))
    assert [float(row["reward"]) for row in rows] == [row["reward"] for row in finished.metrics()]
    assert [bool(row["held_out_success"]) for row in rows] == [False, True, True]
    (events,) = export(finished, "tensorboard", tmp_path / "t").iterdir()
    assert events.read_bytes().count(b"held_out_success") == 2


def test_the_advantage_view_draws_the_numbers_of_the_update(finished):
    group = max(finished.groups(1), key=lambda group: len(set(group.scores)))
    returns, baselines, heat, ratios = group_view.figure(group, 0.1, "loo").data
    assert baselines.x == approx([(sum(returns.x) - own) / 5 for own in returns.x])
    assert [[value for value in row if value is not None] for row in heat.z] == group.advantages
    assert [sum(row) / len(row) for row in group.advantages] == approx(
        [a - b for a, b in zip(returns.x, baselines.x, strict=True)]
    )
    episodes = finished.rollouts(1)[finished.groups(1).index(group)]
    assert len(ratios.x) == sum(len(turn.choices) for episode in episodes for turn in episode.samples)
    assert len(set(ratios.x)) > 1

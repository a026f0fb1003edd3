"""Each game of a tool class has a process: rollouts share no state, and a failure costs one episode."""

import os
import subprocess
import sys
import textwrap

import psutil
import pytest

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import task_source
from agents.worlds.protocol import state_keys
from tests.conftest import ROOT
from tests.helpers import until

CART = """
import json, pathlib, sqlite3, threading, time, uuid
HERE = pathlib.Path(__file__).parent
{module}

class Tools:
    shared = []

    def reset(self):
        self.id = uuid.uuid4().hex
        {reset}
        return "Add one pear."
    def add(self, item: str):
        {add}
    def get_reward(self):
        return float({read} == ["pear"])
    def _hint(self):
        return "done()" if {read} else "add('pear')"
"""
STORES = {
    "a store of sessions": ("CARTS = {}", "CARTS[self.id] = []", "CARTS[self.id].append(item)", "CARTS[self.id]"),
    "one list in the module": ("CART = []", "CART.clear()", "CART.append(item)", "CART"),
    "a list in the class": ("", "self.shared.clear()", "self.shared.append(item)", "self.shared"),
    "another module": ("", "json.cart = []", "json.cart.append(item)", "json.cart"),
    "a module with a thread": (
        "CART = []; threading.Thread(target=time.sleep, args=(600,), daemon=True).start()",
        "CART.clear()",
        "CART.append(item)",
        "CART",
    ),
    "a file for each reset": (
        "",
        "self.file = HERE / self.id; self.file.write_text('')",
        "self.file.write_text(f'{self.file.read_text()} {item}')",
        "self.file.read_text().split()",
    ),
    "one file": (
        "FILE = HERE / 'cart'",
        "FILE.write_text(''); time.sleep(0.02)",
        "FILE.write_text(f'{FILE.read_text()} {item}')",
        "FILE.read_text().split()",
    ),
}
FRAGILE = """
import os, pathlib, subprocess, sys, threading

class Tools:
    def reset(self, seed):
        self.fails = seed == 5
        return "Go."
    def work(self):
        if self.fails:
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            pathlib.Path(__file__).with_name("child").write_text(str(child.pid))
            {failure}
    def get_reward(self): return 1
    def _hint(self): return "work()\\ndone()"
"""


def world_of(folder, code):
    (folder / "mine.py").write_text(textwrap.dedent(code))
    return f"{folder / 'mine.py'}:Tools"


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("store", STORES)
def test_every_rollout_scores_as_it_would_alone(tmp_path, store):
    code = CART.format(**dict(zip(("module", "reset", "add", "read"), STORES[store], strict=True)))
    source = task_source(world_of(tmp_path, code))
    games = [source.open(task) for task in ("train0", "train0", "train1")]
    for game in games:
        assert game.step("add('pear')").feedback.startswith("Worked")
    assert [game.step("done()").reward for game in games] == [1, 1, 1]


def test_an_async_class_starts_alike_and_its_copies_have_loops_of_their_own(tmp_path):
    code = """
    import asyncio, uuid

    class Tools:
        async def reset(self):
            self.secret = uuid.uuid4().hex
            return "Go."
        async def peek(self): return await asyncio.to_thread(str, self.secret)
        def get_reward(self): return 1
    """
    source = task_source(world_of(tmp_path, code))
    games = [source.open("test0") for _ in range(3)]
    (secret,) = {game.step("peek()").observation for game in games}
    assert len(secret) == 32


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("threading.Event().wait()", "Tools's work did not return within 3 s. AGILE_WORLD_TIMEOUT sets that limit."),
        ("os._exit(0)", "Tools's work ended its process, by exiting or crashing."),
        ("os.kill(os.getpid(), 9)", "Tools's work ended its process, by exiting or crashing."),
    ],
    ids=["blocks", "exits", "crashes"],
)
def test_a_failing_tool_costs_one_episode_and_is_counted_and_named(cli, tmp_path, monkeypatch, failure, cause):
    monkeypatch.setenv("AGILE_WORLD_TIMEOUT", "3")
    world = world_of(tmp_path, FRAGILE.format(failure=failure))
    found = cli("eval", "--world", world, "--policy", "expert", "--limit", 4, "--json")
    assert (found["episodes"], found["success"], found["failures"]) == (4, 0.75, {cause: 1})
    until(lambda: has_ended(int((tmp_path / "child").read_text())))


def test_a_failed_episode_is_taken_up_without_failing_again(tmp_path):
    source = task_source(world_of(tmp_path, FRAGILE.format(failure="os._exit(0)")))
    executor = Executor.start(source.open("test1"), AgentSettings())
    executor.act("try:\n    work()\nexcept Exception:\n    pass\ndone()", "person")
    episode = executor.episode
    assert (episode.ending, episode.score, episode.failure) == ("lost", 0, episode.steps[0].observation)
    (tmp_path / "child").unlink()
    assert Executor(source.open("test1"), episode).phase == "done"
    assert len(state_keys(source.open("test1"), episode)) == 2 and not (tmp_path / "child").exists()


def test_a_reward_that_exits_at_the_step_limit_loses_the_episode(tmp_path):
    code = FRAGILE.format(failure="pass").replace("return 1", "os._exit(0)")
    executor = Executor.start(task_source(world_of(tmp_path, code)).open("test0"), AgentSettings(max_steps=1))
    executor.act("work()", "person")
    assert executor.episode.ending == "lost" and executor.episode.failure.startswith("Tools's get_reward ended")


def test_a_run_goes_on_past_games_that_crash(tiny, tmp_path):
    code = FRAGILE.format(failure="pass").replace("return 1", "return os._exit(0) if self.seed % 2 else 1")
    world = world_of(tmp_path, code.replace("self.fails = seed == 5", "self.seed, self.fails = seed, False"))
    changes = [f"world={world}", f"model={tiny}", "iterations=1", "tasks=2", "loop.rollouts=2", "eval.episodes=2"]
    changes += ["agent.max_steps=1", "agent.max_tokens=4", "quantization=none", "credit=graphgpo"]
    run_training(run := Run.create(tmp_path / "run", load_settings("tools", None, changes)))
    cause = "Tools's get_reward ended its process, by exiting or crashing."
    assert (run.status().state, run.metrics()[0]["failures"]) == ("finished", {cause: 2})
    assert "with 1 lost because the world hung or crashed" in str(run.evaluation("after"))


def test_a_step_of_a_plain_world_that_blocks_costs_one_episode(tmp_path, monkeypatch):
    code = """
    import threading
    from agents.worlds import BaseWorld, Outcome

    class Tools(BaseWorld):
        def reset(self, seed):
            self.blocks = seed == 5
            return "Go."
        def hint(self): return "go"
        def step(self, action):
            threading.Event().wait(20 * self.blocks)
            return Outcome("Gone.", 1, "won")
    """
    source = task_source(world_of(tmp_path, code))
    executors = [Executor.start(source.open(task), AgentSettings()) for task in ("test1", "test0")]
    monkeypatch.setenv("AGILE_WORLD_TIMEOUT", "2")
    play_out(executors, ExpertPlayer())
    assert [each.episode.ending for each in executors] == ["lost", "won"]
    assert executors[0].episode.failure.startswith("Tools's step did not return")


def test_no_process_outlives_a_command_that_is_killed_in_a_call(tmp_path):
    world = world_of(tmp_path, FRAGILE.format(failure="threading.Event().wait()"))
    command = [sys.executable, "-m", "playground", "eval", "--world", world, "--policy", "expert", "--limit", "2"]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"AGILE_WORLD_TIMEOUT": "4"}) as evaluation:
        until((tmp_path / "child").exists)
        started = psutil.Process(evaluation.pid).children(recursive=True)
        evaluation.kill()
    assert len(started) >= 4
    until(lambda: all(has_ended(each.pid) for each in started))


def test_a_game_that_is_dropped_leaves_no_process(tmp_path):
    code = FRAGILE.format(failure="pass").replace(
        "def work(self):", "def pid(self): return os.getpid()\n    def work(self):"
    )
    source = task_source(world_of(tmp_path, code))
    pids = [int(source.open("test0").step("pid()").observation) for _ in range(3)]
    assert len(set(pids)) == 3
    until(lambda: not any(map(psutil.pid_exists, pids)))

"""Other people's worlds: loading, the checker, the Gymnasium adapter, and the worked example."""

import gc
import itertools
import random
import threading
import time
from pathlib import Path

import psutil
import pytest

from agents.agile.executor import Executor
from agents.agile.replies import parse_action
from agents.credit.efca import read_patterns
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.registry import installed
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import BaseWorld, GymWorld, Outcome, Patterns, check_world, task_source
from tests.conftest import ROOT
from tests.helpers import until

VAULT = f"{ROOT / 'examples' / 'vault.py'}:Vault"


class Counter(BaseWorld):
    def reset(self, seed):
        self.counts = [0]
        return "Count."

    def admissible(self):
        return ["up"]

    def step(self, action):
        self.counts[0] += 1
        return Outcome(str(self.counts[0]))


class Dice(Counter):
    def step(self, action):
        return Outcome(str(random.random()))


class Shallow(Counter):
    def copy(self):
        twin = Shallow()
        vars(twin).update(vars(self))
        return twin


class Wordy(Counter):
    def step(self, action):
        return Outcome("x" * 30_000)


class Fussy(Counter):
    def step(self, action):
        return Outcome({"up": "Up."}[action])


class Tuples(Counter):
    def step(self, action):
        return "Up.", 0, False, {}


class Unscored(Counter):
    def step(self, action):
        return Outcome("Up.", float("nan"))


class Penalty(Counter):
    def step(self, action):
        return Outcome("Up.", -1)


class Misleading(Counter):
    def hint(self):
        return self.missing


class Clashing(Counter):
    def reset(self, seed):
        self.task = "count"
        return "Count."


class Uncopied(Counter):
    def copy(self):
        pass


class Unhashable(Counter):
    def state_key(self):
        return 1, [2]


class Stuck(Counter):
    def reset(self, seed):
        while True:
            time.sleep(0.001)


class Empty:
    def __init__(self, data, where):
        pass

    def task_ids(self, split, seed=0):
        return []

    size = open = None


class Corridor:
    """A Gymnasium-style environment that cannot be copied."""

    alive = 0

    def __init__(self):
        self.lock = threading.Lock()
        Corridor.alive += 1

    def reset(self, seed=None):
        self.left = 2 + seed % 3
        return f"The door is {self.left} away.", {"admissible_commands": ["on", "wait"]}

    def step(self, action):
        self.left -= action == "on"
        return f"{self.left} to go.", 5 * (not self.left), not self.left, action == "wait", {"max_score": 5}

    def close(self):
        Corridor.alive -= 1


class Walk(GymWorld):
    def make(self, seed):
        return Corridor()

    def reset(self, seed):
        return super().reset(seed) + "\nGet out."


class Drifting(Walk):
    def text(self, observation, info):
        return f"{observation} {random.random()}"


def plugin(name):
    return task_source(f"tests.test_plugins:{name}")


@pytest.mark.parametrize("world", ["household", "shop", "support", VAULT, "tests.test_plugins:Walk"])
def test_the_generated_worlds_pass_the_check(world, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No compiler, and no Java.
    assert check_world(task_source(world), tasks=10) == []


@pytest.mark.parametrize("world", ["alfworld", "productqa", "hotpotqa", "medmcqa"])
def test_the_official_worlds_pass_the_check(world, games, question_files, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert check_world(task_source(world, (question_files | {"alfworld": games["put_in_on"]})[world])) == []


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("Dice", "Determinism"),
        ("Shallow", "shares state"),
        ("Wordy", "30,000 characters"),
        ("Fussy", "raised KeyError"),
        ("Tuples", "must return an Outcome"),
        ("Unscored", "finite numbers"),
        ("Empty", "has no tasks"),
        ("Misleading", "raised AttributeError"),
        ("Clashing", "keeps for itself"),
        ("Uncopied", "copy must return a world"),
        ("Unhashable", "must be hashable"),
    ],
)
def test_the_check_names_each_fault(name, problem):
    assert problem in check_world(plugin(name))[-1]


def test_a_world_may_have_penalties():
    assert check_world(plugin("Penalty")) == []


def test_a_reset_that_never_returns_times_out_and_is_ended(monkeypatch):
    source, threads = plugin("Stuck"), threading.active_count()
    monkeypatch.setenv("AGILE_WORLD_TIMEOUT", "0.2")
    with pytest.raises(UserError, match=r"Stuck's reset did not return within 0\.2 s"):
        source.open("test0")
    until(lambda: threading.active_count() <= threads)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere:X", "no module nowhere"),
        ("no.py:X", "no file"),
        ("json:X", "no class"),
        ("json:JSONDecoder", "neither"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        task_source(name)


def test_an_entry_point_gives_a_world_its_name(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[agile_playground.worlds]\ncounter = tests.test_plugins:Counter\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    try:
        assert task_source("counter").open("test0").task.world == "counter"
    finally:
        installed.cache_clear()


def test_a_world_in_a_package_may_print_and_its_experts_fault_is_a_message(cli, tmp_path):
    (package := tmp_path / "talkative").mkdir()
    (package / "__init__.py").write_text("from tests.test_plugins import Misleading\nprint('Hello')\n")
    (package / "world.py").write_text("from . import Misleading\n")
    (tmp_path / "moves").write_text("up\n")
    world = ("--world", f"{package / 'world.py'}:Misleading")
    assert cli("play", *world, "--actions", tmp_path / "moves", "--json")["steps"][0]["observation"] == "1"
    assert "raised AttributeError" in cli("play", *world, "--policy", "expert", code=2).stderr


def test_one_text_is_not_taken_for_a_pattern_for_each_letter():
    with pytest.raises(UserError, match="takes lists"):
        Patterns(positive="You win")


def test_a_gym_environment_is_forked_by_replay_and_closed():
    world = plugin("Walk").open("train0")
    assert world.step("on").observation == "1 to go."
    fork = world.copy()
    assert fork.step("on") == Outcome("0 to go.", 1.0, "won")
    assert world.step("wait") == Outcome("1 to go.", 0.0, "step limit")
    del world, fork
    gc.collect()
    until(lambda: Corridor.alive == 0)
    with pytest.raises(UserError, match="the same seed and moves gave another game"):
        plugin("Drifting").open("test0").copy().step("on")


def test_with_no_valid_commands_the_agent_writes_freely():
    executor = Executor.start(plugin("Walk").open("test0"), AgentSettings(advice_limit=1))
    assert executor.need().options == (" ask:", " on\n", " wait\n")
    executor.act("on", "person")
    assert executor.need().options is None


@pytest.mark.parametrize("world", ["household", "alfworld", "shop", "tests.test_plugins:Walk"])
def test_two_thousand_games_leave_memory_and_files_flat(world, request, tmp_path, monkeypatch):
    data = request.getfixturevalue("games")["put_in_on"] if world == "alfworld" else None
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("AGILE_CACHE", str(tmp_path))
    source, process, marks = task_source(world, data), psutil.Process(), []
    for number, task in zip(range(2500), itertools.cycle(source.task_ids("train")), strict=False):
        source.open(task).copy().step("look")
        if number in (500, 2499):
            gc.collect()
            marks.append((process.memory_info().rss, len(process.open_files()) + len([*tmp_path.rglob("*")])))
    assert marks[1][0] - marks[0][0] < 10e6
    assert marks[1][1] <= marks[0][1]


def test_the_example_is_played_and_overlaid_with_patterns_that_can_be_edited(cli, tmp_path):
    place = task_source(VAULT).open("test0").hint()
    (tmp_path / "moves").write_text(f"take key\n{place}\ntake key\nopen vault\n")
    for suffix in (".py", ".toml"):
        (tmp_path / f"mine{suffix}").write_text((ROOT / "examples" / f"vault{suffix}").read_text())

    def feedback(world, *more):
        played = cli("play", "--world", world, "--actions", tmp_path / "moves", *more, "--json")
        assert played["success"]
        return [step["credit"]["feedback"] for step in played["steps"]]

    assert feedback("examples.vault:Vault") == [-1, 1, 1, 1]
    (tmp_path / "mine.toml").write_text('Positive = ["key"]\r\n', "utf-16")
    assert feedback(f"{tmp_path / 'mine.py'}:Vault") == [0, 1, 1, 0]
    assert feedback(VAULT, "--patterns", tmp_path / "mine.toml") == [0, 1, 1, 0]
    assert cli("check-world", "--world", VAULT, "--json") == {"problems": []}
    assert "Determinism" in cli("check-world", "--world", "tests.test_plugins:Dice", code=1).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('positive = ["("]', "not a regular"),
        ('postive = ["a"]', "'positive'"),
        ('negative = "a"', "must be a list"),
        ("", "neither"),
        ('positive = ["a"]\nPositive = ["b"]', "twice"),
        (r'positive = ["\bup"]', "single quotes"),
    ],
)
def test_a_bad_pattern_file_is_explained(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_patterns(tmp_path / "p.toml")


def test_the_example_is_learnt_by_loop_from_random_weights(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    changes = [f"model={tiny}", "world=examples/vault.py:Vault", "agent.max_steps=5", "eval.episodes=100"]
    changes += ["iterations=20", "learning_rate=0.002", "loop.epochs=1", "minibatch=4"]
    run = Run.create(tmp_path / "run", load_settings(None, None, changes))
    assert Path(run.settings.world).is_absolute()
    run_training(run)
    assert run.evaluation("after").interval[0] > run.evaluation("before").interval[1]


@pytest.mark.parametrize("reply", ["**answer:** 42", "Sure.\nanswer: 42", "answer:\n42"])
def test_a_chat_models_answer_is_found_in_a_users_world(reply):
    assert parse_action(reply, task_source(VAULT).open("test0").wording) == "answer: 42"


def test_a_users_world_scores_a_game_that_runs_out_of_steps(tmp_path):
    (file := tmp_path / "partial.py").write_text(
        "from agents.worlds import BaseWorld, Outcome\n"
        "class Partial(BaseWorld):\n"
        "    def reset(self, seed): return 'Go.'\n"
        "    def step(self, action): return Outcome('On.')\n"
        "    def out_of_turns(self): return Outcome('', 0.25)\n"
    )
    executor = Executor.start(task_source(f"{file}:Partial").open("test0"), AgentSettings(max_steps=1))
    executor.act("go", "person")
    assert (executor.episode.ending, executor.episode.score) == ("step limit", 0.25)

"""Worlds that hold connections, must be closed, or take their time."""

import copy
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import pytest

from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, play_out
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.microscope import check_credit, load_player, play
from agents.worlds import BaseWorld, GymWorld, Outcome, check_world, task_source
from tests.helpers import until


class Ledger(BaseWorld):
    """SQLite refuses a call from any thread but the one that connected."""

    def reset(self, seed):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("CREATE TABLE rows (n)")
        return "Add two rows."

    def state_key(self):
        return self.db.execute("SELECT count(*) FROM rows").fetchone()[0]

    def admissible(self):
        return ["add", f"rest at {self.state_key()}"]

    def hint(self):
        return self.admissible()[0]

    @property
    def briefing(self):
        return self.db.execute("SELECT sql FROM sqlite_master").fetchone()[0]

    def compact(self, observation):
        return self.db.execute("SELECT upper(?)", [observation]).fetchone()[0]

    def step(self, action):
        if action == "add":
            self.db.execute("INSERT INTO rows VALUES (1)")
        return Outcome("Done.", 1, "won") if self.state_key() == 2 else Outcome(f"{self.state_key()} rows.")


class Backed(Ledger):
    def copy(self):
        twin = Backed()
        vars(twin).update(vars(self), db=sqlite3.connect(":memory:"))
        self.db.commit()
        self.db.backup(twin.db)
        return twin


class Closed(Ledger):
    """It leaves a file in the folder `data` while it is open."""

    def reset(self, seed):
        self.mark = self.data / str(id(self))
        self.mark.touch()
        (self.data / "used").touch()
        return super().reset(seed)

    def close(self):
        time.sleep(0.05)
        self.db.close()
        self.mark.unlink()


class OnDisk(BaseWorld):
    """A deep copy would succeed, and share the file."""

    def reset(self, seed):
        self.file = self.data / str(id(self))
        self.file.write_text("")
        return "Write."

    def step(self, action):
        self.file.write_text(self.file.read_text() + action)
        return Outcome(self.file.read_text())

    async def close(self, *reasons):
        self.file.unlink()


class Sharing(OnDisk):
    def copy(self):
        return copy.copy(self)


class Failing(OnDisk):
    def reset(self, seed):
        raise KeyError(super().reset(seed))


class Gym(GymWorld):
    def make(self, seed):
        (mark := self.data / str(time.monotonic_ns())).touch()
        (self.data / "used").touch()
        return SimpleNamespace(reset=lambda: "Go.", close=mark.unlink)


class Clock(Ledger):
    def step(self, action):
        return Outcome(str(time.monotonic_ns()))


class Doors(BaseWorld):
    def reset(self, seed):
        return "A door."

    def close(self, door):
        return Outcome(f"You close the {door}.")

    def step(self, action):
        return self.close(action)


class Remote(Ledger):
    busy: ClassVar = []
    most_at_once = 0

    def step(self, action):
        self.busy.append(self)
        Remote.most_at_once = max(Remote.most_at_once, len(self.busy))
        time.sleep(0.2)
        self.busy.remove(self)
        return super().step(action)


def source(name, data=None):
    return task_source(f"tests.test_real_worlds:{name}", data)


def left_open(folder: Path):
    return [file.name for file in folder.iterdir() if file.name.isdecimal()]


@pytest.mark.parametrize("name", ["Ledger", "Backed", "Closed", "OnDisk", "Sharing", "Doors"])
def test_each_passes_the_check_and_leaves_no_thread_or_file(name, tmp_path, caplog):
    threads = threading.active_count()
    assert check_world(source(name, tmp_path), steps=6) == []
    until(lambda: threading.active_count() <= threads)
    assert (left_open(tmp_path), caplog.text) == ([], "")


def test_a_world_with_a_connection_is_forked_for_a_credit_check():
    world, player = source("Ledger").open("test0"), load_player("random")
    episode = next(
        played for seed in range(20) if (played := play(world, player, AgentSettings(max_steps=2), seed=seed)).success
    )
    first, second = check_credit(world, episode, player, rollouts=64)
    assert [first.before, second.before, second.after] == pytest.approx([0.25, 0.5, 1], abs=0.2)


def test_games_are_closed_when_a_command_ends(tmp_path):
    world = ("--world", "tests.test_real_worlds:Closed", "--data", tmp_path)
    command = [sys.executable, "-m", "playground", "eval", *world, "--policy", "expert", "--limit", "3"]
    assert "won 100%" in subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1])
    assert (tmp_path / "used").exists() and left_open(tmp_path) == []


@pytest.mark.parametrize("name", ["Closed", "Gym"])
def test_games_that_are_still_held_are_closed_when_python_exits(name, tmp_path):
    script = f"from tests.test_real_worlds import source; held = source({name!r}, {str(tmp_path)!r}).open('test0')"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1])
    assert (tmp_path / "used").exists() and left_open(tmp_path) == []


def test_a_reset_that_fails_is_closed_and_a_property_is_read_in_the_games_thread(tmp_path):
    with pytest.raises(UserError, match="raised KeyError"):
        source("Failing", tmp_path).open("test0")
    assert (left_open(tmp_path), source("Ledger").open("test0").briefing) == ([], "CREATE TABLE rows (n)")


def test_a_replay_that_goes_differently_is_refused():
    world = source("Clock").open("test0")
    world.step("add")
    with pytest.raises(UserError, match="gave another game"):
        world.copy()


def test_slow_worlds_step_side_by_side_and_play_the_same():
    def episodes(name):
        world = source(name).open("test0")
        executors = [Executor.start(world.copy(), AgentSettings(max_steps=3), seed) for seed in range(8)]
        play_out(executors, SCRIPTED["random"])
        return [executor.episode.steps for executor in executors]

    assert episodes("Remote") == episodes("Ledger")
    assert Remote.most_at_once == 8

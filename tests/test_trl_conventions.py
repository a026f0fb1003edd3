"""Classes as TRL's examples write them: separate reward functions, and an `__init__` that is run seldom."""

import textwrap

import pytest

from agents.errors import UserError
from agents.training.presets import load_settings
from agents.worlds import task_source
from playground.workspace.allowed_paths import AllowedPaths

GAME = """
import os, pathlib, random, socket
RNG = random.Random()
LOG = pathlib.Path(__file__).with_suffix(".log")

class Game:
    def __init__(self):
        with LOG.open("a") as log:
            log.write("made ")
        self.held, self.points = HELD, 0
    def reset(self, **row):
        return f"Score. {random.random()}"
    def move(self, by: int):
        self.points += by
        return self.points

def points(environments, **kwargs): return [each.points / 10 for each in environments]
async def polite(completions, level, **kwargs): return [level[0] * (completions[0][-1]["content"] == "Thanks")]
def other_game(environments, **kwargs): return [None]
def no_list(environments, **kwargs): return 1
"""


@pytest.fixture
def game(tmp_path):
    def write(held="None"):
        (tmp_path / "game.py").write_text(textwrap.dedent(GAME).replace("HELD", held))
        return tmp_path / "game.py"

    return write


def test_reward_functions_are_added_up(game, cli, tmp_path):
    file = game()
    (tmp_path / "rows.jsonl").write_text('{"level": 0.75}')
    (tmp_path / "moves.txt").write_text("move(3)\ndone('Thanks')")
    options = ["--world", f"{file}:Game", "--data", tmp_path / "rows.jsonl", "--actions", tmp_path / "moves.txt"]
    scores = [f"--score={file}:{name}" for name in ("points", "polite", "other_game")]
    played = cli("play", *options, *scores, "--json")
    assert (played["ending"], played["score"]) == ("won", pytest.approx(1.05))
    assert "--score FILE.py:FUNCTION" in cli("play", *options, code=2).stderr
    assert "has no 'pionts'" in cli("play", *options, f"--score={file}:pionts", code=2).stderr
    assert "must return a list" in cli("play", *options, f"--score={file}:no_list", code=2).stderr


@pytest.mark.parametrize(
    ("held", "made"), [("None", 1), ("socket.socket()", 2), ("random.random()", 5), ("RNG.random()", 5)]
)
def test_init_runs_once_for_each_game_at_a_time_unless_it_draws_the_task(game, held, made):
    file = game(held)
    source = task_source(f"{file}:Game", None, {"score": f"{file}:points"})
    openings = set()
    for task in source.pick("train", 0, 5):
        rollouts = [source.open(task), source.open(task)]
        assert [each.step(f"move({by})").observation for by, each in enumerate(rollouts, 1)] == ["1", "2"]
        assert [each.step("done()").reward for each in rollouts] == [0.1, 0.2]
        openings.add(rollouts[0].opening)
    assert len(openings) == 5 and len(file.with_suffix(".log").read_text().split()) == made


def test_an_instance_that_only_has_to_be_closed_is_not_used_again(game):
    file = game()
    file.write_text(file.read_text().replace("    def move(", "    def close(self): pass\n    def move("))
    source = task_source(f"{file}:Game", None, {"score": f"{file}:points"})
    for _ in range(3):
        source.open("test0").step("done()")
    assert len(file.with_suffix(".log").read_text().split()) == 4  # The first only gave the opening.


def test_a_file_of_reward_functions_is_imported_once(game, tmp_path):
    log, scores = tmp_path / "imports.log", tmp_path / "scores.py"
    scores.write_text(f"with open({str(log)!r}, 'a') as log: log.write('x')\ndef one(**kwargs): return [1]")
    source = task_source(f"{game()}:Game", None, {"score": f"{scores}:one"})
    assert [source.open(f"test{number}").step("done()").reward for number in range(3)] == [1, 1, 1]
    assert log.read_text() == "x"


def test_the_page_cannot_name_a_reward_function_that_the_app_was_not_started_with(game):
    name = f"{game()}:points"
    with pytest.raises(UserError, match="start the app with --score"):
        load_settings("tools", None, [f"where.score={name}"], check=AllowedPaths().settings)
    allowed = AllowedPaths(plugin_filters={"score": name})
    assert load_settings("tools", None, [f"where.score={name}"], check=allowed.settings).where == {"score": name}

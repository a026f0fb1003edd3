"""Official games: the engine against recorded transcripts, the reader, and the expert."""

import json
import lzma
import re

import pytest

from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.worlds import task_source
from agents.worlds.household.gamefile import read_game


@pytest.fixture
def game_file(games):
    return min(games["move_to"].rglob("game.tw-pddl"))


def test_every_recorded_step_is_reproduced(benchmark_files, games):
    sources = {grammar: task_source("alfworld", folder) for grammar, folder in games.items()}
    steps = 0
    with lzma.open(benchmark_files / "transcripts.jsonl.xz") as lines:
        for recorded in map(json.loads, lines):
            world = sources[recorded["grammar"]].open(recorded["game"])
            assert world.opening == recorded["initial_observation"]
            assert list(world.admissible()) == recorded["initial_admissible_commands"]
            for step in recorded["steps"]:
                outcome = world.step(step["action"])
                assert (outcome.observation, outcome.ending == "won") == (step["observation"], step["won"])
                assert list(world.admissible()) == step["admissible_commands"]
                steps += 1
    assert steps == 1987


def test_the_splits_hold_the_benchmarks_games(games):
    source = task_source("alfworld", games["put_in_on"])
    assert [source.size(split) for split in ("train", "valid_seen", "valid_unseen", "test")] == [360, 140, 134, 134]
    heating = task_source("alfworld", games["put_in_on"], {"kind": "heat"})
    assert {heating.open(task).task.kind for task in heating.task_ids("test")} == {"heat"}


def test_the_expert_wins_95_percent_of_valid_unseen(games):
    source = task_source("alfworld", games["put_in_on"])
    episodes = play_tasks(
        source, list(source.task_ids("valid_unseen")), Agent(ExpertPlayer(), AgentSettings(max_steps=50))
    )
    assert sum(episode.right for episode in episodes) >= 0.95 * 134


def test_a_game_has_one_id_from_any_folder_above_it(game_file):
    ids = {
        "/".join(game_file.parts[-4:-1]) in list(task_source("alfworld", path).task_ids("all"))
        for path in (game_file, *game_file.parents[:5])
    }
    assert ids == {True}


def test_both_grammars_read_the_same_to_the_model(games, game_file):
    texts = []
    for folder in games.values():
        world = task_source("alfworld", folder).open("/".join(game_file.parts[-4:-1]))
        texts.append((world.step("go to bed 1").observation, world))
    (old, world), (new, _) = texts
    assert old != new
    assert world.wording.compact(old) == world.wording.compact(new)


@pytest.mark.parametrize(
    ("key", "old", "new", "message"),
    [
        ("pddl_domain", r"\(heatable \?o\)", "", "rules for heatobject"),
        ("grammar", "You open the", "You unlock the", "grammar is neither"),
        ("grammar", '"task"', "task", "grammar is damaged"),
        ("pddl_problem", r"\(:goal\s+\(and", "(:goal (or", "six task types"),
        ("pddl_problem", r"\(atLocation agent1", "(nowhere agent1", "pddl_problem is damaged"),
    ],
)
def test_a_game_with_other_rules_is_refused(game_file, tmp_path, key, old, new, message):
    game = json.loads(game_file.read_text())
    game[key], changed = re.subn(old, new, game[key])
    assert changed
    (tmp_path / "game.tw-pddl").write_text(json.dumps(game))
    with pytest.raises(UserError, match=message):
        read_game(tmp_path / "game.tw-pddl")


def test_the_newer_sink_rule_is_understood(game_file, tmp_path):
    game = json.loads(game_file.read_text())
    game["pddl_domain"] = game["pddl_domain"].replace("(receptacleType ?r SinkType)", "")
    (tmp_path / "game.tw-pddl").write_text(json.dumps(game), encoding="utf-8-sig")
    assert read_game(game_file).dialect.sinks == {"sink", "sinkbasin"}
    assert read_game(tmp_path / "game.tw-pddl").dialect.sinks == {"sinkbasin"}


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not valid JSON"), ("[]", "JSON object"), ("{}", "no pddl_domain")]
)
def test_a_file_that_is_no_game_is_named(tmp_path, text, message):
    (tmp_path / "game.tw-pddl").write_text(text)
    with pytest.raises(UserError, match=f"game.tw-pddl.*{message}"):
        read_game(tmp_path / "game.tw-pddl")

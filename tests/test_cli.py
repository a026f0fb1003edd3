"""The command line, without a model."""

import json
import subprocess
import sys

import pytest

from agents.errors import UserError
from agents.training.presets import load_settings
from tests.helpers import TASK


def test_play_follows_a_file_of_actions(cli, tmp_path):
    actions = [step["action"] for step in cli("play", "--task", TASK, "--policy", "expert", "--json")["steps"]]
    file = tmp_path / "actions.txt"
    file.write_text("\r\n".join(["dance", "", *actions, "look"]), encoding="utf-16", newline="")
    played = cli("play", "--world", "household", "--task", TASK, "--actions", file, "--json")
    assert (played["success"], played["score"]) == (True, 1)
    assert [step["action"] for step in played["steps"]] == ["dance", *actions]
    assert played["steps"][0]["credit"] == {"feedback": -1, "history": 0, "score": -1, "weight": 0.5}
    assert played["steps"][0]["admissible"] == played["admissible"]
    assert "Your task is to" in played["observation"]
    file.write_text("go to café", encoding="cp1252")
    assert cli("play", "--actions", file, "--json")["steps"][0]["action"] == "go to café"
    file.write_text("\n \n")
    assert "actions.txt has no actions" in cli("play", "--actions", file, code=2).stderr


def test_play_takes_one_game_file(cli, games, tmp_path):
    game = tmp_path / "my game.json"
    game.write_bytes(min(games["move_to"].rglob("game.tw-pddl")).read_bytes())
    assert cli("play", "--world", "alfworld", "--data", game, "--policy", "expert", "--json")["success"]


def test_eval_scores_the_scripts(cli):
    expert = cli("eval", "--world", "household", "--policy", "expert", "--advice", "expert", "--limit", 12, "--json")
    assert (expert["episodes"], expert["success"], expert["advice_rate"], expert["model"]) == (12, 1, 1, None)
    assert expert["total_score"] <= 0.7
    assert expert["interval"] == pytest.approx([0.7575, 1], abs=1e-4)
    assert cli("eval", "--policy", "random", "--json")["success"] < 0.3


def test_eval_takes_a_persons_advice_at_the_terminal_and_writes_predictions(cli, tmp_path):
    (tmp_path / "q.csv").write_text("question\nIs it red?\nIs it blue?\n")
    options = ["--policy", "expert", "--advice", "person", "--person-cost", 0.5, "--predictions", tmp_path / "out"]
    scores = cli("eval", "--questions", tmp_path / "q.csv", *options, "--json", typed="No, it is green\n\n")
    assert (scores["episodes"], scores["ungraded"], scores["total_score"]) == (2, 1, 0.5)
    first = json.loads((tmp_path / "out" / "questions.jsonl").read_text().splitlines()[0])
    assert (first["short_answer"], first["long_answer"]) == ("no", "No, it is green")


def test_the_memory_commands(cli, tmp_path):
    id = cli("memory", "add", "home", "Mugs live on the shelf.", "--bank", "mine", "--json")["id"]
    assert cli("memory", "edit", id, "Mugs live in the sink.", "--bank", "mine", "--json")["key"].endswith("sink.")
    assert cli("memory", "off", id, "--bank", "mine", "--json")["state"] == "off"
    cli("memory", "export", tmp_path / "mine.jsonl", "--bank", "mine")
    cli("memory", "delete", id, "--bank", "mine")
    cli("memory", "import", tmp_path / "mine.jsonl")
    assert cli("memory", "banks", "--json") == {"default": {"home": 1}, "mine": {}}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["eval", "--policy", "expert"],
        ["eval", "--world", "support", "--policy", "expert"],
        ["play", "--actions", __file__],
    ],
)
def test_torch_is_not_imported_where_no_model_plays(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "playground", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "agents.episode" in imported
    assert not imported & {"torch", "gradio", "chromadb"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("play --world alfwrld", "Did you mean 'alfworld'"),
        ("play --world alfworld --data nowhere", "nowhere does not exist"),
        ("play --world alfworld --data docs", "no game.tw-pddl"),
        ("play --task 7", "not a household task"),
        ("play --actions nowhere.txt", "Cannot read nowhere.txt"),
        ("eval --split tests", "Did you mean 'test'"),
        ("eval --limit 0", "--limit"),
        ("eval --adapter docs", "not an adapter"),
        ("eval --world support --advice exprt", "Did you mean 'expert'"),
        ("eval --world support --advice endpoint", "needs its endpoint's URL"),
        ("eval --endpoint http://me:secret@127.0.0.1/v1 --model m", "cannot hold a password"),
        ("eval --world productqa --data docs", "not ProductQA's data"),
        ("eval --policy expert --ablation", "Switch on memory, reflection and advice"),
        ("memory list --bank ../up", "bank's name"),
        ("memory delete 7", "no entry 7"),
        ("train --preset cpu-quik", "Did you mean 'cpu-quick'"),
        ("train --preset starter", "`warm-start` command"),
        ("train --set where.size=huge", "Unknown size"),
        ("train --resume yesterday", "no runs"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(cli, tmp_path, arguments, message):
    done = cli(*arguments.split(), "--json", code=2)
    assert message in done.stderr
    assert done.stdout == ""
    assert not list(tmp_path.glob("home/runs/*/settings.json"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_stack_up(tmp_path, encoding):
    (tmp_path / "mine.toml").write_text("# café\nTASKS = 3\nseed = 1\n[Loop]\nclip = 0.2\n", encoding, newline="\r\n")
    settings = load_settings("cpu-quick", tmp_path / "mine.toml", ["seed=5", "where.room=lounge", "spare_steps=null"])
    assert (settings.tasks, settings.loop.clip, settings.loop.epochs, settings.spare_steps) == (3, 0.2, 1, None)
    assert settings.task_spec().where == {"size": "small", "room": "lounge", "kind": "place", "home": "5"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("loop.rolouts=3", "Did you mean 'loop.rollouts'"),
        ("loop.rollouts=1", "at least 2"),
        ("tasks=many", "tasks must be a whole number"),
        ("learning_rate=nan", "must be a number"),
        ("agent.temperature=0", "all rollouts are the same"),
        ("agent=3", "table"),
        ("tasks", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_settings("cpu-quick", None, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('seed = 1\ntasks = "many"', "line 2: tasks must be a whole number"),
        ("[loop]\nrolouts = 3", "line 2: Unknown setting 'loop.rolouts'"),
        ("learning_rate = 0,001", "line 1.*decimal point"),
        ("seed = 1\nSeed = 2", "`seed` twice"),
    ],
)
def test_a_mistake_in_a_file_of_settings_is_placed(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UserError, match=rf"mine\.toml.*{message}"):
        load_settings("cpu-quick", tmp_path / "mine.toml")


def test_a_presets_filters_can_be_removed():
    assert load_settings("cpu-quick", None, ["where={}"]).where == {}
    assert load_settings("cpu-quick", None, ["where.home=null"]).where.keys() == {"size", "room", "kind"}

"""Streams in any world: tasks in order over one memory."""

import pytest

from agents.agile.scripts import ExpertPlayer
from agents.agile.streams import in_rounds
from agents.episode import AgentSettings
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import summarise
from agents.worlds import task_source
from tests.helpers import WordEmbedder

HOUSEHOLD = task_source("household")
STAY = {"size": "medium", "room": "kitchen", "kind": "place", "home": "3"}


def task(name):
    """Return the id of a task such as A2, the second in home A."""
    return f"small-kitchen-place-home{'AB'.index(name[0])}-test{name[1]}"


@pytest.mark.parametrize(
    ("size", "overlap", "unfinished", "expected"),
    [
        (9, 1, "", ["A1 B1", "A2", "A3"]),
        (9, 2, "", ["A1 B1 A2", "A3"]),
        (2, 9, "", ["A1 B1", "A2 A3"]),
        (1, 1, "A0", ["", "A1", "B1", "A2", "A3"]),
        (1, 2, "A0", ["A1", "B1", "A2", "A3"]),
    ],
)
def test_a_task_waits_for_the_earlier_ones_of_its_stream(size, overlap, unfinished, expected):
    under_way = [HOUSEHOLD.open(task(name)).task for name in unfinished.split()]
    rounds = in_rounds(HOUSEHOLD, map(task, ["A1", "B1", "A2", "A3"]), size, overlap, under_way)
    assert [[game.task.id for game in games] for games in rounds] == [
        list(map(task, each.split())) for each in expected
    ]


def test_in_a_stay_each_task_has_what_the_earlier_ones_stored():
    source, settings = task_source("household", where=STAY), AgentSettings(advice_limit=1)
    tasks, episodes = source.pick("valid", 0, 18), []
    remembering = play_tasks(source, tasks, Agent(ExpertPlayer(), settings, (), WordEmbedder()), keep=episodes.append)
    forgetting = play_tasks(source, tasks, Agent(ExpertPlayer(), settings))
    assert episodes[0].recalled == () and any(episode.recalled for episode in episodes[1:])
    assert summarise(remembering, settings).advice_rate < summarise(forgetting, settings).advice_rate == 1
    (stay,) = summarise(remembering, settings).by_stream.items()
    assert stay[0] == "home3/medium-kitchen" and stay[1].advice_by_third[0] > stay[1].advice_by_third[2]
    assert summarise(forgetting, settings).by_stream == {}


@pytest.mark.model
def test_eval_plays_a_stay_and_its_ablation(cli):
    stay = ["eval", *(f"--where={key}={value}" for key, value in STAY.items()), "--split=valid", "--limit=12"]
    found = cli(*stay, "--policy=expert", "--advice=expert", "--memory", "--ablation", "--json")["ablation"]
    assert list(found) == ["all on", "no reflection", "no memory", "no advice"]
    assert found["no advice"]["advice_rate"] == 0 < found["all on"]["advice_rate"] < found["no memory"]["advice_rate"]

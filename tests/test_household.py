"""Generated homes, and what every world must do."""

import itertools
from random import Random
from statistics import fmean

import pytest

from agents.agile.players import play_out
from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks, with_spare_steps
from agents.worlds import task_source
from agents.worlds.household import talk
from agents.worlds.household.scene import KINDS
from tests.helpers import hiding_place, open_world, start

PLACES = ["cabinet 1", "cabinet 2", "cabinet 12", "countertop 1", "diningtable 1", "fridge 1", "sidetable 1"]


def tasks(count, split="test", **where):
    source = task_source("household", None, where)
    return source, list(itertools.islice(source.task_ids(split), count))


@pytest.mark.parametrize("size", ["small", "medium", "large"])
def test_every_kind_is_made_unsolved_and_can_be_won(size):
    source, ids = tasks(240, size=size)
    assert not any(source.open(task).won() for task in ids)
    episodes = play_tasks(source, ids, Agent(ExpertPlayer(), AgentSettings(max_steps=90)))
    assert {episode.task.kind for episode in episodes} == set(KINDS)
    assert all(episode.right for episode in episodes)


def test_large_kitchens_are_as_large_as_official_ones():
    source, ids = tasks(50, size="large", room="kitchen")
    assert 25 < fmean(len(source.open(task).scene.receptacles) for task in ids) < 40


def test_splits_share_no_task_and_no_home():
    scopes = [{task.split("-")[3] for task in tasks(500, split)[1]} for split in ("train", "valid", "test")]
    assert sum(map(len, scopes)) == len(set.union(*scopes))
    assert not set(tasks(500, "train", home="3")[1]) & set(tasks(500, "test", home="3")[1])


def test_a_home_keeps_its_habits_and_homes_differ():
    def places_of_apples(**where):
        source, ids = tasks(60, room="kitchen", kind="place", **where)
        return {thing.inside for task in ids for thing in source.open(task).scene.things if thing.type == "apple"}

    assert len(places_of_apples(home="3")) == 1
    assert len(places_of_apples()) >= 4


def test_a_task_is_the_same_in_every_process(cli):
    assert len({cli("play", "--policy", "random", "--where", "size=large").stdout for _ in range(3)}) == 1


def test_a_copy_goes_its_own_way():
    world = open_world()
    place = hiding_place(world)
    world.step(f"go to {place}")
    world.step(f"open {place}")
    twin, key, commands = world.copy(), world.state_key(), world.admissible()
    assert twin.state_key() == key
    assert twin.step(next(c for c in commands if c.startswith("take"))).observation.startswith("You pick up")
    assert (world.state_key(), world.admissible()) == (key, commands)
    assert twin.state_key() != key


def test_the_expert_does_not_know_what_it_has_not_seen():
    source, ids = tasks(200, room="kitchen", kind="place")
    episodes = play_tasks(source, ids, Agent(ExpertPlayer(), AgentSettings(max_steps=1)))
    lucky = [e.action == f"go to {hiding_place(source.open(e.task.id))}" for e in episodes]
    assert fmean(lucky) < 0.4


def test_the_expert_recovers_from_random_play():
    for task in tasks(60, size="medium")[1]:
        executor, rng = start(task, max_steps=90), Random(task)
        while len(executor.episode.steps) < 25 and not executor.episode.ending:
            executor.act(rng.choice(executor.world.admissible()), "random")
        play_out([executor], ExpertPlayer())
        assert executor.episode.success, task


def test_spare_steps_count_from_the_shortest_way():
    world = open_world()
    doors = {receptacle.type for receptacle in world.scene.receptacles if receptacle.openable}
    shortest = 4 + (hiding_place(world).split()[0] in doors) + (world.scene.goal.target in doors)
    assert with_spare_steps(AgentSettings(), world, 1).max_steps == shortest + 1


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("try the second cupboard", ["cabinet 2"]),
        ("CABINET #12!", ["cabinet 12"]),
        ("on the counter, I think", ["countertop 1"]),
        ("one of the tables", ["diningtable 1", "sidetable 1"]),
        ("the dining table", ["diningtable 1"]),
        ("It isn’t in the fridge but in cabinet one", ["cabinet 1"]),
        ("the refrigerator not the counter", ["fridge 1"]),
        ("Why not try the fridge?", ["fridge 1"]),
        ("don't forget to check the fridge", ["fridge 1"]),
        ("No mugs in the fridge. Try the counter", ["countertop 1"]),
        ("the fridge is not it, the counter is empty", []),
        ("try the counter instead of the fridge", ["countertop 1"]),
        ("anywhere except the fridge", []),
        ("cabinet 7", []),
        ("where the milk lives", []),
    ],
)
def test_places_are_found_in_peoples_words(text, places):
    assert sorted(talk.places_in(text, PLACES)) == places


def test_every_generated_wording_keeps_its_fact():
    rng = Random(0)
    for place in PLACES * 60:
        assert talk.places_in(talk.tell("mug", place, PLACES, rng), PLACES) == [place]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"size": "smal"}, "Did you mean 'small'"),
        ({"colour": "red"}, "Unknown task filter"),
        ({"room": "bedroom", "kind": "heat"}, "no heat task in a bedroom"),
        ({"home": "-1"}, "whole number"),
    ],
)
def test_bad_filters_are_explained(where, message):
    with pytest.raises(UserError, match=message):
        task_source("household", None, where)

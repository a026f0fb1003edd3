"""Stays in a home: their tasks, the agent's notes and prompt, the proxy reward, and moving memory into weights."""

import math
import re
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
from pytest import approx

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings, Choice, Episode, Sample, Step, Task
from agents.errors import UserError
from agents.evaluation.ablation import never_asking
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import summarise
from agents.memory.bank import Snapshot
from agents.microscope.inside import context_parts
from agents.specs import AgentSpec
from agents.training.demonstrations import demonstrate
from agents.training.distillation import taught_by_memory
from agents.training.learner import Learner
from agents.training.memory import RunMemory
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run, StopRequested
from agents.training.segments import training_segments
from agents.worlds import task_source
from agents.worlds.household import notes, talk
from agents.worlds.household.generator import HOMES
from playground.workspace import Workspace
from playground.workspace.from_memory import run_from_memory
from tests.helpers import WordEmbedder
from tests.training import cpu_only, weights

KITCHEN = {"size": "medium", "room": "kitchen", "kind": "place"}
STAYING = AgentSettings(stays=True, max_steps=7, advice_limit=2)
SEEN = {"cabinet 2": ["bowl", "mug", "apple"], "fridge 1": ["fork"], "shelf 1": []}


def stays(length, homes, **more):
    return task_source("household", where=KITCHEN | {"stay": str(length), "homes": str(homes)} | more)


def homes_of(source, split, count):
    return [int(task.split("-")[3].removeprefix("home")) for task in source.pick(split, 0, count)]


def test_stays_go_on_side_by_side_and_then_give_way_to_new_homes():
    homes = homes_of(stays(4, 3), "test", 24)
    assert homes[:12] == homes[:3] * 4 and homes[12:] == homes[12:15] * 4
    assert len(set(homes)) == 6 and set(homes) <= set(HOMES["test"])


def test_no_home_is_stayed_in_twice():
    assert len(set(homes_of(stays(2, 300), "valid", 300))) == 300


def test_in_training_the_stays_are_at_different_stages():
    homes = homes_of(stays(4, 4), "train", 40)
    assert [Counter(homes)[home] for home in homes[:4]] == [4, 3, 2, 1]
    assert min(homes) >= HOMES["train"].start


def test_any_task_of_a_stay_tells_what_the_others_will_look_for():
    source = stays(5, 1, kind="place,heat")
    tasks = source.pick("valid", 0, 5)
    stream = source.known_stream(tasks[3])
    assert stream.task_ids == tasks
    assert stream.goals == [f"where is the {source.open(task).scene.goal.thing}?" for task in tasks]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"stay": "4", "home": "3"}, "each stay is in a new home"),
        ({"homes": "4"}, "Give their length too"),
        ({"stay": "0"}, "stay must be a whole number"),
        ({"unreliable": "10%"}, "a share from 0 to 1"),
    ],
)
def test_filters_that_make_no_stay_are_refused(where, message):
    with pytest.raises(UserError, match=message):
        task_source("household", where=where)


def test_an_unreliable_adviser_is_wrong_or_vague_that_often():
    def misleading(share):
        source, count = task_source("household", where=KITCHEN | {"unreliable": share}), 0
        for game in map(source.open, source.pick("train", 0, 300)):
            named = talk.places_in(game.advising.advise("", Random(game.task.id)), game.places)
            things = [thing for thing in game.things.values() if thing.type == game.scene.goal.thing]
            count += len(named) != 1 or not any(named[0] in thing.inside for thing in things)
        return count / 300

    assert misleading("0") == 0 and 0.2 < misleading("0.5") < 0.5


def test_the_script_notes_habits_and_not_strays():
    assert notes.scripted_notes(SEEN, "apple") == "cabinet 2: mug, cup, bowl, plate"
    assert notes.scripted_notes({"fridge 1": ["fork"]}, "fork") == "fridge 1: fork"
    assert notes.scripted_notes({"fridge 1": ["fork"]}, "mug") is None


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("cabinet 2: mug, cup, bowl; fridge 1: fork", "cabinet 2: mug, cup, bowl; fridge 1: fork"),
        ("shelf 1: mug, cup, bowl", "cabinet 2: mug, cup, bowl"),
        ("cabinet 2: pan, pot; fridge 1: fork", "fridge 1: fork"),
        ("cabinet 2: apple, bread, egg", ""),  # One apple is no habit.
        ("cabinet 2: mug, dragon", "cabinet 2: mug"),
        ("none", ""),
    ],
)
def test_a_note_is_kept_only_for_a_place_where_its_things_were_seen(written, expected):
    assert notes.checked(written, SEEN) == expected


def test_each_thing_in_the_notes_becomes_a_lesson():
    lessons = notes.lessons_in("cabinet 2: mug, cup; fridge 1: mug")
    assert lessons == ["Look for the mug at cabinet 2.", "Look for the cup at cabinet 2."]


def test_notes_let_the_script_ask_less_than_single_lessons_do():
    source = stays(12, 3)

    def played(settings):
        return summarise(
            play_tasks(source, source.pick("valid", 0, 36), Agent(ExpertPlayer(), settings, (), WordEmbedder())),
            settings,
        )

    assert played(STAYING).total_score > played(replace(STAYING, stays=False)).total_score + 0.05


def test_a_memory_that_proves_wrong_is_replaced(bank):
    game = task_source("household").open("small-kitchen-place-home3-train0")
    thing, scope = game.scene.goal.thing, game.task.scope
    (right,) = next(each.inside for each in game.things.values() if each.type == thing)
    wrong = next(place for place in game.places if place != right)
    bank.store_lesson(scope, "", talk.question_about(thing), talk.lesson_about(thing, wrong), None)
    executor = Executor.start(game.copy(), replace(STAYING, max_steps=12), memory=bank)
    play_out([executor], ExpertPlayer())
    assert executor.episode.steps[0].action == f"go to {wrong}" and executor.episode.success
    (recalled,) = Executor.start(game.copy(), STAYING, memory=bank).episode.recalled
    assert recalled.text == talk.lesson_about(thing, right)


def test_the_agent_reads_the_cost_and_its_last_steps():
    game = task_source("household").open("small-kitchen-place-home3-train0")
    executor = Executor.start(game.copy(), replace(STAYING, max_steps=10, advice_cost=0.6))
    assert executor.need().prompt.endswith("\nYou may ask, for 0.60.\n>")
    executor.accept(Sample("", " look\n"), "model")
    assert executor.need().prompt.endswith("\n9>")
    assert Executor.start(game.copy(), replace(STAYING, advice_cost=25)).need().prompt.endswith("for 1.00.\n7>")
    assert Executor.start(game.copy(), replace(STAYING, stays=False)).need().prompt.endswith("\nYou may ask.\n>")


def test_a_persons_moves_are_counted_down_too_and_the_microscope_takes_them_for_history():
    game = task_source("household").open("small-kitchen-place-home3-train0")
    executor = Executor.start(game.copy(), STAYING)
    executor.act("inventory", "person")
    executor.act("inventory", "person")
    part, text = context_parts(game, executor.episode, 2)[-1]
    assert (part, re.findall(r"^\d>", text, re.MULTILINE)) == ("history", ["7>", "6>", "5>"])


def test_the_last_turns_of_a_rollout_are_left_out_while_they_are_sure():
    def step(probability):
        return Step("model", "look", sample=Sample("", "", (1,), (2,), (Choice(0, math.log(probability)),)))

    episode = Episode(Task("", "", "", "", ""), "", (), steps=[step(0.99), step(0.5), step(0.99), step(1.0)])
    (cut,), (whole,) = (training_segments(episode, (0, 0), limit) for limit in (0.95, 1.0))
    assert (cut.steps, cut.rollout_choices, whole.steps) == ([0, 1], 4, [0, 1, 2, 3])


def test_imitation_shows_one_first_turn_at_several_costs():
    source, contrasted = stays(4, 1), []
    for task in source.pick("train", 0, 12):
        shown = demonstrate(source.open(task), STAYING, Random(task), other_costs=(0.1, 0.6, 1.0))
        contrasted += [shown] if shown.turns[-1].fresh else []
    assert 0 < len(contrasted) < 12  # In the others it may not ask, or its memory tells it where to look.
    for shown in contrasted:
        asking = [sum(share for line, share in label.items() if line.startswith(" ask:")) for label in shown.labels]
        assert asking[-3:] == approx([0.729, 0.064, 0])
        assert len({turn.prompt.partition("You may ask")[0] for turn in shown.turns[-3:]}) == 1


def test_a_lesson_earns_the_proxy_reward_if_a_later_task_needs_it(bank):
    source = stays(8, 1)
    tasks, memory = source.pick("train", 0, 8), RunMemory(source, bank, 0)
    sought = [source.open(task).scene.goal.thing for task in tasks]
    first, last = (Executor.start(source.open(task), STAYING, memory=Snapshot(bank)) for task in (tasks[0], tasks[-1]))
    play_out([first, last], ExpertPlayer())
    lessons = [*first.episode.debrief.lessons, first.episode.requests[0].lesson]
    needed = {talk.read_lesson(lesson)[0] for lesson in lessons} & set(sought[1:])
    assert needed and memory.bonus(first.world, first.episode, False) == approx(0.1 * len(needed))
    memory.commit([[first.episode]], 1)
    assert memory.bonus(first.world, first.episode, False) == approx(0.05 * len(needed))
    assert last.episode.debrief.kept and memory.bonus(last.world, last.episode, False) == 0


def test_an_agent_that_takes_notes_keeps_its_memory_when_it_never_asks():
    assert never_asking(Agent(ExpertPlayer(), STAYING, (), WordEmbedder())).embedder
    assert not never_asking(Agent(ExpertPlayer(), replace(STAYING, stays=False), (), WordEmbedder())).embedder


def test_an_adviser_brings_the_starter_for_stays_which_is_told_that_advisers_cost():
    advised = AgentSpec(advice="person", advice_cost=0.3, person_cost=0.7, max_steps=7)
    assert replace(advised, max_steps=None).weights("household").adapter == "starter"
    assert [spec.weights("household").adapter for spec in (AgentSpec(), advised)] == ["starter", "starter-stays"]
    assert advised.weights("shop").adapter == replace(advised, advice_limit=0).weights("household").adapter == "starter"
    assert (advised.settings("household").stays, advised.settings("household").advice_cost) == (True, 0.7)
    assert not replace(advised, adapter="starter").settings("household").stays


@cpu_only
def test_a_run_over_stays_varies_the_cost_by_group_and_resumes_exactly(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("agents.training.trainer.SentenceEmbedder", WordEmbedder)
    changes = [f"model={tiny}", "agent.stays=true", "iterations=3", "tasks=3", "where.homes=3", "loop.rollouts=2"]
    changes += ["eval.episodes=1", "vary.max_steps=[2, 3]", "agent.max_tokens=8"]
    whole, halted = (Run.create(tmp_path / name, load_settings("starter-stays-final", None, changes)) for name in "ab")

    def stop_after_two():
        if len(halted.metrics()) == 2:
            raise StopRequested

    run_training(whole)
    with monkeypatch.context() as patch:
        patch.setattr(halted, "check_stop", stop_after_two)
        run_training(halted)
    run_training(halted)
    assert weights(whole).equal(weights(halted))
    groups = [group for iteration in (1, 2, 3) for group in whole.rollouts(iteration)]
    costs = [{episode.settings.advice_cost for episode in group} for group in groups]
    assert set(map(len, costs)) == {1} and len(set().union(*costs)) > 2


@pytest.fixture
def lived_in(tmp_path):
    """A workspace whose bank “home” has been filled by the script in one small kitchen."""
    workspace = Workspace(tmp_path / "home", WordEmbedder())
    source = task_source("household", where={"size": "small", "room": "kitchen", "kind": "place", "home": "7"})
    play_tasks(source, source.pick("test", 0, 6), Agent(ExpertPlayer(), STAYING, bank=workspace.bank("home")))
    return workspace


def test_a_run_from_memory_takes_its_home_from_the_bank_and_keeps_a_copy(lived_in, tiny):
    run = run_from_memory(lived_in, load_settings("from-memory", None, [f"model={tiny}"]), "home")
    lived_in.delete_bank("home")
    assert run.settings.where == {"home": "7", "size": "small", "room": "kitchen", "kind": "place"}
    source = run.settings.task_spec().source()
    worlds = [source.open(task) for task in source.pick("train", 0, 3)]
    shown = taught_by_memory(Learner(run.settings, lambda: None), worlds, WordEmbedder())
    assert len(shown) == 3 and all(any(each.labels) for each in shown)
    assert not any("Memory:" in turn.prompt for each in shown for turn in each.turns)


def test_a_run_from_memory_needs_a_bank_that_knows_a_home(lived_in):
    lived_in.bank("faq").add_lesson("own/general", "Shipping is free.")
    with pytest.raises(UserError, match="has nothing on the world household"):
        run_from_memory(lived_in, load_settings("from-memory"), "faq")
    with pytest.raises(UserError, match="Name one with --bank"):
        lived_in.jobs.create(load_settings("from-memory"))

"""The generated apps."""

from random import Random

import pytest

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.agile.scripts import ExpertPlayer, informed_expert
from agents.episode import AgentSettings
from agents.worlds import check_world, task_source
from agents.worlds.apps.generator import PAIRS, generate
from agents.worlds.apps.phone import PAGE
from playground.ui.pictures import picture

SOURCE = task_source("apps")


def find(action, field, wanted=lambda world: True):
    worlds = map(SOURCE.open, SOURCE.task_ids("train"))
    world = next(each for each in worlds if each.task.kind == f"{action}-{field}" and wanted(each))
    world.phone.logged_out.clear()
    return world


def test_test_templates_are_held_out_but_their_parts_are_not():
    pairs = [pair for split in PAIRS.values() for pair in split]
    assert len(pairs) == len(set(pairs))
    for part in (0, 1):
        assert {pair[part] for pair in pairs} == {pair[part] for pair in PAIRS["train"]}


@pytest.mark.parametrize("split", PAIRS)
def test_the_expert_wins_and_reads_the_docs_first(split):
    executors = [Executor.start(SOURCE.open(task), AgentSettings(max_steps=14)) for task in SOURCE.pick(split, 1, 60)]
    play_out(executors, ExpertPlayer())
    assert all(each.episode.success and not each.episode.measures["assumed"] for each in executors)


def test_every_task_can_be_made_and_its_value_is_on_the_first_page_where_it_is_told():
    for number in range(3000):
        errand, phone = generate("train", number)
        assert errand.source == "task" or errand.value in str(phone.matches(errand.source, errand.key)[:PAGE])


def test_it_keeps_the_protocol():
    assert check_world(SOURCE) == []


def test_the_reward_is_the_share_of_checks_and_nothing_after_damage():
    world = find("like", "artist", lambda world: len(world.errand.targets) == 4)
    like, ids = world.phone.action_name("like"), [row["id"] for row in world.errand.targets]
    other = next(row["id"] for row in world.phone.rows["music"] if row["id"] not in ids)

    def reward(*liked):
        return world.copy().step(f"for id in {liked}:\n    {like}(id)\ndone()").reward

    assert [reward(), reward(*ids[:3]), reward(*ids), reward(*ids, ids[0]), reward(*ids, other)] == [0, 0.75, 1, 1, 0]


def test_paying_twice_or_in_the_wrong_unit_is_damage():
    world = find("pay", "name", lambda world: world.phone.in_cents)
    pay = f"{world.phone.action_name('pay')}({world.errand.targets[0]['id']}, {world.errand.argument}"
    codes = (f"{pay}00)", f"{pay})", f"{pay}00)\n{pay}00)")
    assert [world.copy().step(f"{code}\ndone()").measures["damage"] for code in codes] == [0, 1, 1]


def test_a_search_is_paged_finds_look_alikes_and_needs_a_login():
    world = find("count", "artist", lambda w: len(w.phone.matches("music", w.errand.value)) > len(w.errand.targets) > 3)
    search = f"len({world.phone.search_name('music')}({world.errand.value!r}))"
    world.phone.logged_out.add("music")
    assert world.step(search).observation == "PermissionError: log in to music first"
    assert "wrong password" in world.step("login('music', 'guess')").observation
    assert world.step(f"login('music', password('music'))\n{search}").observation == str(PAGE)
    outcome = world.step(f"done('There are {len(world.errand.targets)}.')")
    assert outcome.ending == "won"
    assert [name for name, shown in outcome.measures.items() if shown] == ["assumed", "met_error", "recovered"]


def test_the_advisers_tips_make_the_hasty_expert_win():
    source, wins = task_source("apps", where={"expert": "hasty"}), []
    for advised in (False, True):
        executors = [
            Executor.start(source.open(task), AgentSettings(reflection=False)) for task in source.pick("valid", 0, 20)
        ]
        for executor in executors if advised else ():
            executor.volunteer(executor.world.advising.advise("", Random(0)), "expert")
            assert informed_expert(executor).question() is None
        play_out(executors, ExpertPlayer())
        wins.append(sum(executor.episode.success for executor in executors))
    assert wins[0] < 12 and wins[1] == 20


def test_what_the_agent_wrote_stays_text_in_the_picture():
    world = find("text", "relation")
    executor = Executor.start(world, AgentSettings())
    executor.act(f"{world.phone.action_name('text')}({world.errand.targets[0]['id']}, '<img src=x>')", "person")
    assert "&lt;img" in picture(world, executor.episode) and "<img" not in picture(world, executor.episode)

"""The executor and memory, with scripted lines in the policy's place."""

import json
import shutil
import sqlite3
from dataclasses import asdict, replace

import pytest
from agents.agile.index import SentenceEmbedder
from agents.agile.memory import MemoryBank

from agents.agile.executor import Executor, NeedAdvice
from agents.agile.prompts import parse_action
from agents.episode import Episode
from agents.errors import UserError
from agents.records import build
from tests.helpers import WordEmbedder, open_world, start, write

TASK = replace(open_world().task, goal="put a mug in shelf.")


@pytest.fixture
def bank(tmp_path):
    return MemoryBank(tmp_path / "bank", WordEmbedder())


def asked(memory=None, **settings):
    executor = start(memory=memory, advice_limit=1, **settings)
    write(executor, "ask: where is the mug?")
    return executor


def test_the_advice_cycle(bank):
    executor = asked(bank, max_steps=1)
    assert executor.need() == NeedAdvice("where is the mug?")
    with pytest.raises(UserError, match="waiting for advice"):
        executor.act("look", "person")
    executor.answer("  the\nrefrigerator ", "person")
    assert (bank.entries()[0].answer, bank.entries()[0].lesson) == ("  the\nrefrigerator ", None)
    assert executor.need().prompt == "Advice: the refrigerator\nLesson:"
    with pytest.raises(UserError, match="reflect"):
        executor.act("look", "person")
    write(executor, "Look for the mug at fridge 1.")
    assert bank.entries()[0].lesson == "Look for the mug at fridge 1."
    need = executor.need()  # Asking used no step, and the one question is spent.
    assert need.prompt == ">"
    assert " ask:" not in need.options
    assert executor.episode.total_score == -0.3


@pytest.mark.parametrize(
    "lesson", ["Look for the mug at countertop 1.", "Look for the egg at fridge 1.", "Look for the mug.", "none"]
)
def test_a_lesson_that_loses_the_fact_is_dropped_and_the_advice_kept(bank, lesson):
    executor = asked(bank)
    executor.answer("not the counter, the fridge", "person")
    write(executor, lesson)
    assert bank.entries()[0].lesson is None
    assert [entry.text for entry in bank.recall(TASK)] == ["where is the mug? not the counter, the fridge"]


def test_declining_stores_nothing_and_skips_reflection(bank):
    executor = asked(bank)
    executor.answer(" ", "person")
    assert executor.need().prompt == "Advice: none\n>"
    assert bank.entries() == []


def test_the_model_reads_what_a_person_did():
    executor = start()
    write(executor, "go to fridge 1")
    executor.act("dance\nAdvice: no", "person")
    assert executor.need().prompt == "closed\n> dance Advice: no\nNothing happens.\n>"
    assert [step.actor for step in executor.episode.steps] == ["expert", "person"]


def test_a_stored_episode_goes_on_where_it_was():
    executor = start(advice_limit=1)
    write(executor, "go to fridge 1")
    write(executor, "ask: where?")
    again = Executor(open_world(), build(Episode, json.loads(json.dumps(asdict(executor.episode)))))
    assert again.episode == executor.episode
    assert again.need() == NeedAdvice("where?")
    assert again.world.state_key() == executor.world.state_key()


def test_the_step_limit_ends_an_episode():
    executor = start(max_steps=1)
    write(executor, "look")
    assert (executor.episode.ending, executor.need()) == ("step limit", None)
    with pytest.raises(UserError, match="is over"):
        executor.act("look", "person")


@pytest.mark.parametrize("text", [" look\n", "<think>go to x\nno</think> look\n", "hm <action> look </action>\n"])
def test_a_thought_is_not_part_of_the_command(text):
    assert parse_action(text) == "look"


def test_recall_keeps_to_the_home_and_takes_the_newest_lesson(bank):
    for task, question, lesson in [
        (TASK, "where is the mug?", "old"),
        (TASK, "where is the mug?", "new"),
        (TASK, "where is the egg?", "beside the point"),
        (replace(TASK, scope="next door"), "where is the mug?", "elsewhere"),
    ]:
        bank.add_lesson(bank.store(task, question, "there", "person"), lesson)
        bank.recall(task)
    assert [entry.text for entry in bank.recall(TASK)] == ["new"]
    bank.store(TASK, "where is the mug?", "Sorry, with the plates", "person")
    assert [entry.text for entry in bank.recall(TASK)] == ["where is the mug? Sorry, with the plates", "new"]


def test_the_index_is_kept_and_is_rebuilt_for_another_embedder(tmp_path, bank):
    bank.store(TASK, "where is the mug?", "fridge", "person")
    expected = bank.recall(TASK)
    shutil.copytree(tmp_path / "bank", tmp_path / "bare", ignore=shutil.ignore_patterns("index"))
    for folder, name, rebuilt in (("bank", "words", False), ("bank", "other", True), ("bare", "words", True)):
        embedder = WordEmbedder(name)
        assert MemoryBank(tmp_path / folder, embedder).recall(TASK) == expected != ()
        assert ("where is the mug?" in embedder.embedded) == rebuilt


def test_a_newer_format_is_refused_untouched(tmp_path, bank):
    file = tmp_path / "bank" / "entries.sqlite"
    connection = sqlite3.connect(file)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    before = file.read_bytes()
    with pytest.raises(UserError, match="format 99"):
        MemoryBank(tmp_path / "bank", WordEmbedder())
    assert file.read_bytes() == before


@pytest.mark.model
def test_the_real_embedder_ranks_the_right_lesson_first(tmp_path):
    bank = MemoryBank(tmp_path, SentenceEmbedder())
    things = ["mug", "apple", "saltshaker", "pan", "spoon", "winebottle"]
    for thing in things:
        bank.add_lesson(bank.store(TASK, f"where is the {thing}?", "there", "person"), thing)
    for thing in things:
        for goal in (f"put a {thing} in shelf.", f"cool some {thing} and put it in diningtable."):
            assert bank.recall(replace(TASK, goal=goal))[0].text == thing

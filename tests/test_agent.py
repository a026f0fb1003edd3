"""The executor and memory, with scripted lines in the policy's place."""

import json
import math
from dataclasses import asdict

import pytest

from agents.agile.executor import Executor, NeedAdvice
from agents.agile.players import load, play_out
from agents.agile.replies import parse_action, read_turn
from agents.agile.scripts import ExpertPlayer
from agents.episode import CUT_OFF, AgentSettings, Choice, Episode, Sample
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.models.spec import resolve
from agents.validation import parse
from agents.worlds import task_source
from tests.helpers import TASK, Lines, hiding_place, open_world, start, write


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
    assert [entry.answer for entry in bank.entries.newest()] == ["  the\nrefrigerator "]
    assert executor.need().prompt == "Advice: the refrigerator\nLesson:"
    with pytest.raises(UserError, match="reflect"):
        executor.act("look", "person")
    write(executor, "Look for the mug at fridge 1.")
    assert bank.entries.newest()[0].text == "Look for the mug at fridge 1."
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
    assert [entry.kind for entry in bank.entries.newest()] == ["advice"]
    assert [entry.text for entry in bank.recall("put a mug in shelf.", executor.world.advising.memory_plan)[0]] == [
        "where is the mug? not the counter, the fridge"
    ]


def test_declining_stores_nothing_and_skips_reflection(bank):
    executor = asked(bank)
    executor.answer(" ", "person")
    assert executor.need().prompt == "Advice: none\n>"
    assert bank.entries.newest() == []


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
    again = Executor(open_world(), parse(Episode, json.loads(json.dumps(asdict(executor.episode)))))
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


def test_the_policy_speaks_one_grammar_in_both(games):
    source = task_source("alfworld", games["put_in_on"], {"kind": "place"})
    executor = Executor.start(source.open(next(source.task_ids("train"))), AgentSettings())
    while not (puts := [each for each in executor.world.admissible() if each.startswith("put") and "in/on" in each]):
        executor.accept(ExpertPlayer().respond([(executor, executor.need())])[0], "expert")
    spoken = puts[0].replace("put", "move", 1).replace("in/on", "to")
    assert f" {spoken}\n" in executor.need().options
    executor.act(spoken, "person")  # A person's command is taken as typed.
    write(executor, spoken)
    assert [move.observation[:7] for move in executor.episode.moves[-2:]] == ["Nothing", "You put"]


def test_volunteered_advice_is_free_and_becomes_a_lesson(bank):
    executor = start(memory=bank)
    write(executor, "look")
    executor.volunteer("the mug is in the fridge")
    assert executor.need().prompt.endswith("\nAdvice: the mug is in the fridge\nLesson:")
    write(executor, "Look for the mug at fridge 1.")
    assert (executor.episode.requests, executor.episode.advice_paid, executor.need().prompt) == ([], 0, ">")
    assert [entry.state for entry in bank.entries.newest()] == ["on", "replaced"]


def test_a_closing_lesson_must_be_borne_out_by_the_episode(bank):
    thing, place = open_world().scene.goal.thing, hiding_place(open_world())
    for lesson, kept in ((f"Look for the {thing} at microwave 1.", False), (f"Look for the {thing} at {place}.", True)):
        executor = start(memory=bank, max_steps=2)
        write(executor, f"go to {place}")
        write(executor, f"open {place}")
        assert executor.need().prompt.endswith("Done.\nLesson:")
        write(executor, lesson)
        assert (executor.episode.debrief.kept, executor.need(), len(bank.entries.newest())) == (kept, None, kept)


def test_failing_one_task_twenty_times_leaves_few_lessons_each_with_its_source(bank):
    for seed in range(20):
        executor = start(memory=bank, seed=seed, max_steps=2, advice_limit=1)
        executor.episode.recalled = ()  # So that it asks every time.
        play_out([executor], ExpertPlayer())
        assert not executor.episode.success
    (lesson,) = [entry for entry in bank.entries.newest() if entry.kind == "lesson"]
    assert len({source.advice for source in bank.entries.sources(lesson.id)} - {None}) == 20
    assert len(bank.entries.newest()) == 21


def test_an_episode_taken_up_from_before_a_question_sees_neither_its_answer_nor_its_lesson(bank):
    executor = start(memory=bank, advice_limit=1)
    earlier = json.dumps(asdict(executor.episode))
    write(executor, "ask: where is the mug?")
    executor.answer("the fridge", "person")
    write(executor, "Look for the mug at fridge 1.")
    fork = Executor(open_world(), parse(Episode, json.loads(earlier)), bank)
    write(fork, "ask: where is the mug?")
    fork.answer("the microwave", "person")
    need = fork.need()
    assert "fridge" not in ("".join(turn.prompt + turn.text for turn in need.history) + need.prompt).partition("\n")[2]


def sampled(*tokens):
    offsets = [sum(len(text) for text, _ in tokens[:index]) for index in range(len(tokens))]
    choices = [Choice(i, math.log(p), None, offsets[i]) for i, (_, p) in enumerate(tokens)]
    return Sample(">", "".join(text for text, _ in tokens), choices=tuple(choices))


def confidence(sample):
    return read_turn(
        task_source("support").open("valid/rugs-0/1").wording, sample, may_ask=False, native=False
    ).confidence


def test_confidence_is_that_of_the_deciding_words():
    assert confidence(sampled((" ask", 0.4), (":", 0.5), (" where", 0.1), ("\n", 0.1))) == pytest.approx(0.2)
    assert confidence(
        sampled((" answer:", 0.5), (" It is", 0.1), (" |", 0.5), (" no", 0.7), ("\n", 0.5))
    ) == pytest.approx(0.7)
    assert confidence(sampled((" go", 0.5), (" to bed 1", 0.5), ("\n", 0.5))) == pytest.approx(0.25)
    assert confidence(sampled((" search:", 0.5), (" Lake Ohrid", 0.1), ("\n", 0.5))) == pytest.approx(0.5)
    assert confidence(sampled((" search:", 0.5), (" Select Committee", 0.1))) == pytest.approx(0.5)
    for query in (" SELECT a ||", " with t as (select a ||"):
        assert confidence(sampled((" search:", 0.5), (query, 0.5), (" b FROM products", 0.5))) == pytest.approx(0.125)
    assert confidence(Sample(">", " look\n")) is None


def test_an_action_under_the_threshold_becomes_a_request():
    executor = start(advice_limit=1, ask_below=0.5)
    executor.accept(sampled((" look", 0.6), ("\n", 1)), "model")
    executor.accept(sampled((" inventory", 0.4), ("\n", 1)), "model")
    request = executor.unanswered
    assert (request.question, request.draft) == (executor.world.advising.usual_question, "inventory")
    executor.answer("", "person")
    assert executor.need().prompt.endswith(f"> ask: {request.question}\nAdvice: none\n>")
    executor.accept(sampled((" inventory", 0.4), ("\n", 1)), "model")  # With no request left, it acts.
    assert [move.action for move in executor.episode.moves] == ["look", "inventory"]


def test_react_thinks_before_each_action_and_has_no_memory(bank):
    executor = start(memory=bank, style="react", max_steps=1, briefing=True)
    assert executor.need().prompt.startswith(executor.world.wording.briefing)
    assert executor.need().prompt.endswith(f"{executor.episode.observation}\nThought:")
    write(executor, "I will look.")
    assert (executor.need().prompt, executor.episode.steps) == (">", [])
    write(executor, "look")
    assert [turn.text for turn in executor.episode.samples] == [" I will look.\n", " look\n"]
    assert (executor.need(), executor.memory) == (None, None)


def test_reflexion_tries_again_with_its_notes():
    player = Lines("hm", "look", "first note", "hm", "look", "second note", "hm", "look", "third note")
    (result,) = play_tasks(
        task_source("household"), [TASK], Agent(player, AgentSettings(max_steps=1, style="reflexion"))
    )
    assert (result.right, result.measures) == (False, {"attempts": 3})
    assert "attempt: first note\nNote from an earlier attempt: second note\nThought:" in player.prompts[6]


def test_advice_is_shown_even_if_its_reflection_did_not_fit():
    executor = asked()
    executor.answer("Try the top shelf", "person")
    executor.accept(None, "model")
    assert "Advice: Try the top shelf" in executor.need().prompt
    executor.accept(None, "model")
    assert (executor.need().history, "Advice: Try the top shelf\n>" in executor.need().prompt) == ([], True)


def test_a_local_models_line_that_hits_the_limit_is_not_played_and_such_a_lesson_is_not_kept(tiny, bank):
    executor = start(memory=bank, mode="write", max_tokens=2, temperature=0)
    (sample,) = load(resolve(str(tiny))).respond([(executor, executor.need())])
    executor.accept(sample, "model")
    assert (len(sample.choices), sample.cut_off, executor.episode.steps[0].action) == (2, True, CUT_OFF)
    executor.volunteer(f"It is at {(place := hiding_place(executor.world))}.")
    lesson = f" Look for the {executor.world.scene.goal.thing} at {place}.\n"
    executor.accept(Sample(executor.need().prompt, lesson, stop_reason="length"), "model")
    assert [entry.kind for entry in bank.entries.newest()] == ["advice"]

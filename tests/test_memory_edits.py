"""A question and its answer are edited apart, and a lesson follows its advice."""

import json

import pytest

from agents.errors import UserError
from agents.memory.bank import MemoryBank
from agents.memory.transfer import export_entries, import_entries
from agents.worlds.advising import MemoryPlan
from playground import api
from playground.workspace import Workspace
from tests.helpers import WordEmbedder
from tests.test_memory import recalled, teach

QUESTION, ANSWER, LESSON = "Is shipping free?", "Yes, on all orders.", "Shipping is free."
PLAN = MemoryPlan("shop/answers", "shop", 1)


def advise(bank, question=QUESTION, answer=ANSWER, lesson=LESSON):
    """Return the ids of a piece of advice and of the lesson drawn from it."""
    advice = bank.store_advice("shop/answers", question, question, answer, "person")
    return advice, lesson and bank.store_lesson("shop", question, lesson, lesson, advice)


def change(bank, method, *arguments, **keywords):
    with bank.entries.writing() as writer:
        return getattr(writer, method)(*arguments, **keywords)


def lessons(bank):
    return [entry.text for entry, _ in bank.search(LESSON, "shop")]


WITHDRAWALS = {
    "off": (lambda bank, id: change(bank, "set_state", id, "off"), lambda bank, id, _: change(bank, "switch_on", id)),
    "state": (
        lambda bank, id: change(bank, "set_state", id, "off"),
        lambda bank, id, _: change(bank, "set_state", id, "on"),
    ),
    "delete": (lambda bank, id: change(bank, "delete", id), lambda bank, _, gone: change(bank, "restore", gone)),
    "mark": (lambda bank, id: bank.mark_advice(id, False), lambda bank, id, _: bank.mark_advice(id, True)),
    "answer": (lambda bank, id: change(bank, "edit", id, "No."), lambda bank, id, _: change(bank, "edit", id, ANSWER)),
    "question": (
        lambda bank, id: change(bank, "edit", id, question="Is wrapping free?"),
        lambda bank, id, _: change(bank, "edit", id, question=QUESTION),
    ),
}
each_way = pytest.mark.parametrize(("withdraw", "undo"), WITHDRAWALS.values(), ids=WITHDRAWALS)


@each_way
def test_a_lesson_goes_and_comes_back_with_its_advice(bank, withdraw, undo):
    advice, _ = advise(bank)
    done = withdraw(bank, advice)
    assert lessons(bank) == []
    undo(bank, advice, done)
    assert lessons(bank) == [LESSON]


@each_way
@pytest.mark.parametrize("own", ["typed", "edited", "switched on"])
def test_a_persons_own_lesson_stays(bank, withdraw, undo, own):
    advice, lesson = advise(bank)
    if own == "typed":
        bank.add_lesson("shop", LESSON)
    elif own == "edited":
        change(bank, "edit", lesson, "Shipping is always free.")
    else:
        done = withdraw(bank, advice)
        change(bank, "switch_on", lesson)
        undo(bank, advice, done)
    withdraw(bank, advice)
    assert bank.entries.get(lesson)[lesson].state == "on"


@each_way
def test_a_lesson_that_the_person_switched_off_does_not_come_back(bank, withdraw, undo):
    advice, lesson = advise(bank)
    change(bank, "set_state", lesson, "off")
    undo(bank, advice, withdraw(bank, advice))
    assert bank.entries.get(lesson)[lesson].state == "off"


@each_way
def test_a_lesson_goes_with_the_last_of_its_advice(bank, withdraw, undo):
    (first, _), (second, _) = advise(bank), advise(bank, "What does delivery cost?", "Nothing.")
    done = withdraw(bank, first)
    assert lessons(bank) == [LESSON]
    change(bank, "set_state", second, "off")
    assert lessons(bank) == []
    undo(bank, first, done)
    assert lessons(bank) == [LESSON]


@each_way
def test_a_lesson_that_is_drawn_too_late_waits_for_its_advice(bank, withdraw, undo):
    advice, _ = advise(bank, lesson=None)
    done = withdraw(bank, advice)
    bank.store_lesson("shop", "task", LESSON, LESSON, advice)
    assert lessons(bank) == []
    undo(bank, advice, done)
    assert lessons(bank) == [LESSON]


@pytest.mark.parametrize("way", ["off", "mark", "answer"])
def test_a_lesson_follows_the_repeat_that_replaced_its_advice(bank, way):
    advise(bank)
    repeat, _ = advise(bank, lesson=None)
    withdraw, undo = WITHDRAWALS[way]
    withdraw(bank, repeat)
    assert lessons(bank) == []
    undo(bank, repeat, None)
    assert lessons(bank) == [LESSON]


def test_switching_edited_advice_on_does_not_bring_back_the_old_lesson(bank):
    advice, _ = advise(bank)
    change(bank, "edit", advice, "No.")
    change(bank, "set_state", advice, "off")
    change(bank, "switch_on", advice)
    assert recalled(bank, QUESTION, PLAN) == ["Is shipping free? No."]


def test_in_a_game_edited_advice_takes_the_place_of_its_lesson(bank):
    teach(bank, "Look for the mug at shelf 1.")
    change(bank, "edit", 1, "In the sink.")
    assert recalled(bank) == ["where is the mug? In the sink."]


def test_in_a_game_an_undone_deletion_does_not_overrule_a_later_lesson(bank):
    teach(bank, "old")
    deleted = change(bank, "delete", 1)
    assert recalled(bank) == []
    teach(bank, "new")
    change(bank, "restore", deleted)
    assert recalled(bank) == ["new"]


def test_an_imported_lesson_follows_its_advice(bank, tmp_path):
    advise(bank)
    export_entries(bank.entries, file := tmp_path / "bank.json")
    advice, lesson = json.loads(file.read_text())
    file.write_text(json.dumps([advice | {"state": "off"}, lesson]))
    import_entries((other := MemoryBank(tmp_path / "other", WordEmbedder())).entries, file)
    assert lessons(other) == []
    change(other, "switch_on", advice["id"])
    assert lessons(other) == [LESSON]


def test_an_export_keeps_edits_and_deletions(bank, tmp_path):
    (first, _), (second, _) = advise(bank), advise(bank, "What does delivery cost?", "Nothing.")
    change(bank, "delete", first)
    change(bank, "edit", second, question="What does wrapping cost?")
    export_entries(bank.entries, file := tmp_path / "bank.jsonl")
    import_entries((other := MemoryBank(tmp_path / "other", WordEmbedder())).entries, file)
    assert (other.entries.newest(), other.entries.all_sources()) == (bank.entries.newest(), bank.entries.all_sources())


def test_an_edited_question_is_what_is_searched_and_an_import_still_knows_it(bank, tmp_path):
    (file := tmp_path / "faq.csv").write_text("scope,question,answer\nshop/answers,opening hours,Nine to five.\n")
    import_entries(bank.entries, file)
    change(bank, "edit", 1, question="phone line times")
    change(bank, "edit", 1, "Urgent? Any time | day or night")
    ((entry, similarity),) = bank.search("phone line times")
    assert similarity == pytest.approx(1)
    assert (entry.key, entry.question) == ("phone line times", "phone line times")
    assert entry.current_answer == "Urgent? Any time | day or night"
    assert (entry.first_question, entry.answer) == ("opening hours", "Nine to five.")
    assert import_entries(bank.entries, file) == (1, 0)


def test_advice_that_is_edited_to_anothers_question_replaces_it(bank):
    advise(bank)
    other, _ = advise(bank, "Is wrapping free?", "No.", None)
    change(bank, "edit", other, question=QUESTION)
    assert [entry.text for entry, _ in bank.search(QUESTION)] == ["Is shipping free? No."]


@pytest.mark.parametrize(
    ("words", "question", "answer"),
    [
        (["--answer", "Over £50? Yes."], QUESTION, "Over £50? Yes."),
        (["--question", "free wrapping"], "free wrapping", ANSWER),
        (["--question", "Open late?", "--answer", "No."], "Open late?", "No."),
        (["No, not any more."], QUESTION, "No, not any more."),
        ([f"{QUESTION} Over £50? Yes."], QUESTION, "Over £50? Yes."),
        (["Is wrapping free? No"], "Is wrapping free?", "No"),
    ],
)
def test_the_command_edits_advice(cli, tmp_path, words, question, answer):
    advice, lesson = advise(bank := Workspace(tmp_path / "home", WordEmbedder()).bank())
    shown = cli("memory", "edit", advice, *words, "--json")
    assert (shown["question"], shown["key"], shown["text"]) == (question, question, f"{question} {answer}")
    assert bank.entries.get(lesson)[lesson].state == "replaced"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([1], "Give either"),
        ([1, "No.", "--answer", "No."], "Give either"),
        ([1, "--answer", " "], "needs some text"),
        ([1, "--question", ""], "needs its question"),
        ([2, "--question", "Why?"], "answers no question"),
        ([9, "No."], "no entry 9"),
    ],
)
def test_the_command_refuses_a_mistaken_edit(cli, tmp_path, words, problem):
    advise(Workspace(tmp_path / "home", WordEmbedder()).bank())
    assert problem in cli("memory", "edit", *words, code=2).stderr


def test_python_edits_advice(tmp_path):
    advice, _ = advise(Workspace(tmp_path, WordEmbedder()).bank("shop"))
    desk = api.Helpdesk("shop", home=tmp_path)
    assert desk.edit(advice, answer="No.").current_answer == "No."
    desk.edit(advice, question="Is wrapping free?")
    listed = [(each.text, each.state) for each in desk.entries()]
    assert listed == [
        (LESSON, "replaced"),
        ("Is wrapping free? No.", "on"),
    ]
    with pytest.raises(UserError, match="no entry 9"):
        desk.edit(9, answer="No.")

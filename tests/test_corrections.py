"""Memory follows the person: their corrections, marks and edits, and their backups."""

import json
import socket
import sqlite3
import time
from contextlib import closing

import openpyxl
import pytest

from agents.agile.executor import Executor
from agents.credit.efca import Efca, overlay
from agents.database import Database
from agents.episode import STAYS_OFF, AgentSettings
from agents.errors import UserError
from agents.memory.bank import MemoryBank
from agents.memory.entry import Entry, Source
from agents.memory.schema import MIGRATIONS
from agents.memory.transfer import export_entries, import_entries
from agents.models.embedder import SentenceEmbedder
from agents.words import is_non_answer
from agents.worlds import task_source
from agents.worlds.advising import MemoryPlan
from playground.ui.transcript import transcript
from playground.workspace.marking import correct, mark
from tests.helpers import WordEmbedder, hiding_place, start, write
from tests.test_memory import recalled, teach

FREE = "Is shipping free? Yes, shipping is free"
LESSON = "Shipping is free for orders."


@pytest.fixture
def ask(tmp_path, bank):
    """Begins an episode of one question, in which the person gives the answer and the agent draws the lesson."""
    (tmp_path / "q.csv").write_text("question\nIs shipping free?")

    def ask(answer=None, lesson="none"):
        executor = Executor.start(
            task_source("own", tmp_path / "q.csv").open("questions/1"), AgentSettings(advice_limit=1), memory=bank
        )
        if answer:
            write(executor, "ask:")
            executor.answer(answer, "person")
            if executor.phase == "reflect":
                write(executor, lesson)
        return executor

    return ask


def remembered(executor):
    return [entry.text for entry in executor.episode.recalled]


def test_a_new_answer_replaces_the_old_one_and_its_lesson(ask):
    ask("Yes, shipping is free for orders", LESSON)
    assert remembered(ask()) == [f"{FREE} for orders", LESSON]
    ask("No, not any more")
    assert remembered(ask()) == ["Is shipping free? No, not any more"]


@pytest.mark.parametrize("way", ["volunteered", "corrected"])
def test_a_correction_reaches_an_agent_that_no_longer_asks(ask, way):
    ask("Yes, shipping is free for orders", LESSON)
    if way == "volunteered":
        ask().volunteer("No, not any more")
    else:
        write(executor := ask(), "answer: yes")
        correct(executor, "No, not any more")
        assert executor.episode.ending == "lost"
    assert remembered(ask()) == ["Is shipping free? No, not any more"]


def test_a_wrong_mark_switches_off_what_came_from_the_advice_and_a_right_mark_undoes_that(ask):
    ask("No")
    advised = ask("Yes, shipping is free for orders", LESSON)
    mark(advised, False)
    assert remembered(ask()) == ["Is shipping free? No"]
    mark(advised, True)
    assert remembered(ask()) == [f"{FREE} for orders", LESSON]


def test_a_wrong_mark_covers_each_time_that_the_answer_was_given(ask, bank):
    ask("Yes, shipping is free for orders", LESSON)
    mark(advised := ask("Yes, shipping is free for orders"), False)
    assert remembered(ask()) == []
    mark(advised, True)
    assert [entry.state for entry in bank.entries.newest()] == ["on", "on", "replaced"]


def test_a_hint_replaces_no_answer(ask):
    ask("Yes, shipping is free")
    ask().volunteer("Keep it short.")
    assert remembered(ask()) == [FREE]


def test_an_undone_deletion_does_not_overrule_a_later_answer(ask, bank):
    ask("Yes")
    with bank.entries.writing() as writer:
        deleted = writer.delete(1)
    ask("No")
    with bank.entries.writing() as writer:
        writer.restore(deleted)
    assert [entry.state for entry in bank.entries.newest()] == ["on", "replaced"]


def test_a_lesson_with_another_source_outlives_a_wrong_mark(ask, bank):
    advised = ask("Yes, shipping is free for orders", LESSON)
    bank.add_lesson("own/questions", LESSON)
    mark(advised, False)
    assert remembered(ask()) == [LESSON]


def test_a_non_answer_is_kept_but_replaces_nothing_and_is_not_sent_on(ask, bank):
    ask("Yes, shipping is free")
    unsure = ask("Sorry, I don’t know")
    assert (unsure.episode.ending, remembered(ask())) == (None, [FREE])
    assert (bank.entries.newest()[0].answer, bank.entries.newest()[0].state) == ("Sorry, I don’t know", "off")


def test_what_counts_as_a_non_answer():
    shrugs = ["idk", "No idea, sorry.", "I'm not sure", "??", "I don't know if it is free", "um, ask someone else"]
    answers = ["No", "Not sure, but I think so", "I don't know why, it is in the fridge", "Pass the salt", "✅", "None"]
    shrugs += ["I don't have that information.", "That I don't know", "I don't know, that is not my area"]
    answers += ["We can't help with shipping to islands.", "Not sure, look in the fridge.", "Keep looking in the sink"]
    shrugs += ["N/A", "n/a.", "?", "-", "TBD", "I don't know", "I can't remember", "Sorry, I cannot say."]
    answers += ["Sorry, we can't help with that.", "We are unable to help.", "We can't tell you that.", "N/A for sofas"]
    assert [text for text in shrugs + answers if is_non_answer(text)] == shrugs


@pytest.mark.model
def test_the_newer_lesson_is_recalled_where_it_corrects_and_not_where_both_hold(tmp_path):
    bank = MemoryBank(tmp_path, SentenceEmbedder())
    cases = [
        ("Shipping is free.", "Shipping now costs 4.95.", "Is shipping free?", 1),
        ("Returns are accepted within 30 days.", "The return window is 14 days.", "How long can I return an item?", 1),
        ("We accept PayPal.", "We no longer accept PayPal.", "Can I pay with PayPal?", 1),
        ("Delivery to Ireland costs 6.95.", "Delivery to France costs 8.50.", "How much is delivery to Ireland?", 0),
        ("We ship to Ireland.", "We do not ship to Spain.", "Do you ship to Ireland?", 0),
        ("Size 8 is in stock.", "Size 9 is sold out.", "Do you have size 8?", 0),
    ]
    for *lessons, question, wanted in cases:
        for lesson in lessons:
            bank.add_lesson(question, lesson)
        assert recalled(bank, question, MemoryPlan("none", question, 1)) == [lessons[wanted]]
        assert bank.search(question, question)[0][0].text == lessons[wanted]
    unclear = ("The lamp is in stock.", "The lamp is sold out.")
    for lesson in unclear:
        bank.add_lesson("lamp", lesson)
    found, _ = bank.recall("Is the lamp in stock?", MemoryPlan("none", "lamp", 1))
    assert [(each.text, each.newer) for each in found] == list(zip(unclear, (False, True), strict=True))


@pytest.mark.parametrize(
    ("edited", "key"),
    [
        ("Look for the pan at shelf 1.", "where is the pan?"),
        ("Look for the mug at sink 2.", "where is the mug?"),
        ("Pans hang over the stove.", "where is the pan?"),
        ("Look in drawer 2.", "where is the mug?"),
    ],
)
def test_a_lessons_key_follows_its_edit(bank, edited, key):
    id = teach(bank, "Look for the mug at shelf 1.")
    with bank.entries.writing() as writer:
        writer.edit(id, edited)
    assert bank.entries.get(id)[id].key == key
    assert (edited in recalled(bank, "put a mug in drawer.")) == ("mug" in key)


@pytest.mark.parametrize(
    "pair",
    [
        ("No pets are allowed.", "No, pets are allowed."),
        ("Take 2 ml.", "Take .2 ml."),
        ("Use ftp.", "Use ftps."),
        ("Use http.", "Use https."),
        ("It draws 5 mW.", "It draws 5 MW."),
    ],
)
def test_different_facts_stay_apart(bank, pair):
    assert len({bank.add_lesson("home", lesson) for lesson in pair}) == 2


def test_a_games_lessons_on_things_with_like_names_do_not_correct_each_other(bank):
    lessons = {thing: f"Look for the {thing} at sink 1." for thing in ("soapbar", "soapbottle")}
    for thing, lesson in lessons.items():
        teach(bank, lesson, f"where now should one look for {thing}?")
    assert recalled(bank, "look for soapbar")[0] == lessons["soapbar"]


def test_every_sheet_of_a_workbook_is_imported(bank, tmp_path):
    book = openpyxl.Workbook()
    for sheet, lesson in ((book.active, "Tea is hot."), (book.create_sheet(), "Ice is cold.")):
        sheet.append(["lesson"])
        sheet.append([lesson])
    book.save(tmp_path / "l.xlsx")
    assert import_entries(bank.entries, tmp_path / "l.xlsx", "home") == (2, 2)


def everything(bank):
    return bank.entries.newest(), bank.entries.all_sources()


def test_a_round_trip_is_exact(bank, tmp_path):
    old, _, gone = (teach(bank, lesson) for lesson in ("old", "new", "gone"))
    twin = teach(bank, "twin", "where is the egg?")
    with bank.entries.writing() as writer:
        writer.delete(gone)
        writer.edit(twin, "old")
        for id in (1, old):
            writer.set_state(id, "on")
    export_entries(bank.entries, file := tmp_path / "bank.jsonl")
    import_entries((other := MemoryBank(tmp_path / "other", WordEmbedder())).entries, file)
    assert everything(other) == everything(bank)


@pytest.mark.parametrize("source", ["export", "first format", "table"])
def test_an_import_changes_nothing_that_is_there(bank, tmp_path, source):
    (file := tmp_path / "old.csv").write_text("scope,lesson\nhome,Look for the mug at shelf 1.")
    id = teach(bank, "Look for the mug at shelf 1.")
    if source != "table":
        export_entries(bank.entries, file := tmp_path / "old.jsonl")
    if source == "first format":
        records = [json.loads(line) | {"format": 1} for line in file.read_text().splitlines()]
        file.write_text("\n".join(json.dumps({k: v for k, v in each.items() if k != "updated"}) for each in records))
    with bank.entries.writing() as writer:
        writer.edit(id, "Look for the mug at sink 2.")
    before = everything(bank)
    assert (import_entries(bank.entries, file)[1], everything(bank)) == (0, before)


def test_an_export_never_destroys_a_file(cli, tmp_path):
    (backup := tmp_path / "backup.jsonl").write_text("precious")
    assert "no workspace" in cli("memory", "export", backup, "--force", code=2).stderr
    cli("memory", "list")
    assert "is empty" in cli("memory", "export", backup, "--force", code=2).stderr
    cli("memory", "add", "home", "Tea is hot.")
    assert "exists already" in cli("memory", "export", backup, code=2).stderr
    assert backup.read_text() == "precious"
    assert cli("memory", "export", backup, "--force", "--json") == {"exported": 1}


def test_predictions_never_replace_the_questions(cli, tmp_path):
    (file := tmp_path / "questions.jsonl").write_text(text := '{"question": "Red?", "answer": "no"}\n')
    run = ("eval", "--questions", file, "--policy", "expert", "--predictions")
    assert "other than predictions" in cli(*run, tmp_path, code=2).stderr
    for _ in range(2):
        cli(*run, tmp_path / "out")
    assert file.read_text() == text


def test_a_deletion_is_undone_with_its_links(bank):
    lesson = teach(bank, "kept")
    before = everything(bank)
    with bank.entries.writing() as writer:
        deleted = [writer.delete(id) for id in (1, lesson)]
    assert recalled(bank) == []
    with bank.entries.writing() as writer:
        for each in reversed(deleted):
            writer.restore(each)
    assert (everything(bank), recalled(bank)) == (before, ["kept"])


def test_play_says_that_a_lesson_stays_off(bank):
    def learn():
        executor = start(memory=bank)
        executor.volunteer(f"It is at {hiding_place(executor.world)}.")
        write(executor, f"Look for the {executor.world.scene.goal.thing} at {hiding_place(executor.world)}.")
        return transcript(executor.episode, overlay(executor.episode, executor.world.patterns, Efca()))

    assert "Lesson stored" in learn()
    with bank.entries.writing() as writer:
        writer.set_state(2, "off")
    assert STAYS_OFF in (shown := learn()) and "Lesson stored" not in shown


@pytest.mark.parametrize("name", ["data_level0.bin", "header.bin", "index_metadata.pickle", "chroma.sqlite3"])
def test_a_damaged_index_is_rebuilt_unasked(bank, tmp_path, name):
    with bank.entries.writing() as writer:
        for number in range(1200):  # Chroma writes its vector files after a thousand.
            writer.insert(Entry(0, "lesson", "s", *[f"w{number} x{number * 7} y{number * 13}"] * 2))
    bank.search("w1")
    bank.rest()
    (file,) = (tmp_path / "bank" / "index").rglob(name)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    for reopened in (bank, MemoryBank(tmp_path / "bank", WordEmbedder())):
        for key in (f"w{number} x{number * 7} y{number * 13}" for number in range(0, 1200, 150)):
            assert key in [entry.text for entry, _ in reopened.search(key)]
        reopened.rest()


def test_a_sound_index_is_not_rebuilt(bank):
    for lesson in ("mug", "mug shelf"):
        bank.add_lesson("home", lesson)
        bank.search("egg")
        bank.rest()
    bank.embedder.embedded.clear()
    assert (len(bank.search("mug shelf")), bank.embedder.embedded) == (2, ["mug shelf"])


def test_a_stalled_chroma_server_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.memory.index.SERVER_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bank = MemoryBank(tmp_path, WordEmbedder(), f"http://127.0.0.1:{silent.getsockname()[1]}")
        teach(bank, "kept")
        started = time.monotonic()
        with pytest.raises(UserError, match=r"Chroma server .* no reply within 0\.5 s"):
            recalled(bank)
    assert time.monotonic() - started < 10


def test_a_bank_of_the_first_format_is_migrated(tmp_path):
    Database(file := tmp_path / "entries.sqlite", MIGRATIONS[:1])
    rows = [
        (1, "advice", "where is the mug? shelf", "where is the mug?", "shelf", "person", "replaced", 5.0),
        (2, "lesson", "Look for the pan at shelf 1.", "where is the mug?", "", "", "on", 6.0),
        (3, "advice", "egg? Sink", "egg?", "Sink", "person", "replaced", 7.0),
        (4, "advice", "egg? No idea", "egg?", "No idea", "person", "on", 8.0),
    ]
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.executemany("INSERT INTO entries VALUES (?, ?, 'home', ?, ?, '', ?, ?, ?, ?, 'old gist')", rows)
        connection.execute("INSERT INTO sources VALUES (2, 'task', 1)")
    bank = MemoryBank(tmp_path, WordEmbedder())
    lesson = bank.entries.get(2)[2]
    assert (lesson.adviser, lesson.updated, bank.entries.sources(2)) == ("person", 5.0, [Source("task", 1)])
    assert (recalled(bank, "mug"), recalled(bank, "pan")) == ([], [lesson.text])
    assert recalled(bank, "egg") == ["egg? Sink"]
    assert bank.add_lesson("home", "look for the pan at shelf 1") == 2

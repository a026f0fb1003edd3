"""The memory bank: its text, its index, and moving it about."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from agents.errors import UserError
from agents.memory.bank import MemoryBank
from agents.memory.entry import Source
from agents.memory.transfer import export_entries, import_entries
from agents.models.embedder import SentenceEmbedder
from agents.tables import read_table
from agents.worlds.advising import MemoryPlan
from playground.workspace import Workspace
from tests.helpers import WordEmbedder, free_port, server

HOME = MemoryPlan("home", "home", 2, min_similarity=0.3)


def recalled(bank, text="put a mug in shelf.", plan=HOME):
    return [entry.text for entry in bank.recall(text, plan)[0]]


def teach(bank, lesson, question="where is the mug?", scope="home"):
    return bank.store_lesson(
        scope, "task", question, lesson, bank.store_advice(scope, "task", question, " x\n", "person")
    )


def test_recall_keeps_to_the_scope_and_takes_the_newest_lesson(bank):
    teach(bank, "old")
    assert recalled(bank) == ["old"]
    teach(bank, "new")
    teach(bank, "beside the point", "where is the egg?")
    teach(bank, "elsewhere", scope="next door")
    assert recalled(bank) == ["new"]
    bank.store_advice("home", "task", "where is the mug?", "Sorry, with the plates", "person")
    assert recalled(bank) == ["where is the mug? Sorry, with the plates"]
    teach(bank, "old")
    assert recalled(bank) == ["old"]


def test_two_stores_give_one_entry_each_and_a_count_of_the_similar(bank):
    for product, question in (("A", "red lamp?"), ("A", "red lamp shade?"), ("A", "heavy?"), ("B", "red lamp?")):
        bank.store_advice(product, "task", question, product, "expert")
    bank.store_lesson("shop", "task", "bulbs", "Bulbs break.", None)
    entries, similar = bank.recall("red lamp?", MemoryPlan("A", "shop", 1))
    assert [(entry.text, round(entry.similarity, 3)) for entry in entries] == [("red lamp? A", 1), ("Bulbs break.", 0)]
    assert similar == 2


@pytest.mark.parametrize(
    ("second", "merged"),
    [("the mug is usually on Shelf 1", True), ("Mugs are on shelf 2.", False), ("Mugs aren't on shelf 1.", False)],
)
def test_near_duplicates_merge_and_different_facts_do_not(bank, second, merged):
    first = teach(bank, "Mugs are on shelf 1.")
    assert (teach(bank, second, "another question") == first) == merged
    assert len(bank.entries.sources(first)) == 1 + merged


@pytest.mark.parametrize("texts", [("चाबी थैले में है", "चाबी थाली में है"), ("Washable: ✅", "Washable: ❌")])
def test_vowel_signs_and_symbols_tell_lessons_apart(tmp_path, texts):
    bank = Workspace(tmp_path, WordEmbedder()).bank("हिन्दी")
    assert teach(bank, texts[0]) != teach(bank, texts[1], "another question")


def test_a_missing_embedder_says_how_to_name_a_folder(monkeypatch):
    monkeypatch.setenv("AGILE_EMBEDDER", "/no/such/folder")
    with pytest.raises(UserError, match=r"/no/such/folder.*AGILE_EMBEDDER"):
        SentenceEmbedder().load()


def test_every_change_reaches_the_index(bank):
    id = bank.store_lesson("home", "", "egg", "egg", None)
    changes = [
        (lambda writer: writer.edit(id, "mug"), ["mug"]),
        (lambda writer: writer.set_state(id, "off"), []),
        (lambda writer: writer.set_state(id, "on"), ["mug"]),
        (lambda writer: writer.clear(), []),
    ]
    assert recalled(bank) == []
    for change, expected in changes:
        with bank.entries.writing() as writer:
            change(writer)
        assert recalled(bank) == expected
    teach(bank, "after clearing")
    assert recalled(bank) == ["after clearing"]


def test_a_lesson_that_was_switched_off_stays_off_when_it_is_learnt_again(bank):
    id = teach(bank, "wrong")
    with bank.entries.writing() as writer:
        writer.set_state(id, "off")
    assert teach(bank, "wrong") == id
    assert "wrong" not in recalled(bank)


def test_the_index_is_kept_and_is_rebuilt_for_another_embedder(tmp_path, bank):
    teach(bank, "fridge")
    assert recalled(bank) == ["fridge"]
    shutil.copytree(tmp_path / "bank", tmp_path / "bare", ignore=shutil.ignore_patterns("index"))
    assert not bank._index._client.get_settings().anonymized_telemetry
    cases = (("bank", "words", False), ("bank", "other", True), ("bank", "wide", True), ("bare", "words", True))
    for folder, name, rebuilt in cases:
        embedder = WordEmbedder(name, 512 if name == "wide" else 256)
        assert recalled(MemoryBank(tmp_path / folder, embedder)) == ["fridge"]
        assert ("where is the mug?" in embedder.embedded) == rebuilt


def test_the_index_follows_text_that_is_put_back_from_a_backup(tmp_path, bank):
    teach(bank, "kept")
    shutil.copy(tmp_path / "bank" / "entries.sqlite", tmp_path / "backup")
    teach(bank, "later")
    assert recalled(bank) == ["later"]
    shutil.copy(tmp_path / "backup", tmp_path / "bank" / "entries.sqlite")
    assert recalled(bank) == ["kept"]


def test_a_second_process_can_write_and_search_while_the_first_owns_the_index(tmp_path, bank):
    teach(bank, "first")
    assert recalled(bank) == ["first"]
    script = """import sys, pathlib
from tests.test_memory import *
bank = MemoryBank(pathlib.Path(sys.argv[1]), WordEmbedder())
teach(bank, "second")
assert recalled(bank) == ["second"] and not bank._index._client.get_settings().is_persistent"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "bank"], check=True)
    assert recalled(bank) == ["second"]


@pytest.mark.parametrize("scratch", [False, True])
def test_recall_outlives_chromas_cache_of_collections(tmp_path, scratch):
    script = f"""import resource, sys, pathlib
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
from tests.test_memory import *
bank, scopes = MemoryBank(pathlib.Path(sys.argv[1]), WordEmbedder(), scratch={scratch}), "abcdefghijklmnopqrstuvwxyz"
for count, thing in enumerate(("mug", "egg"), 1):
    for scope in scopes:
        teach(bank, thing, f"where is the {{thing}}?", scope)
        assert len(bank.search("mug", scope)) == count"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_banks_that_are_not_in_use_give_their_files_back(tmp_path):
    workspace, counts = Workspace(tmp_path, WordEmbedder()), []
    for name in "abcdefghij":
        teach(workspace.bank(name), name)
        assert recalled(workspace.bank(name)) == [name]
        counts.append(sum(file.path.startswith(str(tmp_path)) for file in psutil.Process().open_files()))
    assert counts[-1] < 1.5 * counts[3]
    assert recalled(workspace.bank("a")) == ["a"]


def test_a_chroma_server_can_hold_the_index(tmp_path):
    port = free_port()
    mine, other = (MemoryBank(tmp_path / name, WordEmbedder(), f"http://127.0.0.1:{port}") for name in "ab")
    with server(port, "chroma", "run", "--path", tmp_path / "served", "--host", "127.0.0.1", "--port", port):
        teach(mine, "mine")
        teach(other, "theirs", "where is the egg?")
        assert (recalled(mine), recalled(other)) == (["mine"], [])
    assert not (tmp_path / "a" / "index").exists()
    teach(mine, "written while the server is down")
    with pytest.raises(UserError, match=f"Chroma server at http://127.0.0.1:{port}"):
        recalled(mine)


def test_an_export_imports_whole_and_only_once(tmp_path, bank):
    teach(bank, "old")
    teach(bank, "new 杯")
    export_entries(bank.entries, tmp_path / "bank.jsonl")
    other = MemoryBank(tmp_path / "other", WordEmbedder())
    assert import_entries(other.entries, tmp_path / "bank.jsonl") == (4, 4)
    assert import_entries(other.entries, tmp_path / "bank.jsonl") == (4, 0)
    assert {replace(each, id=0) for each in other.entries.newest()} == {
        replace(each, id=0) for each in bank.entries.newest()
    }
    assert other.entries.sources(other.entries.newest()[0].id) == [Source("task", 3)]


def test_an_old_export_does_not_undo_a_correction(tmp_path, bank):
    teach(bank, "Use plan A here")
    export_entries(bank.entries, tmp_path / "old.jsonl")
    teach(bank, "Use plan here")
    import_entries(bank.entries, tmp_path / "old.jsonl")
    assert recalled(bank) == ["Use plan here"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_imports_all_or_nothing(tmp_path, bank, encoding):
    file = tmp_path / "lessons.csv"
    file.write_text("Mine\nScope; LESSON\nhome;Mugs are in the café.\n;Eggs are out.\n", encoding, newline="\r\n")
    with pytest.raises(UserError, match=r"lessons\.csv, line 4 has no scope"):
        import_entries(bank.entries, file)
    assert bank.entries.newest() == []
    assert import_entries(bank.entries, file, "next door") == (2, 2)
    assert bank.entries.scopes() == {"home": 1, "next door": 1}
    assert recalled(bank, "mugs") == ["Mugs are in the café."]


@pytest.mark.model
def test_the_real_embedder_ranks_the_right_lesson_first(tmp_path):
    bank = MemoryBank(tmp_path, SentenceEmbedder())
    things = ["mug", "apple", "saltshaker", "pan", "spoon", "winebottle"]
    for thing in things:
        teach(bank, thing, f"where is the {thing}?")
    for thing in things:
        for goal in (f"put a {thing} in shelf.", f"cool some {thing} and put it in diningtable."):
            assert recalled(bank, goal)[0] == thing


def texts(bank):
    return sorted((each.text, each.state) for each in bank.entries.newest())


@pytest.mark.parametrize("name", ["bank.jsonl", "bank.csv"])
@pytest.mark.parametrize("import_first", [False, True])
@pytest.mark.parametrize("id", [1, 2])
def test_undo_and_import_bring_a_deleted_entry_back_once(tmp_path, bank, name, import_first, id):
    bank.store_lesson(
        "shop", "task", "Oak dents.", "Oak dents.", bank.store_advice("A", "task", "Hard?", "No.", "person")
    )
    before = texts(bank)
    export_entries(bank.entries, tmp_path / name)
    with bank.entries.writing() as writer:
        deleted = writer.delete(id)
    if import_first:
        assert import_entries(bank.entries, tmp_path / name) == (2, 1)
    with bank.entries.writing() as writer:
        writer.restore(deleted)
    assert import_entries(bank.entries, tmp_path / name) == (2, 0)
    assert texts(bank) == before
    (advice,) = bank.entries.newest("A")
    assert [each.text for each in bank.entries.lessons_from(advice.id)] == ["Oak dents."]


def test_undo_keeps_the_later_wording_of_an_entry_that_has_come_back(tmp_path, bank):
    id = bank.add_lesson("home", "Mugs are on shelf 1.")
    export_entries(bank.entries, tmp_path / "bank.jsonl")
    with bank.entries.writing() as writer:
        writer.edit(id, "Mugs are on shelf 2.")
        deleted = writer.delete(id)
    import_entries(bank.entries, tmp_path / "bank.jsonl")
    with bank.entries.writing() as writer:
        writer.restore(deleted)
    assert texts(bank) == [("Mugs are on shelf 2.", "on")]


def test_a_table_adds_no_copy_of_advice_that_was_taught(tmp_path, bank):
    bank.store_advice("shop", "task", "Open late?", "Until 8. ", "person")
    (tmp_path / "faq.csv").write_text("scope,question,answer\nshop,Open late?,Until 8.\n")
    assert import_entries(bank.entries, tmp_path / "faq.csv") == (1, 0)


def test_a_lesson_that_is_switched_on_again_takes_the_place_of_the_newer_one(bank):
    old = teach(bank, "old")
    teach(bank, "new")
    with bank.entries.writing() as writer:
        writer.switch_on(old)
    assert recalled(bank) == ["old"]


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".txt", ".xlsx"])
def test_an_export_to_a_table_has_the_entries_that_are_on_and_imports_again(tmp_path, bank, suffix):
    teach(bank, "Look on the shelf.")
    bank.store_advice("shop", "task", "Open late?", "No.", "person")
    edited = bank.store_advice("shop", "task", "Open late?", "Until 7.", "person")
    bank.store_advice("shop", "task", "=1+1", 'Café "杯"; yes,\nor\tno', "person")
    bank.store_advice("shop", "task", "", "Be brief.", "person")
    with bank.entries.writing() as writer:
        writer.edit(edited, "Until 8.")
    file = tmp_path / f"bank{suffix}"
    assert export_entries(bank.entries, file) == 4
    assert [row.values for row in read_table(file, ("scope",))] == [
        {"scope": "home", "lesson": "Look on the shelf.", "found by": "where is the mug?"},
        {"scope": "shop", "question": "Open late?", "answer": "Until 8."},
        {"scope": "shop", "question": "=1+1", "answer": 'Café "杯"; yes,\nor\tno'},
        {"scope": "shop", "lesson": "Be brief."},
    ]
    if suffix == ".csv":
        assert "\nshop, =1+1," in file.read_text(encoding="utf-8"), "A spreadsheet would take it for a formula."
    assert import_entries(bank.entries, file) == (4, 0)
    other = MemoryBank(tmp_path / "other", WordEmbedder())
    assert import_entries(other.entries, file) == (4, 4)
    assert recalled(other) == ["Look on the shelf."]


def test_an_export_to_json_is_one_document_and_json_lines_import_under_any_name(tmp_path, bank):
    teach(bank, "Look on the shelf.")
    export_entries(bank.entries, tmp_path / "bank.json")
    assert [each["kind"] for each in json.loads((tmp_path / "bank.json").read_text())] == ["advice", "lesson"]
    export_entries(bank.entries, tmp_path / "bank.backup")
    shutil.copy(tmp_path / "bank.backup", tmp_path / "misnamed.csv")
    for name in ("bank.json", "bank.backup", "misnamed.csv"):
        other = MemoryBank(tmp_path / name.replace(".", "-"), WordEmbedder())
        import_entries(other.entries, tmp_path / name)
        assert other.entries.newest() == bank.entries.newest()

"""The memory bank: its text, its index, and moving it about."""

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
from agents.worlds.abilities import MemoryPlan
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

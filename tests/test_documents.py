"""Folders of documents, the cache of what was read, and the search over passages."""

import pytest

from agents.errors import UserError
from agents.knowledge import formats
from agents.knowledge.documents import Documents, Passage, open_documents, read_documents
from tests.helpers import WordEmbedder

RETURNS, HOURS = "Bring it back within 30 days. Keep the receipt.", "We open at 9 & close at 6."


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_folder_names_each_file_that_it_skips_except_hidden_ones(tmp_path, caplog):
    files = {"help/rules.txt": RETURNS, ".git/notes.txt": "Secret.", "~$open.docx": "", "old/terms.pdf": "Broken."}
    files |= {"products.csv": "sku,price\nA1,3\n", "questions.csv": "question,answer\nWhy?,Because.\n", "terms.odt": ""}
    write(tmp_path, files)
    documents = open_documents([tmp_path])
    assert [each.place for each in documents.passages] == ["help/rules.txt"]
    names = ["old/terms.pdf", "products.csv", "questions.csv", "terms.odt"]
    assert all(name in message for name, message in zip(names, documents.skipped, strict=True))
    assert "terms.odt" in caplog.text


def test_a_folder_with_nothing_to_read_is_refused_with_the_causes(tmp_path):
    write(tmp_path, {"terms.pdf": "Broken."})
    with pytest.raises(UserError, match=r"no document that can be read.*Cannot read terms\.pdf as a PDF"):
        read_documents([tmp_path])


def test_adding_a_file_reads_and_embeds_only_that_file(tmp_path, monkeypatch):
    monkeypatch.setenv("AGILE_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "help", {f"{number}.txt": f"Room {number} is free." for number in range(120)})
    Documents(read_documents([tmp_path / "help"]), WordEmbedder()).candidates("room", 1)
    write(tmp_path / "help", {"new.txt": HOURS, "copy.txt": "Room 7 is free."})
    parsed, embedder, read = [], WordEmbedder(), formats.read
    monkeypatch.setattr(formats, "read", lambda file: parsed.append(file.name) or read(file))
    documents = Documents(read_documents([tmp_path / "help"]), embedder)
    ((passage, cosine),) = documents.candidates("Room 31 is free.", 1)
    assert (passage.place, cosine) == ("31.txt", pytest.approx(1))
    assert (parsed, embedder.embedded) == (["new.txt"], [HOURS])
    assert Passage("copy.txt", "", "Room 7 is free.") in documents.passages


@pytest.mark.parametrize("blocker", ["cache", "cache/passages.sqlite"])
def test_documents_are_read_though_the_cache_is_unusable(tmp_path, monkeypatch, blocker):
    monkeypatch.setenv("AGILE_CACHE", str(tmp_path / "cache"))
    write(tmp_path, {"a.txt": HOURS, blocker: "Not a database. " * 20})
    assert read_documents([tmp_path / "a.txt"]) == [Passage("a.txt", "", HOURS)]


def test_a_search_gives_the_nearest_passage_that_has_not_been_shown_from_any_file():
    passages = [Passage("a", "Hours", HOURS), Passage("a", "Returns", RETURNS), Passage("b", "Returns", RETURNS)]
    documents = Documents(passages, WordEmbedder())
    ((first, _),) = documents.candidates("must I keep a receipt", 1)
    ((second, _),) = documents.candidates("must I keep a receipt", 1, [first])
    assert (first.text, second.text, documents.candidates("receipt", 1, [first, second])) == (RETURNS, HOURS, [])


class SameVector(WordEmbedder):
    def embed(self, texts):
        return [[1.0, 0.0] for _ in texts]


def test_words_decide_between_candidates_whose_vectors_tie():
    texts = ["Gift cards never expire.", "We wrap gifts for 2 pounds.", "退货期限是三十天。", "?"]
    passages = [Passage("a.md", "", text) for text in texts]
    documents = Documents(passages, SameVector())
    assert documents.candidates("gift wrapping", 2) == [(passages[1], 1.0), (passages[0], 1.0)]
    assert documents.candidates("gift wrapping", 1, shown=[passages[1]]) == [(passages[0], 1.0)]
    assert documents.candidates("怎么退货" * 1000, 1) == [(passages[2], 1.0)]
    assert len(documents.candidates("", 9)) == 4
    assert Documents([], SameVector()).candidates("gift", 3) == []
    assert Documents(passages[3:], SameVector()).candidates("gift", 3) == [(passages[3], 1.0)]

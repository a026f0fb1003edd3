"""Searching a memory bank by words."""

import random
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from agents.memory.bank import MemoryBank
from agents.memory.entry import advice_entry


@pytest.fixture
def bank(tmp_path: Path) -> MemoryBank:
    return MemoryBank(tmp_path, Mock(spec=["name"]), scratch=True)  # It has nothing to embed with.


def teach(bank: MemoryBank, question: str, answer: str, scope: str = "shop") -> int:
    return bank.store_advice(scope, "task", question, answer, "person")


def found(bank: MemoryBank, text: str, count: int = 5) -> list[int]:
    return [entry.id for entry in bank.by_words(text, ["shop"], count)]


def test_one_rare_word_outweighs_many_common_ones(bank: MemoryBank) -> None:
    wanted = teach(bank, "Has 48213 left?", "Yes, on Monday.")
    for number in range(30):
        teach(bank, f"Where is my order {number}?", "On its way.")
    assert found(bank, "Where is my order #48213?")[0] == wanted
    assert len(found(bank, "Where is my order #48213?")) == 5


@pytest.mark.parametrize(
    "text",
    [
        "tromsø",
        "shipping",
        "boxes",
        "KX-200",
        "\uff2b\uff38",
        "我想知道北京的情况",
        'NEAR("Tromsø" AND *',
        "\0Tromsø\ud800",
    ],
)
def test_the_answer_is_searched_and_a_query_is_only_text(bank: MemoryBank, text: str) -> None:
    wanted = teach(bank, "Which places?", "We ship a box of KX200 to Tromsø, 也发往北京市。")
    teach(bank, "When do you open?", "At nine.")
    teach(bank, "Which places?", "We ship a box of KX200 to Tromsø, 也发往北京市。", scope="another shop")
    assert found(bank, text) == [wanted]


def test_a_text_that_shares_no_word_finds_nothing(bank: MemoryBank) -> None:
    teach(bank, "Where is order 100?", "On its way.")
    assert [found(bank, text) for text in ("", "*?", "10", "1000")] == [[]] * 4


def test_the_search_follows_every_change(bank: MemoryBank) -> None:
    id = bank.add_lesson("shop", "We ship to Oslo.")
    backup = bank.file.read_bytes()
    assert found(bank, "Oslo") == [id]
    with bank.entries.writing() as writer:
        writer.edit(id, "We ship to Bergen.")
    assert (found(bank, "Oslo"), found(bank, "Bergen")) == ([], [id])
    with bank.entries.writing() as writer:
        deleted = writer.delete(id)
    assert found(bank, "Bergen") == []
    with bank.entries.writing() as writer:
        writer.restore(deleted)
    assert found(bank, "Bergen") == [id]
    with bank.entries.writing() as writer:
        writer.set_state(id, "off")
    assert found(bank, "Bergen") == []
    bank.file.write_bytes(backup)
    assert found(bank, "Oslo") == [id]


def test_a_long_chinese_text_is_searched_quickly_among_10000_entries(bank: MemoryBank) -> None:
    chance = random.Random(0)

    def chinese(length: int) -> str:
        return "".join(chr(0x4E00 + int(chance.paretovariate(0.4)) % 3000) for _ in range(length))

    with bank.entries.writing() as writer:
        for _ in range(10_000):
            writer.insert(advice_entry("shop", chinese(12), chinese(20), "person"))
    wanted = teach(bank, "青花瓷茶壶套装还有货吗", "有")
    text = f"{chinese(2000)}青花瓷茶壶套装还有货吗{chinese(2000)}"
    assert wanted in found(bank, text)
    start = time.process_time()
    found(bank, text)
    assert time.process_time() - start < 0.1

"""The question worlds: their files, tools and scorers."""

import itertools
import json
import time
from random import Random

import pytest

from agents.errors import UserError
from agents.knowledge.products import ProductTable, quoted
from agents.worlds import task_source
from agents.worlds.questions.answers import Answer, chosen_letter, exact_match, f1, product_match, read_answer
from agents.worlds.questions.generator import categories
from agents.worlds.questions.lessons import keeps_the_fact
from agents.worlds.questions.plain_shop import WORDS

ROWS = {"A1": {"price": "9", "Frame Type": "Steel", "code": "007"}, "B2": {"price": "10.5", "code": "7"}}


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It is a|b. | 3 kg", Answer("3 kg", "It is a|b.")),
        ("No, it is wood", Answer("no", "No, it is wood")),
        ("No Country for Old Men", Answer("No Country for Old Men", "No Country for Old Men")),
        ("Try these | A1, B2", Answer(("A1", "B2"), "Try these")),
        ("x | ['A1', 'Z9']", Answer(("A1", "Z9"), "x")),
        ("x | []", Answer((), "x")),
        ("x | [white]", Answer("[white]", "x")),
    ],
)
def test_reading_an_answer(text, answer):
    assert read_answer(text, ROWS) == answer


@pytest.mark.parametrize(
    ("short", "gold", "right"),
    [
        (" Mixed  feedback", "mixed feedback", True),
        ("yes.", "yes", False),
        (("A",), ("A", "B"), True),
        (("A", "C"), ("A", "B"), False),
        ((), ("A",), False),
        ((), (), True),
        (("A",), (), False),
        ("", (), False),
    ],
)
def test_productqas_scorer(short, gold, right):
    assert product_match(short, gold) == right


def test_hotpotqas_scorer():
    assert exact_match("The  Beatles!", "beatles")
    assert not exact_match("Beatles band", "beatles")
    assert f1("the red red fox", "red dog") == pytest.approx(2 * (1 / 3 * 1 / 2) / (1 / 3 + 1 / 2))
    assert (f1("yes indeed", "yes"), f1("Yes.", "yes"), f1("", "x")) == (0, 1, 0)


def test_an_option_is_named_by_letter_or_text():
    choices = ("Aorta", "Liver", "A vein", "None")
    texts = ("b", "(B) Liver", "a vein", "Aorta", "Both")
    assert [chosen_letter(text, choices) for text in texts] == ["B", "B", "C", "A", None]


@pytest.mark.parametrize(
    ("sql", "result"),
    [
        ('SELECT product_id FROM `bikes` WHERE `Frame Type` = "steel" LIMIT 1;', "Found: A1"),
        ("SELECT asin, price FROM products WHERE price > 9.5", "Found: B2, 10.5"),
        ("SELECT code FROM products WHERE code = '007'", "Found: 007"),
        ("SELECT 1 FROM products WHERE price < 0", "Found nothing."),
        ("SELECT colour FROM products", "Error: no such column: colour"),
        ("SELECT 1 FROM products a, products b, products c, products d", f"Found: {'1; ' * 9}1 and more"),
    ],
)
def test_search_product(sql, result):
    assert ProductTable("bikes", ROWS).search(sql) == result


def test_names_and_values_stay_text_in_sql():
    odd = "a`); DROP TABLE products; --'"
    assert ProductTable(odd, {"1": {odd: odd}}).search(f"SELECT {quoted(odd)} FROM products") == f"Found: {odd}"


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM products",
        "SELECT 1; DROP TABLE products",
        "ATTACH '{file}' AS x",
        "VACUUM INTO '{file}'",
        "PRAGMA database_list",
        "SELECT load_extension('{file}')",
        "SELECT zeroblob(1000000000)",
        "SELECT random()",
        "SELECT '\0'",
        "",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n",
    ],
)
def test_sql_can_only_read_and_not_for_long(tmp_path, sql):
    table, started = ProductTable("bikes", ROWS), time.monotonic()
    assert table.search(sql.format(file=tmp_path / "out.db")).startswith("Error: ")
    assert time.monotonic() - started < 10
    assert (table.search("SELECT count(*) FROM products"), list(tmp_path.iterdir())) == ("Found: 2", [])


@pytest.mark.parametrize(
    ("lesson", "kept"),
    [
        ("For camping, power must be usb.", True),
        ("For camping, power must be mains.", False),
        ("For camping, power must be solar.", False),
        ("For sailing, power must be usb.", False),
        ("Camping takes usb.", True),
        ("Camping takes 2 usb fans.", False),
        ("Is it good for camping?", False),
        ("none", False),
    ],
)
def test_a_lesson_must_keep_the_fact_of_the_advice(lesson, kept):
    advice = "No, mains is useless out there, camping takes usb"
    assert keeps_the_fact(lesson, "Is this fan good for camping?", advice, {"power": "mains"}) == kept


def test_a_lesson_that_reverses_the_advice_or_has_no_subject_is_not_kept():
    question, advice = "Can cast iron go in the machine?", "No. It rusts, so it is not dishwasher safe."
    assert keeps_the_fact("Cast iron isn't dishwasher safe.", question, advice, {})
    assert not keeps_the_fact("Cast iron is dishwasher safe.", question, advice, {})
    assert not keeps_the_fact("It is not dishwasher safe.", question, advice, {})


def test_amounts_of_money_compare_as_numbers():
    prices = {"a": "$199.00", "b": "5,50 €", "c": "1,299", "d": "on request", "e": "1.500,25"}
    table = ProductTable("t", {id: {"price": price, "ASIN": f"B{id}"} for id, price in prices.items()})
    assert (
        table.search("SELECT asin, price FROM t WHERE price < 2000 ORDER BY price")
        == "Found: Bb, 5,50 €; Ba, $199.00; Bc, 1,299; Be, 1.500,25"
    )


def test_support_keeps_its_splits_apart():
    def topics(split):
        chosen = [WORDS.categories[name] for name in categories(split)]
        return {each.noun for each in chosen} | {use for each in chosen for use in each.uses}

    assert len(categories("test")) >= 3
    assert not topics("test") & (topics("train") | topics("valid"))


def test_support_is_repeatable_and_its_gold_answers_follow_from_its_table_and_rules():
    source = task_source("support")
    for name in itertools.islice(source.stream_names("valid"), 3):
        stream, rules = source.stream(name), {}
        assert task_source("support", None, {"length": "50"}).stream(name).questions == stream.questions[:50]
        for question in stream.questions:
            if question.sql:
                expected = f"Found: {'; '.join(question.short)}" if question.short else "Found nothing."
                assert stream.products.search(question.sql) == expected
            if lesson := question.knowledge.lesson:
                rule = lesson.partition(", ")[2]
                assert rules.setdefault(question.knowledge.needs, rule) == rule
                row = stream.products.rows[question.product]
                assert all(keeps_the_fact(lesson, question.text, each, row) for each in question.knowledge.advice)
        assert len(rules) == 6


@pytest.mark.parametrize(("world", "count"), [("productqa", 6813), ("hotpotqa", 198), ("medmcqa", 4183)])
def test_the_experts_advice_is_right_on_every_official_question_and_a_fixed_answer_is_not(question_files, world, count):
    source = task_source(world, question_files[world])
    games = list(map(source.open, source.task_ids("test")))
    assert len(games) == count
    assert all(game.copy().step(f"answer: {game.advising.advise('', Random(0))}").ending == "won" for game in games)
    assert sum(game.step("answer: yes").ending == "won" for game in games) < count / 2


def test_productqas_gold_sql_finds_its_gold_answers(question_files):
    source = task_source("productqa", question_files["productqa"] / "test" / "leggings")
    games = [game for game in map(source.open, source.task_ids("test")) if game.question.sql]
    right = 0
    for game in games:
        found = game.step(f"search: {game.question.sql}").observation
        right += (
            game.step(f"answer: [{found.removeprefix('Found: ') if found.startswith('Found: ') else ''}]").ending
            == "won"
        )
    assert right / len(games) > 0.97
    assert "&amp;" not in str(games[0].stream.products.rows)


def test_hotpotqas_search_shows_each_paragraph_once_and_five_at_most(question_files):
    game = task_source("hotpotqa", question_files["hotpotqa"]).open("dev/1")
    found = [game.step("search: VIVA Media AG").observation for _ in range(6)]
    assert found[0].startswith("Found: VIVA Media: ")
    assert (len(set(found)), found[5][:6], "search:" in game.admissible()) == (6, "Error:", False)
    assert game.step("answer: Gesellschaft").measures == {"f1": 0.4}
    assert game.advising.memory_plan is None


def test_medmcqas_hub_copy_gives_the_same_answers(question_files, tmp_path):
    rows = [json.loads(line) for line in (question_files["medmcqa"] / "dev.json").read_text().split("\n")[:40]]
    (tmp_path / "validation.jsonl").write_text("\n".join(json.dumps(row | {"cop": row["cop"] - 1}) for row in rows))
    official, copy = (task_source("medmcqa", data).stream("dev") for data in (question_files["medmcqa"], tmp_path))
    assert copy.questions == official.questions[:40]


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"question": "?"}', "line 1 is not in MedMCQA's layout"), ("{}\n{oops", "line 2, is not valid")],
)
def test_a_damaged_benchmark_file_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "dev.json").write_text(text)
    with pytest.raises(UserError, match=message):
        task_source("medmcqa", tmp_path).stream("dev")

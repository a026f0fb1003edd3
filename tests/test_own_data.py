"""A user's own products and questions, as people save them."""

import json

import openpyxl
import pytest

from agents.errors import UserError
from agents.knowledge.catalogue import read_products
from agents.worlds import task_source

PRODUCTS = [["SKU", " Name ", "Price"], ["007", "Café mug, tall", "9.5"], ["12", "Jug", ""]]
QUESTIONS = [
    ["Question", "Product ID", "Answer"],
    ["Is it tall?", "007", "Yes"],
    ["A jug?", "", "[12]"],
    ["Why?", "", ""],
]


def delimited(delimiter, encoding, before="", after=""):
    def write(file, rows):
        cells = [[cell.replace(".", ",") if delimiter == ";" else cell for cell in row] for row in rows]
        lines = [delimiter.join(f'"{cell}"' if delimiter in cell else cell for cell in row) for row in cells]
        file.write_bytes((before + "\r\n\r\n".join(lines) + after).encode(encoding))

    return write


def workbook(file, rows):
    book = openpyxl.Workbook()
    for row in [["Questions"], [], *rows]:
        book.active.append([{"007": 7, "12": 12, "9.5": 9.5, "": None}.get(cell, cell) for cell in row])
    for cell in (cell for row in book.active.iter_rows() for cell in row if cell.value == 7):
        cell.number_format = "000"
    book.save(file)


def json_lines(file, rows):
    file.write_text("".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:]))


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("csv", delimited(",", "utf-8-sig")),
        ("csv", delimited(";", "cp1252", "Our shop\r\n")),
        ("csv", delimited(",", "utf-8", "```csv\n", "\n```\n")),
        ("tsv", delimited("\t", "utf-16")),
        ("xlsx", workbook),
        ("jsonl", json_lines),
    ],
)
def test_every_format_gives_the_same_stream(tmp_path, suffix, write):
    (folder := tmp_path / "my café 家").mkdir()
    write(folder / f"products.{suffix}", PRODUCTS)
    write(folder / f"Questions.{suffix}", QUESTIONS)
    stream = task_source("own", tmp_path).stream("questions")
    assert stream.products.search("SELECT title, price + 0 FROM products") == "Found: Café mug, tall, 9.5; Jug, None"
    found = [(question.text, question.product, question.short) for question in stream.questions]
    assert found == [("Is it tall?", "007", "yes"), ("A jug?", "12", ("12",)), ("Why?", None, None)]


@pytest.mark.parametrize(
    ("price", "weight", "found"),
    [
        ("19,5", "1.200", "19.5, 1200"),
        ("19.5", "1.200", "19.5, 1.2"),
        ("1.299,00 €", "0,125", "1299, 0.125"),
        ("19,5", "1,200", "19.5, 1.2"),
        ("$19.50", "1,200", "19.5, 1200"),
    ],
)
def test_three_digits_are_read_as_the_other_numbers_are_written(tmp_path, price, weight, found):
    (file := tmp_path / "products.csv").write_text(f"id;price;weight\nA;{price};{weight}\nB;3;4", encoding="utf-8")
    assert read_products(file).search("SELECT price + 0, weight + 0 FROM products LIMIT 1") == f"Found: {found}"


def test_a_word_among_numbers_does_not_change_how_they_are_read(tmp_path):
    (file := tmp_path / "products.csv").write_text("id;price\nA;9,50\nB;1.200\nC;n.a.")
    assert read_products(file).search("SELECT price + 0 FROM products") == "Found: 9.5; 1200; None"


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [("9,50", "9.50", "950"), ("9,50", "9,50", "9"), ("2", "2", "1"), ("1,5", "1.5", "5"), ("[1, 5]", "5", "2")],
)
def test_a_gold_number_is_a_number_even_where_ids_are_numbers(tmp_path, gold, right, wrong):
    (tmp_path / "products.csv").write_text("id;price\n1;9,50\n2;3\n5;4")
    (tmp_path / "questions.csv").write_text(f"Questions;Answers\nHow many?;{gold}")
    source = task_source("own", tmp_path)
    endings = [source.open(next(source.task_ids("test"))).step(f"answer: {each}").ending for each in (right, wrong)]
    assert endings == ["won", "lost"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("questions.csv", "Questions\n\nQuestion\nIs it red?"), ("questions.json", '{\n  "question": "Is it red?"\n}')],
)
def test_a_list_of_one_column_or_one_object_is_read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [each.text for each in task_source("own", tmp_path).stream("questions").questions] == ["Is it red?"]


def test_three_digits_among_both_kinds_of_decimals_are_refused(tmp_path):
    (file := tmp_path / "products.csv").write_text("id;price;size;weight\nA;19,5;2.5;4\nB;3;4;1.200")
    with pytest.raises(UserError, match=r"line 3 has 1\.200 under weight.*price has decimal commas"):
        read_products(file)


@pytest.mark.parametrize(
    ("products", "questions", "message"),
    [
        ("id\n1\n1", "question\n?", "products.csv, line 3 repeats the product '1'"),
        ("id,name,price\n1,mug,9\nTotal,,9", "question\n?", "products.csv, line 3 looks like a row of totals"),
        ("```\nid\n1\n1\n```", "question\n?", "products.csv, line 4 repeats the product '1'"),
        ("name\nmug", "question\n?", "no header with a column named product_id"),
        ("id,size,Size\n1,2,3", "question\n?", "two columns named 'size'"),
        ("id\n1", "question,sku\n?,2", "questions.csv, line 2 names the product '2'"),
        ("id\n1", "question,answer\nRed, or blue?,red", "line 2, has a value in a column with no name"),
        ("id\n1", 'question,answer\n"Red?,no\nBlue?,no', "line 2, has a quotation mark"),
        ("id\n1", "question,answer\n,yes", "line 2 has no question"),
        ("id\n1", "question\n", "has no rows"),
        ("id\n1", "question,Anwser\n?,yes", "line 2 has a column 'Anwser'"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_cause(tmp_path, products, questions, message):
    (tmp_path / "products.csv").write_text(products)
    (tmp_path / "questions.csv").write_text(questions)
    with pytest.raises(UserError, match=message):
        task_source("own", tmp_path)


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    (tmp_path / "questions.xlsx").write_text("question\n?")
    with pytest.raises(UserError, match="as an xlsx workbook"):
        task_source("own", tmp_path)


def test_what_a_person_wrote_is_not_reworded(tmp_path):
    rows = [['"Pro" or basic?', "No-frost"], ["Which?", "No. 4"], ["Ports?", "HDMI | USB"], ['12" or 14"?', "8,10"]]
    (tmp_path / "questions.tsv").write_text("\n".join(map("\t".join, [["question", "answer"], *rows])))
    assert [[each.text, each.short] for each in task_source("own", tmp_path).stream("questions").questions] == rows

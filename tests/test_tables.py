"""Tables as other people's tools save them, and the amounts in them."""

import datetime
import json
from decimal import Decimal
from random import Random

import openpyxl
import pyarrow.parquet
import pytest

from agents.amounts import read_amount
from agents.errors import UserError
from agents.knowledge.catalogue import read_products
from agents.knowledge.products import ProductTable
from agents.tables.cell_formats import displayed
from agents.worlds import task_source
from playground.workspace.datasets import Datasets


def saved(file, text, encoding="utf-8"):
    file.write_bytes(text.encode(encoding))
    return file


def workbook(file, merge=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for cells in merge:
        sheet.merge_cells(cells)
    book.save(file)
    return file


def questions(file, **where):
    return task_source("own", file, {key: str(value) for key, value in where.items()}).stream("questions").questions


def ids(table, condition):
    return table.search(f"SELECT product_id FROM products {condition}").removeprefix("Found: ")


@pytest.mark.parametrize(
    ("text", "number", "unit"),
    [
        ("¥3,980", "3980", "¥"),
        ("9.50 USD", "9.5", "$"),
        ("1.299,00 €", "1299", "€"),
        ("US $9.50/kg", "9.5", "$"),
        ("from £9.50 + VAT", "9.5", "£"),
        ("$1.2k", "1200", "$"),
        ("CHF 9.–", "9", "chf"),
        ("09.50", "9.5", ""),
        ("CHF 1'250.50", "1250.5", "chf"),
        ("₹1,29,999", "129999", "₹"),
        ("1\xa0200,5 zł", "1200.5", "zł"),
        ("($20.00)", "-20", "$"),
        ("49,- kr", "49", "kr"),
        (".5kg", "0.5", "kg"),
        ("0,125", "0.125", ""),
        ("2 lbs", "2", "lb"),
    ],
)
def test_an_amount_is_read_with_its_unit(text, number, unit):
    assert (read_amount(text).number, read_amount(text).unit) == (Decimal(number), unit)


@pytest.mark.parametrize(
    "text", ["007", "8,9,10", "10-20", "2024-03-04", "call us", "A1", "2XL", "$5 to $9", "1234567890123456", "1.2.3"]
)
def test_codes_lists_and_words_are_no_amounts(text):
    assert read_amount(text) is None


def test_cells_are_shown_as_written_and_a_list_does_not_set_the_decimal_mark(tmp_path):
    table = read_products(saved(tmp_path / "p.csv", 'sku,sizes,weight\nA,"6,7",1.750\nB,"9,10",2.250'))
    assert table.describe("A") == "sizes: 6,7; weight: 1.750"
    assert table.search("SELECT sizes, weight FROM products WHERE weight < 2") == "Found: 6,7, 1.750"


@pytest.mark.parametrize(
    ("text", "condition", "found"),
    [
        ("id;price\nA;2.450\nB;80", "WHERE price > 2000", "A"),
        ("id;price\nA;2,450\nB;80", "WHERE price > 2000", "A"),
        ("id;weight\nA;1,750\nB;3,250", "WHERE weight BETWEEN 1.7 AND 1.8", "A"),
        ('id,price,stock\nA,"9,50",1.200\nB,3,4', "WHERE stock = 1200", "A"),
        ('id,price\nA,"¥2,980"\nB,¥700', "WHERE price < 1000", "B"),
        ("id,price\nA,140 EUR\nB,8.25 EUR", "WHERE products.price < '100'", "B"),
        ("id,price\nA,on request\nB,5\nC,800", "WHERE price > 500", "C"),
        ("id,price\nA,on request\nB,5\nC,800", "WHERE price < 500", "B"),
        ("id,price\nA,on request\nB,5\nC,800", "WHERE NOT price = 5", "A; C"),
        ("id,price\nA,on request\nB,5\nC,800", "WHERE price = 'On request'", "A"),
        ("id,price\nA,on request\nB,90\nC,800\nD,", "ORDER BY price DESC LIMIT 2", "C; B"),
        ("id,price\nA,on request\nB,90\nC,800\nD,", "ORDER BY price LIMIT 2", "B; C"),
        ("id,price\nA,$90\nB,$800\nC,$100", "WHERE price = (SELECT max(price) FROM products)", "B"),
        ("id,price\nA,$90\nB,$800\nC,$100", "WHERE price < (SELECT price FROM products WHERE asin = 'C')", "A"),
        ("id,price\nA,$90\nB,$800", "WHERE price * 2 IN (180, 7) AND price LIKE '$%'", "A"),
        ("id,price\nA,1.299 €\nB,80 €", "WHERE price > 1000", "A"),
        ("id,price\nA,$0.125\nB,$1.250\nC,$9", "WHERE price < 5", "A; B"),
        ("id,price\nA,99p\nB,£5", "WHERE price < 1e0", "A"),
        ("id,sale,price\nA,,9.50\nB,80,120\nC,,900", "WHERE coalesce(sale, price) < 100", "A; B"),
        ("id,sale,price\nA,,900\nB,80,120\nC,,9.50", "ORDER BY CASE WHEN sale > 0 THEN sale ELSE price END", "C; B; A"),
        ("id,stock\nA,5\nB,\nC,30", "WHERE ifnull(stock, 0) > 20", "C"),
        ('id,price\nA,"$1,299.00"\nB,$5', "WHERE CAST(replace(price, '$', '') AS REAL) < 100", "B"),
        ("id,brand\nA,Zeta\nB,3M\nC,Acme\nD,47 Brand\nE,Bosch", "ORDER BY brand", "B; D; C; E; A"),
        ("id,weight\nA,2 kg\nB,650 g", "ORDER BY weight", "B; A"),
        ("id,weight\nA,2 kg\nB,650 g", 'WHERE weight < "1 kg"', "B"),
        (
            "id,weight\nA,2 kg\nB,650 g",
            "WHERE weight < 5",
            "Error: weight is in g and kg. Write the unit, as in '5 g'.",
        ),
        (
            "id,term\nA,1 year\nB,6 months",
            "ORDER BY term",
            "Error: term has several units (month, year), so it cannot be compared.",
        ),
        ("Our shop, spring\nid;price, EUR;size, cm\nA;1,5;2,5\nB;3;4", "WHERE `price, EUR` < 2", "A"),
        ("| id | price |\n|---|---|\n| A | 5 |\n| B | 50 |", "WHERE price > 9", "B"),
    ],
)
def test_sql_compares_amounts_as_numbers(tmp_path, text, condition, found):
    assert ids(read_products(saved(tmp_path / "p.csv", text)), condition) == found


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT asin, price AS p FROM t ORDER BY 2",
        "SELECT asin, price AS p FROM t ORDER BY p",
        "SELECT * FROM t ORDER BY 3",
        "SELECT asin, ifnull(price, 0) AS p FROM t ORDER BY p",
        "WITH named(id, cost) AS (SELECT asin, price FROM t) SELECT id FROM named ORDER BY cost",
    ],
)
def test_an_order_by_position_or_alias_is_numeric(sql):
    assert ProductTable("t", {"A": {"price": "$100"}, "B": {"price": "$9"}}).search(sql).startswith("Found: B")


def test_building_a_table_is_not_counted_against_its_first_search(monkeypatch):
    monkeypatch.setattr("agents.knowledge.products.MAX_SECONDS", 0.1)
    table = ProductTable("t", {f"P{n}": {"price": f"${n}.50", "a": "x", "b": "y"} for n in range(100_000)})
    assert ids(table, "WHERE price > 999 LIMIT 1") == "P999"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("返品はできますか", "shift_jis"),
        ("Czy krzesło jest z dębu?", "cp1250"),
        ("Сколько стоит доставка?", "cp1251"),
        ("£9", "cp1252"),
        ("Piñata", "cp1252"),
    ],
)
def test_a_legacy_encoding_is_read(tmp_path, text, encoding):
    assert questions(saved(tmp_path / "q.csv", f"question;answer\r\n{text};1\r\n", encoding))[0].text == text


@pytest.mark.parametrize(
    ("titles", "price", "encoding"),
    [(["Lamp", "Rug", "Oak stool"], "£19.50", "cp1252"), (["Židle", "Stůl", "Skříň", "Křeslo"], "19.50", "cp1250")],
)
def test_a_price_list_with_few_words_keeps_its_letters_and_its_currency(tmp_path, titles, price, encoding):
    text = "sku,name,price\r\n" + "".join(f"A{n},{title},{price}\r\n" for n, title in enumerate(titles))
    found = read_products(saved(tmp_path / "p.csv", text, encoding)).rows
    assert list(found.values()) == [{"title": title, "price": price} for title in titles]


def test_a_workbook_is_read_as_it_looks(tmp_path):
    rows = [
        ["Catalogue"],
        ["sku", "title", "room", "price", None, None],
        ["Indoors"],
        ["A", "Rug", "Hall", 12, None, "Checked in May"],
        ["B", "Mat", None, 4.5],
        [],
        ["All prices include tax"],
    ]
    old = [["sku", "price"], ["A", 1]]
    file = workbook(tmp_path / "p.xlsx", ("A1:D1", "A3:D3", "C4:C5"), ["Old"], Old=old, Now=rows)
    assert read_products(file).rows == {
        "A": {"title": "Rug", "room": "Hall", "price": "12"},
        "B": {"title": "Mat", "room": "Hall", "price": "4.5"},
    }


def test_one_workbook_holds_products_and_then_questions_that_name_them_by_title(tmp_path):
    asked = [
        ["Product", "Question", "Answered"],
        ["oak stool", "Heavy?", "yes"],
        [None, "Tall?", "no"],
        [],
        ["* From May"],
    ]
    file = workbook(tmp_path / "b.xlsx", ["A2:A3"], Stock=[["sku", "name"], ["S1", "Oak Stool"]], Asked=asked)
    found = [(each.text, each.product, each.short) for each in questions(file, products=file)]
    assert found == [("Heavy?", "S1", None), ("Tall?", "S1", None)]


def test_titles_serve_where_there_are_no_ids(tmp_path):
    asked = saved(tmp_path / "q.csv", "Product,Question\nOak Stool,Heavy?")
    assert task_source("own", asked).open("questions/1").opening.startswith("Product: Oak Stool\nQuestion: Heavy?")
    stock = saved(tmp_path / "p.csv", "Product,Price\nOak Stool,40\nPine Bench,")
    assert (questions(asked, products=stock)[0].product, len(read_products(stock).rows)) == ("Oak Stool", 2)
    with pytest.raises(UserError, match="could be A or B"):
        questions(asked, products=saved(stock, "sku,title\nA,Oak Stool\nB,Oak Stool"))


def test_sheets_of_products_add_up_unless_they_disagree(tmp_path):
    first, suppliers = [["id", "price"], ["A", 1]], [["id", "name"], [7, "Acme"]]
    second = [["id", "price", "stock"], ["A", 1, 7], ["B", 2, 2]]
    found = read_products(workbook(tmp_path / "p.xlsx", One=first, Two=second, Suppliers=suppliers)).rows
    assert found == {"A": {"price": "1", "stock": "7"}, "B": {"price": "2", "stock": "2"}}
    with pytest.raises(UserError, match=r"sheet Two, line 2 repeats the product 'A', which .*sheet One"):
        read_products(workbook(tmp_path / "p.xlsx", One=first, Two=[["id", "price"], ["A", 2]]))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("sku,title,price\nKitchen,,\nA1,Pan,5\n,,\n,Prices include VAT,", ["A1"]),
        ("Product,price\nStool,5\nOak dining table with leaf,", ["Stool", "Oak dining table with leaf"]),
        ("sku,title,handle\nA1,Pan,wood\nA2,,wood", ["A1", "A2"]),
        ("productId,price\nA1,5", ["A1"]),
    ],
)
def test_notes_are_told_from_products(tmp_path, text, found):
    assert list(read_products(saved(tmp_path / "p.csv", text)).rows) == found


def test_a_list_with_bullets_has_no_footnotes(tmp_path):
    assert len(questions(saved(tmp_path / "q.csv", "question\nPrice\n\n* Delivery time\nNote: size"))) == 3


def test_a_nul_in_a_cell_does_not_stop_the_sniffer(tmp_path):
    assert [each.short for each in questions(saved(tmp_path / "q.csv", "question,answer\nRed\0?,no\nBlue?,yes"))] == [
        "no",
        "yes",
    ]


def test_a_whole_column_with_no_name_is_not_taken_for_a_note(tmp_path):
    with pytest.raises(UserError, match="values in column 2, from line 2, but no name"):
        questions(saved(tmp_path / "q.csv", "question,\nRed?,no\nBlue?,yes"))


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (0.8, "0%", "80%"),
        (0.125, "0.0%", "12.5%"),
        (7.5, '"$"0.00', "$7.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (-3, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(3.00)"),
        (-3, "0.0;[Red]0.0", "-3.0"),
        (2, '0.0 "kg"', "2.0 kg"),
        (2.5, "0", "3"),
        (25000, '#,##0,"k"', "25k"),
        (5550100, "000\\-0000", "555-0100"),
        (1234.5, "#\\ ##0.00", "1 234.50"),
        (19.9, "#\\ ##0.00", "19.90"),
        (-1234567.891, '#\\ ##0.00\\ "€"', "-1 234 567.89 €"),
        (999.999, "# ##0.00", "1 000.00"),
        (19.9, '"CHF "#\\\'##0.00', "CHF 19.90"),
        (1234.5, "#\\.##0", "1,235"),
        (1234567.5, "##\\,##\\,##0.00", "12,34,567.50"),
        (7.5, "##\\,##\\,##0.00", "7.50"),
        (1234, "000\\ 000", "001 234"),
        (1.23456, "0.000\\ 00", "1.23456"),
        (19.9, '"$".00', "$19.90"),
        (1500000, '0.0,,"M"', "1.5M"),
        (0.1 + 0.2, "General", "0.3"),
        (0.5, "# ?/?", "0.5"),
        (datetime.datetime(2025, 3, 4), "d mmm yyyy", "4 Mar 2025"),
        (datetime.datetime(2025, 3, 4), "dd/mm/yyyy", "04/03/2025"),
        (datetime.datetime(2025, 3, 4), "mm-dd-yy", "2025-03-04"),
        (datetime.time(17, 5), "h:mm AM/PM", "5:05 PM"),
    ],
)
def test_a_cell_is_read_as_its_format_shows_it(value, form, shown):
    assert displayed(value, form) == shown


def test_a_shopify_export_has_a_product_for_each_handle_and_each_variant_can_be_found(tmp_path):
    text = """Handle,Title,Body (HTML),Option1 Name,Option1 Value,Variant SKU,Variant Price,Image Src
jug,Clay Jug,<p>Thrown&nbsp;by <b>hand</b>.</p><p>Glazed.</p>,Size,Half,J-1,12.00,
jug,,,,Full,J-2,21.00,
jug,,,,,,,side.jpg
cup,Cup,,Title,Default Title,,6.00,"""
    table = read_products(saved(tmp_path / "p.csv", text))
    assert table.describe("cup") == "Cup; Variant Price: 6.00"
    jug = table.rows["jug"]
    assert (jug["Body (HTML)"], jug["Size"], jug["Variant Price"]) == (
        "Thrown by hand. Glazed.",
        "Half / Full",
        "12.00 / 21.00",
    )
    assert [ids(table, f"WHERE `Variant Price` > {least}") for least in (20, 10, 1)] == ["jug", "jug", "jug; cup"]
    assert table.named("j-2") == ["jug"]


def test_a_woocommerce_export_goes_by_id_where_a_sku_is_missing(tmp_path):
    text = "ID,SKU,Name,Description,Attribute 1 name,Attribute 1 value(s)\n"
    text += "7,cap,Cap,<p>Wool</p>\\n<p>Warm</p>,,\n8,,Hat,,Fit,Wide"
    assert read_products(saved(tmp_path / "p.csv", text, "utf-8-sig")).rows == {
        "7": {"title": "Cap", "SKU": "cap", "Description": "Wool Warm"},
        "8": {"title": "Hat", "Fit": "Wide"},
    }


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("Yes we do.", "yes", "no"),
        ("No it is oak", "It is oak. | No", "yes"),
        ("No frost", "no frost", "no"),
        ("Green.", "green", "grey"),
        ("$14.00", "14", "1400"),
        ("1.5 kg", "1500 g", "1.5 g"),
        ("007", "007", "7"),
        ("TRUE", "yes", "no"),
        ("2XL", "**2xl**", "2"),
        ("HDMI | USB", "Two ports. | hdmi | usb", "USB"),
        ("Print the label.\nPost the parcel.", "Print the label. Post the parcel", "Print the label."),
    ],
)
def test_a_gold_answer_as_typed_is_won_by_the_expert_and_by_its_plain_form(tmp_path, gold, right, wrong):
    game = task_source("own", saved(tmp_path / "q.csv", f'question,answer\nWell?,"{gold}"')).open("questions/1")
    advice = game.advising.advise("", Random(0))
    endings = [game.copy().step(f"answer: {each}").ending for each in (advice, " ".join(gold.split()), right, wrong)]
    assert (endings, "\n" in advice) == (["won", "won", "won", "lost"], False)


def test_a_fact_whose_gold_is_a_product_id_is_won(tmp_path):
    (folder := tmp_path / "train" / "litter").mkdir(parents=True)
    record = {"id": 1, "asin": "B01", "question": "ASIN?", "long_answer": "", "short_answer": "B01", "type": "fact_qa"}
    for name, value in (("qa.jsonl", record), ("metadata.json", {"B01": {"title": "Clay"}}), ("schema.json", {})):
        saved(folder / name, json.dumps(value))
    assert task_source("productqa", tmp_path).open("train/litter/1").step("answer: It is. | B01").ending == "won"


OPTIONS = {"opa": "w", "opb": "x", "opc": "y", "opd": "z"}
HUB_MEDMCQA = [{"id": "m", "question": "?", **OPTIONS, "cop": cop} for cop in (1, 3)]
HUB_HOTPOT = [{"id": "h", "question": "?", "answer": "Ely", "context": {"title": ["T"], "sentences": [["A.", " B."]]}}]


def test_a_slice_of_medmcqa_is_never_shifted(tmp_path):
    def golds(records, **where):
        file = saved(tmp_path / "slice.jsonl", "\n".join(map(json.dumps, records)))
        return [each.short for each in task_source("medmcqa", file, where).stream("dev").questions]

    with pytest.raises(UserError, match="cop_from=0 or cop_from=1"):
        golds(HUB_MEDMCQA)
    assert golds(HUB_MEDMCQA, cop_from="0") == ["B", "D"]
    assert golds([{"question": "?", "exp": None, "cop": 1, **OPTIONS}]) == ["A"]


@pytest.mark.parametrize(("world", "records", "gold"), [("medmcqa", HUB_MEDMCQA, "B"), ("hotpotqa", HUB_HOTPOT, "Ely")])
def test_the_hubs_parquet_files_open(tmp_path, world, records, gold):
    (folder := tmp_path / "hub" / "data").mkdir(parents=True)
    for name in ("validation-00000-of-00001", "test-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / f"{name}.parquet")
    for data in (folder.parent, Datasets(tmp_path / "data").add(world, folder.parent, lambda _: None)):
        source = task_source(world, data)
        assert (source.size("dev"), source.size("train")) == (len(records), 2 * len(records))
        assert source.open("dev/1").step(f"answer: {gold}").ending == "won"
    assert source.open("dev/1").question.paragraphs == (() if world == "medmcqa" else (("T", "A. B."),))


def test_prices_with_spaces_between_thousands_keep_their_decimals_and_compare(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["sku", "price"])
    for row, (sku, price) in enumerate({"cup": 19.9, "sofa": 1234.5, "house": 1234567.25}.items(), 2):
        book.active.append([sku, price])
        book.active.cell(row, 2).number_format = "#\\ ##0.00"
    book.save(tmp_path / "p.xlsx")
    table = read_products(tmp_path / "p.xlsx")
    assert [row["price"] for row in table.rows.values()] == ["19.90", "1 234.50", "1 234 567.25"]
    assert (ids(table, "WHERE price < 20"), ids(table, "WHERE price > 1234.5")) == ("cup", "house")

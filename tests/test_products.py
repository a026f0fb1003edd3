"""Facts and searches on tables that shops bring: exports of Shopify and WooCommerce, and an owner's own sheet."""

import pytest

from agents.knowledge.catalogue import read_products
from agents.knowledge.cells import check_row
from agents.knowledge.columns import in_stock
from agents.knowledge.products import rows_of
from agents.knowledge.statements import Listing
from agents.knowledge.wishes import propose_search

SHOPIFY = """Handle,Title,Vendor,Published,Option1 Name,Option1 Value,Option2 Name,Option2 Value,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Variant Compare At Price,\
Variant Requires Shipping,Cost per item
tee,Organic Cotton Tee,Northfold,true,Size,S,Color,Blue,shopify,4,deny,18.00,24.00,true,6.00
tee,,,,,M,,Blue,shopify,0,deny,18.00,,true,6.00
tee,,,,,L,,Red,shopify,7,deny,21.00,,true,6.00
folding,Folding Chair,Arden,true,Title,Default Title,,,shopify,0,deny,19.50,,true,8.00
oak,Oak Dining Chair,Arden,true,Title,Default Title,,,shopify,3,deny,89.00,120.00,true,40.00
lamp,Table Lamp,Orlo,true,Title,Default Title,,,shopify,12,deny,15.00,,true,5.00
table,Side Table,Orlo,true,Title,Default Title,,,,0,deny,45.00,,true,20.00
stool,Old Stool,Orlo,false,Title,Default Title,,,shopify,2,deny,5.00,,true,1.00"""
WOOCOMMERCE = """ID,Type,SKU,Name,Published,In stock?,Sale price,Regular price,Parent,\
Attribute 1 name,Attribute 1 value(s)
1,variable,hoodie,Hoodie,1,1,,,,Color,"Green, Black"
2,variation,hoodie-g,Hoodie - Green,1,1,35,45,hoodie,Color,Green
3,variation,hoodie-b,Hoodie - Black,1,0,,45,id:1,Color,Black
4,simple,belt,Belt,1,1,,40,,,
5,simple,cap,Cap,1,1,9,50,,,"""
SHEET = """sku,name,cost,price,dishwasher_safe,availability
A1,Stoneware Mug,2,£8,no,Sold out
A2,Enamel Mug,3,£11,yes,In stock
A3,Teapot,9,£30,yes,due in March"""


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, read = tmp_path_factory.mktemp("products"), {}
    for name, text in {"shopify": SHOPIFY, "woo": WOOCOMMERCE, "sheet": SHEET}.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
        read[name] = read_products(folder / f"{name}.csv")
    return read


def stated(table, product, question=""):
    return [statement.text for statement in Listing(table, product, question).statements()]


def test_an_export_keeps_only_published_products_and_facts_for_customers(tables):
    table = tables["shopify"]
    assert "stool" not in table.rows
    assert table.describe("lamp") == "Table Lamp; Vendor: Orlo; Variant Inventory Qty: 12; Variant Price: 15.00"
    assert "Variant Inventory Qty" not in table.rows["table"]  # Shopify does not track its stock.


def test_woocommerce_variations_are_variants_of_their_parent(tables):
    table = tables["woo"]
    assert list(table.rows) == ["hoodie", "belt", "cap"]
    assert table.named("hoodie-b") == ["hoodie"]
    assert stated(table, "hoodie")[:2] == [
        "The price of Hoodie is 35, reduced from 45 (Green) and 45 (Black).",
        "Hoodie is in stock (Green) and out of stock (Black).",
    ]


def test_a_statement_is_about_the_variant_that_is_named(tables):
    assert stated(tables["shopify"], "tee", "I'm after the large one")[:2] == [
        "The price of Organic Cotton Tee is 21.00 (L / Red).",
        "Organic Cotton Tee is in stock, with 7 left (L / Red).",
    ]


def test_an_owners_cost_is_not_stated_and_an_unknown_status_is_quoted(tables):
    assert stated(tables["sheet"], "A3") == [
        "The price of Teapot is £30.",
        "Teapot is listed as due in March.",
        "Teapot is dishwasher safe.",
    ]


@pytest.mark.parametrize(
    ("column", "value", "state"),
    [
        ("qty", "3", True),
        ("qty", "-1", False),
        ("In stock?", "N", False),
        ("status", "outofstock", False),
        ("Sold out", "yes", False),
        ("availability", "2 weeks", None),
    ],
)
def test_stock_is_read_from_a_quantity_a_verdict_or_a_status(column, value, state):
    assert in_stock(column, value) is state


@pytest.mark.parametrize(
    ("text", "product"),
    [
        ("is the folding chiar in stock", "folding"),
        ("how much is the dining chair", "oak"),
        ("how much is the lamp", "lamp"),
        ("how much is the chair", None),
        ("is the oak lamp in stock", None),
        ("is your packaging organic", None),
    ],
)
def test_a_product_is_named_in_spite_of_a_slip_or_by_part_of_its_title(tables, text, product):
    assert tables["shopify"].mentioned_in(text) == product


@pytest.mark.model
@pytest.mark.parametrize(
    ("table", "product", "question", "statement", "yes"),
    [
        ("shopify", "folding", "Is it out of stock?", "Folding Chair is out of stock.", True),
        ("shopify", "folding", "Is it in stock?", "Folding Chair is out of stock.", False),
        ("shopify", "folding", "Isn't it in stock?", "Folding Chair is out of stock.", None),
        ("shopify", "tee", "Is the medium sold out?", "Organic Cotton Tee is out of stock (M / Blue).", True),
        ("shopify", "oak", "How much is it?", "The price of Oak Dining Chair is 89.00, reduced from 120.00.", None),
        ("shopify", "lamp", "Is it on sale?", "The price of Table Lamp is 15.00.", None),
        ("shopify", "tee", "How much is it in red?", "The price of Organic Cotton Tee is 21.00 (L / Red).", None),
        ("woo", "hoodie", "Is it in stock?", "Hoodie is in stock (Green) and out of stock (Black).", None),
        ("sheet", "A1", "can this go in the dishwasher?", "Stoneware Mug is not dishwasher safe.", False),
    ],
)
def test_a_fact_answers_the_question(tables, table, product, question, statement, yes):
    fact = check_row(tables[table], product, question)
    assert fact.statement == statement and fact.match > 0.7
    assert fact.yes is None if yes is None else abs(fact.yes - yes) < 0.2


@pytest.mark.model
def test_a_size_that_narrows_a_question_is_not_taken_for_its_answer(tables):
    assert check_row(tables["shopify"], "tee", "How much is the cotton tee in large?").value == "21.00"


@pytest.mark.model
@pytest.mark.parametrize("question", ["Is shipping free?", "How much is delivery?", "Is it waterproof?"])
def test_a_row_does_not_answer_what_it_has_no_column_for(tables, question):
    assert check_row(tables["shopify"], "oak", question).match < 0.4


@pytest.mark.model
@pytest.mark.parametrize(
    ("table", "question", "found"),
    [
        ("shopify", "do you have a chiar under £20?", ["folding"]),
        ("shopify", "any chiars under £20?", ["folding"]),
        ("shopify", "what's the cheapest chair in stock?", ["oak"]),
        ("shopify", "show me your tables", ["table"]),
        ("shopify", "anything between 16 and 20?", ["tee", "folding"]),
        ("shopify", "any red tees under 20?", []),
        ("shopify", "any chairs on sale?", ["oak"]),
        ("woo", "what's the cheapest thing you sell?", ["cap"]),
        ("sheet", "any mugs that aren't sold out?", ["A2"]),
        ("sheet", "I need a mug that is not dishwasher safe", ["A1"]),
    ],
)
def test_a_search_finds_what_was_wished_for(tables, table, question, found):
    search = propose_search(tables[table], question)
    assert tables[table].ids_in(rows_of(tables[table].search(search.sql))) == found
    assert search.match > 0.7


@pytest.mark.model
def test_a_search_is_put_in_words(tables):
    assert propose_search(tables["shopify"], "dining chairs in stock under £90").words == (
        "dining chairs, in stock, price under £90"
    )


@pytest.mark.model
@pytest.mark.parametrize(
    "question", ["do you have a wardrobe under £50?", "any chairs with armrests?", "Is delivery free over £40?"]
)
def test_a_wish_that_the_table_cannot_meet_is_not_dropped(tables, question):
    search = propose_search(tables["shopify"], question)
    assert search is None or search.match < 0.5

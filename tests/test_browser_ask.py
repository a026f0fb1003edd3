"""The Ask tab in Chromium, with the starter for questions."""

import pytest
from playwright.sync_api import expect

from playground.workspace import Workspace
from tests.browsing import App, button, choose, submit, visit

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app"))
    yield app
    app.kill()


def last(page):
    return page.locator("#chat .said:not(.customer)").last


def ask(page, question):
    said = page.locator("#chat .follow-up").count()
    submit(page, "Question", question)
    expect(page.locator("#chat .follow-up")).to_have_count(said + 1)
    return last(page)


def upload(page, label, file, text):
    file.write_text(text)
    with page.expect_file_chooser() as chooser:
        button(page, label).click()
    chooser.value.set_files(file)
    expect(page.locator("#knowledge")).to_contain_text(file.name)


def test_it_asks_is_taught_and_corrected_and_answers_from_files(open_page, tmp_path):
    visit(page := open_page(), "ask")
    expect(ask(page, "Do you have a car park?")).to_contain_text("I do not know this yet")
    submit(page, "Your answer to", "Yes, <b>behind</b> the shop.")
    expect(last(page)).to_contain_text("remembered word for word")
    expect(ask(page, "is there a car park").locator(".reply")).to_have_text("Yes, <b>behind</b> the shop.")
    expect(last(page)).to_contain_text("From your advice of")
    last(page).get_by_role("button", name="Correct it").click()
    submit(page, "The right answer to", "Yes, in front of the shop.")
    expect(last(page)).to_contain_text("It holds from now on")

    page.reload()
    expect(page.locator("#chat .follow-up")).to_have_count(2)
    expect(ask(page, "is there a car park").locator(".reply")).to_have_text("Yes, in front of the shop.")

    upload(page, "Add documents or an FAQ", tmp_path / "rules.md", "# Gift wrapping\nWe wrap any gift for 2 euros.\n")
    expect(ask(page, "How much is gift wrapping?")).to_contain_text("From rules.md, Gift wrapping")
    upload(page, "Add a product table", tmp_path / "stock.csv", "sku,name,price\nB7,Camp Chair,$19.90\nB8,Stool,$45\n")
    choose(page, "About", "Camp Chair (B7)")
    expect(ask(page, "What does it cost?").locator(".reply")).to_have_text("The price of Camp Chair is $19.90.")

    page.get_by_role("button", name="Train it").click()
    button(page, "Train on what I have taught").click()
    expect(page.locator(".toast-body")).to_contain_text("Training needs 30")


def test_switch_on_does_what_it_says_even_if_the_page_is_out_of_date(open_page, app):
    bank = Workspace(app.home).bank("switches")
    old = bank.store_advice("shop", "task", "Open late?", "Until 7.", "person")
    bank.store_advice("shop", "task", "Open late?", "Until 8.", "person")
    visit(page := open_page(), "memory")
    choose(page, "Bank", "switches")
    page.locator(".bank tr", has_text="Until 7.").click()
    expect(button(page, "Switch on")).to_be_visible()
    with bank.entries.writing() as writer:
        writer.set_state(old, "on")
    button(page, "Switch on").click()
    expect(page.locator(".bank tr[data-pick] td:last-child")).to_have_text(["replaced", "on"])

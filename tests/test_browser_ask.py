"""The Ask tab in Chromium, with the starter for questions."""

import re
import socket

import pytest
from playwright.sync_api import expect

from playground.workspace import Workspace
from tests.browsing import App, button, choose, field, submit, turn, unfold, upload, visit

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app"))
    yield app
    app.kill()


def last(page):
    return page.locator("#chat .said:not(.customer)").last


def submit_question(page, question):
    page.locator("#question input").first.fill(question)
    page.keyboard.press("Enter")


def ask(page, question):
    said = page.locator("#chat .follow-up").count()
    submit_question(page, question)
    expect(page.locator("#chat .follow-up")).to_have_count(said + 1)
    expect(page.locator("#busy")).to_be_hidden()
    return last(page)


def test_it_asks_is_taught_and_corrected_and_answers_from_files(open_page, tmp_path):
    visit(page := open_page(), "ask")
    expect(ask(page, "Do you have a car park?")).to_contain_text("I do not know this yet")
    submit(page, "Your answer", "Yes, <b>behind</b> the shop.")
    expect(last(page)).to_contain_text("remembered word for word")
    expect(ask(page, "is there a car park").locator(".reply")).to_have_text("Yes, <b>behind</b> the shop.")
    expect(last(page)).to_contain_text("From advice of")
    last(page).get_by_role("button", name="Correct it").click()
    submit(page, "The right answer to", "Yes, in front of the shop.")
    expect(last(page)).to_contain_text("It holds from now on")

    page.reload()
    expect(page.locator("#chat .follow-up")).to_have_count(2)
    expect(ask(page, "is there a car park").locator(".reply")).to_have_text("Yes, in front of the shop.")

    button(last(page), "Mark right").click()
    expect(last(page).locator(".is-won")).to_have_text("Right")

    upload(page, "Add documents or an FAQ", tmp_path / "rules.md", "# Gift wrapping\nWe wrap any gift for 2 euros.\n")
    expect(ask(page, "How much is gift wrapping?")).to_contain_text("From rules.md, Gift wrapping")
    upload(page, "Add a product table", tmp_path / "stock.csv", "sku,name,price\nB7,Camp Chair,$19.90\nB8,Stool,$45\n")
    choose(page, "About", "Camp Chair (B7)")
    expect(ask(page, "What does it cost?").locator(".reply")).to_have_text("The price of Camp Chair is $19.90.")

    page.get_by_role("button", name="Train it").click()
    button(page, "Train on what I have taught").click()
    expect(page.locator(".toast-body")).to_contain_text("Training needs 30")


def test_a_list_uses_the_bank_on_show_and_the_addresses_of_streams_lead_to_it(open_page, app, tmp_path):
    Workspace(app.home).bank("lists")
    page, address = open_page(settings=False), f"http://127.0.0.1:{app.port}/#"
    page.goto(f"{address}/stream")
    expect(page).to_have_url(f"{address}/ask/default")
    choose(page, "Memory bank", "lists")
    expect(page).to_have_url(f"{address}/ask/lists")
    unfold(page, "Agent")
    choose(page, "Player", "Nearest-neighbour rule")
    choose(page, "Who answers", "The world's expert")
    expect(ask(page, "Is it <b>open</b>?")).to_contain_text("I do not know this yet")  # The person is its expert.
    expect(button(page, "Let the expert answer")).to_have_count(0)
    field(page, "Your answer").fill("Yes.\nUntil 7.")
    button(page, "Answer").click()
    expect(last(page)).to_contain_text("remembered word for word")
    assert last(page).locator(".reply").text_content() == "Yes.\nUntil 7."

    (tmp_path / "q.csv").write_text("question,answer\n" + "Is it <b>open</b>?,yes\n" * 32)
    choose(page, "Questions", "Your own questions")
    page.locator("#own-questions input[type=file]").set_input_files(tmp_path / "q.csv")
    expect(page.locator("#own-questions .filename")).to_be_visible()
    field(page, "Start with an empty memory").uncheck()
    button(page, "New stream").click()
    button(page, "Run").click()
    expect(page.locator(".stream-state")).to_have_text("Finished")
    expect(page.locator(".scores")).to_contain_text("0% advice rate1.000 total score")
    expect(turn(page, "Is it <b>open</b>?")).to_have_count(30)
    button(page, "Show earlier questions").click()
    expect(page.locator("#chat .turn")).to_have_count(32)

    choose(page, "Questions on show", "Typed questions, memory bank “lists”")
    expect(page.locator("#chat .turn")).to_have_count(1)
    expect(page.locator(".stream-state")).to_be_hidden()
    for old in ("stream", "stream/1"):
        page.goto(f"{address}/{old}")
        expect(page).to_have_url(f"{address}/ask/stream.1")
        expect(page.locator("#chat .turn")).to_have_count(30)
        page.go_back()
        expect(page.locator("#chat .turn")).to_have_count(1)
    page.goto(f"{address}/stream/9")
    expect(page.locator(".toast-body")).to_contain_text("There is no stream 9")
    expect(page).to_have_url(re.compile("#/ask/lists$"))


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


def test_a_conversation_and_its_like_requests_in_the_inbox(open_page, app):
    Workspace(app.home).bank("talk")
    page = open_page(settings=False)
    page.goto(f"http://127.0.0.1:{app.port}/#/ask/talk")
    expect(field(page, "Memory bank")).to_have_value("talk")
    submit_question(page, "Hello!")
    expect(last(page)).to_contain_text("What would you like to know?")
    ask(page, "Do you ship to <b>France</b>?")
    ask(page, "Do you ship to Italy?")
    ask(page, "what about Spain?")
    expect(turn(page, "what about Spain?")).to_contain_text("Understood as: Do you ship to Spain?")
    ask(page, "Do you deliver to Spain?")
    ask(page, "do you ship to spain")

    visit(page, "inbox")
    card = page.locator(".requests .card", has_text="Do you ship to Spain?")
    expect(card).to_contain_text("Bank “talk” · 3 wait as one")
    expect(page.locator(".requests")).to_contain_text("<b>France</b>")
    card.click()
    expect(page.locator("#alike")).to_contain_text("The customer wrote: what about Spain?")
    button(page.locator("#alike li", has_text="deliver"), "Answer apart").click()
    expect(card).to_contain_text("2 wait as one")
    field(page, "Your answer").fill("Yes, in 5 days.")
    button(page, "Answer").click()
    expect(card).to_have_count(0)

    visit(page, "ask")
    expect(last(page).locator(".reply")).to_have_text("Yes, in 5 days.")
    button(ask(page, "Do you ship to Spain?"), "Mark right").click()
    expect(page.locator("#wrong-rate")).to_contain_text("0 of n = 1")


def test_cancel_gives_the_question_back_and_stores_nothing(open_page, app):
    (workspace := Workspace(app.home)).bank("cancelled")
    page = open_page(settings=False)
    page.goto(f"http://127.0.0.1:{app.port}/#/ask/cancelled")
    expect(field(page, "Memory bank")).to_have_value("cancelled")
    unfold(page, "Agent")
    choose(page, "Player", "Model")
    unfold(page, "Model and sampling")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        submit(page, "Endpoint", f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        page.get_by_role("textbox", name="Base model A Hub id").fill("m")
        submit_question(page, "Is there a lift?")
        expect(page.locator("#chat")).to_contain_text("It has not answered yet")
        button(page, "Cancel").click()
        expect(page.locator("#question input").first).to_have_value("Is there a lift?")
    expect(page.locator("#chat .turn")).to_have_count(0)
    assert workspace.episodes.asked_of("cancelled") == []


def test_a_request_is_answered_on_a_phone_and_counted_in_the_title(open_page):
    page = open_page(settings=False)
    page.set_viewport_size({"width": 390, "height": 700})
    visit(page, "ask")
    submit_question(page, "Is there a lift to the second floor?")
    expect(page).to_have_title(re.compile(r"^\(\d+\) Ask"))
    expect(button(page, "Answer").filter(visible=True)).to_be_in_viewport(ratio=1)
    visit(page, "inbox")
    expect(button(page, "Answer").filter(visible=True)).to_be_in_viewport(ratio=1)
    expect(button(page, "Let the expert answer").filter(visible=True)).to_have_count(0)
    for name in ("play", "stay", "runs", "episodes"):
        visit(page, name)
        assert page.evaluate("document.documentElement.scrollWidth") == 390

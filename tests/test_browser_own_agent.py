"""A user's agent, and a conversation in which the person is the user, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.browsing import App, button, field, type_action, visit
from tests.conftest import ROOT, run_command

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "desk.py").write_text((ROOT / "examples/library_desk.py").read_text().replace("def _user", "def _gone"))
    worlds = ["--world", f"{ROOT}/examples/agent.py:solve", "--world", f"{folder}/desk.py:LibraryDesk"]
    app = App(folder / "home", *worlds)
    yield app
    app.kill()


def test_an_agents_calls_are_steps_that_a_person_or_the_model_takes(open_page):
    page = open_page(settings=False)
    expect(page.locator("#scene")).to_contain_text("refund(order: int)")
    type_action(page, '<tool_call>{"name": "track", "arguments": {"order": 1}}</tool_call>')
    expect(page.locator(".step").first).to_contain_text("Error: that is not this customer's order.")
    expect(page.locator(".step .weight").first).to_have_text("0.50")
    button(page, "Run").click()
    expect(page.locator(".step").last).to_contain_text("The agent returned")


def test_the_person_answers_as_the_user_and_then_leaves(open_page):
    page = open_page()
    page.get_by_label("LibraryDesk").click()
    expect(page.locator("#scene")).to_contain_text("Say that to the user")
    type_action(page, 'done("Your card, please?")')
    box = page.locator("#answer-box")
    expect(box).to_contain_text("The agent says: Your card, please?")
    expect(box).to_contain_text("Your card is number")
    box.get_by_role("textbox").fill("I have lost it.")
    button(page, "Answer").click()
    expect(page.locator(".step .output").first).to_have_text("I have lost it.")
    type_action(page, 'done("Sorry.")')
    button(page, "Decline").click()
    expect(page.locator(".outcome")).to_contain_text("score of 0.00")


def test_patterns_are_proposed_from_the_episodes_that_eval_saved(app, open_page):
    options = ["--policy=noisy-expert", "--limit=100", "--max-steps=7", "--save", f"--home={app.home}"]
    assert run_command(["eval", *options], "").returncode == 0
    page = open_page(settings=False)
    visit(page, "episodes")
    page.locator("#episodes-page tr", has_text="evaluation").first.click()
    page.get_by_role("tab", name="Patterns").click()
    expect(field(page, "Progress, +1: one regular expression on each line")).to_have_value(re.compile("You pick up"))
    field(page, "Progress, +1: one regular expression on each line").fill("")
    button(page, "Propose from played episodes").click()
    expect(page.locator("#proposed")).to_contain_text("you pick up")
    expect(page.locator("#microscope-page")).to_contain_text("Not saved yet")

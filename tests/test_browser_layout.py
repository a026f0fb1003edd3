"""The stage, addresses, what forms remember, and what fits on a small screen, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from agents.agile.executor import Executor
from agents.microscope import load_player, play
from playground.ui.navigation import PLACES
from playground.workspace import Workspace
from playground.workspace.episodes import Origin
from tests.browsing import App, button, choose, field, link, slide, submit, type_action, unfold, visit
from tests.helpers import app_setup, open_world, until

pytestmark = [pytest.mark.browser, pytest.mark.model]
CLIPPED = """() => [...document.querySelectorAll('.page button, .page input, .page textarea')]
    .filter(each => each.checkVisibility({visibilityProperty: true}) && !each.closest('.scroll, .track, .branches'))
    .filter(each => each.getBoundingClientRect().right > innerWidth || each.getBoundingClientRect().left < 0
        || (each.matches('button.lg') && each.scrollWidth > each.clientWidth + 1))
    .map(each => each.ariaLabel ?? each.textContent)"""

HELD_WORLD = """import time
from pathlib import Path

from agents.worlds import BaseWorld, Outcome


class Held(BaseWorld):
    goal = "Wait for the gate."

    def reset(self, seed):
        return "A closed gate."

    def admissible(self):
        return ("wait",)

    def step(self, action):
        Path(__file__).with_name("stepping").touch()
        while not Path(__file__).with_name("open").exists():
            time.sleep(0.05)
        return Outcome("Nothing happens.")
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app"))
    yield app
    app.kill()


def blue_buttons(page):
    colour = "all => all.filter(each => getComputedStyle(each).color == 'rgb(255, 255, 255)').length"
    return page.locator(".page :is(button.lg, .submit-button)").filter(visible=True).evaluate_all(colour)


def test_the_stage_fits_the_window_and_shows_the_models_chances(open_page):
    page = open_page(settings=False)
    page.set_viewport_size({"width": 1280, "height": 720})
    type_action(page, "go to fridge 1")
    button(page, "Make it ask").click()
    for part in (
        page.locator(".house"),
        page.locator("#transcript"),
        field(page, "Your advice"),
        button(page, "Answer"),
    ):
        expect(part).to_be_in_viewport(ratio=1)
    assert blue_buttons(page) == 1
    button(page, "Decline").click()
    button(page, "Step").click()
    expect(page.locator(".chances")).to_have_text(re.compile(r"^chance of this [<\d]+%"))
    assert page.evaluate("document.fonts.check('14px Inter') && [...document.fonts].some(f => f.status == 'loaded')")


def test_the_timeline_goes_back_and_forth_and_an_action_returns_to_now(open_page):
    page = open_page(settings=False)
    for action in ("go to fridge 1", "open fridge 1", "go to drawer 1"):
        type_action(page, action)
    here = page.locator(".tile.here b")
    page.get_by_label("A step back").click()
    expect(page.locator(".tile.here:has(svg.open) b")).to_have_text("fridge 1")
    expect(page.locator(".current .action")).to_have_text("open fridge 1")
    page.get_by_label("To the start").click()
    expect(here).to_have_count(0)
    page.get_by_label("A step forward").click()
    expect(page.locator(".tile.here:not(:has(svg.open)) b")).to_have_text("fridge 1")
    assert link(page, "Try another move from here").get_attribute("href").endswith("/1")
    type_action(page, "look")
    expect(here).to_have_text("drawer 1")
    expect(page.locator(".current")).to_have_count(0)


def test_a_group_ends_in_its_baselines_and_has_an_address(open_page):
    page = open_page()
    choose(page, "Player", "Noisy scripted expert")
    unfold(page, "Model and sampling")
    field(page, "Seed").fill("12")
    button(page, "Play a group").filter(visible=True).dblclick()
    expect(page.locator(".rollout .advantage")).to_have_count(6)
    returns, baselines, advantages = (
        list(map(float, page.locator(f".rollout .{name}").all_text_contents()))
        for name in ("return", "baseline", "advantage")
    )
    assert set(returns) == {0, 1}
    assert baselines == pytest.approx([(sum(returns) - own) / 5 for own in returns])
    assert advantages == pytest.approx([own - other for own, other in zip(returns, baselines, strict=True)])
    other = open_page(new_client=True, settings=False)
    other.goto(page.url)
    expect(other.locator(".rollout .advantage")).to_have_text([f"{value:+.2f}" for value in advantages])
    field(other, "Group on show").click()
    expect(other.get_by_role("option")).to_have_count(1)


def test_a_group_and_a_reset_play_the_task_on_the_stage(app, open_page):
    task = "small-kitchen-place-home0-train5"  # The form numbers held-out tasks, and cannot name this one.
    episode = play(open_world(task), load_player("expert"))
    setup = app_setup(policy="expert", memory=False, task=task)
    (id,) = Workspace(app.home).episodes.add_all([(setup, episode, Origin("branch", "a fork"))])
    page = open_page()
    heading = page.locator(".heading").filter(visible=True)
    page.goto(f"http://127.0.0.1:{app.port}/#/play/{id}")
    expect(heading).to_contain_text(task)
    button(page, "Reset").click()
    expect(heading).to_contain_text("step 0 of")
    assert task in heading.text_content()
    field(page, "Task number").fill("3")  # Without Enter, the stage stays as it is.
    button(page, "Play a group").filter(visible=True).click()
    expect(page).to_have_url(re.compile("#/group/"))
    expect(page.locator(".rollout .advantage")).to_have_count(6)
    assert task in page.locator("#group .heading").text_content()


def test_cancelling_a_group_shows_at_once_though_its_turn_goes_on(app, open_page, tmp_path):
    (plugin := tmp_path / "held.py").write_text(HELD_WORLD)
    setup = app_setup(f"{plugin}:Held", policy="random", memory=False)
    id = Workspace(app.home).episodes.add(setup, Executor.start(setup.open_world(), setup.settings(), 0).episode)
    page = open_page(settings=False)
    page.goto(f"http://127.0.0.1:{app.port}/#/play/{id}")
    expect(page.locator(".opening")).to_contain_text("A closed gate")
    button(page, "Play a group").filter(visible=True).click()
    until((tmp_path / "stepping").exists)
    (cancel := button(page, "Cancel").filter(visible=True)).click()
    expect(page.locator("#group")).to_contain_text("Cancelling")
    expect(cancel).to_be_disabled()
    (tmp_path / "open").touch()
    expect(page.locator("#group")).to_contain_text("That group was cancelled.")
    expect(cancel).to_have_count(0)


def test_reload_back_and_a_link_keep_the_place(app, open_page):
    page = open_page(settings=False)
    type_action(page, "dance")
    expect(page).to_have_url(re.compile(r"#/play/\d+$"))
    first = page.url
    button(page, "Next task").click()
    expect(page).to_have_url(re.compile(r"#/play$"))
    type_action(page, "sing")
    page.go_back()
    expect(page.locator(".step .action")).to_have_text(["dance"])
    visit(page, "ask")
    for count in (1, 2):
        button(page, "New stream").dblclick()
        expect(page).to_have_url(re.compile(f"#/ask/stream.{count}$"))
        page.wait_for_timeout(1000)
    assert len(Workspace(app.home).episodes.streams()) == 2
    page.go_back()
    expect(field(page, "Questions on show")).to_have_value(re.compile("^Stream 1: Generated support"))
    page.reload()
    expect(field(page, "Questions on show")).to_have_value(re.compile("^Stream 1: "))

    other = open_page(new_client=True, settings=False)
    other.goto(first)
    expect(other.locator(".step .action")).to_have_text(["dance"])
    other.goto(first.replace("#/play/", "#/runs/<b>"))
    expect(other.locator(".toast-body")).to_contain_text("There are no runs")
    expect(other).to_have_url(re.compile("#/runs/recording$"))


def test_forms_outlive_a_reload_and_a_restart_and_say_what_is_wrong_in_their_own_words(app, open_page, tmp_path):
    page = open_page()
    type_action(page, "dance")
    unfold(page, "Model and sampling")
    page.get_by_role("textbox", name=re.compile("^Endpoint")).fill("http://127.0.0.1:1/v1")
    unfold(page, "Credit: the chart")
    slide(page, "λ strength", 0.8)
    (gamma := page.get_by_label("number input for γ discount")).fill("")
    gamma.press_sequentially("0.95", delay=400)
    expect(page.locator(".step .weight")).to_have_text(["0.20"])
    expect(page.locator(".toast-body")).to_have_count(0)
    app.kill()
    expect(lost := page.get_by_text("Connection to the server was lost")).to_be_visible()
    page.evaluate("window.beforeTheReload = true")
    app.start()  # The page then reloads itself. A second reload would race with that.
    expect(lost).to_have_count(0)
    assert page.evaluate("window.beforeTheReload") is None
    expect(page.locator(".step .weight")).to_have_text(["0.20"])
    unfold(page, "Settings: ")
    unfold(page, "Model and sampling")
    expect(page.get_by_role("textbox", name=re.compile("^Endpoint"))).to_have_value("http://127.0.0.1:1/v1")

    visit(page, "ask")
    unfold(page, "Agent")
    unfold(page, "Advice and its cost")
    field(page, "Your cost").fill("0.7")
    choose(page, "Questions", "Your own questions")
    (file := tmp_path / "mine.csv").write_text("colour,size\nred,9\n")
    page.locator("#own-questions input[type=file]").set_input_files(file)
    expect(page.locator("#own-questions .filename")).to_be_visible()
    button(page, "New stream").click()
    expect(message := page.locator(".toast-body").first).to_contain_text("mine.csv")
    assert "/" not in message.text_content().partition("mine.csv")[0]
    expect(field(page, "Your cost")).to_have_value("0.7")
    submit(page, "At most", "")
    page.wait_for_timeout(1000)
    button(page, "New stream").click()
    expect(page.locator(".toast-body", has_text="“At most” needs a whole number")).to_be_visible()


def test_no_page_is_clipped_at_1024_pixels_or_has_two_blue_buttons(open_page):
    page = open_page()
    page.set_viewport_size({"width": 1024, "height": 720})
    type_action(page, "look")
    for name in (name for pages in PLACES.values() for name in pages):
        visit(page, name)
        page.wait_for_timeout(1200)
        assert page.evaluate("document.documentElement.scrollWidth") <= 1024, name
        assert page.evaluate(CLIPPED) == [], name
        assert blue_buttons(page) <= 1, name
        expect(page.locator(".inbox-link")).to_be_in_viewport()
    was_dark = page.evaluate("document.body.classList.contains('dark')")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    page.wait_for_function(f"document.body.classList.contains('dark') != {str(was_dark).lower()}")

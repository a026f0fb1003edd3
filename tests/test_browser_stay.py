"""The Stay page in Chromium, with the real model and the starter for stays."""

import pytest
from playwright.sync_api import expect

from playground.workspace import Workspace
from tests.browsing import App, button, choose, slide, submit, traces, visit, wait_for_points

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app") / "workspace")
    yield app
    app.kill()


def test_a_person_advises_a_stay_which_outlasts_a_restart(app, open_page):
    page = open_page(settings=False)
    visit(page, "stay")
    expect(page.locator("#stay-scene .house")).to_be_visible()
    choose(page, "Adviser", "You")
    slide(page, "Cost of advice", 0.05)
    button(page, "Move in").click()

    expect(page.locator("#stay-answer")).to_contain_text("where is the")
    workspace = Workspace(app.home)
    stored = workspace.episodes.get(workspace.episodes.requests()[0].episode)
    game = stored.setup.open_world()
    (place,) = next(thing.inside for thing in game.things.values() if thing.type == game.scene.goal.thing)
    choose(page, "Adviser", "The home's expert")
    slide(page, "Cost of advice", 0.5)
    submit(page, "Your answer", f"<b>Grandma</b> hides those in {place}")
    expect(page.locator(".stay-tasks a").first).to_have_class("advised")
    expect(page.locator(".stay-memory")).to_contain_text(game.scene.goal.thing)
    expect(page.locator("#stay-heading")).to_contain_text("advice costs 0.5")
    button(page, "Pause").click()
    expect(button(page, "Go on")).to_be_visible()

    page.close()
    app.kill()
    app.start()
    page = open_page(settings=False)
    visit(page, "stay")
    button(page, "Go on").click()
    expect(page.locator("#stay-heading")).to_contain_text("Task 4 of 16")
    button(page, "Pause").click()
    expect(button(page, "Go on")).to_be_visible()
    wait_for_points(page, "stay-chart", "never ask", len(traces(page, "stay-chart")["total score"]))
    lines = traces(page, "stay-chart")
    assert lines["total score"][0] == pytest.approx(0.95) and lines["asking, last 4"][0] == 1
    assert lines["always ask"][:2] == pytest.approx([0.95, (0.95 + 0.5) / 2])

    page.locator(".stay-memory .link").click()
    button(page, "Train into an adapter").click()
    expect(page.get_by_text("has started. Follow it in Runs.")).to_be_visible()
    (run,) = workspace.jobs.runs()
    run.request_stop()
    assert (run.settings.teacher, run.settings.where["home"]) == ("memory", "1")

"""Pages that list runs, sweeps and comparisons while more are being made, and their delete dialogs, in Chromium."""

import itertools
import re
import shutil
import time
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from playground.workspace import Workspace
from playground.workspace.comparisons import comparison_key
from tests.browsing import App, button, field, submit, unfold, visit
from tests.test_sweeps import planned

pytestmark = [pytest.mark.browser, pytest.mark.model]
LISTS = {"runs": "Training run", "sweeps": "Sweep", "compare": "Comparison on show"}
SEEDS = itertools.count()


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app"))
    yield app
    app.kill()


def add_newest(app):
    """Make a run, a sweep and a comparison, and return their names by page."""
    time.sleep(1)  # Names sort by the second in which they were made.
    workspace, seed = Workspace(app.home), next(SEEDS)
    sweep = workspace.sweeps.create(planned(changes=[f"seed={seed}"]))
    workspace.episodes.database.write("INSERT INTO findings VALUES (?, '{}')", (comparison_key(f"number-{seed}"),))
    return {"runs": sweep.runs()[0][1].name, "sweeps": sweep.name, "compare": f"number-{seed}"}


def go_to(page, name, item):
    page.evaluate("address => location.hash = address", f"#/{name}/{item}")


def dismissed_question(page, label):
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    button(page, label).filter(visible=True).click()
    while not asked:
        page.wait_for_timeout(50)
    return asked[0]


@pytest.mark.parametrize("name", LISTS)
def test_a_slow_page_shows_only_the_item_in_its_address(app, open_page, name):
    wanted, page, held = add_newest(app)[name], open_page(settings=False), []
    add_newest(app)

    def hold_the_arrival(route):
        return held.append(route) if '"item"' in route.request.post_data else route.fallback()

    page.route("**/queue/join*", hold_the_arrival)
    go_to(page, name, wanted)
    shown = set()
    for _ in range(4):
        add_newest(app)
        page.wait_for_timeout(700)
        shown |= {each.input_value() for each in field(page, LISTS[name]).all()}
    held[0].continue_()
    for _ in range(3):
        add_newest(app)
        page.wait_for_timeout(1500)
    expect(field(page, LISTS[name])).to_have_value(wanted, timeout=20_000)
    assert unquote(page.url).endswith(f"#/{name}/{wanted}")
    assert shown <= {""}


def test_an_open_list_stays_still_and_play_gets_the_run_that_was_picked(app, open_page):
    wanted, page = add_newest(app)["runs"], open_page(settings=False)
    run = Workspace(app.home).jobs.get(wanted)
    shutil.copytree(run.folder / "files" / "adapter", run.adapters / "00001")
    go_to(page, "runs", newest := add_newest(app)["runs"])
    expect(field(page, "Training run")).to_have_value(newest)
    field(page, "Training run").fill("")
    field(page, "Training run").press_sequentially(wanted[9:15])
    options = page.get_by_role("option")
    expect(options).to_have_count(1)
    add_newest(app)
    page.wait_for_timeout(5000)
    options.first.click()
    expect(field(page, "Training run")).to_have_value(wanted, timeout=20_000)
    button(page, "Load adapter into Play").click()
    expect(page.locator("#play-settings > button")).to_contain_text(f"{wanted}/00001")


def test_a_delete_dialog_names_what_it_deletes(app, open_page):
    names, page = add_newest(app), open_page(settings=False)
    jobs = Workspace(app.home).jobs
    jobs.rename(run := jobs.get(names["runs"]), "My $& <b>run")
    go_to(page, "runs", names["runs"])
    expect(field(page, "Training run")).to_have_value(re.compile("My"))
    unfold(page, "Export, rename or delete")
    assert "Delete the run “My $& <b>run · loop, seed" in dismissed_question(page, "Delete the run")
    go_to(page, "sweeps", names["sweeps"])
    expect(field(page, "Sweep")).to_have_value(names["sweeps"])
    assert f"Delete the sweep “{names['sweeps']}”" in dismissed_question(page, "Delete")
    visit(page, "memory")
    unfold(page, "Make or delete a bank")
    submit(page, "Name of a new bank", "recipes")
    expect(field(page, "Bank")).to_have_value("recipes")
    assert "Delete the bank “recipes”" in dismissed_question(page, "Delete this bank")
    assert run.folder.exists() and "recipes" in Workspace(app.home).bank_names()

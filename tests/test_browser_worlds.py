"""Plug-in worlds and benchmarks' files, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browsing import App, button, choose, type_action, visit
from tests.conftest import ROOT, data_folder
from tests.test_data import files_of, serve, zipped

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory, games):
    mirror = serve({"alfworld.zip": zipped(files_of(games["move_to"]))})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGILE_DATA_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        patch.chdir(ROOT)
        app = App(tmp_path_factory.mktemp("app"), "--world", "examples/vault.py:Vault")
    yield app
    app.kill()
    mirror.shutdown()
    mirror.server_close()


def test_a_plug_in_is_played_with_its_credit(open_page):
    page = open_page()
    expect(page.locator(".opening")).to_contain_text("Something shines")
    type_action(page, "take key")
    expect(page.locator(".step mark.down")).to_have_text("Nothing happens")
    page.locator(".commands button", has_text="open vault").click()
    expect(page.locator(".outcome")).to_contain_text("score of 0.00")


def test_a_benchmark_is_downloaded_added_replaced_and_removed_where_it_is_picked(app, open_page, tmp_path):
    page = open_page()
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    box = page.locator(".benchmark").filter(visible=True)
    page.get_by_label("Official ALFWorld").click()
    button(page, "Download").click()
    expect(page.locator(".opening")).to_contain_text("You are in the middle of a room")
    page.get_by_label("Official WebShop").click()
    expect(box).to_contain_text("WebShop Yao et al., MIT · The workspace has no copy")
    button(page, "Copy it in").click()
    expect(box).to_contain_text("Type the path of a folder")
    page.get_by_label("Folder or archive").filter(visible=True).fill(str(data_folder("webshop") / "catalogue.tar.xz"))
    button(page, "Copy it in").click()
    expect(page.locator(".opening")).to_contain_text("WebShop [SEP]")
    page.get_by_label("Folder or archive").filter(visible=True).fill(str(tmp_path))
    button(page, "Replace the copy").click()
    expect(box.locator(".lost")).to_contain_text(str(tmp_path))
    assert any((app.home / "data" / "webshop").iterdir())  # Files that are refused replace nothing.
    button(page, "Remove the copy").click()
    expect(box).to_contain_text("The workspace has no copy")
    assert not (app.home / "data" / "webshop").exists()
    assert [each.partition("?")[0] for each in asked] == [
        "Replace the workspace’s copy of WebShop",
        "Remove the workspace’s copy of WebShop",
    ]

    visit(page, "ask")
    choose(page, "Questions", "MedMCQA")
    button(page, "Download").click()
    expect(box).to_contain_text("404")
    visit(page, "compare")
    choose(page, "Tasks of", "Official ALFWorld")
    expect(box).to_contain_text("The workspace has a copy")
    visit(page, "runs")
    choose(page, "Preset", "webshop")
    expect(box).to_contain_text("WebShop")


def test_the_apps_are_a_notebook_with_their_checks_beside_it(open_page):
    page = open_page()
    page.get_by_label("Generated apps").click()
    expect(page.locator(".apps .checks .open").first).to_be_visible()
    type_action(page, "print('<b>bold</b>')\n{}['id']")
    expect(page.locator(".cell .output")).to_have_text("<b>bold</b>\nKeyError: id")
    expect(page.locator(".credit")).to_contain_text("feedback −1")
    button(page, "Step").click()
    expect(page.locator(".cell .actor").last).to_have_text("model")

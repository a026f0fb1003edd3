"""Plug-in worlds and the Data tab, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browsing import App, button, open_tab, submit, type_action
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


def test_a_benchmark_is_downloaded_or_added_and_then_played(open_page):
    page = open_page()
    open_tab(page, "Data")
    for world, shown in (("medmcqa", "404"), ("alfworld", "Ready, in")):
        button(page.locator(f"#data-{world}"), "Download").click()
        expect(page.locator(f"#data-{world}")).to_contain_text(shown)
    submit(page, "WebShop's folder or archive", str(data_folder("webshop") / "catalogue.tar.xz"))
    expect(page.locator("#data-webshop")).to_contain_text("Ready, in")
    open_tab(page, "Play")
    page.get_by_label("Official ALFWorld").click()
    expect(page.locator(".opening")).to_contain_text("You are in the middle of a room")
    page.get_by_label("Official WebShop").click()
    expect(page.locator(".opening")).to_contain_text("WebShop [SEP]")


def test_a_refresh_of_the_data_tab_keeps_its_messages(app, open_page):
    """On a busy computer, the refresh that opening the tab starts can arrive after a message."""
    page = open_page()
    open_tab(page, "Data")
    submit(page, "HotpotQA's folder or archive", "")
    expect(message := page.get_by_text("Type the path of a folder")).to_be_visible()
    open_tab(page, "Play")
    (app.home / "data" / "productqa").mkdir(parents=True)
    open_tab(page, "Data")
    expect(page.locator("#data-productqa")).to_contain_text("Ready, in")
    assert message.is_visible()


def test_the_apps_are_a_notebook_with_their_checks_beside_it(open_page):
    page = open_page()
    page.get_by_label("Generated apps").click()
    expect(page.locator(".apps .checks .open").first).to_be_visible()
    type_action(page, "print('<b>bold</b>')\n{}['id']")
    expect(page.locator(".cell .output")).to_have_text("<b>bold</b>\nKeyError: id")
    expect(page.locator(".credit")).to_contain_text("feedback −1")
    button(page, "Step").click()
    expect(page.locator(".cell .actor").last).to_have_text("model")

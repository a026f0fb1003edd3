"""Who gets in, and what the page may name."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from starlette.datastructures import Headers

from agents.errors import UserError
from agents.specs import AgentSpec, TaskSpec
from agents.training.presets import load_settings
from playground.ui.access import Access
from playground.workspace import Workspace
from playground.workspace.allowed_paths import AllowedPaths
from playground.workspace.comparisons import start_comparison
from playground.workspace.episodes import Stored
from playground.workspace.microscope_jobs import MicroscopeJobs
from playground.workspace.models import Models
from tests.browsing import App, button, choose, field, submit, type_action, unfold, visit
from tests.helpers import app_setup, free_port, start


def test_only_this_computer_and_this_page_get_in(tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")  # Nothing listens there.
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    app = App(tmp_path)
    try:
        own = f"127.0.0.1:{app.port}"
        client = httpx.Client(base_url=f"http://{own}", trust_env=False)
        for headers, status in (
            ({}, 200),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # A tunnel.
            ({"Host": "evil.example"}, 403),
            ({"Host": "127.0.0.1.evil.example"}, 403),
            ({"Host": "192.0.2.1"}, 403),
            ({"Origin": "http://evil.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ):
            assert client.get("/config", headers=headers).status_code == status, headers
        config = client.get("/config").json()
        assert (config["analytics_enabled"], config["max_file_size"]) == (False, 200 * 10**6)
        (upload,) = client.post("/gradio_api/upload", files={"files": ("a.txt", b"a")}).json()
        assert any(folder.stat().st_mode & 0o777 == 0o700 for folder in Path(upload).parents)
        assert client.get("/").headers["Content-Security-Policy"] == "frame-ancestors 'self'"
        assert client.post("/gradio_api/queue/join", headers={"Origin": "http://evil.example"}).status_code == 403
        assert client.get(f"/gradio_api/file={tmp_path / 'episodes.sqlite'}").status_code == 403
        command = [sys.executable, "-m", "playground", "--no-browser", "--port", str(free_port()), "--home", tmp_path]
        second = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert second.returncode == 2 and "Another app is using the workspace" in second.stderr
    finally:
        app.kill()


@pytest.mark.parametrize("login", ["", "me", "me:short", ":long enough"])
@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"host": "::"}, {"host": ""}, {"share": True}])
def test_any_other_address_needs_a_login(monkeypatch, login, options):
    monkeypatch.setenv("AGILE_LOGIN", login)
    with pytest.raises(UserError, match="need a login"):
        Access(**options)


def test_a_remote_bind_refuses_other_names_and_sites(monkeypatch):
    monkeypatch.setenv("AGILE_LOGIN", "me:long enough")
    access = Access("0.0.0.0")
    assert access.refusal(Headers({"host": "192.0.2.1:7860"})) is None
    assert "Host" in access.refusal(Headers({"host": "evil.example"}))
    assert "other sites" in access.refusal(Headers({"host": "192.0.2.1:7860", "origin": "http://evil.example"}))


@pytest.mark.browser
def test_a_remote_user_logs_in_plays_and_stays_in_the_workspace(monkeypatch, tmp_path, browser):
    monkeypatch.setenv("AGILE_LOGIN", "me:pass:wörd 1")
    app = App(tmp_path, "--host", "0.0.0.0")
    try:
        url = f"http://127.0.0.1:{app.port}"
        assert httpx.get(f"{url}/config", trust_env=False).status_code == 401
        assert httpx.post(f"{url}/login", data={"username": "me", "password": "x"}, trust_env=False).status_code == 400
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(url)
            page.locator("input[type=text]").fill("me")
            page.locator("input[type=password]").fill("pass:wörd 1")
            page.get_by_role("button", name="Login").click()
            expect(page.locator("#stay-scene .house")).to_be_visible()
            visit(page, "play")
            expect(page.locator(".opening")).to_be_visible()
            unfold(page, "Settings: ")
            choose(page, "Player", "Scripted expert")
            type_action(page, "look")
            field(page, "Official WebShop").check()
            submit(page, "Folder or archive of its files", str(tmp_path.parent))
            expect(page.locator(".toast-body", has_text="outside the workspace").first).to_be_visible()
            visit(page, "ask")
            choose(page, "Questions", "MedMCQA")
            submit(page, "Folder or archive of its files", str(tmp_path.parent / "dev.json"))
            expect(page.locator(".toast-body", has_text="dev.json, outside the workspace").first).to_be_visible()
            button(page, "Copy it in").click()
            expect(page.locator(".benchmark").filter(visible=True)).to_contain_text("outside the workspace")
            visit(page, "runs")
            unfold(page, "Details")
            field(page, "Other settings").fill("world=os:system")
            expect(page.get_by_text("start the app with --world os:system")).to_be_visible()
    finally:
        app.kill()


def test_a_confined_page_names_nothing_outside(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "link").symlink_to(tmp_path)
    allowed, usual = AllowedPaths(home), app_setup(data=str(home / "data"), model="Qwen/Qwen2.5-1.5B")
    assert allowed.setup(usual) is usual
    for name in (str(tmp_path), f"{home}/../x", f"{home}/link/x", "~", "../x", "tests/__init__.py", "a\0b"):
        for fields in ({"data": name}, {"where": {"products": name}}, {"model": name}, {"adapter": name}):
            setup = app_setup(**fields)
            assert AllowedPaths().setup(setup) is setup
            with pytest.raises(UserError, match="outside the workspace"):
                allowed.setup(setup)
    for key in ("endpoint", "adviser_url"):
        with pytest.raises(UserError, match="endpoint"):
            allowed.setup(usual.with_agent(**{key: "http://127.0.0.1:1/v1"}))
    allowed.settings(load_settings("cpu-quick"))
    for change in ("data=/x", "patterns=/x", "adapter=/x", "eval.where.products=/x", "processes=2", "world=a.py:B"):
        with pytest.raises(UserError, match=r"the page cannot|start the app with"):
            allowed.settings(load_settings("cpu-quick", None, [change]))


def test_a_confined_comparison_names_nothing_outside(tmp_path):
    microscope_jobs = MicroscopeJobs(workspace := Workspace(tmp_path / "home"), Models(lambda: False))
    workspace.allowed, script = AllowedPaths(workspace.home), AgentSpec(policy="expert")
    own = TaskSpec("own", where={"products": str(tmp_path)})
    for tasks, other in ((TaskSpec(), AgentSpec(adapter=str(tmp_path))), (own, script)):
        with pytest.raises(UserError, match="outside the workspace"):
            start_comparison(microscope_jobs, "key", tasks, 2, [script, other])
    with pytest.raises(UserError, match="outside the workspace"):
        microscope_jobs.player(Stored(1, None, app_setup(), start().episode), str(tmp_path))
    workspace.allowed = AllowedPaths()
    with pytest.raises(UserError, match="start the app with --world"):
        start_comparison(microscope_jobs, "key", TaskSpec("examples/vault.py:Vault"), 2, [script, script])

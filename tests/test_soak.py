"""Load, and installs from scratch."""

import itertools
import json
import os
import subprocess
import sys
import time
import venv
from statistics import median

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from agents.training.presets import load_settings
from playground.workspace import Workspace
from playground.workspace.jobs import launch_run
from tests.browsing import App, button, field, submit
from tests.conftest import ROOT
from tests.helpers import free_port, server

pytestmark = [pytest.mark.soak, pytest.mark.model]


@pytest.fixture
def app(tmp_path):
    app = App(tmp_path)
    yield app
    app.kill()


def play_for_ten_minutes(app, pages):
    """In a round, each person advises and steps in one episode. Returns the app's growth over the last two thirds."""
    for number, page in enumerate(pages):
        field(page, "Use memory").set_checked(number % 2 == 0)
        submit(page, "Home", str(number + 1))
        expect(page.locator(".heading").first).to_contain_text(f"home{number + 1}-")
    deadline, sizes = time.monotonic() + 600, []
    for round in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        for page in pages:
            button(page, "Make it ask").click()
        for number, page in enumerate(pages):
            submit(page, "Your advice", f"Person {number} in round {round} says fridge 1.")
        for page in pages:
            expect(page.locator(".transcript .advice")).to_contain_text("says fridge")
            button(page, "Step").click()
        for number, page in enumerate(pages):
            expect(page.locator(".transcript .step, .transcript .advice")).to_have_count(2)
            expect(page.locator(".transcript .advice").first).to_contain_text(f"Person {number} in round {round} ")
            expect(page.locator(".toast-body.error, .toast-body.warning")).to_have_count(0)
            button(page, "Next task").click()
        for number, page in enumerate(pages):
            expect(page.locator(".heading").first).to_contain_text(f"home{number + 1}-test{round + 1} ")
        sizes.append(psutil.Process(app.process.pid).memory_info().rss // 10**6)
    third = len(sizes) // 3
    middle, last = median(sizes[third : 2 * third]), median(sizes[2 * third :])
    print(f"{len(sizes)} rounds; {middle} MB, then {last}; after each: {sizes}")
    return last / middle - 1


@pytest.mark.browser
def test_eight_people_beside_a_run(app, open_page, capfd):
    jobs, pages = Workspace(app.home).jobs, [open_page(new_client=True) for _ in range(8)]
    trainer = launch_run(run := jobs.create(load_settings("cpu-quick", None, ["iterations=1000"])))
    try:
        growth = play_for_ten_minutes(app, pages)
        assert run.status().state == "running" and run.metrics()
    finally:
        trainer.kill()
    printed, errors = capfd.readouterr()
    print(f"{printed}{len(run.metrics())} iterations")
    assert "Traceback" not in errors and growth < 0.05


@pytest.mark.browser
def test_memory_levels_off_over_many_episodes(app, open_page):
    """On a small machine, eight people play too few for the kernels' caches to fill."""
    assert play_for_ten_minutes(app, [open_page(), open_page()]) < 0.02


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_plays_and_trains(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(environment := tmp_path / "env", with_pip=True)
    pip, wanted = [environment / "bin" / "python", "-m", "pip", "--quiet"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps", ROOT], check=True)
        (wanted,) = tmp_path.glob("*.whl")
    no_compiler = ["--only-binary=:all:"] * (source == "wheel")
    subprocess.run([*pip, "install", *no_compiler, "--constraint", ROOT / "constraints.txt", wanted], check=True)

    def files():
        found = (file for name in ("agents", "playground") for file in environment.glob(f"lib/*/*/{name}/**/*"))
        return {file: file.stat().st_mtime_ns for file in found if file.is_file()}

    before, command, home = files(), environment / "bin" / "agile-playground", tmp_path / "héimat 家"
    small = [word for change in ("iterations=1", "tasks=2", "eval.episodes=2") for word in ("--set", change)]
    printed = subprocess.check_output([command, "train", *small, "--set", "eval.every=0", "--home", home, "--json"])
    assert json.loads(printed)["state"] == "finished"
    monkeypatch.setattr(sys, "executable", os.fspath(command))
    with server(port := free_port(), command.name, "--no-browser", "--port", port, "--home", home):
        assert "AGILE Playground" in httpx.get(f"http://127.0.0.1:{port}", trust_env=False, timeout=60).text
    assert before and files() == before

import io
import json
import logging
import lzma
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path

import pytest

from agents.memory.bank import MemoryBank
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from benchmarks.random_models import TINY_HOME, TINY_LESSON
from playground.cli import main
from tests.chat_server import chat_server
from tests.helpers import WordEmbedder
from tests.tiny import save_tiny_model

ROOT = Path(__file__).resolve().parents[1]
VIEWPORT = {"width": 1500, "height": 1000}


def data_folder(name):
    folder = Path(os.environ.get("AGILE_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.is_dir():
        pytest.skip(f"There is no {folder}. AGILE_TEST_DATA names its parent folder.")
    return folder


@pytest.fixture(scope="session")
def benchmark_files():
    return data_folder("alfworld")


@pytest.fixture(scope="session")
def question_files(tmp_path_factory):
    """The unpacked official files, by world."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("productqa", "hotpotqa", "medmcqa")}
    with tarfile.open(data_folder("productqa") / "productqa.tar.xz") as opened:
        opened.extractall(folders["productqa"], filter="data")
    for name in ("hotpotqa", "medmcqa"):
        for file in data_folder(name).glob("*.json.xz"):
            (folders[name] / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
    return folders


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGILE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def bank(tmp_path):
    return MemoryBank(tmp_path / "bank", WordEmbedder())


@pytest.fixture
def mock():
    with chat_server() as server:
        yield server


@pytest.fixture(scope="session")
def games(benchmark_files, tmp_path_factory):
    """The unpacked official games, by grammar."""
    folders = {}
    for grammar, archive in (("put_in_on", "games.tar.xz"), ("move_to", "games-move-grammar.tar.xz")):
        folders[grammar] = tmp_path_factory.mktemp(grammar)
        with tarfile.open(benchmark_files / archive) as opened:
            opened.extractall(folders[grammar], filter="data")
    return folders


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny Llama with random weights."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny"), "llama")


def run_command(arguments, typed):
    out, errors, interrupt = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGINT)
    streams = {"stdin": io.StringIO(typed), "stdout": out, "__stdout__": out, "stderr": errors}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        for name, value in (streams | {"argv": ["agile-playground", *arguments]}).items():
            patch.setattr(sys, name, value)
        patch.setattr(logging.root, "handlers", [])  # So that warnings go to standard error.
        patch.chdir(ROOT)
        main()
    signal.signal(signal.SIGINT, interrupt)
    return subprocess.CompletedProcess(arguments, ended.value.code, out.getvalue(), errors.getvalue())


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in this process. With --json, returns the document."""

    def run(*arguments, code=0, typed=""):
        done = run_command([*map(str, arguments), "--home", str(tmp_path / "home")], typed)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments and code == 0 else done

    return run


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "profile" not in item.fixturenames)  # A browser's take longest, so they begin first.


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    """A browser's context with a cache on disk, which saves each page but the first a third of its loading."""
    path = os.environ.get("AGILE_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("No chromium on PATH. AGILE_TEST_BROWSER names a Chromium-based browser.")
    from playwright.sync_api import sync_playwright  # A bare GPU machine runs its tests without it.

    with sync_playwright() as playwright:
        options = {"executable_path": path, "viewport": VIEWPORT, "reduced_motion": "reduce"}
        yield playwright.chromium.launch_persistent_context(tmp_path_factory.mktemp("profile"), **options)


@pytest.fixture
def browser(profile):
    return profile.browser


@pytest.fixture
def open_page(app, profile):
    from tests.browsing import unfold  # It imports Playwright, which a bare GPU machine lacks.

    contexts, pages, hosts, errors = [profile], [], set(), []

    def open_page(new_client=False, settings=True):
        """The tabs of one client share its six connections to the app."""
        if new_client:
            contexts.append(profile.browser.new_context(viewport=VIEWPORT))
        pages.append(page := contexts[-1].new_page())
        page.on("request", lambda request: hosts.update(re.findall(r"^https?://([^:/]+)", request.url)))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{app.port}/#/play")
        page.locator(".opening").wait_for(timeout=120_000)
        if settings:
            unfold(page, "Settings")
        return page

    yield open_page
    for each in (*pages, *contexts[1:]):
        each.close()
    assert (hosts, errors) == ({"127.0.0.1"}, [])


@pytest.fixture(scope="session")
def taught(tiny, tmp_path_factory):
    """A finished warm start of the tiny model in one home."""
    settings = load_settings("starter", None, [f"model={tiny}", *TINY_HOME, *TINY_LESSON])
    run = Run.create(tmp_path_factory.mktemp("runs") / "taught", settings)
    run_training(run)
    return run


@pytest.fixture
def quick(taught):
    def settings(*changes):
        small = [
            "iterations=3",
            "tasks=4",
            "minibatch=2",
            "loop.min_relative_advantage=0",
            "eval.episodes=4",
            "eval.every=0",
            "spare_steps=3",
            "loop.epochs=2",
            "loop.sure_above=1",
            "efca.strength=0.5",
            "learning_rate=0.00015",
        ]
        return load_settings("cpu-quick", None, [f"adapter={taught.adapter()}", *TINY_HOME, *small, *changes])

    return settings


@pytest.fixture
def written(tmp_path):
    """Writes the code of a class named Tools to a file, and returns its name as a world."""

    def write(code):
        (file := tmp_path / f"tools{len(list(tmp_path.glob('*.py')))}.py").write_text(textwrap.dedent(code))
        return f"{file}:Tools"

    return write


@pytest.fixture
def rows(tmp_path):
    def write(text, name="rows.jsonl"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write

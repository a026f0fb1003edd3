"""The app: how soon its page can be used, a change of starter, a command's question, and a step beside a run."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from agents.models.spec import APPS_STARTER, QUESTION_STARTER, STARTER, STAY_STARTER, resolve
from agents.training.presets import load_settings
from benchmarks.speed.measuring import apart, spread, timed
from playground.workspace import Workspace
from playground.workspace.jobs import launch_run
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.setup import Setup

_HELLO = "import gradio as gr, sys; gr.Interface(str, 'text', 'text').launch(server_port=int(sys.argv[1]))"
_LAUNCHER = Path(__file__).resolve().parents[2] / "launch.py"
_QUESTIONS = (
    "Is there somewhere to leave my car?",
    "When do you open on Sundays?",
    "Do you have a car park?",
    "Can I bring my dog?",
    "Do you sell gift cards?",
    "Where do customers park?",
    "How much is a coffee?",
)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def _until_usable(browser: Browser, command: list[str], selector: str) -> float:
    port = _free_port()
    page, environment = browser.new_page(), os.environ | {"GRADIO_ANALYTICS_ENABLED": "False"}
    page.route(lambda url: "127.0.0.1" not in url, lambda route: route.abort())  # Gradio's own theme has web fonts.
    started = time.perf_counter()
    with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, env=environment) as server:
        try:
            while server.poll() is None:
                with socket.socket() as knock:
                    if not knock.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            page.goto(f"http://127.0.0.1:{port}", wait_until="commit")
            page.locator(selector).first.wait_for()
            return time.perf_counter() - started
        finally:
            server.kill()
            page.close()


def launch() -> Iterator[str]:
    """Usable means that the first task is on the page. The model goes on loading behind it."""
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        ours = [sys.executable, str(_LAUNCHER), "--no-browser", "--home", home, "--port"]
        pairs = [
            (
                _until_usable(browser, ours, "#stay-scene .house"),
                _until_usable(browser, [sys.executable, "-c", _HELLO], "textarea"),
            )
            for _ in range(6)
        ][1:]
    app, hello = (median(side) for side in zip(*pairs, strict=True))
    yield f"{spread([a / b for a, b in pairs])} times as long as hello-world. Ours {app:.3g} s, theirs {hello:.3g} s"


def second_ask() -> Iterator[str]:
    """Each question is new, and is checked against a remembered answer. The first one loads the checks."""
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, str(_LAUNCHER), "--home", home]

        def run(*arguments: str) -> None:
            subprocess.run([*command, *arguments], check=True, capture_output=True)

        serving = [*command, "--no-browser", "--port", str(_free_port())]
        with subprocess.Popen(serving, stdout=subprocess.PIPE) as app:
            try:
                assert app.stdout and app.stdout.readline()
                run("ask", "Where can I park?")
                run("inbox", "answer", "1", "Behind the café.")
                seconds = [timed(run, "ask", question) for question in _QUESTIONS]
            finally:
                app.terminate()
    yield f"{spread(seconds)} s"


def _swap_seconds() -> list[float]:
    models = Models(lambda: False)
    specs = [resolve(adapter=name) for name in (STARTER, STAY_STARTER, QUESTION_STARTER, APPS_STARTER)] * 2
    return [timed(models.using, spec, lambda model: None) for spec in specs][1:]


def swap() -> Iterator[str]:
    yield f"{spread(apart(_swap_seconds))} s to change from one starter to another"


def step_seconds(sessions: Sessions, tasks: int) -> list[float]:
    """Every step of some episodes, as the Step button takes and saves it. They are the same at each call."""
    seconds = []
    for number in range(tasks):
        session = sessions.start(
            Setup(number=number, seed=0).with_agent(temperature=1.0, memory=False, advice_limit=0, max_steps=12), "tab"
        )
        session.loading().result()
        while not session.executor.episode.ending:
            seconds.append(timed(session.advance))
    return seconds


def _beside_a_run() -> list[float]:
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        sessions = Sessions(workspace, Models(workspace.jobs.busy))
        step_seconds(sessions, 8)
        alone = step_seconds(sessions, 8)
        run = workspace.jobs.create(load_settings("cpu-quick", None, ["eval.episodes=1", "iterations=999"]))
        process = launch_run(run)
        try:
            while not run.metrics() and process.poll() is None:
                time.sleep(0.2)
            beside = step_seconds(sessions, 8)
            assert run.status().state == "running"
        finally:
            run.request_stop()
            process.wait()
    return [median(alone), *(slow / fast for fast, slow in zip(alone, beside, strict=True))]


def while_training() -> Iterator[str]:
    alone, *ratios = apart(_beside_a_run)
    yield f"a step takes {spread(ratios)} times as long as alone, which is {alone:.3g} s"

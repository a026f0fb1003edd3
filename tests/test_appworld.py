"""The client of AppWorld's server: against a stand-in, and against the real one if its Python is named."""

import json
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.episode import AgentSettings, Sample
from agents.errors import UserError
from agents.worlds import task_source
from agents.worlds.appworld.server import URL_VARIABLE
from playground.workspace.allowed_paths import AllowedPaths
from tests.conftest import ROOT
from tests.helpers import free_port

TASK, GOAL = "0000001_1", "Pin my note about groceries in Simple Note."
LOG_IN = 'token = apis.simple_note.login(username="user@example.com", password="secret")["access_token"]'
PIN = "apis.simple_note.update_note(note_id={}, pinned=True, access_token=token)"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Like the real one, it holds one game. It knows only the code of these tests."""
    (folder := tmp_path / "data" / "tasks" / TASK).mkdir(parents=True)
    (tmp_path / "data" / "datasets").mkdir()
    (tmp_path / "data" / "datasets" / "test_normal.txt").write_text(f"{TASK}\n")
    person = dict.fromkeys(("first_name", "last_name", "email", "phone_number"), "x")
    (folder / "specs.json").write_text(json.dumps({"instruction": GOAL, "supervisor": person}))
    ran = []

    def answer(route, body):
        server.routes.append(route)
        if route == "/initialize":
            ran.clear()
            return {"instruction": GOAL}
        if route == "/execute":
            if "access_token=" in body["code"] and LOG_IN not in ran:
                return "Execution failed. Traceback:\nNameError: name 'token' is not defined"
            ran.append(body["code"])
            return "Execution successful."
        passes = [PIN.format(1) in ran, PIN.format(2) not in ran]
        report = {"success": all(passes), "num_tests": 2, "passes": [{}] * sum(passes)}
        return report if route == "/evaluate" else "done()" in ran

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            output = answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"output": output}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv(URL_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def real(tmp_path, monkeypatch):
    if not (python := os.environ.get("AGILE_TEST_APPWORLD")):
        pytest.skip("AGILE_TEST_APPWORLD names the Python of an environment that has AppWorld.")
    subprocess.run([python, ROOT / "tests" / "appworld_task.py"], cwd=tmp_path, check=True)
    command = [python, "-m", "uvicorn", "appworld.serve.environment:app", "--port", str(port := free_port())]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        next(line for line in server.stderr if "running on" in line)
        time.sleep(0.2)
        monkeypatch.setenv(URL_VARIABLE, f"http://127.0.0.1:{port}")
        yield server
        server.kill()


@pytest.mark.parametrize("server", ["stand_in", "real"])
def test_games_share_the_server_and_are_scored_by_its_checks(request, server, tmp_path):
    request.getfixturevalue(server)
    source = task_source("appworld", tmp_path)
    world = source.open(next(source.task_ids("test")))
    assert world.step(PIN.format(1)).feedback.startswith("Error: NameError")
    assert world.step(LOG_IN).feedback == "Worked: apis.simple_note.login"
    careless, idle = world.copy(), world.copy()
    for game, note in ((world, 1), (careless, 2)):
        game.step(PIN.format(note))
    outcomes = [world.step("done()"), careless.step("done()"), idle.out_of_turns()]
    assert [(each.reward, each.ending) for each in outcomes] == [(1, "won"), (0, "lost"), (0.5, "lost")]


def test_games_are_played_one_after_another(stand_in, tmp_path):
    class Script:
        actor, spec = "expert", None

        def respond(self, turns):
            return [Sample(need.prompt, (LOG_IN, PIN.format(1), "done()")[len(ex.episode.steps)]) for ex, need in turns]

    world = task_source("appworld", tmp_path).open(TASK)
    play_out(executors := [Executor.start(world.copy(), AgentSettings()) for _ in range(3)], Script())
    assert all(each.episode.success for each in executors) and stand_in.routes.count("/initialize") == 3


def test_no_code_is_sent_unless_a_server_is_named_and_never_for_others(stand_in, tmp_path, monkeypatch):
    monkeypatch.delenv(URL_VARIABLE)
    with pytest.raises(UserError, match=URL_VARIABLE):
        task_source("appworld", tmp_path).open(TASK).step("1")
    with pytest.raises(UserError, match="outside the sandbox"):
        AllowedPaths(confined_to=tmp_path).worlds(["appworld"])

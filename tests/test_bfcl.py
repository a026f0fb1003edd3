"""BFCL, from the package that pip downloads."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from agents.errors import UserError
from agents.worlds import check_world, task_source
from agents.worlds.bfcl.files import PACKAGE
from benchmarks.bfcl_agreement import verdicts
from tests.chat_server import calls, says

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bfcl")
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, PACKAGE], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_it_is_downloaded_and_all_reference_solutions_win(cli):
    assert "data download bfcl" in cli("eval", "--world", "bfcl", "--policy", "expert", code=2).stderr
    cli("data", "download", "bfcl")
    scored = cli("eval", "--world", "bfcl", "--policy", "expert", "--json")
    assert (scored["episodes"], scored["success"], scored["score"]) == (200, 1, 1)
    assert "nothing to train" in cli("train", "--preset", "tools", "--set", "world=bfcl", code=2).stderr


def test_our_verdict_is_its_checkers(package):
    found = list(verdicts(package, 2))
    assert all(official == as_code == as_calls for _, official, as_code, as_calls in found)
    assert sum(not official for _, official, _, _ in found) > 150


def test_it_keeps_the_protocol(package):
    assert check_world(task_source("bfcl", package)) == []
    world = task_source("bfcl", package).open("multi_turn_base_0")
    assert [world.step(call) and world.advising.advise("", None)[:10] for call in ("pwd()", "cd('document')")] == [
        "Try: cd(fo",
        "Try: mkdir",
    ]


def test_a_reply_in_words_brings_the_users_next_request(cli, mock, package):
    moves = [("cd", '{"folder": "document"}'), ("mkdir", '{"dir_name": "temp"}')]
    moves += [("mv", '{"source": "final_report.pdf", "destination": "temp"}')]
    mock.replies += [calls(*moves), says("Moved."), calls(("cd", '{"folder": "nowhere"}')), says("I cannot.")]
    options = ["--data", package, "--task", "multi_turn_base_0", "--endpoint", mock.url, "--model", "m", "--json"]
    played = cli("play", "--world", "bfcl", *options)
    assert (played["ending"], played["score"], played["steps"][2]["credit"]["feedback"]) == ("lost", 0.25, -1)
    said, asked = mock.requests[2]["messages"][-2:]
    assert said == {"role": "assistant", "content": "Moved."} and asked["content"].startswith("Perform a detailed")


def test_arguments_are_values_and_a_huge_one_is_refused(package, tmp_path):
    source = task_source("bfcl", package)
    world = next(each for each in map(source.open, source.task_ids("test")) if "MathAPI" in each.task.kind)
    marker = tmp_path / "evaluated"
    assert (
        world.step(f'<tool_call>{{"name": "open({str(marker)!r}, \'w\')", "arguments": {{}}}}').feedback[:5] == "Error"
    )
    assert "at most" in world.step("power(10, 10**10)").observation and not marker.exists()


def test_a_changed_simulator_is_not_run(package, tmp_path):
    copy = shutil.copytree(package / "bfcl_eval", tmp_path / "copy")
    with next(copy.rglob("gorilla_file_system.py")).open("a") as file:
        file.write("\nchanged = True\n")
    with pytest.raises(UserError, match="so it is not run"):
        task_source("bfcl", copy).open("multi_turn_base_0")

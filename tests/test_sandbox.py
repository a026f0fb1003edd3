"""The sandbox that runs a model's code."""

import dataclasses
import os
import signal
import threading
import time

import numpy as np
import psutil
import pytest

from agents.worlds.tools import sandbox
from agents.worlds.tools.sandbox import MAX_OUTPUT, run_code

TOOLS = {"add": lambda a, b: a + b}


def test_variables_are_kept_and_a_saved_session_forks():
    first = run_code("def twice(x):\n    return add(x, x)\nx = twice(2)", TOOLS)
    assert run_code("x += 1\nprint('x is', x)\ntwice(x)", TOOLS, first.session).output == "x is 5\n10"
    assert run_code("x", TOOLS, first.session).output == "4"


def test_an_error_keeps_what_came_before_it():
    ran = run_code("x = 1\nprint('so far')\n{}['id']", TOOLS)
    assert (ran.output, ran.error) == ("so far", "KeyError: id")
    assert run_code("x", TOOLS, ran.session).output == "1"


def test_files_the_environment_and_the_network_are_out_of_reach(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("hidden")
    monkeypatch.setenv("AGILE_API_KEY", "hidden")
    for code in (
        f"open({str(secret)!r}).read()",
        f"import pathlib\npathlib.Path({str(secret)!r}).write_text('changed')",
        "import os\nos.getenv('AGILE_API_KEY')",
        "import socket",
        "import subprocess",
        "add.__globals__",
    ):
        ran = run_code(code, TOOLS)
        assert ran.error and "hidden" not in ran.output + ran.error
    assert secret.read_text() == "hidden"


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "TimeoutError"),
        ("x = 'a' * 10**9", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("while True: add(1, 1)", "RuntimeError"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_runaway_block_is_an_error_and_the_session_goes_on(code, error, monkeypatch):
    session = run_code("x = 7", TOOLS).session
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.2 if error == "TimeoutError" else 10)
    ran = run_code(code, TOOLS, session)
    assert ran.error.startswith(error) and run_code("x", TOOLS, ran.session).output == "7"


def test_a_killed_interpreter_is_an_error_too():
    def kill():
        workers = [each for each in psutil.Process().children() if each.name().startswith("monty")]
        for worker in workers:
            os.kill(worker.pid, signal.SIGTERM)

    session, timer = run_code("x = 7", TOOLS).session, threading.Timer(0.05, kill)
    ran = run_code("start()\nwhile True: pass", {"start": timer.start}, session)
    timer.join()  # Idle workers are killed too, and the next block must not meet one as it dies.
    time.sleep(0.5)
    assert "crashed" in ran.error and run_code("x", TOOLS, ran.session).output == "7"


def test_output_is_cut_and_chance_and_the_clock_are_fixed():
    assert len(run_code("for i in range(50000): print(i)", TOOLS).output) < MAX_OUTPUT + 50
    code = "import random, time\nrandom.random(), time.time()"
    assert run_code(code, TOOLS).output == run_code(code, TOOLS).output != ""


def test_a_tool_may_have_a_builtins_name_and_return_any_object():
    point = dataclasses.make_dataclass("Point", ["x"])
    tools = {"open": lambda door: {1: point(2), "all": np.arange(2), "half": np.float32(0.5)}}
    session = run_code("x = 1", tools).session
    assert run_code("open('door')", tools, session).output == "{1: {'x': 2}, 'all': [0, 1], 'half': 0.5}"


@pytest.mark.parametrize(
    "code",
    [
        "next(x for x in [1, 2, 3] if x > 1)",
        "next((x for x in [] if x), 'none')",
        "any(pay(p) for p in [0, 1, 2])",
        "all(pay(p) for p in [1, 0, 2])",
        "next(pay(p) for p in [5, 6])",
        "sum(pay(p) for p in [1, 2]), ' '.join(str(pay(p)) for p in [3]), [*(pay(p) for p in [4])]",
        "g = (pay(p) for p in [1, 2, 3])\nnext(g), next(g)",
        "g = (x * x for x in range(3))\nlist(g), list(g)",
        "for x in (pay(p) for p in [1, 2, 3]):\n    if x == 2:\n        break\nx",
        "next((a, pay(c)) for a, b in [(1, []), (2, [7, 8])] if a for c in b if c)",
        "g = (pay(c) for a in [[1, 2], [3]] for b in [a, a] for c in b)\n[x for x in g]",
        "def first(rows, least):\n    return next(r for r in rows if pay(r) >= least)\nfirst([1, 2, 3], 2)",
        "any(all(pay(y) for y in x) for x in [[0, 1], [2], [3]])",
        "import itertools\nnext(n for n in itertools.count() if n > 3)",
        "next(1 // x for x in [1, 0])",
        "a, b = (pay(p) for p in [1, 2])\na + b",
        "g = (pay(p) for p in [1, 2, 3])\nfirst, *rest = g\nfirst, rest",
        "g = (pay(p) for p in [1, 2, 3])\nstart = 10\nnext(g), sum(g, start), list(g)",
        "g = (str(pay(p)) for p in [1, 2])\n','.join(g)",
        "g = (pay(p) for p in [0, 1, 2, 0, 3])\nany(g), all(g)",
        "import collections\ncollections.Counter(pay(p) for p in [2, 2])[2]",
        "k = 1\ng = (x + k for x in [1])\nk = 5\nlist(g)",
    ],
)
def test_generator_expressions_mean_what_they_do_in_python(code):
    def tool(paid):
        return {"pay": lambda value: paid.append(value) or value}

    *statements, last = code.splitlines()
    ours, pythons = [], []
    exec("\n".join(statements), variables := tool(pythons))
    expected = str(eval(last, variables))
    ran = run_code(code, tool(ours))
    assert (ran.output, ran.error, ours) == (expected, "", pythons)


def test_a_tool_named_all_is_still_called_beside_a_generator():
    code = "kind = next(word for word in ['nuts'])\nall(kind)"
    assert run_code(code, {"all": lambda kind: f"every one of the {kind}"}).output == "every one of the nuts"


def test_a_generator_goes_on_in_the_next_block():
    first = run_code("g = (add(x, 1) for x in [1, 2])\nnext(g)", TOOLS)
    assert (first.output, run_code("next(g), any(x for x in g)", TOOLS, first.session).output) == ("2", "(3, False)")


@pytest.mark.parametrize("code", ["any((y := pay(p)) for p in [1, 2])", "1 in (pay(p) for p in [1, 2])"])
def test_a_generator_that_cannot_be_lazy_is_refused_before_it_calls_a_tool(code):
    paid = []
    assert run_code(code, {"pay": paid.append}).error.startswith("NotImplementedError") and not paid

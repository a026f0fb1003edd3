"""The Python API, and the examples on its page of the manual."""

import re
import sys
from dataclasses import asdict
from unittest.mock import Mock

import pytest

from benchmarks.random_models import TINY_HOME
from playground import api
from tests.conftest import ROOT


@pytest.mark.model
def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("trackio", "wandb"):
        monkeypatch.setitem(sys.modules, name, Mock())
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(code, names)
    assert names["starter"].success > names["chance"].success and len(names["episodes"]) == 4
    assert names["run"].state == "finished"
    for name in ("trackio", "wandb"):
        started = sys.modules[name].init
        logged = [(call.kwargs["step"], call.args[0]["success"]) for call in started.return_value.log.call_args_list]
        assert logged == [(row["iteration"], row["success"]) for row in names["run"].metrics] and len(logged) == 2
        assert started.call_args.kwargs["project"] == "kitchens" and started.return_value.finish.called


def test_evaluate_gives_the_commands_figures(cli):
    printed = cli("eval", "--world", "support", "--policy", "expert", "--limit", 9, "--advice-cost", 0.2, "--json")
    found = asdict(api.evaluate("support", policy="expert", limit=9, advice_cost=0.2))
    assert [found[name] for name in ("total_score", "by_kind")] == [printed["total_score"], printed["by_kind"]]


def test_a_run_is_stopped_and_resumed_and_its_crash_is_raised(taught, tmp_path):
    rule = "def rule(rollout):\n    assert not __import__('os').path.exists(__file__ + '.fail')\n    return 1\n"
    (file := tmp_path / "mine.py").write_text(rule)
    settings = dict(each.split("=") for each in TINY_HOME) | {"adapter": taught.adapter(), "reward": f"{file}:rule"}
    settings |= {"iterations": 10_000, "tasks": 1, "eval": {"episodes": 1, "every": 0}}
    run = api.start_run("cpu-quick", settings, home=tmp_path / "home")
    assert next(run.follow())["training_reward"] == 1
    assert (run.stop().state, run.adapter.exists()) == ("stopped", True)
    (tmp_path / "mine.py.fail").touch()
    with pytest.raises(
        api.UserError, match=r"crashed\. The reward mine\.py:rule, run from its copy .* raised AssertionError"
    ):
        api.load_run(run.folder).resume().wait()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda home: api.evaluate(max_step=3), "Did you mean 'max_steps'"),
        (lambda home: api.evaluate(policy="random", temperature="hot"), "temperature must be a number"),
        (lambda home: api.evaluate(limit=0), "1 or more"),
        (lambda home: api.start_run(settings={"loop.rollout": 4}, home=home), "Did you mean 'loop.rollouts'"),
        (lambda home: api.start_run(settings={"reward": len}, home=home), "as text"),
        (lambda home: api.load_run("nothing", home=home), "no runs"),
    ],
)
def test_a_mistake_is_explained(call, message, tmp_path):
    with pytest.raises(api.UserError, match=message):
        call(tmp_path)

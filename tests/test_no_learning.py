"""A run whose weights LOOP never changed says so, and why, wherever it is reported."""

import csv
from dataclasses import replace

import pytest

from agents.evaluation.scores import Summary
from agents.sweeps import tables
from agents.sweeps.results import summarise
from agents.training.no_learning import no_learning
from agents.training.presets import load_settings
from agents.training.run import Run
from playground import api
from playground.ui.train import run_view
from playground.workspace import Workspace
from tests.stored.make import FOLDER, unpack
from tests.test_sweeps import SMALL, planned

ALL_LOST = "It took no optimiser step, because the outcomes within each group were equal. Every rollout failed."
IDLE = {"optimizer_steps": 0, "signal": 0, "success": 0, "reward": 0, "rollouts": 4, "tokens": 9}
TRAINED = IDLE | {"optimizer_steps": 2, "signal": 1, "success": 0.5, "gradient_norm": 0.3}


def add_rows(run, *rows):
    for iteration, row in enumerate(rows, 1):
        run.add_metrics({"iteration": iteration} | row)
    return run


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([IDLE, IDLE], f"It learnt nothing. {ALL_LOST}"),
        ([IDLE | {"success": 1}], "Every rollout won."),
        ([IDLE, IDLE | {"success": 1}], "Each task was always won or always lost."),
        ([IDLE, IDLE | {"signal": 0.5}], "under the advantage threshold (loop.min_advantage = 0.01"),
        ([IDLE | {"signal": 1, "ended_early": "runaway ratio"}], "its updates ended early (runaway ratio)"),
        ([TRAINED | {"gradient_norm": 0.0}], "Every gradient was zero, although outcomes differed."),
        ([{"loss": 1.0}, IDLE], f"It learnt nothing after its warm start. {ALL_LOST}"),
    ],
)
def test_the_cause_is_named(tmp_path, rows, words):
    run = add_rows(Run.create(tmp_path / "run", load_settings("cpu-quick")), *rows)
    assert words in str(no_learning(run))


def test_one_real_step_is_enough_but_not_for_an_earlier_adapter(tmp_path):
    run = Run.create(tmp_path / "run", load_settings("cpu-quick"))
    assert no_learning(run) is None
    add_rows(run, {"loss": 1.0}, IDLE, TRAINED, IDLE)
    assert [bool(no_learning(run, up_to)) for up_to in (1, 2, 3, None)] == [False, True, False, False]


@pytest.mark.parametrize(("threshold", "words"), [(0.01, "It took no optimiser step"), (0, "Every gradient was zero")])
def test_a_run_that_loses_every_rollout_is_reported_everywhere(cli, tiny, tmp_path, threshold, words):
    changes = [f"model={tiny}", *SMALL, "warm_start.iterations=0", "spare_steps=null", "agent.max_steps=1"]
    changes.append(f"loop.min_advantage={threshold}")
    said = f"{words}, because the outcomes within each group were equal. Every rollout failed."
    assert f"It learnt nothing. {said}" in cli("train", *(f"--set={each}" for each in changes)).stdout
    (run,) = Workspace(tmp_path / "home").jobs.runs()
    cli("export", "adapter", run.name, tmp_path / "adapter")
    page = run_view.describe(run, run.status(), run.metrics())
    assert '<h2 class="verdict">It learnt nothing. Success went from 0% to 0%.' in page
    for report in (
        page,
        (tmp_path / "adapter" / "README.md").read_text(encoding="utf-8"),
        cli("runs").stdout,
        cli("runs", "--json")[0]["learnt_nothing"],
        api.load_run(run.folder).learnt_nothing,
    ):
        assert "It learnt nothing." in report and said in report


def test_a_run_of_an_earlier_release_says_so_too(tmp_path):
    unpack(FOLDER / "first.zip", tmp_path)
    (loop,), (imitation,) = (tmp_path.glob(f"runs/*-{method}") for method in ("loop", "imitation"))
    assert ALL_LOST in api.load_run(loop).learnt_nothing
    assert api.load_run(imitation).learnt_nothing is None


def test_a_sweeps_verdict_and_exports_name_the_runs_that_learnt_nothing(tmp_path, cli):
    sweep = Workspace(tmp_path / "home").sweeps.create(planned("credit=loop,grpo,gigpo", seeds=2))
    summary = Summary(100, 0.2, (0, 1), 0.2, 0, 0.2, 1, "choose", 1, {})
    for member, run in sweep.runs():
        method = run.settings.advantage.method
        add_rows(run, TRAINED if method == "gigpo" and member.seed else IDLE)
        run.save_evaluation("before", summary, ())
        run.save_evaluation("after", replace(summary, success=0.21 if method == "grpo" else 0.2), ())
    results = summarise(sweep)
    lines = tables.verdicts(results)
    assert lines[2].startswith(f"gigpo, in 1 of 2 seeds: It learnt nothing. {ALL_LOST}")
    assert lines[3] == (
        "grpo against loop, after training: cannot tell (+1.0 ± 18.0 points). "
        "This counts runs of grpo and loop that learnt nothing."
    )
    assert results.variants[1].after_difference.seeds_needed is None
    for table in (tables.as_text, tables.as_markdown, tables.as_latex, tables.as_csv):
        assert ALL_LOST in table(results)
    rows = csv.DictReader(tables.as_csv(results).splitlines())
    assert [row["seeds_that_learnt_nothing"] for row in rows] == ["2", "2", "1"]
    assert list(cli("sweeps", "show", sweep.name, "--json")["variants"][2]["learnt_nothing"]) == ["0"]

"""Sweeps, and the names of runs."""

import csv
import importlib.metadata
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from pytest import approx

from agents.errors import UserError
from agents.evaluation.scores import Summary
from agents.sweeps import exports, tables
from agents.sweeps.plan import parse_vary, plan_variants
from agents.sweeps.results import summarise
from agents.sweeps.statistics import paired
from agents.training.names import run_name
from agents.training.presets import load_settings
from agents.training.process import device_lock, run_training
from agents.training.run import Run
from benchmarks.evidence.credit import efca_effects
from benchmarks.random_models import TINY_HOME
from playground import api
from playground.ui.labels import run_label
from playground.ui.train import sweep_view
from playground.workspace import Workspace
from tests.training import weights

SMALL = [*TINY_HOME, "iterations=1", "tasks=1", "loop.rollouts=2", "eval.episodes=2", "eval.during_episodes=2"]
SMALL += ["adapter=none", "quantization=none", "warm_start={iterations = 1, tasks = 2}", "loop.min_advantage=0"]


def planned(*vary, seeds=1, changes=()):
    return plan_variants(lambda more: load_settings("cpu-quick", None, changes, changes=more), parse_vary(vary), seeds)


def test_a_name_shows_the_method_and_whether_efca_is_on():
    for changes, name in (
        (["efca.strength=0.5", "advantage.method=gigpo"], "household-gigpo+efca-seed0"),
        (["credit=gigpo", "seed=4"], "household-gigpo-seed4"),
        (["efca.strength=0", "credit=loop+efca"], "household-loop+efca-seed0"),
        (["credit=/some/mine.py:rule", "world=/a b/game.py:Game"], "Game-mine.py-rule-seed0"),
    ):
        assert run_name(load_settings("cpu-quick", None, changes)) == name
    assert load_settings("cpu-quick", None, ["efca.strength=0.2", "credit=grpo+EFCA"]).efca.strength == 0.2


def test_every_combination_is_a_variant():
    variants = planned("credit=loop, gigpo+efca", 'where.kind="heat,cool",place', seeds=2, changes=["seed=7"])
    assert [each.name for each in variants[:3]] == [
        "loop, where.kind=heat,cool",
        "loop, where.kind=place",
        "gigpo+efca, where.kind=heat,cool",
    ]
    assert [(run.seed, run.efca.gamma) for run in variants[3].runs] == [(7, 0.95), (8, 0.95)]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("tasks", "KEY=A,B"),
        ("tasks=2,2", "same settings"),
        ("seed=1,2", "number of seeds"),
        ("taks=1,2", "tasks"),
        ("efca.window=3,5", "EFCA is off"),
    ],
)
def test_a_mistake_in_what_to_vary_is_named(vary, message):
    with pytest.raises(UserError, match=message):
        planned(vary)


def test_a_variant_that_cannot_run_leaves_nothing_behind(tmp_path):
    workspace = Workspace(tmp_path)
    with pytest.raises(UserError, match="nowhere"):
        workspace.sweeps.create(planned("where.room=kitchen,nowhere"))
    with pytest.raises(UserError, match="has no effect here"):
        workspace.sweeps.create(planned("warm_start.iterations=0,8"))
    assert workspace.jobs.runs() == workspace.sweeps.all() == []


def test_sweeps_of_the_same_second_are_listed_newest_first(tmp_path):
    sweeps = Workspace(tmp_path).sweeps
    for age, name in enumerate(["tasks", "credit"]):
        made = sweeps.create(planned("tasks=2,3")).folder
        os.utime(made.rename(made.with_name(f"20270101-120000-{name}")) / "sweep.json", (age, age))
    assert [each.folder.name.rpartition("-")[2] for each in sweeps.all()] == ["credit", "tasks"]


def test_a_named_strength_beats_credit():
    assert [each.name for each in planned("efca.strength=0,1", "credit=loop+efca")] == [
        "loop, efca.strength=0",
        "loop+efca, efca.strength=1",
    ]


def test_the_table_says_when_variants_are_tested_on_different_tasks(tmp_path, made_up):
    sweep = Workspace(tmp_path / "other").sweeps.create(planned("where.kind=place,heat"))
    for _, run in sweep.runs():
        for moment in ("before", "after"):
            run.save_evaluation(moment, made_up.runs()[0][1].evaluation(moment), ())
    assert ["different tasks" in tables.caption(summarise(each)) for each in (sweep, made_up)] == [True, False]
    assert summarise(sweep).curve_tasks == "training"  # Its starts were never validated.


def test_before_is_what_the_warm_start_left(tmp_path, tiny, made_up):
    sweep = Workspace(tmp_path / "other").sweeps.create(planned(changes=[f"model={tiny}", *SMALL]))
    ((member, run),), summary = sweep.runs(), made_up.runs()[0][1].evaluation("before")
    for moment in ("before", "after"):
        run.save_evaluation(moment, summary, ())
    assert summarise(sweep).variants[0].before is None
    sweep.start(member).save_evaluation("warmed", replace(summary, success=0.4), ())
    assert summarise(sweep).variants[0].before.mean == 0.4


def test_a_paired_difference_says_when_it_cannot_tell():
    found = paired([0.1, 0.2, 0.3], 0.01)
    assert (found.margin, found.verdict, found.seeds_needed) == (approx(0.2484, abs=1e-4), "cannot tell", 5)
    assert paired([-0.19, -0.2, -0.21], 0.01).verdict == "worse"
    assert paired([0.05, 0.05], 0.05).verdict == paired([0.9], 0.01).verdict == "cannot tell"
    assert paired([0.0, 0.0, 0.0], 0.01).seeds_needed is None


@pytest.fixture
def made_up(tmp_path, tiny):
    """Two variants with made-up results. The second takes half the tokens, and its last seed is not done."""
    workspace = Workspace(tmp_path / "home")
    changes = [f"model={tiny}", "eval.every=0"]
    sweep = workspace.sweeps.create(planned("credit=loop,measured", seeds=3, changes=changes))
    for member, run in sweep.runs()[:-1]:
        fast = run.settings.advantage.method == "measured"
        for iteration, success in enumerate((0.2, 0.4, 0.6), 1):
            row = {"iteration": iteration, "success": success, "reward": success, "rollouts": 10, "tokens": 600}
            run.add_metrics(row | {"distinct_tokens": 50 if fast else 100, "tokens_per_second": 10})
        summary = Summary(100, 0.2, (0, 1), 0.2, 0, 0.2, 1, "choose", 1, {})
        run.save_evaluation("before", summary, ())
        run.save_evaluation("after", replace(summary, success=0.5 + 0.1 * member.seed + 0.2 * fast), ())
    return sweep


def test_the_table_pairs_by_seed_and_takes_areas_over_a_common_range(made_up):
    loop, measured = summarise(made_up, against="tokens").variants
    assert (loop.seeds, loop.after.mean, loop.after_difference) == (3, approx(0.6), None)
    assert (measured.after.mean, measured.after_difference.mean) == approx((0.75, 0.2))
    assert (loop.area.mean, measured.area.mean, measured.spent) == approx((0.3, 0.4, 150))
    assert (loop.curve.x[0], loop.curve.mean[0], loop.curve.x[-1]) == approx((0, 0.2, 200))
    other = summarise(made_up, "measured", against="minutes")
    assert other.variants[0].spent == 3 and tables.verdicts(other) == [
        "loop against measured, after training: worse (−20.0 ± 9.0 points).",
        "loop against measured, by area: cannot tell (+0.0 ± 9.0 points). "
        "A difference this small would take over a thousand seeds.",
    ]


def test_an_interval_over_seeds_holds_only_possible_values(made_up):
    for member, run in made_up.runs()[:4]:
        share = 0.5 * member.seed * (run.settings.advantage.method == "measured")
        run.save_evaluation("after", replace(run.evaluation("after"), success=share, total_score=share), ())
    results = summarise(made_up)
    assert tables.cells(results)[2][3:5] == ["25.0 [0.0, 100.0]", "+25.0 [−100.0, +100.0]"]
    assert tables.cells(summarise(made_up, measure="score"))[2][3] == "0.250 [0.000, 1.000]"
    row = list(csv.DictReader(tables.as_csv(results).splitlines()))[1]
    assert [float(row[f"after_{part}"]) for part in ("low", "high", "margin")] == [0, 1, 0.75]
    # Its two seeds have the same curve. The margin is 12.706 * 0.01 / sqrt(2).
    assert results.variants[1].curve.low == approx([0.1102, 0.3102, 0.5102], abs=1e-4)


def test_the_study_pairs_each_method_with_itself_under_efca(made_up):
    made_up.relabel(["A", "A with EFCA"])
    assert efca_effects(summarise(made_up)) == {"A": approx([0.2, 0.2])}


def test_each_export_keeps_a_name_as_text(made_up, tmp_path):
    results = summarise(made_up)
    results.variants[1] = replace(results.variants[1], name="=a_b|$\\x$&")
    files = {end: exports.export(results, tmp_path / f"out{end}") for end in (*exports.TABLES, *exports.FIGURES)}
    row = list(csv.DictReader(files[".csv"].read_text().splitlines()))[1]
    assert row["variant"].startswith("'=") and float(row["after_difference"]) == approx(0.2)
    assert r"| =a\_b\|\$\\x\$& | 2 | 20.0 ± 9.0 |" in files[".md"].read_text(encoding="utf-8")
    assert r"=a\_b$|$\$\textbackslash{}x\$\& & 2 & 20.0 $\pm$ 9.0" in files[".tex"].read_text()
    assert files[".pdf"].read_bytes().startswith(b"%PDF") and files[".png"].stat().st_size > 10_000
    with pytest.raises(UserError, match="exists already"):
        exports.export(results, files[".csv"])


def test_runs_are_renamed_and_deleted(made_up, cli):
    (_, first), (_, second) = made_up.runs()[:2]
    assert cli("runs", "rename", first.name, "My baseline", "--json")["name"] == "My baseline"
    assert run_label(first) == "My baseline · loop, seed 0 · 50%" and run_label(second).endswith("measured-seed0 · 70%")
    assert "My baseline  stopped   loop, seed 0  3 iterations  20% to 50%" in cli("runs").stdout
    assert "Another run" in cli("runs", "rename", second.name, "My baseline", code=2).stderr
    assert "no slash" in cli("runs", "rename", second.name, "../up", code=2).stderr
    cli("runs", "delete", "My baseline")
    assert not first.folder.exists() and cli("sweeps", "show", made_up.name, "--json")["variants"][0]["seeds"] == 3
    cli("sweeps", "delete", made_up.name)
    assert cli("runs", "--json") == cli("sweeps", "--json") == []


def test_deleting_a_run_leaves_its_sweeps_results_alone(made_up, cli):
    runs, results = [run for _, run in made_up.runs()], summarise(made_up)
    cli("runs", "delete", runs[1].name)
    assert not runs[1].folder.exists() and summarise(made_up) == results
    assert "5 of 6 runs" in cli("sweeps").stdout
    cli("runs", "delete", runs[5].name)  # It had not finished.
    shutil.rmtree(runs[0].folder)  # As an earlier release deleted it.
    assert "Runs that were deleted and left no result are not counted: 2." in cli("sweeps", "show", made_up.name).stdout


def test_a_sweep_that_waits_for_the_device_is_queued_and_can_be_stopped(made_up, cli, tmp_path):
    workspace = Workspace(tmp_path / "home")
    other = workspace.jobs.create(made_up.runs()[0][1].settings)
    with other.lock(), device_lock(made_up.runs_folder):
        other.set_status("running")
        job = api.load_sweep(made_up.name, home=workspace.home).resume()
        try:
            assert job.state == "queued"
            other.set_status("finished")  # The device is still held, as by a check or another sweep.
            while "Waiting" not in made_up.log.read_text():
                time.sleep(0.05)
            assert cli("sweeps", "--json") == [{"name": made_up.name, "state": "queued"}]
            assert ">Queued<" in sweep_view.progress(made_up)
            assert "still going" in cli("sweeps", "delete", made_up.name, code=2).stderr
            assert cli("sweeps", "stop", made_up.name, "--json")["state"] == "stopped"
        finally:
            job.stop()


def test_a_sweep_stops_resumes_and_trains_as_each_run_would_alone(cli, tiny, tmp_path):
    changes = {each.partition("=")[0]: each for each in (f"model={tiny}", *SMALL)}
    settings = [word for each in changes.values() for word in ("--set", each)]
    sweep = Workspace(tmp_path / "home").sweeps.create(planned("credit=loop,loop+efca", changes=[*changes.values()]))
    job = api.load_sweep(sweep.name, home=tmp_path / "home").resume()
    while not sweep.start(sweep.runs()[0][0]).status().active:
        time.sleep(0.05)
    assert Workspace(tmp_path / "home").jobs.busy()
    assert (
        job.stop().state == "stopped"
        and "--resume alone" in cli("sweep", "--resume", job.name, *settings, code=2).stderr
    )
    done = cli("sweep", "--resume", job.name, "--json")
    assert [(each["settings"], len(each["runs"])) for each in done["variants"]] == [
        ({"credit": "loop"}, 1),
        ({"credit": "loop+efca"}, 1),
    ]
    assert done["state"] == "finished" and done["variants"][1]["curve"]["x"] == [0, 2]
    assert sweep.start(sweep.runs()[0][0]).evaluation("warmed").episodes == 2
    runs = [run for _, run in sweep.runs()]
    assert all("imitating" not in run.log.read_text() and len(run.metrics()) == 2 for run in runs)
    run_training(alone := Run.create(tmp_path / "alone" / "run", runs[1].settings))
    assert torch.allclose(weights(alone), weights(runs[1]), atol=1e-4)


def test_differences_are_corrected_for_the_number_of_variants(tmp_path, tiny, made_up):
    # Student's t for 3 values is 4.303 at 0.975, and 6.205 at 0.9875.
    assert paired([0.15, 0.2, 0.25], 0.01).margin == approx(4.303 * 0.05 / 3**0.5, abs=1e-4)
    assert paired([0.15, 0.2, 0.25], 0.01, comparisons=2).margin == approx(6.205 * 0.05 / 3**0.5, abs=1e-4)
    variants = planned("credit=loop,grpo,gigpo", seeds=3, changes=[f"model={tiny}"])
    sweep, summary = Workspace(tmp_path / "other").sweeps.create(variants), made_up.runs()[0][1].evaluation("after")
    for member, run in sweep.runs():
        gain = 0.1 + 0.05 * member.seed if run.settings.advantage.method == "grpo" else 0
        run.save_evaluation("after", replace(summary, success=0.5 + gain), ())
    results = summarise(sweep)
    assert paired([0.1, 0.15, 0.2], 0.01).verdict == "better"
    assert results.variants[1].after_difference.verdict == "cannot tell"
    assert "The 2 differences of a column are corrected" in tables.caption(results)
    assert "corrected" not in tables.caption(summarise(made_up))


def test_a_csv_has_a_row_for_each_seed_with_its_versions_and_pass_k(made_up, cli, tmp_path):
    for member, run in made_up.runs()[:5]:
        run.record_versions({"code": "abc", "torch": "2.11"})
        run.save_evaluation("after", replace(run.evaluation("after"), pass_k=(0.5, 0.1 * member.seed)), ())
    assert "same version" not in tables.caption(summarise(made_up))
    made_up.runs()[0][1].record_versions({"code": "abc", "torch": "2.12"})
    shown = cli("sweeps", "label", made_up.name, "=LOOP", " Measured  credit").stdout
    assert "Measured credit against =LOOP" in shown and "same version of: torch." in shown and "pass^2, %" in shown
    cli("sweeps", "export", made_up.name, tmp_path / "seeds.csv", "--by-seed")
    rows = list(csv.DictReader((tmp_path / "seeds.csv").read_text().splitlines()))
    assert [(row["variant"], row["seed"]) for row in rows[2:4]] == [("'=LOOP", "2"), ("Measured credit", "0")]
    assert [float(row["after"]) for row in rows] == approx([0.5, 0.6, 0.7, 0.7, 0.8])
    assert (rows[0]["torch_version"], float(rows[1]["pass^2"])) == ("2.11, then 2.12", 0.1)
    assert "that is 2, not 1" in cli("sweeps", "label", made_up.name, "One", code=2).stderr
    assert "of its own" in cli("sweeps", "label", made_up.name, "A", "A ", code=2).stderr
    assert ".csv" in cli("sweeps", "export", made_up.name, tmp_path / "seeds.md", "--by-seed", code=2).stderr


def test_added_seeds_use_the_estimator_that_the_sweep_began_with(cli, tiny, tmp_path):
    mine = tmp_path / "mine.py"
    mine.write_text("def rule(group):\n    return [[0.25] * len(each.steps) for each in group]\n")
    changes = [f"model={tiny}", *SMALL, "warm_start={}", "eval.tries=2"]
    settings = [word for each in changes for word in ("--set", each)]
    first = cli("sweep", *settings, "--vary", f"credit={mine}:rule", "--label", "Mine", "--seeds", "1", "--json")
    mine.unlink()
    done = cli("sweep", "--resume", first["name"], "--seeds", "2", "--json")
    (variant,) = done["variants"]
    assert (variant["name"], [each["seed"] for each in variant["by_seed"]]) == ("Mine", [0, 1])
    assert variant["by_seed"][0] == first["variants"][0]["by_seed"][0] and len(variant["pass_k"]) == 2
    (versions,) = variant["by_seed"][1]["versions"]
    assert versions["torch"] == importlib.metadata.version("torch") and {"code", "model"} <= set(versions)
    assert Run(Path(variant["runs"][1]["run"])).groups(1)[0].advantages[0][0] == 0.25
    assert "has 2 seeds already" in cli("sweep", "--resume", first["name"], "--seeds", "1", code=2).stderr

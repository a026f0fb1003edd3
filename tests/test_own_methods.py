"""A user's own estimator and reward function."""

import json
import math

import numpy as np
import pytest
from pytest import approx

from agents.credit import Group
from agents.credit.efca import Efca
from agents.credit.plugins import checked_estimator, load_estimator, load_reward
from agents.credit.rollout import WON, make_rollout, with_rewards
from agents.errors import UserError
from agents.registry import installed
from agents.training.card import model_card
from agents.training.credit import CreditRule
from agents.training.process import run_training
from agents.training.run import Run
from playground.workspace.allowed_paths import AllowedPaths
from tests.conftest import ROOT
from tests.helpers import open_world
from tests.test_advantages import PATTERNS, rollout
from tests.training import rolled_out, weights

ESTIMATOR = f"{ROOT / 'examples' / 'estimator.py'}:unsure_steps"
REWARD = f"{ROOT / 'examples' / 'reward.py'}:no_repeats"
SHORT = ("iterations=1", "tasks=2", "eval.episodes=2")
SEEN = []
GROUP = Group([rollout("good ? w", 1, Efca()), rollout("bad", 0, Efca())])


def by_logprob(group):
    SEEN.append(group)
    return [[step.logprob for step in each.steps] for each in group]


def write(file, text):
    file.write_text(text)
    return f"{file}:rule"


def test_a_step_shows_what_happened():
    first, request, last = GROUP[0].steps
    assert (first.previous_observation, first.observation, first.credit.feedback, first.weight) == ("s", "good", 1, 1.5)
    assert (request.is_advice, request.observation, request.credit, request.weight) == (True, "!", None, 1)
    assert [(step.state, step.next_state) for step in GROUP[0].steps] == [("s", "good"), ("good",) * 2, ("good", WON)]
    assert (last.reward, GROUP[0].score, GROUP[0].outcome, GROUP[0].values) == (1, 1, 0.7, approx([1.2, 0.7, 0.7]))


def test_an_estimator_sees_the_samplers_numbers_and_the_worlds_states(quick, monkeypatch):
    monkeypatch.chdir(ROOT)
    name = "tests.test_own_methods:by_logprob"
    _, groups = rolled_out(quick(f"advantage.method={name}", "advantage.options.beta=2", *SHORT))
    group = SEEN[0]
    samples = [step.sample for step in groups[0].episodes[0].steps]
    assert groups[0].advantages.steps[0] == approx([sum(c.logprob for c in each.choices) for each in samples])
    assert group[0].steps[0].entropies == tuple(choice.entropy for choice in samples[0].choices) != ()
    assert group[0].steps[0].state == open_world(group[0].episode.task.id).state_key()
    assert group.settings.options == {"beta": 2}


def test_leave_one_out_written_by_a_user_trains_the_same_weights_from_the_runs_own_copy(quick, tmp_path):
    (tmp_path / "my_means.py").write_text("from statistics import fmean as mean\n")
    code = """from my_means import mean
def rule(group):
    means = [mean(r.values) for r in group]
    return [[s.value - (sum(means) - m) / (len(group) - 1) for s in r.steps] for r, m in zip(group, means)]
"""
    name = write(tmp_path / "mine.py", code)
    runs = [
        Run.create(tmp_path / each, quick(*SHORT, f"advantage.method={m}")) for each, m in (("a", name), ("b", "loo"))
    ]
    (tmp_path / "mine.py").unlink()
    for run in runs:
        run_training(run)
    assert runs[0].metrics()[0]["optimizer_steps"] and weights(runs[0]).equal(weights(runs[1]))
    assert runs[0].saved_functions()["estimators"].read_text() == code
    card = model_card(runs[0], runs[0].adapter(), False)
    assert "mine.py:rule" in card and str(tmp_path) not in card


def test_a_reward_changes_training_and_no_score(quick, tmp_path):
    name = write(tmp_path / "mine.py", "def rule(rollout):\n    return 5 - len(rollout.steps)\n")
    plain = Run.create(tmp_path / "plain", quick(*SHORT, "efca.strength=0"))
    own = Run.create(tmp_path / "own", quick(*SHORT, "efca.strength=0", f"reward={name}"))
    for run in (plain, own):
        run_training(run)
    assert own.evaluation("before") == plain.evaluation("before")
    assert own.metrics()[0]["reward"] == plain.metrics()[0]["reward"] != own.metrics()[0]["training_reward"]
    for group, episodes in zip(own.groups(1), own.rollouts(1), strict=True):
        assert group.returns == group.training_scores == [5 - len(each.steps) for each in episodes]
        assert group.scores == [each.success for each in episodes]


def test_a_requests_reward_goes_to_the_next_move_and_advice_still_costs():
    changed = make_rollout(with_rewards(GROUP[0].episode, [1, 2, 4]), PATTERNS, Efca(strength=0))
    assert changed.values == approx([6.7, 5.7, 5.7])
    assert GROUP[0].episode.score == 1


def test_the_examples():
    assert load_estimator(ESTIMATOR)(GROUP).steps == [approx([0.7] * 3), approx([-0.7])]
    assert load_reward(REWARD)(GROUP[0]) == approx([0, -0.1, 0.9])
    assert all(len((ROOT / "examples" / name).read_text().splitlines()) < 20 for name in ("estimator.py", "reward.py"))


def test_arrays_will_do_and_sorting_the_group_in_place_is_noticed():
    assert checked_estimator("It", lambda group: [np.ones(len(r.steps)) for r in group])(GROUP).steps == [[1] * 3, [1]]

    def sorting(group):
        group.sort(key=lambda each: each.outcome)
        return [[0.0] * len(each.steps) for each in group]

    with pytest.raises(UserError, match="order"):
        checked_estimator("It", sorting)(GROUP)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "a list for each of the 2 rollouts, not None"),
        ([1.0, -1.0], "each of the 3 steps of rollout 1, not 1.0"),
        ([[1, 2], [1]], "each of the 3 steps of rollout 1, not a list of 2"),
        ([[1, 2, math.nan], [1]], "nan where a finite number"),
        ([[1, 2, "3"], [1]], "'3' where a finite number"),
    ],
)
def test_a_wrong_result_is_explained(result, message):
    with pytest.raises(UserError, match=message):
        checked_estimator("It", lambda group: result)(GROUP)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def other(group): pass", "has no function 'rule'"),
        ("def rule(:", r"SyntaxError.*mine\.py', 1"),
        ("import statistics\ndef rule(group):\n    statistics.fmean([])", r"StatisticsError.* at line 3 of .*mine\.py"),
    ],
)
def test_a_fault_in_the_file_is_explained(tmp_path, code, message):
    with pytest.raises(UserError, match=message):
        load_estimator(write(tmp_path / "mine.py", code))(GROUP)


def test_a_wrong_name_makes_no_run(quick, tmp_path):
    for change, message in (("advantage.method=gigo", "Did you mean 'gigpo'"), ("reward=no.py:x", "no file")):
        with pytest.raises(UserError, match=message):
            Run.create(tmp_path / "run", quick(change))
    assert not (tmp_path / "run").exists()


def test_an_entry_point_is_recorded_and_a_change_to_it_stops_a_resume(quick, tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[agile_playground.estimators]\nflat = my_flat_rule:rule\n")
    write(tmp_path / "my_flat_rule.py", "def rule(group):\n    return [[1] * len(r.steps) for r in group]\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    try:
        run = Run.create(tmp_path / "run", AllowedPaths().settings(quick("advantage.method=flat")))
        assert load_estimator("flat", run.saved_functions()["estimators"])(GROUP).steps == [[1] * 3, [1]]
        write(tmp_path / "my_flat_rule.py", "def rule(group): pass\n")
        with pytest.raises(UserError, match="has changed since this run began"):
            CreditRule(run.settings, run.saved_functions())
    finally:
        installed.cache_clear()


def test_the_page_may_use_only_those_named_at_start_up(quick):
    for change, option in ((f"advantage.method={ESTIMATOR}", "--method"), (f"reward={REWARD}", "--reward")):
        with pytest.raises(UserError, match=f"start the app with {option}"):
            AllowedPaths().settings(quick(change))
        assert AllowedPaths.offering([], [ESTIMATOR], [REWARD]).settings(quick(change)).functions


def test_check_credit_reports_it_beside_the_built_in_methods(cli, tmp_path):
    picked = "ESTIMATORS['loo' if group.settings.options['beta'] == 0.3 else 'grpo']"
    name = write(
        tmp_path / "mine.py", f"from agents.credit import ESTIMATORS\ndef rule(group):\n    return {picked}(group)"
    )
    found = cli(
        "check-credit",
        "--noisy-expert",
        "--limit",
        3,
        "--rollouts",
        4,
        "--method",
        name,
        "--option",
        "beta=0.3",
        "--json",
    )["methods"]
    assert json.dumps(found["mine.py:rule"]) == json.dumps(found["loo_efca"])
    assert found["mine.py:rule"]["correlation"] is not None

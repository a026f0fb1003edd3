"""Intervals for scores: they hold the true mean, and have a width when all outcomes agree."""

import math
from dataclasses import replace

import pytest
from pytest import approx

from agents.episode import AgentSettings, Task
from agents.evaluation.intervals import Estimate, margin, mean_difference
from agents.evaluation.scores import Result, Summary, pass_k
from agents.microscope import Agent, compare, load_player
from agents.specs import AgentSpec, TaskSpec
from agents.worlds import task_source
from playground.ui.teach import stream_view
from playground.ui.train import compare_view
from playground.workspace.comparisons import Compared


def least_coverage(count, interval):
    """The exact chance that the interval of `count` values of 0 or 1 holds their true mean, at the worst such mean."""
    intervals = [interval([1.0] * wins + [0.0] * (count - wins)) for wins in range(count + 1)]

    def coverage(share):
        holding = (wins for wins, (low, high) in enumerate(intervals) if low <= share <= high)
        return sum(math.comb(count, wins) * share**wins * (1 - share) ** (count - wins) for wins in holding)

    return min(coverage(percent / 100) for percent in range(1, 100))


@pytest.mark.parametrize("count", [2, 5, 20, 64])
def test_the_interval_of_paired_differences_holds_their_true_mean(count):
    def of_differences(differences):
        found = mean_difference(differences, limit=1)
        return found.low, found.high

    assert least_coverage(count, of_differences) > 0.93


def test_a_margin_is_never_zero():
    assert margin([0.7] * 20) == approx(1 - 0.05 ** (1 / 20))
    assert margin([0.0, 1.0] * 8) == approx(1.96 * (4 / 15) ** 0.5 / 4, abs=1e-4)
    assert margin([0.7]) is None
    assert mean_difference([1.0] * 20, limit=1).high == 1
    assert mean_difference([10.0] * 20, limit=1).high > 10


def test_a_comparison_whose_pairs_all_agree_leaves_doubt():
    source, agent = task_source("household"), Agent(load_player("expert"), AgentSettings())
    found = compare(source, source.pick("test", 0, 4), agent, agent)
    # Four zeros, with -1 and 1 added: 2.571 * sqrt(2 / 5 / 6).
    assert (found.total_score.low, found.total_score.high) == approx((-0.6637, 0.6637), abs=1e-4)
    sides, agents = (found.first, found.second), (AgentSpec(policy="expert"),) * 2
    stored_without_width = Compared(TaskSpec("household"), 4, agents, sides, found.success, Estimate(0, 0, 0), 0, [])
    assert "total score +0.000 (-0.664 to +0.664)" in compare_view.report(stored_without_width)


def test_an_ablation_shows_no_margin_of_zero():
    agreeing = Summary(20, 1, (0.84, 1), 1, 1, 0.7, 1, "choose", 1, {}, total_margin=0.0)
    alone = replace(agreeing, episodes=1, total_margin=None)
    assert "<td>0.700 ± 0.139</td>" in stream_view.ablation({"agreeing": agreeing}, "", 0.5)
    assert "<td>0.700</td>" in stream_view.ablation({"alone": alone}, "", 0.5)


def test_pass_k_is_the_chance_that_k_tries_all_win(cli):
    task = Task("world", "id", "goal", "kind", "scope")
    outcomes = [[True, True], [True, False], [True, True]]  # One task always wins, and the other 2 times in 3.
    tries = [[Result(task, won, won, False, 0, 1, "", {}) for won in one_try] for one_try in outcomes]
    assert pass_k(tries) == pytest.approx((5 / 6, 2 / 3, 1 / 2)) and pass_k(tries[:1]) == ()
    found = cli("eval", "--policy", "noisy-expert", "--limit", 12, "--max-steps", 8, "--tries", 3, "--json")
    assert found["episodes"] == 12 and found["pass_k"][0] > found["pass_k"][1] > found["pass_k"][2]

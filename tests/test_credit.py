"""EFCA and the advantages, against values worked by hand."""

from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from agents.credit.advantages import ESTIMATORS, Group
from agents.credit.efca import Efca, discounted_returns, feedback_credit, overlay, step_credits
from agents.credit.proxy import memory_bonus
from agents.credit.rollout import make_rollout
from agents.episode import Advice, AgentSettings, Consultation, Episode, Step, Task
from agents.errors import UserError
from agents.evaluation.intervals import wilson
from agents.evaluation.scores import Result, summarise
from agents.worlds.household.world import PATTERNS

GOOD, PLAIN, BAD = "You pick up the mug 1 from the desk 1.", "You arrive at desk 1.", "Nothing happens."
ASK = object()


def episode(observations, reward):
    steps = [
        Step("model", "ask", advice=Advice("?", consulted=[Consultation("expert", 0.3)], answer=""))
        if o is ASK
        else Step("model", "x", o)
        for o in observations
    ]
    steps[-1].reward = reward
    task = Task("household", "t", "g", "place", "s")
    return Episode(task, "", (), AgentSettings(advice_cost=0.3), steps=steps, ending="won" if reward else "step limit")


def credits(observations, **constants):
    return step_credits([Step("model", "act", text) for text in observations], PATTERNS, Efca(**constants))


@pytest.mark.parametrize(
    ("text", "value", "words"),
    [
        (GOOD, 1, "You pick up"),
        ("You put the mug 1 in/on the desk 1.", 1, "You put"),
        ("You move the mug 1 to the desk 1.", 1, "You move"),
        ("You open the safe 1. The safe 1 is open. In it, you see nothing.", 1, "You open"),
        ("You heat the egg 1 using the microwave 1.", 1, "You heat"),
        ("You sliced the egg 1 with the knife 1.", 1, "You sliced"),
        ("You turn on the desklamp 1.", 1, "You turn on"),
        ("You arrive at safe 1. The safe 1 is open. In it, you see nothing.", 0, None),
        ("You close the safe 1.", 0, None),
        (BAD, -1, "Nothing happens"),
        ("You open it. Nothing happens.", -1, "Nothing happens"),
    ],
)
def test_feedback_credit_and_the_words_that_matched(text, value, words):
    found, match = feedback_credit(text, PATTERNS)
    assert (found, match and text[match.start : match.end]) == (value, words)


def test_a_whole_episode_by_hand():
    result = credits([BAD, BAD, BAD, BAD, BAD, PLAIN, GOOD, BAD])
    assert [c.history for c in result] == [0, 0, 0, 0, -1, -0.3, 0, 0]
    assert [c.score for c in result] == approx([-1, -1, -1, -1, -2, -0.3, 1, -1])
    assert [c.weight for c in result] == approx([0.5, 0.5, 0.5, 0.5, 0.1, 0.85, 1.5, 0.5])
    assert result[6].window == (-1, -1, -1, 0, 1)


def test_each_constant_has_its_effect():
    result = credits([PLAIN, BAD, GOOD], alpha=2, beta=0.5, eta=0.4, window=2, strength=0.25, max_weight=1.4)
    assert [c.weight for c in result] == approx([1, 1 + 0.25 * (-2 - 0.2), 1.4])
    assert [c.history for c in credits([GOOD, BAD, BAD], failures=2)] == [0, 0, -1]


def test_repeating_a_good_step_earns_again_unless_novel_only():
    assert [c.feedback for c in credits([GOOD, BAD, GOOD, BAD])] == [1, -1, 1, -1]
    assert [c.feedback for c in credits([GOOD, BAD, GOOD, BAD], novel_only=True)] == [1, -1, 0, -1]


def test_returns():
    assert discounted_returns([0, 2, 1], 0.5) == [1.25, 2.5, 1]
    assert overlay(episode([BAD, PLAIN, GOOD], 1), PATTERNS, Efca(gamma=0.9)).reweighted == approx([0.405, 0.9, 1.5])
    assert overlay(episode([GOOD, BAD], 0), PATTERNS, Efca()).reweighted == [0, 0]


def step_values(played, patterns, efca):
    return make_rollout(played, patterns, efca).values


def leave_one_out(values):
    return ESTIMATORS["loo"](Group(SimpleNamespace(values=row) for row in values)).steps


def test_a_request_is_outside_the_window_and_its_cost_comes_off_after_weighting():
    values = step_values(episode([BAD, ASK, BAD, GOOD], 1), PATTERNS, Efca(window=2, gamma=0.5))
    assert values == approx([0.5 * 0.25 - 0.3, 0.5 - 0.3, 0.1 * 0.5 - 0.3, 1.5 - 0.3])


def test_leave_one_out_by_hand():
    assert [a for (a,) in leave_one_out([[0.8], [1], [0]])] == approx([0.3, 0.6, -0.9])
    assert leave_one_out([[1.5, 0.5], [0, 0, 0], [2]]) == [[0.5, -0.5], [-1.5] * 3, [1.5]]


rollouts = st.tuples(st.lists(st.sampled_from([GOOD, PLAIN, BAD]), min_size=1, max_size=9), st.sampled_from([0, 1]))


@settings(derandomize=True, deadline=None)
@given(st.lists(rollouts, min_size=2, max_size=6))
def test_mean_advantages_sum_to_zero_and_without_efca_are_loops(group):
    def advantages(efca):
        return leave_one_out([step_values(episode(*rollout), PATTERNS, efca) for rollout in group])

    assert sum(map(fmean, advantages(Efca()))) == approx(0, abs=1e-9)
    total = sum(reward for _, reward in group)
    for (observations, reward), found in zip(group, advantages(Efca(strength=0)), strict=True):
        assert found == approx([reward - (total - reward) / (len(group) - 1)] * len(observations))


def test_senseless_constants_are_refused():
    with pytest.raises(UserError, match="min_weight <= max_weight"):
        Efca(min_weight=3)


def test_summary_and_interval():
    assert wilson(8, 10) == approx((0.4902, 0.9433), abs=1e-4)
    assert (wilson(0, 7)[0], wilson(134, 134)[1]) == (0, 1)
    summary = summarise([Result.of(episode([ASK, ASK, GOOD], 1)), Result.of(episode([BAD], 0))], AgentSettings())
    assert (summary.success, summary.advice_rate, summary.total_score) == approx((0.5, 0.5, 0.2))


@pytest.mark.parametrize(("later", "stored", "reward"), [(3, 0, 0.8), (1, 1, 0.75), (0, 0, 0.7)])
def test_the_proxy_reward_of_asking(later, stored, reward):
    assert 1 - 0.3 + memory_bonus(later, stored) == approx(reward)


def test_advantages_on_a_question_stream():
    asks, right, wrong = episode([ASK, "Submitted."], 1), episode(["Submitted."], 1), episode(["Submitted."], 0)
    asks.bonus = memory_bonus(later=1, stored=0)
    values = [step_values(each, PATTERNS, Efca()) for each in (asks, right, wrong)]
    assert leave_one_out(values) == [approx([0.3, 0.3]), approx([0.6]), approx([-0.9])]
    assert asks.total_score == approx(0.7)

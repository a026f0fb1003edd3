"""Each method of advantage, worked by hand, and what holds for all of them."""

from statistics import fmean, stdev
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from agents.agile.executor import Executor
from agents.credit.advantages import ESTIMATORS, AdvantageSettings, Group, standardised
from agents.credit.efca import Efca, Patterns, overlay
from agents.credit.rollout import Rollout, make_rollout
from agents.episode import Advice, AgentSettings, Consultation, Episode, Step, Task
from agents.worlds import task_source
from tests.helpers import write

PATTERNS = Patterns(("good",), ("bad",))
HALF = 0.5**0.5  # Either of two different values, standardised.
OFF = Efca(strength=0)


def rollout(observations, won, efca=OFF, predicted=None):
    """From the opening "s". A "?" is a request for advice."""
    episode = Episode(Task("w", "t", "g", "k", "s"), "s", (), ending="won" if won else "step limit")
    for text in observations.split():
        advice = Advice("?", consulted=[Consultation("expert", 0.3)], answer="!") if text == "?" else None
        episode.steps.append(Step("model", "act", "" if advice else text, advice=advice))
    episode.moves[-1].reward = float(won)
    return make_rollout(episode, PATTERNS, efca, predicted=predicted)


def steps(method, group, **more):
    found = ESTIMATORS[method](Group(group, AdvantageSettings(method, **more)))
    return list(map(Rollout.for_episode_steps, group, found.steps))


def grpo(values):
    return ESTIMATORS["grpo"](Group(SimpleNamespace(values=row) for row in values)).steps


def table(*rows):
    return [approx(row) for row in rows]


def test_leave_one_out_reports_what_it_compared():
    found = ESTIMATORS["loo"](Group([rollout("a", 1), rollout("a b", 0), rollout("c", 0)]))
    assert (found.returns, found.baselines, found.steps) == ([1, 0, 0], [0, 0.5, 0.5], [[1], [-0.5, -0.5], [-0.5]])


def test_grpo_by_hand():
    # The mean is 1/4 and the sample deviation 1/2.
    assert grpo([[1, 1], [0], [0], [0, 0, 0]]) == table([1.5, 1.5], [-0.5], [-0.5], [-0.5] * 3)
    assert grpo([[1], [1, 1]]) == [[0], [0, 0]]
    # Equal means, but EFCA's weights differ: the spread is sqrt(0.25 / 1), not 0.
    assert grpo([[1.5, 0.5], [1]]) == table([1, -1], [0])


def test_gigpo_by_hand():
    half = Efca(strength=0, gamma=0.5)
    group = [rollout("a w", 1, half), rollout("b a w", 1, half), rollout("b c", 0, half)]
    # Episodes: 1, 1, 0 less 2/3. From s: G = 1/2, 1/4, 0. From b: 1/2, 0. From a: 1, 1.
    third = 1 / 3
    assert steps("gigpo", group, normalise=False) == table(
        [third + 0.25, third], [third, third + 0.25, third], [-2 * third - 0.25] * 2
    )
    episode = third / stdev([1, 1, 0])
    assert steps("gigpo", group, omega=2)[0] == approx([episode + 2 * 1, episode])


def test_hgpo_by_hand():
    group = [rollout("a c w", 1), rollout("a c x", 0), rollout("b c x", 0)]
    high, low = 2 / 3**0.5, -1 / 3**0.5  # 1, 0, 0 standardised.
    # From c all three are peers at level 0, and the first two at levels 1 and 2. From b there is no company.
    assert steps("hgpo", group) == table(
        [high, HALF, (high + 2 * HALF + 3 * HALF) / 6], [low, -HALF, (low - 5 * HALF) / 6], [low, 0, low]
    )
    assert steps("hgpo", group, depth=0)[0] == approx([high, HALF, high])


def test_graphgpo_by_hand():
    group = [rollout("a w", 1), rollout("b a x", 0), rollout("y", 0)]
    # d(a) = 1, d(s) = d(b) = 2, and x and y are out of reach, so 3. From s: 0.1, 0.01, 0.001. From a: 1, 0.001.
    from_start, (high, low, _) = standardised([0.1, 0.01, 0.001]), standardised([1, 0, 0])
    assert steps("graphgpo", group) == table(
        [high + from_start[0], high + HALF], [low + from_start[1], low, low - HALF], [low + from_start[2]]
    )


def test_in_graphgpo_efca_weighs_the_earning_and_advice_earns_that_of_the_next_move():
    def step_terms(group):
        whole, without = steps("graphgpo", group), steps("graphgpo", group, omega=0)
        return [[a - b for a, b in zip(*rows, strict=True)] for rows in zip(whole, without, strict=True)]

    assert step_terms([rollout("good", 1, Efca()), rollout("plain", 1, Efca())]) == table([HALF], [-HALF])
    assert step_terms([rollout("? w", 1), rollout("w", 1)]) == table([0, 0], [0])


def test_ppo_subtracts_the_value_heads_prediction():
    group = [rollout("good w", 1, Efca(), [0.5, 0.75]), rollout("? x", 0, Efca(), [0.5, 0.25])]
    assert steps("ppo", group) == table([1, 0.25], [-0.8, -0.55])


def test_each_of_efcas_signals_can_be_switched_off():
    def values(**constants):
        return rollout("bad bad good", 1, Efca(window=2, **constants)).values

    assert [values(), values(beta=0), values(alpha=0)] == table([0.5, 0.1, 1.5], [0.5, 0.5, 1.5], [1, 0.5, 1])


played = st.tuples(
    st.lists(st.sampled_from(["good", "bad", "a", "? b"]), min_size=1, max_size=6).map(" ".join), st.booleans()
)
groups = st.lists(played, min_size=2, max_size=6)


@pytest.mark.parametrize("method", ["loo", "grpo", "gigpo", "hgpo", "graphgpo"])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(groups)
def test_lambda_zero_is_the_base_method_and_order_does_not_matter(method, group):
    off = steps(method, [rollout(*each, Efca(strength=0, gamma=0.95)) for each in group])
    assert off == steps(method, [rollout(*each, Efca(alpha=0, beta=0, gamma=0.95)) for each in group])
    assert steps(method, [rollout(*each, Efca(strength=0, gamma=0.95)) for each in group[::-1]])[::-1] == [
        approx(row, abs=1e-6) for row in off
    ]


@settings(derandomize=True, deadline=None)
@given(groups)
def test_the_zero_sums(group):
    traces = [rollout(*each, Efca()) for each in group]
    for method in ("loo", "grpo"):
        assert sum(map(fmean, steps(method, traces))) == approx(0, abs=1e-6)
    outcomes = [each.outcome for each in traces]
    assert [row[0] for row in steps("grpo", [rollout(*each) for each in group])] == approx(standardised(outcomes))
    for method in ("gigpo", "graphgpo"):
        whole, episodes = steps(method, traces), steps(method, traces, omega=0)
        assert sum(row[0] for row in episodes) == approx(0, abs=1e-6)
        assert sum(map(sum, whole)) == approx(sum(map(sum, episodes)), abs=1e-6)
    assert sum(map(sum, steps("hgpo", traces, depth=0))) == approx(0, abs=1e-6)


@pytest.mark.parametrize("method", ["gigpo", "hgpo", "graphgpo"])
def test_a_request_is_no_peer_of_the_move_that_follows_it(method):
    group = [rollout("? good", 1, Efca(strength=0.01)) for _ in range(2)]
    assert steps(method, group) == [[0, 0], [0, 0]]


def test_in_graphgpo_a_request_is_not_blamed_for_having_no_weight():
    group = [rollout(text, 1, Efca(strength=0.01)) for text in ("? good", "good")]
    assert steps("graphgpo", group) == steps("graphgpo", group, omega=0)


def at_strength(method, group, strength, rewards, **more):
    episodes = [rollout(*each).episode for each in group]
    for episode, reward in zip(episodes, rewards, strict=False):
        episode.moves[-1].reward += reward
    efca = Efca(strength=strength, gamma=0.9)
    found = steps(method, [make_rollout(each, PATTERNS, efca) for each in episodes], **more)
    return [value for row in found for value in row]


@pytest.mark.parametrize("method", ESTIMATORS)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(groups)
def test_a_tiny_lambda_gives_a_tiny_change(method, group):
    """Standardising magnifies EFCA's weights where peers are tied without them, so here no two rollouts score alike.

    GraphGPO's earnings ignore the score, so its step term is exempt wherever it was 0 without EFCA.
    """
    rewards = [0.07 * number for number in range(1, 7)]
    off, tiny = (at_strength(method, group, strength, rewards) for strength in (0, 1e-7))
    outcome_terms = at_strength(method, group, 0, rewards, omega=0)
    for without, with_efca, outcome_term in zip(off, tiny, outcome_terms, strict=True):
        if method != "graphgpo" or without != outcome_term:
            assert with_efca == approx(without, abs=1e-3)


@pytest.mark.parametrize("method", ["loo", "ppo", "measured", "gigpo"])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(groups)
def test_without_standardising_a_tiny_lambda_gives_a_tiny_change_even_among_ties(method, group):
    off, tiny = (at_strength(method, group, strength, [], normalise=False) for strength in (0, 1e-7))
    assert tiny == approx(off, abs=1e-5)


@pytest.mark.parametrize("method", ["grpo", "hgpo"])
def test_standardising_gives_any_lambda_its_full_effect_among_tied_peers(method):
    for strength in (0.001, 0.5):
        assert steps(method, [rollout(text, 1, Efca(strength=strength)) for text in ("good", "plain")]) == table(
            [HALF], [-HALF]
        )


@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize("offset", [0.0, -0.3, 1e6])
@pytest.mark.parametrize("action", ["a", "? a"])
def test_differences_of_rounding_give_no_gradient(method, offset, action):
    """With the offset, or with the cost of a request, the mean is near 0."""
    episodes = [rollout(action, 0).episode for _ in range(3)]
    for episode, reward in zip(episodes, (0.1 + 0.2, 0.3, 0.7 - 0.4), strict=True):
        episode.moves[-1].reward = reward + offset
    expected = [0.3 + offset - episodes[0].advice_paid] * 2
    found = steps(method, [make_rollout(each, PATTERNS, OFF, predicted=expected) for each in episodes])
    assert {value for row in found for value in row} == {0}


def test_graphgpo_tells_its_smallest_powers_apart():
    far = " ".join(f"s{number}" for number in range(14))
    group = [rollout(f"{far} w", 1), rollout(f"detour {far} w", 1)]
    assert steps("graphgpo", group)[0][0] == approx(HALF)


def test_graphgpo_makes_no_signal_where_no_win_can_be_reached():
    lost = [rollout(text, 0, Efca()) for text in ("good x", "plain y", "bad z")]
    assert steps("graphgpo", lost) == [[0, 0]] * 3
    mixed = [rollout("w", 1, Efca()), rollout("dead good", 0, Efca()), rollout("dead bad", 0, Efca())]
    assert steps("graphgpo", mixed)[1] == approx(steps("graphgpo", mixed)[2])


@pytest.mark.parametrize("method", ["gigpo", "hgpo", "graphgpo", "loo", "ppo"])
def test_a_relayed_answer_is_no_second_step(method):
    source = task_source("support")
    world = next(each for each in map(source.open, source.task_ids("valid")) if each.question.short == "yes")
    executors = [Executor.start(world.copy(), AgentSettings(advice_limit=1)) for _ in range(3)]
    for executor, line in zip(executors, ("ask:", "answer: yes", "answer: no"), strict=True):
        write(executor, line)
    executors[0].answer("It is. | yes", "expert")
    executors[0].episode.bonus = 0.1
    group = [make_rollout(each.episode, world.patterns, Efca(gamma=0.95), predicted=[0.6, 9]) for each in executors]
    found = steps(method, group, normalise=False)
    whole, of_steps = standardised([0.8, 1, 0]), standardised([1, 1, 0.01])
    expected = {
        "gigpo": [0.4, 0.8, -1.2],  # The episode's and the step's advantage, each against 0.6.
        "hgpo": whole,
        "graphgpo": [a + b for a, b in zip(whole, of_steps, strict=True)],
        "loo": [0.3, 0.6, -0.9],
        "ppo": [0.2, 0.4, -0.6],
    }[method]
    assert found == table([expected[0]] * 2, expected[1:2], expected[2:])


def test_with_a_negative_return_a_good_step_still_comes_out_ahead():
    episode = Episode(Task("w", "t", "g", "k", "s"), "s", (), ending="lost")
    episode.steps = [Step("model", "act", text) for text in ("good", "bad", "plain")]
    episode.steps[-1].reward = -1.0
    assert (
        make_rollout(episode, PATTERNS, Efca()).values
        == overlay(episode, PATTERNS, Efca()).reweighted
        == [-0.5, -1.5, -1]
    )
    assert make_rollout(episode, PATTERNS, Efca(strength=2, max_weight=4)).values == approx([0, -1.9, -1])

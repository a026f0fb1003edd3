"""Measured credit: the tree's values, where it branches, and a run."""

import itertools
from dataclasses import replace

from pytest import approx

from agents.agile.executor import Executor
from agents.credit.efca import Efca
from agents.credit.rollout import make_rollout
from agents.episode import AgentSettings, Choice, Sample
from agents.training import branches
from agents.training.branches import branch_points
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import task_source
from playground.ui.train.tree_figure import tree
from tests.test_advantages import PATTERNS, rollout, steps


def branch(observations, won, inherited):
    found = rollout(observations, won)
    found.episode.inherited_steps = inherited
    return found


def test_a_steps_advantage_is_its_value_less_that_of_the_other_draws():
    group = [rollout("a b", 1), branch("a c", 0, 1), rollout("d", 0)]
    assert steps("measured", group) == [[0.5, 1], [0, -1], [-0.5]]


def test_a_step_that_all_took_has_none_and_a_lone_one_keeps_the_last_advantage():
    group = [rollout("a b x", 1), rollout("a c y", 0), rollout("a c z", 1)]
    assert steps("measured", group) == [[0, 0.5, 0.5], [0, -0.25, -1], [0, -0.25, 1]]


def test_a_request_pays_for_its_advice_and_efca_weighs_a_value():
    assert steps("measured", [rollout("? a", 1), rollout("b", 1)]) == [approx([-0.3, -0.3]), approx([0.3])]
    assert steps("measured", [rollout("good", 1, Efca()), rollout("bad", 1, Efca())]) == [[1], [-1]]


def test_efca_does_not_weigh_the_cost_of_advice():
    """Both first moves are good, with the weight 1.5. They differ by the cost of one request, and not 1.5 times it."""
    first_steps = [
        row[0] for row in steps("measured", [rollout("good1 ? x", 1, Efca()), rollout("good2 x", 1, Efca())])
    ]
    assert first_steps == approx([-0.3, 0.3])


def through(states, won, gamma=1.0):
    """A rollout from the state "s" in a world with state keys. A "bad" or a "look" stays where it is."""
    moves = (state for state in states.split() if state != "?")
    keys = list(itertools.accumulate(moves, lambda old, new: old if new in ("bad", "look") else new, initial="s"))
    return make_rollout(rollout(states, won).episode, PATTERNS, Efca(strength=0, gamma=gamma), lambda: keys)


def test_paths_that_meet_in_a_state_share_its_value():
    group = [through("a m x", 1), through("b m y", 0)]
    assert steps("measured", group) == [[0, 0, 1], [0, 0, -1]]


def test_an_equal_observation_joins_no_paths_in_a_world_without_keys():
    assert steps("measured", [rollout("a ok x", 1), rollout("b ok y", 0)]) == [[1, 1, 1], [-1, -1, -1]]


def test_a_command_that_changes_nothing_is_blamed_in_a_win():
    """V(s) = (V(s) / 2 + 1 + 1) / 3 = 0.8, so the failed command is worth 0.4, and each winning one 1."""
    group = [through("bad x", 1, gamma=0.5), through("x", 1, gamma=0.5)]
    assert steps("measured", group) == [approx([-0.6, 0.3]), approx([0.3])]
    assert load_settings(None, None, ["credit=measured"]).efca.gamma == 0.95


def test_a_look_that_changes_nothing_but_helps_is_praised():
    group = [through("look x", 1, gamma=0.5), through("y", 0, gamma=0.5)]
    assert steps("measured", group) == [[0.5, 0.5], [-0.5]]


def test_the_discount_alone_gives_no_credit_along_a_lone_path():
    equal = [through("a b c", 1, gamma=0.5), through("d e f", 1, gamma=0.5)]
    assert steps("measured", equal) == [approx([0, 0, 0])] * 2
    slow_and_quick = [through("a b c", 1, gamma=0.5), through("d", 1, gamma=0.5)]
    assert steps("measured", slow_and_quick) == [approx([-0.75] * 3), approx([0.75])]


def test_advice_is_part_of_the_state_and_is_not_discounted():
    group = [through("? x", 1, gamma=0.5), through("y", 0, gamma=0.5)]
    assert steps("measured", group) == [approx([0.7, 0.7]), approx([-0.7])]


def test_the_gradient_is_unbiased_for_independent_rollouts():
    """Two fair choices, and a win for "a x" alone. In either choice's logit, a win's chance has slope 1/8."""
    plays, slopes = ["a x", "a y", "b x", "b y"], [0.0, 0.0]
    for group in itertools.product(plays, repeat=3):
        found = steps("measured", [rollout(play, play == "a x") for play in group])
        for play, (first, second) in zip(group, found, strict=True):
            slopes[0] += first * (0.5 if play[0] == "a" else -0.5) / 64 / 3
            slopes[1] += second * (0.5 if play[2] == "x" else -0.5) / 64 / 3
    assert slopes == approx([1 / 8, 1 / 8])


def test_branches_go_where_the_policy_was_unsure_and_spread_out():
    trunk = rollout("a b c d", 1).episode
    for step, entropy in zip(trunk.steps, (0.0, 1.0, 0.1, 0.6), strict=True):
        step.sample = Sample("", "", choices=(Choice(0, 0.0, entropy=entropy),))
    assert [at for _, at in branch_points([trunk], 3)] == [1, 3, 1]
    assert branch_points([silent := replace(trunk, steps=[])], 1) == [(silent, 0)]


def test_a_run_branches_and_trains_each_step_once(quick, tmp_path):
    run_training(run := Run.create(tmp_path / "run", quick("credit=measured", "iterations=1", "loop.epochs=1")))
    (row,), inherited = run.metrics(), 0
    assert row["first_ratio_error"] < 1e-3 and row["distinct_tokens"] < row["tokens"]
    for episodes, group in zip(run.rollouts(1), run.groups(1), strict=True):
        assert [each.inherited_steps for each in episodes[:3]] == [0] * 3 and len(episodes) == 6
        for episode, advantages in zip(episodes[3:], group.advantages[3:], strict=True):
            inherited += (count := episode.inherited_steps)
            assert episode.steps[:count] in [each.steps[:count] for each in episodes[:3]] and not any(
                advantages[:count]
            )
        nodes = {tuple(actions[: at + 1]) for actions in group.actions for at in range(len(actions))}
        assert len(tree(group).data[1].x) == len(nodes)
    whole = [each.success for group in run.rollouts(1) for each in group if not each.inherited_steps]
    assert inherited and row["success"] == approx(sum(whole) / len(whole))


def test_a_branch_of_a_game_that_cannot_be_replayed_begins_anew():
    world = task_source("apps").open("train0")
    executor = Executor.start(world.copy(), AgentSettings())
    for action in ("1 + 1", "done()"):
        executor.act(action, "model")
    assert branches.branch(world, executor.episode, 1, 0, None).episode.inherited_steps == 1
    executor.episode.steps[0].observation = "3"
    assert branches.branch(world, executor.episode, 1, 0, None).episode.steps == []

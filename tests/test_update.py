"""The loss, by hand, and the update on a tiny model's real rollouts."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from pytest import approx

from agents.episode import Advice, Choice, Reflection, Sample, Step
from agents.models.scoring import score
from agents.training import loss
from agents.training.loop import filter_rollouts, roll_out, update
from agents.training.metrics import rollout_metrics
from agents.training.objective import Objective
from agents.training.rollouts import most_are_done
from agents.training.run import StopRequested
from agents.training.segments import training_segments
from tests.helpers import open_world, start
from tests.training import cpu_only, flat, rolled_out

pytestmark = cpu_only


def gradient(learner, groups):
    objective = Objective(learner, groups)
    seen = objective.accumulate([each for group in filter_rollouts(learner, groups) for each in group])
    found = flat(each.grad for each in learner.parameters)
    learner.optimizer.zero_grad()
    return found, seen


def nudge(learner, size=0.003):
    torch.manual_seed(1)
    for parameter in learner.parameters:
        parameter.detach().add_(size * torch.randn_like(parameter))


def test_the_clipped_loss_by_hand():
    ratio = torch.tensor([1.5, 0.5, 1.5, 0.5, 1.05], requires_grad=True)
    losses = loss.clipped_loss(ratio, torch.tensor([2.0, 2.0, -1.0, -1.0, 1.0]), clip=0.1)
    losses.sum().backward()
    assert losses.tolist() == approx([-2.2, -1.0, 1.5, 0.9, -1.05])
    assert ratio.grad.tolist() == approx([0, -2, 1, 0, -1])


def test_ratios_for_a_turn_by_hand():
    log_ratio = torch.tensor([2.0, 3.0, 0.5]).log().requires_grad_()
    ratio = loss.ratios(log_ratio, loss.unit_sums(log_ratio, torch.tensor([0, 0, 1])))
    ratio.sum().backward()
    assert ratio.tolist() == log_ratio.grad.tolist() == approx([6, 6, 0.5])  # The gradient of 2 * 3 + 0.5.


def test_the_kl_estimate_has_the_right_mean():
    own, other = torch.tensor([0.75, 0.25]), torch.tensor([0.5, 0.5])
    expected = 0.75 * math.log(1.5) + 0.25 * math.log(0.5)
    assert float(own @ loss.kl_estimate(own.log(), other.log())) == approx(expected)


def test_only_chosen_tokens_of_moves_and_questions_get_an_advantage():
    def turn(*logprobs, fresh=False):
        return Sample("", "", (1,), (2, 3, 4), tuple(Choice(i, value) for i, value in enumerate(logprobs)), fresh)

    episode, advice = start().episode, Advice("?", answer="!", reflection=Reflection(turn(-9), "", False))
    episode.steps = [Step("model", "ask", sample=turn(-1, -2), advice=advice), Step("person", "look")]
    episode.steps += [Step("model", "look", sample=each) for each in (turn(-3), turn(fresh=True), turn(-4, fresh=True))]
    found = [(each.steps, each.old_logprobs, len(each.turns)) for each in training_segments(episode, (0, 0))]
    assert found == [([0, 0, 2], [-1, -2, -3], 3), ([4], [-4], 1)]


@pytest.mark.parametrize(
    "changes",
    [
        ["agent.advice_limit=1"],
        ["loop.ratio=turn", "advantage.method=graphgpo", "loop.kl=0.1"],
        ["loop.ratio=trajectory", "agent.max_context=60", "advantage.method=ppo"],
    ],
)
def test_micro_batch_size_does_not_change_the_gradient(quick, changes):
    learner, groups = rolled_out(quick(*changes))
    nudge(learner)
    found = []
    for learner.limits.micro_batch_tokens in (1, 10_000):
        found.append(gradient(learner, groups)[0])
    assert found[0].norm() > 0.01
    assert torch.allclose(*found, atol=1e-4)


@pytest.mark.parametrize("context", ["agent.window=0", "agent.max_context=60"])
def test_the_gradient_of_a_trajectorys_ratio_is_that_of_the_plain_formula(quick, context):
    learner, groups = rolled_out(quick("loop.ratio=trajectory", "efca.strength=0", "loop.clip=0.9", context))
    nudge(learner, 0.001)
    ours, _ = gradient(learner, groups)
    terms, counts = [], set()
    for group in groups:
        for episode, (advantage, *_) in zip(group.episodes, group.advantages.steps, strict=True):
            parts = training_segments(episode, (0, 0))
            new = torch.cat([score(learner.model, [part.turns], 1)[0].logprobs for part in parts])
            ratio = torch.exp(new.sum() - sum(sum(part.old_logprobs) for part in parts))
            terms += [-min(ratio * advantage, ratio.clamp(0.1, 1.9) * advantage)] if advantage else []
            counts.add(len(parts))
    torch.stack(terms).mean().backward()
    assert (max(counts) > 1) == ("max_context" in context)
    assert torch.allclose(ours, flat(each.grad for each in learner.parameters), atol=1e-5)


def test_small_advantages_are_dropped_and_epochs_reuse_the_stored_logprobs(quick):
    learner, groups = rolled_out(quick("efca.strength=0", "tasks=8", "loop.rollouts=2", "minibatch=1", "loop.epochs=3"))
    differing = round(rollout_metrics(groups)["signal"] * 8)
    found = update(learner, groups, 1).metrics
    assert 0 < differing < 8
    assert (found["trained_rollouts"], found["optimizer_steps"]) == (2 * differing, 3 * differing)
    assert found["first_ratio_error"] < 1e-3 < found["kl"]


def test_only_the_last_turns_that_the_model_was_sure_of_are_left_out(quick):
    _, groups = rolled_out(quick("tasks=1"))
    episode = groups[0].episodes[0]
    for number, chance in enumerate([0.99, 0.5] + [0.99] * (len(episode.steps) - 2)):
        sample = episode.steps[number].sample
        choices = tuple(replace(choice, logprob=math.log(chance)) for choice in sample.choices)
        episode.steps[number] = replace(episode.steps[number], sample=replace(sample, choices=choices))
    (whole,), (cut,) = (training_segments(episode, (0, 0), sure_above) for sure_above in (1, 0.95))
    assert whole.turn_steps[:3] == [0, 1, 2] and cut.turn_steps == [0, 1]


def test_a_stop_is_heard_while_sampling_and_while_updating(quick):
    def stop():
        raise StopRequested

    learner, groups = rolled_out(quick("loop.min_advantage=0"))
    before, learner.check_stop = flat(learner.parameters), stop
    for work in (lambda: roll_out(learner, [open_world()], 2), lambda: update(learner, groups, 1)):
        with pytest.raises(StopRequested):
            work()
    assert torch.equal(flat(learner.parameters), before)


def test_a_runaway_ratio_or_a_nan_ends_the_iteration_before_the_weights_change(quick):
    for size in (0.1, math.nan):
        learner, groups = rolled_out(quick("loop.max_ratio=1.5"))
        nudge(learner, size)
        before = flat(learner.parameters).nan_to_num()
        found = update(learner, groups, 1).metrics
        assert (found["ended_early"], found["optimizer_steps"]) == ("runaway ratio", 0)
        assert torch.equal(flat(learner.parameters).nan_to_num(), before)


def test_the_entropy_bonus_alone_raises_the_entropy(quick):
    learner, groups = rolled_out(quick("loop.entropy=1", "loop.min_advantage=0", "learning_rate=0.0005", "tasks=8"))
    for group in groups:
        group.advantages.steps[:] = [[0.0] * len(row) for row in group.advantages.steps]
    update(learner, groups, 1)
    worlds = [open_world(group.episodes[0].task.id) for group in groups]
    assert rollout_metrics(roll_out(learner, worlds, 1))["entropy"] > 1.1 * rollout_metrics(groups)["entropy"]


def test_the_kl_penalty_pulls_towards_the_model_without_its_adapter(quick):
    learner, groups = rolled_out(
        quick(
            "loop.kl=1",
            "loop.min_advantage=0",
            "loop.max_ratio=1e9",
            "learning_rate=0.00002",
            "minibatch=4",
            "loop.epochs=1",
        )
    )
    for group in groups:
        group.advantages.steps[:] = [[0.0] * len(row) for row in group.advantages.steps]
    distances = [update(learner, groups, number).metrics["reference_kl"] for number in range(3)]
    assert distances[0] > 0.1
    assert distances == sorted(distances, reverse=True)


def test_the_value_head_learns_the_returns(quick):
    learner, groups = rolled_out(quick("advantage.method=ppo", "learning_rate=0.002", "loop.max_ratio=1e9"))
    assert [group.advantages.steps for group in groups] == [group.values for group in groups]  # V starts at 0.
    errors = [update(learner, groups, number).metrics["value_loss"] for number in range(4)]
    assert errors[-1] < errors[0] / 2


def test_the_cut_drops_the_longest_rollouts(quick, monkeypatch):
    def group(done, going):
        endings = ["won"] * done + [None] * going
        return [SimpleNamespace(episode=SimpleNamespace(ending=ending)) for ending in endings]

    assert most_are_done([group(4, 2), group(6, 0), group(6, 0), group(6, 0)])
    assert not most_are_done([group(4, 2), group(6, 0)])
    assert not most_are_done([group(3, 3), *[group(6, 0)] * 9])
    settings = quick("spare_steps=null", "tasks=1", "loop.rollouts=24")
    whole = rolled_out(settings)[1][0].episodes
    shorter = sum(len(each.steps) < max(len(other.steps) for other in whole) for each in whole)
    monkeypatch.setattr("agents.training.rollouts._DONE_SHARE", (shorter - 0.5) / 24)  # Many of this model's get stuck.
    cut = rolled_out(replace(settings, loop=replace(settings.loop, cut_slow=True)))[1][0].episodes
    kept = {episode.seed for episode in cut}
    assert len(cut) == shorter < len(whole)
    assert max(len(each.steps) for each in cut) < min(len(each.steps) for each in whole if each.seed not in kept)


@pytest.mark.parametrize("scale", [1, 0.1])
def test_the_relative_filter_keeps_the_rollouts_that_stand_out_at_any_scale(quick, scale):
    learner, groups = rolled_out(quick("loop.min_relative_advantage=0.3", "tasks=3"))
    one_win, two_wins, all_alike = [1, *[-0.2] * 5], [0.8, 0.8, *[-0.4] * 4], [0.15] * 6
    for group, values in zip(groups, (one_win, two_wins, all_alike), strict=True):
        for row, value in zip(group.advantages.steps, values, strict=True):
            row[:] = [scale * value] * len(row)
    assert sorted(update(learner, groups, 1).ratios) == [(0, 0), *((1, index) for index in range(6))]

"""The second half of a LOOP iteration: epochs of clipped updates on the stored log-probabilities."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from agents.policy.scoring import Scored, score
from agents.training import loss
from agents.training.learner import Learner, batches
from agents.training.rollouts import Group
from agents.training.segments import Rollout, Segment, micro_batches, training_segments


@dataclass(frozen=True)
class Seen:
    """What one pass found of a segment. The lists have an item for each chosen token."""

    rollout: Rollout
    log_ratios: list[float]
    ratios: list[float]
    """Those that were clipped: of the token, its turn or its trajectory."""
    terms: dict[str, float]


@dataclass
class Update:
    metrics: dict[str, Any]
    ratios: dict[Rollout, list[float]] = field(default_factory=dict)
    """In the last step of the optimiser that used each rollout."""


def update(learner: Learner, groups: Sequence[Group], iteration: int) -> Update:
    """A minibatch holds whole groups, whose shared beginnings are computed once."""
    settings, objective = learner.settings, Objective(learner, groups)
    kept = [rollouts for number in range(len(groups)) if (rollouts := objective.rollouts(number))]
    rng = Random(f"update/{settings.seed}/{iteration}")
    epochs = (rng.sample(kept, len(kept)) for _ in range(settings.loop.epochs))
    result, passes, norms = Update({}), [], []
    for minibatch in (part for epoch in epochs for part in batches(epoch, settings.minibatch)):
        seen = objective.accumulate([rollout for group in minibatch for rollout in group])
        passes.append(seen)
        if not all(value <= math.log(settings.loop.max_ratio) for each in seen for value in each.log_ratios):
            learner.optimizer.zero_grad()
            result.metrics["ended_early"] = "runaway ratio"
            break
        if not math.isfinite(norm := learner.step(settings.learning_rate)):
            result.metrics["ended_early"] = "gradient not finite"
            break
        norms.append(norm)
        result.ratios |= {each.rollout: [] for each in seen}
        for each in seen:
            result.ratios[each.rollout] += each.ratios
    result.metrics |= {"trained_rollouts": len(result.ratios), "optimizer_steps": len(norms)}
    result.metrics |= _metrics(passes, norms, settings.loop.clip) if passes else {}
    return result


def _metrics(passes: Sequence[Sequence[Seen]], norms: Sequence[float], clip: float) -> dict[str, float]:
    seen = [each for found in passes for each in found]
    first, logs = (torch.tensor([x for each in part for x in each.log_ratios]) for part in (passes[0], seen))
    metrics = {
        "first_ratio_error": float(first.expm1().abs().max()),
        "mean_ratio_error": float(first.expm1().abs().mean()),
        "clipped": fmean(abs(ratio - 1) > clip for each in seen for ratio in each.ratios),
        "kl": float(loss.kl_estimate(torch.zeros_like(logs), logs).mean()),
        "gradient_norm": fmean(norms or [math.nan]),
    }
    metrics |= {name: fmean(each.terms[name] for each in seen) for name in seen[0].terms}
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


class Objective:
    """The mean over a minibatch's rollouts of the mean loss of each one's chosen tokens."""

    def __init__(self, learner: Learner, groups: Sequence[Group]) -> None:
        self._learner = learner
        self._groups = groups
        self._loop = learner.settings.loop
        self._reference: dict[Segment, Tensor] = {}

    def rollouts(self, number: int) -> list[list[Segment]]:
        """Those of a group that pass the small-advantage filter."""
        episodes = enumerate(self._groups[number].episodes)
        rollouts = (training_segments(episode, (number, index)) for index, episode in episodes)
        return [
            segments
            for segments in rollouts
            if any(abs(value) >= self._loop.min_advantage for each in segments for value in self._advantages(each))
        ]

    def accumulate(self, rollouts: Sequence[Sequence[Segment]]) -> list[Seen]:
        """Add this process's share of the gradient."""
        learner = self._learner
        mine = [segment for rollout in learner.team.share(rollouts) for segment in rollout]
        return learner.team.gather(lambda: learner.learning(lambda: self._accumulate(mine, len(rollouts))))

    def _accumulate(self, segments: Sequence[Segment], count: int) -> list[Seen]:
        if self._loop.kl:
            with self._learner.model.network.disable_adapter():
                self._reference |= self._logprobs([each for each in segments if each not in self._reference])
        totals: dict[Rollout, float] = defaultdict(float)
        if self._loop.ratio == "trajectory":  # A rollout of several contexts may not fit in one pass.
            split = [each for each in segments if len(each.steps) < each.rollout_choices]
            for segment, logprobs in self._logprobs(split).items():
                totals[segment.rollout] += float(logprobs.sum()) - sum(segment.old_logprobs)
        seen = []
        for part in micro_batches(segments, self._learner.micro_batch_tokens):
            pairs = [self._loss(*pair, totals) for pair in zip(part, self._score(part), strict=True)]
            torch.stack([value for value, _ in pairs]).sum().div(count).backward()
            seen += [found for _, found in pairs]
        return seen

    def _loss(self, segment: Segment, scored: Scored, totals: dict[Rollout, float]) -> tuple[Tensor, Seen]:
        loop, logprobs, terms = self._loop, scored.logprobs, {}
        log_ratio = of_unit = logprobs - logprobs.new_tensor(segment.old_logprobs)
        if loop.ratio == "turn":
            of_unit = loss.turn_sums(log_ratio, logprobs.new_tensor(segment.steps))
        elif loop.ratio == "trajectory":
            of_unit = logprobs.new_tensor(totals[segment.rollout]) if segment.rollout in totals else log_ratio.sum()
        ratio = loss.ratios(log_ratio, of_unit)
        losses = loss.clipped_loss(ratio, logprobs.new_tensor(self._advantages(segment)), loop.clip)
        if loop.kl:
            penalty = loss.kl_estimate(logprobs, self._reference[segment])
            losses, terms["reference_kl"] = losses + loop.kl * penalty, penalty.mean().item()
        if self._learner.value_head is not None:
            group, index = segment.rollout
            targets = logprobs.new_tensor([self._groups[group].values[index][step] for step in segment.steps])
            values = self._learner.values(scored.states)[list(map(segment.turn_steps.index, segment.steps))]
            errors = (values - targets).square()
            losses, terms["value_loss"] = losses + loop.value_weight * errors, errors.mean().item()
        return losses.sum() / segment.rollout_choices, Seen(segment.rollout, log_ratio.tolist(), ratio.tolist(), terms)

    def _advantages(self, segment: Segment) -> list[float]:
        group, index = segment.rollout
        return [self._groups[group].advantages.steps[index][step] for step in segment.steps]

    def _score(self, part: Sequence[Segment]) -> list[Scored]:
        self._learner.check_stop()
        return score(self._learner.model, [each.turns for each in part], self._learner.settings.agent.temperature)

    @torch.no_grad()
    def _logprobs(self, segments: Sequence[Segment]) -> dict[Segment, Tensor]:
        parts = micro_batches(segments, self._learner.micro_batch_tokens)
        return {each: scored.logprobs for part in parts for each, scored in zip(part, self._score(part), strict=True)}

"""The second half of a LOOP iteration: epochs of clipped updates on the stored log-probabilities."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from agents.models.devices import upload
from agents.models.scoring import Scored, score_together
from agents.training import loss
from agents.training.credit import ScoredGroup
from agents.training.learner import Learner, batches
from agents.training.segments import Rollout, Segment, training_segments

T = TypeVar("T")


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


def update(learner: Learner, groups: Sequence[ScoredGroup], iteration: int) -> Update:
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

    def __init__(self, learner: Learner, groups: Sequence[ScoredGroup]) -> None:
        self._learner = learner
        self._groups = groups
        self._loop = learner.settings.loop
        self._least = self._loop.least_advantage(x for group in groups for row in group.advantages.steps for x in row)
        self._reference: dict[Segment, list[float]] = {}

    def rollouts(self, number: int) -> list[list[Segment]]:
        """Those of a group that pass the small-advantage filter."""
        episodes = enumerate(self._groups[number].episodes)
        rollouts = (training_segments(episode, (number, index)) for index, episode in episodes)
        return [
            segments
            for segments in rollouts
            if any(abs(value) >= self._least for each in segments for value in self._advantages(each))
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
                totals[segment.rollout] += sum(logprobs) - sum(segment.old_logprobs)
        seen = []
        for part, scored in self._scored(segments):
            total, columns = self._loss(part, scored, totals)
            (total / count).backward()
            table = _by_segment(part, torch.stack(list(columns.values()), 1).tolist())
            for segment, rows in table.items():
                found = dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))
                log_ratios, ratios = found.pop("log_ratio"), found.pop("ratio")
                seen.append(Seen(segment.rollout, log_ratios, ratios, {name: fmean(found[name]) for name in found}))
        return seen

    def _loss(
        self, part: Sequence[Segment], scored: Scored, totals: dict[Rollout, float]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The summed loss of a micro-batch, and what is reported of each of its chosen tokens."""
        loop, logprobs, device = self._loop, scored.logprobs, scored.logprobs.device
        tokens = [(segment, step) for segment in part for step in segment.steps]

        def column(values: Iterable[float]) -> Tensor:
            return upload(list(values), device, np.float32)

        turns = upload(_numbered(tokens), device)
        log_ratio = of_unit = logprobs - column(value for each in part for value in each.old_logprobs)
        if loop.ratio == "turn":
            of_unit = loss.unit_sums(log_ratio, turns)
        elif loop.ratio == "trajectory":
            whole = loss.unit_sums(log_ratio, upload(_numbered([segment for segment, _ in tokens]), device))
            split = column(totals.get(segment.rollout, math.nan) for segment, _ in tokens)
            of_unit = whole.where(split.isnan(), split)
        ratio = loss.ratios(log_ratio, of_unit)
        losses = loss.clipped_loss(ratio, column(value for each in part for value in self._advantages(each)), loop.clip)
        terms = {"log_ratio": log_ratio, "ratio": ratio}
        if loop.kl:
            reference = column(value for each in part for value in self._reference[each])
            terms["reference_kl"] = loss.kl_estimate(logprobs, reference)
            losses = losses + loop.kl * terms["reference_kl"]
        if self._learner.value_head is not None:
            targets = column(self._groups[each.rollout[0]].values[each.rollout[1]][step] for each, step in tokens)
            terms["value_loss"] = (self._learner.values(scored.states).index_select(0, turns) - targets).square()
            losses = losses + loop.value_weight * terms["value_loss"]
        return (losses / column(segment.rollout_choices for segment, _ in tokens)).sum(), terms

    def _advantages(self, segment: Segment) -> list[float]:
        group, index = segment.rollout
        return [self._groups[group].advantages.steps[index][step] for step in segment.steps]

    def _scored(self, segments: Sequence[Segment]) -> Iterator[tuple[Sequence[Segment], Scored]]:
        learner = self._learner
        for part in learner.passes(learner.micro_batches(segments)):
            yield part, score_together(learner.model, [each.turns for each in part], learner.settings.agent.temperature)

    @torch.no_grad()
    def _logprobs(self, segments: Sequence[Segment]) -> dict[Segment, list[float]]:
        found: dict[Segment, list[float]] = {}
        for part, scored in self._scored(segments):
            found |= _by_segment(part, scored.logprobs.tolist())
        return found


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    """Equal keys get the same number, counting from 0."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _by_segment(part: Sequence[Segment], of_tokens: Sequence[T]) -> dict[Segment, list[T]]:
    rest = iter(of_tokens)
    return {segment: list(itertools.islice(rest, len(segment.steps))) for segment in part}

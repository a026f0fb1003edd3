"""PPO's clipped objective on the stored log-probabilities, and its gradient, a micro-batch at a time."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from agents.models.devices import upload
from agents.models.scoring import Scored, score_together
from agents.training import loss
from agents.training.credit import ScoredGroup
from agents.training.learner import Learner
from agents.training.segments import RolloutIndex, Segment

T = TypeVar("T")


@dataclass(frozen=True)
class SegmentStats:
    """What one pass found of a segment. The lists have an item for each chosen token."""

    rollout: RolloutIndex
    log_ratios: list[float]
    ratios: list[float]
    """Those that were clipped: of the token, its turn or its trajectory."""
    terms: dict[str, float]


class Objective:
    """The mean over a minibatch's rollouts of each one's loss, which is the mean loss of its chosen tokens.

    With one ratio for a whole trajectory, a rollout has a single clipped term, so that is not divided by its length.
    """

    def __init__(self, learner: Learner, groups: Sequence[ScoredGroup]) -> None:
        self._learner = learner
        self._groups = groups
        self._loop = learner.settings.loop
        self._reference: dict[Segment, list[float]] = {}

    def accumulate(self, rollouts: Sequence[Sequence[Segment]]) -> list[SegmentStats]:
        """Add this process's share of the gradient."""
        learner = self._learner
        mine = [segment for rollout in learner.processes.share(rollouts) for segment in rollout]
        return learner.processes.gather(lambda: learner.learning(lambda: self._accumulate(mine, len(rollouts))))

    def _accumulate(self, segments: Sequence[Segment], count: int) -> list[SegmentStats]:
        if self._loop.kl:
            with self._learner.model.network.disable_adapter():
                self._reference |= self._logprobs([each for each in segments if each not in self._reference])
        totals: dict[RolloutIndex, float] = defaultdict(float)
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
                seen.append(
                    SegmentStats(segment.rollout, log_ratios, ratios, {name: fmean(found[name]) for name in found})
                )
        return seen

    def _loss(
        self, part: Sequence[Segment], scored: Scored, totals: dict[RolloutIndex, float]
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
        lengths = column(segment.rollout_choices for segment, _ in tokens)
        if loop.ratio != "trajectory":
            losses = losses / lengths
        terms = {"log_ratio": log_ratio, "ratio": ratio}
        if loop.kl:
            reference = column(value for each in part for value in self._reference[each])
            terms["reference_kl"] = loss.kl_estimate(logprobs, reference)
            losses = losses + loop.kl * terms["reference_kl"] / lengths
        if self._learner.value_head is not None:
            targets = column(self._groups[each.rollout[0]].values[each.rollout[1]][step] for each, step in tokens)
            terms["value_loss"] = (self._learner.values(scored.states).index_select(0, turns) - targets).square()
            losses = losses + loop.value_weight * terms["value_loss"] / lengths
        return losses.sum(), terms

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

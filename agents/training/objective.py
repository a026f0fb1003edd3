"""PPO's clipped objective on the stored log-probabilities, and its gradient, a micro-batch at a time."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from agents.models.devices import upload
from agents.models.scoring import Scored, score_together
from agents.training import loss
from agents.training.credit import ScoredGroup
from agents.training.learner import Learner
from agents.training.segments import RolloutIndex, Segment


@dataclass(frozen=True)
class SegmentStats:
    """What one pass measured on a segment, for the metrics."""

    rollout: RolloutIndex
    log_ratios: list[float]
    """logp_new - logp_old of each chosen token."""
    ratios: list[float]
    """The ratio that the loss used for each chosen token: that of the token, of its turn or of its trajectory."""
    terms: dict[str, float]
    """The means of `reference_kl` and `value_loss` over the chosen tokens, if the loss has those terms."""


class Objective:
    """The loss of a minibatch: the mean over its rollouts of the mean loss of each one's chosen tokens.

    With one ratio for a whole trajectory, a rollout has a single clipped term, so that is not divided by its length.
    """

    def __init__(self, learner: Learner, groups: Sequence[ScoredGroup]) -> None:
        self._learner = learner
        self._groups = groups
        self._loop = learner.settings.loop
        self._reference_logprobs: dict[Segment, list[float]] = {}

    def accumulate(self, rollouts: Sequence[Sequence[Segment]]) -> list[SegmentStats]:
        """Add this process's share of a minibatch's gradient to the parameters. Return every process's statistics.

        Args:
            rollouts: The minibatch's rollouts, each as its segments.
        """
        learner = self._learner
        own_segments = list(chain.from_iterable(learner.processes.share(rollouts)))

        def own_share() -> list[SegmentStats]:
            return self._backward(own_segments, len(rollouts))

        return learner.processes.gather(lambda: learner.learning(own_share))

    def _backward(self, segments: Sequence[Segment], rollout_count: int) -> list[SegmentStats]:
        if self._loop.kl:
            unscored = [segment for segment in segments if segment not in self._reference_logprobs]
            with self._learner.model.network.disable_adapter():
                self._reference_logprobs |= self._logprobs(unscored)
        split_log_ratios = {}
        if self._loop.ratio == "trajectory":
            split_log_ratios = self._log_ratios_of_split_rollouts(segments)
        stats = []
        for part, scored in self._score(segments):
            summed_loss, reported = self._loss(part, scored, split_log_ratios)
            self._learner.backward(summed_loss / rollout_count)
            stats += _segment_stats(part, reported)
        return stats

    def _log_ratios_of_split_rollouts(self, segments: Sequence[Segment]) -> dict[RolloutIndex, float]:
        """Return the summed log-ratio of each rollout that has several segments, which may not fit in one pass."""
        partial = [segment for segment in segments if len(segment.steps) < segment.rollout_choices]
        sums: dict[RolloutIndex, float] = defaultdict(float)
        for segment, logprobs in self._logprobs(partial).items():
            sums[segment.rollout] += sum(logprobs) - sum(segment.old_logprobs)
        return sums

    def _loss(
        self, part: Sequence[Segment], scored: Scored, split_log_ratios: dict[RolloutIndex, float]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the summed loss of a micro-batch, and by name the numbers that are reported for each chosen token.

        Args:
            part: The micro-batch's segments.
            scored: The current policy's log-probabilities and hidden states for them.
            split_log_ratios: With one ratio for a trajectory, the log-ratio of each rollout that has several segments.
        """
        loop, logprobs, device = self._loop, scored.logprobs, scored.logprobs.device
        tokens = []  # The segment and the step of each chosen token.
        for segment in part:
            tokens += [(segment, step) for step in segment.steps]

        def tensor(values: Iterable[float]) -> Tensor:
            return upload(list(values), device, np.float32)

        turn_numbers = upload(_numbered(tokens), device)
        old_logprobs = tensor(chain.from_iterable(segment.old_logprobs for segment in part))
        advantages = tensor(self._advantage(segment, step) for segment, step in tokens)
        if loop.entropy:  # As an advantage, a token's surprise gives the entropy's gradient, on average.
            advantages += loop.entropy * tensor(chain.from_iterable(segment.surprises for segment in part))
        rollout_lengths = tensor(segment.rollout_choices for segment, _ in tokens)

        log_ratio = logprobs - old_logprobs
        if loop.ratio == "token":
            unit_log_ratio = log_ratio
        elif loop.ratio == "turn":
            unit_log_ratio = loss.unit_sums(log_ratio, turn_numbers)
        else:
            segment_numbers = upload(_numbered([segment for segment, _ in tokens]), device)
            of_segment = loss.unit_sums(log_ratio, segment_numbers)
            of_split_rollout = tensor(split_log_ratios.get(segment.rollout, math.nan) for segment, _ in tokens)
            unit_log_ratio = torch.where(of_split_rollout.isnan(), of_segment, of_split_rollout)
        ratio = loss.ratios(log_ratio, unit_log_ratio)
        losses = loss.clipped_loss(ratio, advantages, loop.clip)
        if loop.ratio != "trajectory":
            losses = losses / rollout_lengths
        reported = {"log_ratio": log_ratio, "ratio": ratio}

        if loop.kl:
            reference = tensor(chain.from_iterable(self._reference_logprobs[segment] for segment in part))
            reported["reference_kl"] = loss.kl_estimate(logprobs, reference)
            losses = losses + loop.kl * reported["reference_kl"] / rollout_lengths
        if self._learner.value_head is not None:
            targets = tensor(self._value_target(segment, step) for segment, step in tokens)
            predictions = self._learner.values(scored.states).index_select(0, turn_numbers)
            reported["value_loss"] = (predictions - targets).square()
            losses = losses + loop.value_weight * reported["value_loss"] / rollout_lengths
        return losses.sum(), reported

    def _advantage(self, segment: Segment, step: int) -> float:
        group, index = segment.rollout
        return self._groups[group].advantages.steps[index][step]

    def _value_target(self, segment: Segment, step: int) -> float:
        group, index = segment.rollout
        return self._groups[group].values[index][step]

    def _score(self, segments: Sequence[Segment]) -> Iterator[tuple[Sequence[Segment], Scored]]:
        """Yield each micro-batch of the segments, with the result of its forward pass."""
        learner = self._learner
        for part in learner.passes(learner.micro_batches(segments)):
            contexts = [segment.turns for segment in part]
            yield part, score_together(learner.model, contexts, learner.settings.agent.temperature)

    @torch.no_grad()
    def _logprobs(self, segments: Sequence[Segment]) -> dict[Segment, list[float]]:
        logprobs: dict[Segment, list[float]] = {}
        for part, scored in self._score(segments):
            logprobs |= _by_segment(part, scored.logprobs.tolist())
        return logprobs


def _segment_stats(part: Sequence[Segment], reported: dict[str, Tensor]) -> list[SegmentStats]:
    """Split a micro-batch's reported numbers into the statistics of its segments."""
    rows = torch.stack(list(reported.values())).tolist()  # Stacked, they take one transfer from the device.
    terms = {name: _by_segment(part, row) for name, row in zip(reported, rows, strict=True)}
    log_ratios, ratios = terms.pop("log_ratio"), terms.pop("ratio")
    stats = []
    for segment in part:
        means = {name: fmean(values[segment]) for name, values in terms.items()}
        stats.append(SegmentStats(segment.rollout, log_ratios[segment], ratios[segment], means))
    return stats


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    """Return a number for each key, counting from 0, so that equal keys get the same: a, b, a gives 0, 1, 0."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _by_segment(part: Sequence[Segment], per_token: list[float]) -> dict[Segment, list[float]]:
    """Split a list that has a number for each chosen token of a micro-batch into a list for each segment."""
    split = {}
    start = 0
    for segment in part:
        end = start + len(segment.steps)
        split[segment] = per_token[start:end]
        start = end
    return split

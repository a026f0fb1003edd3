"""Which tokens of a rollout are trained, each in the context from which it was sampled."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agents.episode import Episode, Sample, segments
from agents.models.scoring import context_ids

RolloutIndex = tuple[int, int]
"""The index of a rollout's group in the iteration, and the index of the rollout in that group."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One context of a rollout: its turns from one clearing of the context to the next."""

    rollout: RolloutIndex
    turns: list[Sample]
    steps: list[int]
    """For each chosen token in `turns`, the index of the step whose advantage it gets."""
    rollout_choices: int
    """The number of chosen tokens in the whole rollout."""

    @property
    def turn_steps(self) -> list[int]:
        """The index of the step of each turn that has a chosen token."""
        return list(dict.fromkeys(self.steps))

    @property
    def old_logprobs(self) -> list[float]:
        """The log-probability that each chosen token had when it was sampled."""
        logprobs = []
        for turn in self.turns:
            logprobs += [choice.logprob for choice in turn.choices]
        return logprobs

    @property
    def surprises(self) -> list[float]:
        """For each chosen token, -log p less the entropy at its place: how much rarer it was than expected."""
        surprises = []
        for turn in self.turns:
            surprises += [-choice.logprob - choice.entropy for choice in turn.choices]
        return surprises


def training_segments(episode: Episode, rollout: RolloutIndex, sure_above: float = 1.0) -> list[Segment]:
    """Return the contexts of an episode in which the model chose a token, each marked with the index `rollout`.

    A reflection stays in its context but gets no advantage, since its worth shows only in later episodes.
    The last turns are left out as far back as every token had a probability above `sure_above`.
    """
    turns, token_steps = [], []
    for index, step in enumerate(episode.steps):
        if step.sample:
            turns.append(step.sample)
            token_steps += [index] * len(step.sample.choices)
        if step.advice and step.advice.reflection:
            turns.append(replace(step.advice.reflection.sample, choices=()))
    if sure_above < 1:
        while turns and all(math.exp(choice.logprob) > sure_above for choice in turns[-1].choices):
            turns.pop()
    trained = []
    start = 0
    for context in segments(turns):
        end = start + sum(len(turn.choices) for turn in context)
        if end > start:
            trained.append(Segment(rollout, context, token_steps[start:end], len(token_steps)))
        start = end
    return trained


def micro_batches(segments: Sequence[Segment], max_tokens: int, shared: bool = True) -> Iterator[list[Segment]]:
    """Yield the segments in micro-batches. A segment that is too long for one goes alone.

    Args:
        segments: The segments of a minibatch.
        max_tokens: The most tokens that the pass over one micro-batch may compute.
        shared: Whether the model computes a common beginning once. If so, segments that begin alike go together.
            If not, each is padded to the longest of its micro-batch, so those of similar length go together.
    """
    ids_of = {segment: context_ids(segment.turns)[0] for segment in segments}
    if shared:
        ordered = sorted(segments, key=lambda segment: ids_of[segment])
    else:
        ordered = sorted(segments, key=lambda segment: (len(ids_of[segment]), ids_of[segment]))

    batch: list[Segment] = []
    tokens = 0
    previous_ids: list[int] = []
    for segment in ordered:
        ids = ids_of[segment]
        if shared:
            tokens += len(ids) - len(os.path.commonprefix([previous_ids, ids]))  # noqa: RUF071
        else:
            tokens = (len(batch) + 1) * len(ids)
        if batch and tokens > max_tokens:
            yield batch
            batch, tokens = [], len(ids)
        batch.append(segment)
        previous_ids = ids
    if batch:
        yield batch

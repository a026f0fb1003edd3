"""Which tokens of a rollout are trained, each in the context from which it was sampled."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agents.episode import Episode, Sample, segments
from agents.models.scoring import context_ids

RolloutIndex = tuple[int, int]
"""Its group's number in the iteration, and its own in the group."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One context of a rollout."""

    rollout: RolloutIndex
    turns: list[Sample]
    steps: list[int]
    """For each Choice in `turns`, the step whose advantage it gets."""
    rollout_choices: int
    """How many the whole rollout has."""

    @property
    def turn_steps(self) -> list[int]:
        return list(dict.fromkeys(self.steps))

    @property
    def old_logprobs(self) -> list[float]:
        return [choice.logprob for turn in self.turns for choice in turn.choices]


def training_segments(episode: Episode, rollout: RolloutIndex) -> list[Segment]:
    """A reflection stays in the context but gets no advantage: its worth shows only in later episodes."""
    turns, steps = [], []
    for number, step in enumerate(episode.steps):
        if step.sample:
            turns.append(step.sample)
            steps += [number] * len(step.sample.choices)
        if step.advice and step.advice.reflection:
            turns.append(replace(step.advice.reflection.sample, choices=()))
    found, start = [], 0
    for part in segments(turns):
        if count := sum(len(turn.choices) for turn in part):
            found.append(Segment(rollout, part, steps[start : start + count], len(steps)))
        start += count
    return found


def micro_batches(segments: Sequence[Segment], max_tokens: int, shared: bool = True) -> Iterator[list[Segment]]:
    """Parts of which a pass computes at most `max_tokens`. A segment that is too long goes alone.

    With `shared`, a common beginning counts once, and sorting brings those together. Otherwise each segment is padded
    to the longest of its part, so they are sorted by length.
    """
    part: list[Segment] = []
    size = 0
    previous: list[int] = []
    contexts = ((context_ids(each.turns)[0], each) for each in segments)
    for ids, segment in sorted(contexts, key=lambda each: each[0] if shared else [len(each[0]), *each[0]]):
        new = len(ids) - len(os.path.commonprefix([previous, ids]))  # noqa: RUF071
        size = size + new if shared else (len(part) + 1) * len(ids)
        if part and size > max_tokens:
            yield part
            part, size = [], len(ids)
        part.append(segment)
        previous = ids
    if part:
        yield part

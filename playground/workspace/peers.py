"""The rollouts with which a credit check compared an episode. With them, its credit follows EFCA's sliders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agents.credit.efca import Efca, Patterns
from agents.episode import Episode, Sample
from agents.microscope.credit_check import CheckedStep, credit_by_efca
from playground.workspace.episodes import Stored


@dataclass(frozen=True)
class PeerGroup:
    steps: list[int]
    """The indices of the steps that were last checked against these rollouts."""
    episodes: list[Episode]


@dataclass(frozen=True)
class Peers:
    groups: list[PeerGroup] = field(default_factory=list)

    def updated(self, steps: Sequence[int], episodes: Sequence[Episode]) -> "Peers":
        """Return the peers after these steps have been checked against these rollouts."""
        groups = []
        for group in self.groups:
            if remaining := [step for step in group.steps if step not in steps]:
                groups.append(replace(group, steps=remaining))
        return Peers([*groups, PeerGroup(list(steps), [_without_tokens(each) for each in episodes])])

    def reweigh(
        self, stored: Stored, steps: Sequence[CheckedStep], patterns: Patterns, efca: Efca
    ) -> list[CheckedStep]:
        """Return the checked steps with each method's credit under these patterns and constants.

        A check that was stored without its peers has advantages only for the constants that it was made with.
        Under any others they are NaN.
        """
        alone = credit_by_efca([stored.episode], patterns, efca)
        checked_with = recorded_efca(stored)
        unknown = []
        if efca != checked_with:
            unknown.append("loo_efca")
        if efca.gamma != checked_with.gamma:
            unknown += ["loo", "grpo"]
        alone |= {method: [math.nan] * len(stored.episode.steps) for method in unknown}

        credit_of_step: dict[int, dict[str, list[float]]] = {}
        for group in self.groups:
            credit = credit_by_efca([stored.episode, *group.episodes], patterns, efca)
            credit_of_step |= dict.fromkeys(group.steps, credit)
        reweighed = []
        for step in steps:
            credit = credit_of_step.get(step.step, alone)
            methods = step.methods | {method: row[step.step] for method, row in credit.items()}
            reweighed.append(replace(step, methods=methods))
        return reweighed


def recorded_efca(stored: Stored) -> Efca:
    """Return the constants under which the episode's credit check is stored."""
    return stored.origin.efca if stored.origin else Efca()


def _without_tokens(episode: Episode) -> Episode:
    """Leave out what takes most of the room, and has no bearing on credit."""
    steps = []
    for step in episode.steps:
        sample = Sample("", step.sample.text) if step.sample else None
        steps.append(replace(step, admissible=(), sample=sample, thought=None))
    return replace(episode, steps=steps)

"""Measures what each step did to the chance of success, beside what each method of credit says that it did.

The chance before step t is the share of wins among rollouts from there. One step's "after" is the next one's "before",
and after the last step it is the outcome itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from agents.agile.players import Player
from agents.credit.advantages import (
    STEP_LEVEL_GAMMA,
    AdvantageSettings,
    Method,
    Trace,
    advantages,
    for_each_step,
    gigpo_steps,
    trace,
)
from agents.credit.efca import Efca, Patterns
from agents.episode import Episode
from agents.evaluation.intervals import difference_of_shares
from agents.microscope.forks import rewind
from agents.microscope.reruns import Progress, part_of, rerun, silent
from agents.records import require
from agents.worlds.protocol import World, state_keys

GROUP = 8
"""The methods compare the episode with others of its task, in a group of this size."""
METHOD_LABELS = {
    "efca_weight": "EFCA weight − 1",
    "loo": "LOOP",
    "loo_efca": "LOOP with EFCA",
    "grpo": "GRPO",
    "gigpo_step": "GiGPO's step advantage",
    "gigpo": "GiGPO",
    "hgpo": "HGPO",
    "graphgpo": "GraphGPO",
}


@dataclass(frozen=True)
class CheckedStep:
    step: int
    """Its index in the episode's steps."""
    action: str
    before: float
    after: float
    interval: tuple[float, ...]
    """Newcombe's 95% interval for `change`."""
    methods: dict[str, float]

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def verdict(self) -> Literal["helped", "hurt", "inconclusive"]:
        return "helped" if self.interval[0] > 0 else "hurt" if self.interval[1] < 0 else "inconclusive"


def check_credit(
    world: World,
    episode: Episode,
    player: Player,
    *,
    rollouts: int = 32,
    steps: Sequence[int] | None = None,
    within: int | None = None,
    efca: Efca | None = None,
    patterns: Patterns | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[CheckedStep]:
    """`world` is a new game of the episode's task. Success is a win in at most `within` moves, by default its limit."""
    require(episode.ending not in (None, "ungraded"), "Only an episode that was won or lost can be checked.")
    steps = range(len(episode.steps)) if steps is None else sorted(set(steps))
    require(bool(steps) and steps[0] >= 0 and steps[-1] < len(episode.steps), "This episode has no such step.")
    within = within or episode.settings.max_steps
    require(within >= len(episode.moves), f"The step limit cannot be under the episode's own {len(episode.moves)}.")
    require(episode.ending != "step limit" or within == len(episode.moves), "It ended at its step limit, so keep that.")
    settings = replace(episode.settings, max_steps=within)
    moments = _moments(episode, steps)
    work = [*(rollouts * (len(episode.steps) - moment) for moment in moments), GROUP * len(episode.steps)]

    def play_on(moment: int, count: int, index: int) -> list[Episode]:
        start, name = rewind(world, episode, moment, player.spec, settings), f"{seed}/{moment}/{index == len(moments)}"
        return rerun(start, player, count, name, part_of(progress, work, index))

    wins: dict[int, tuple[int, int | None]] = {len(episode.steps): (episode.success, None)}
    for index, moment in enumerate(moments):
        wins[moment] = sum(each.success for each in play_on(moment, rollouts, index)), rollouts
    chances = {moment: won / (count or 1) for moment, (won, count) in wins.items()}
    group = [episode, *play_on(0, GROUP - 1, len(moments))]
    methods = _methods(world, group, patterns or world.patterns, efca or Efca())
    return [
        CheckedStep(
            step,
            episode.steps[step].action or "(volunteered advice)",
            before=chances[step],
            after=chances[step + 1],
            interval=difference_of_shares(wins[step + 1], wins[step]),
            methods={name: values[step] for name, values in methods.items()},
        )
        for step in steps
    ]


def _moments(episode: Episode, steps: Sequence[int]) -> list[int]:
    return sorted({moment for step in steps for moment in (step, step + 1)} - {len(episode.steps)})


def expected_turns(episode: Episode, rollouts: int, steps: Sequence[int] | None = None) -> int:
    """If each rollout is as long as the rest of the episode was."""
    count = len(episode.steps)
    moments = _moments(episode, range(count) if steps is None else steps)
    return rollouts * sum(count - moment for moment in moments) + (GROUP - 1) * count


def _methods(world: World, group: Sequence[Episode], patterns: Patterns, efca: Efca) -> dict[str, list[float]]:
    """Each method's number for each step of the group's first episode."""
    keys = [state_keys(world.copy(), episode) for episode in group]

    def traces(settings: Efca) -> list[Trace]:
        return [trace(episode, patterns, settings, states) for episode, states in zip(group, keys, strict=True)]

    def first(method: Method, of: list[Trace]) -> list[float]:
        return advantages(of, AdvantageSettings(method)).steps[0]

    weighted, plain = traces(efca), traces(replace(efca, strength=0.0))
    discounted = traces(replace(efca, strength=0.0, gamma=STEP_LEVEL_GAMMA))
    excess = [0.0 if weight is None else weight - 1 for weight in weighted[0].weights]
    return {
        "efca_weight": for_each_step([excess], weighted[:1])[0],
        "loo": first("loo", plain),
        "loo_efca": first("loo", weighted),
        "grpo": first("grpo", plain),
        "gigpo_step": for_each_step(gigpo_steps(discounted, normalise=True), discounted)[0],
        "gigpo": first("gigpo", discounted),
        "hgpo": first("hgpo", discounted),
        "graphgpo": first("graphgpo", discounted),
    }

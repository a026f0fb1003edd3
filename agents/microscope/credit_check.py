"""Measures what each step did to the chance of success, beside what each method of credit says that it did.

The chance before step t is the share of wins among rollouts from there. One step's "after" is the next one's "before",
and after the last step it is the outcome itself.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agents.agile.players import Player
from agents.credit.advantages import (
    ESTIMATORS,
    STEP_LEVEL,
    STEP_LEVEL_GAMMA,
    AdvantageSettings,
    Estimator,
    Group,
    gigpo_steps,
)
from agents.credit.efca import Efca, Patterns
from agents.credit.plugins import checked_estimator, load_estimator, short_name
from agents.credit.rollout import make_rollout
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.intervals import difference_of_shares
from agents.microscope.forks import rewind
from agents.microscope.reruns import Progress, part_of, rerun, silent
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
    methods: Sequence[str | Callable[[Group], Any]] = (),
    options: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    keep_peers: Callable[[list[Episode]], None] = lambda peers: None,
) -> list[CheckedStep]:
    """Measure each step's effect on the chance of success.

    Args:
        world: A new game of the episode's task.
        rollouts: How many times the player goes on from before each step.
        steps: The indices of the steps to check. Default: all.
        within: Success is a win in at most this many moves. Default: the episode's limit.
        methods: Estimators of your own, as functions or by name, to set beside the built-in ones.
        options: Numbers for those, which they find in `group.settings.options`.
        keep_peers: Is given the other rollouts of the group, with which the methods compare the episode.

    Returns:
        A record for each step checked, in order.
    """
    own, advantage = own_estimators(methods), AdvantageSettings(options=dict(options or {}))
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
    peers = play_on(0, GROUP - 1, len(moments))
    keep_peers(peers)
    credit = _credit(world, [episode, *peers], patterns or world.patterns, efca or Efca(), own, advantage)
    return [
        CheckedStep(
            step,
            episode.steps[step].action or "(volunteered advice)",
            before=chances[step],
            after=chances[step + 1],
            interval=difference_of_shares(wins[step + 1], wins[step]),
            methods={name: values[step] for name, values in credit.items()},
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


def own_estimators(methods: Sequence[str | Callable[[Group], Any]]) -> dict[str, Estimator]:
    """By the names under which they are reported."""
    found: dict[str, Estimator] = {}
    for method in methods:
        name = short_name(method) if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
        require(name not in METHOD_LABELS, f"{name} is the name of a built-in method, which is checked anyway.")
        require(method != "ppo", "ppo needs the value head of a run, so it cannot be checked here.")
        require(name not in found, f"Two of the methods are called {name}. Rename one.")
        own = load_estimator(method) if isinstance(method, str) else checked_estimator(f"The estimator {name}", method)
        found[name] = own
    return found


def credit_by_efca(episodes: Sequence[Episode], patterns: Patterns, efca: Efca) -> dict[str, list[float]]:
    """Return the first episode's credit for each step, by the methods that depend on EFCA's constants or patterns."""
    weighted = Group(make_rollout(episode, patterns, efca) for episode in episodes)
    plain = Group(make_rollout(episode, patterns, replace(efca, strength=0.0)) for episode in episodes)
    rows = {"efca_weight": [step.weight - 1 for step in weighted[0].steps]}
    if len(episodes) > 1:  # An advantage needs others to compare with.
        rows["loo"] = ESTIMATORS["loo"](plain).steps[0]
        rows["loo_efca"] = ESTIMATORS["loo"](weighted).steps[0]
        rows["grpo"] = ESTIMATORS["grpo"](plain).steps[0]
    return {name: weighted[0].for_episode_steps(row) for name, row in rows.items()}


def _credit(
    world: World,
    episodes: Sequence[Episode],
    patterns: Patterns,
    efca: Efca,
    own: Mapping[str, Estimator],
    advantage: AdvantageSettings,
) -> dict[str, list[float]]:
    """Each method's number for each step of the first episode."""
    keys = [state_keys(world.copy(), episode) for episode in episodes]

    def group(settings: Efca) -> Group:
        pairs = zip(episodes, keys, strict=True)
        return Group((make_rollout(episode, patterns, settings, states.copy) for episode, states in pairs), advantage)

    weighted = group(efca)
    discounted = group(replace(efca, strength=0.0, gamma=STEP_LEVEL_GAMMA))
    rows = {
        "gigpo_step": gigpo_steps(discounted)[0],
        **{name: ESTIMATORS[name](discounted).steps[0] for name in STEP_LEVEL},
        **{name: estimate(weighted).steps[0] for name, estimate in own.items()},
    }
    others = {name: weighted[0].for_episode_steps(row) for name, row in rows.items()}
    return credit_by_efca(episodes, patterns, efca) | others

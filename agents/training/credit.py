"""How a run turns the episodes of one task into advantages: its reward function, then EFCA, then its estimator."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agents.credit.advantages import Advantages, Group, Table
from agents.credit.efca import Overlay, read_patterns
from agents.credit.plugins import load_estimator, load_reward
from agents.credit.rollout import Rollout, make_rollout, with_rewards
from agents.episode import Episode
from agents.registry import Kind
from agents.training.settings import Settings
from agents.worlds.protocol import World, state_keys


@dataclass(frozen=True)
class ScoredGroup:
    """The rollouts of one task. Each list has an item for each."""

    episodes: list[Episode]
    """As they were played, with the world's own rewards."""
    advantages: Advantages
    """For each of the episodes' steps."""
    values: Table
    """X, which is also the value head's target."""
    credit: list[Overlay]
    training_scores: list[float] | None
    """The total scores by the run's own reward function, if it has one."""


class CreditRule:
    def __init__(self, settings: Settings, saved_functions: Mapping[Kind, Path] | None = None) -> None:
        """`saved_functions` are a run's copies of the user's files, which are used in place of the originals."""
        saved = saved_functions or {}
        self._settings = settings
        self._patterns = read_patterns(Path(settings.patterns)) if settings.patterns else None
        self._estimate = load_estimator(settings.advantage.method, saved.get("estimators"))
        self._reward = None if settings.reward is None else load_reward(settings.reward, saved.get("rewards"))

    def score(self, world: World, episodes: list[Episode], predicted: Table | None = None) -> ScoredGroup:
        """`world` is a new game of the episodes' task, and `predicted` the value head's V for each step."""
        rollouts = [
            self._rollout(world, each, predicted[at] if predicted else None) for at, each in enumerate(episodes)
        ]
        found = self._estimate(group := Group(rollouts, self._settings.advantage))
        steps = [rollout.for_episode_steps(row) for rollout, row in zip(rollouts, found.steps, strict=True)]
        scores = [rollout.episode.total_score for rollout in rollouts] if self._reward else None
        credit = [rollout.efca for rollout in rollouts]
        return ScoredGroup(episodes, replace(found, steps=steps), group.values, credit, scores)

    def _rollout(self, world: World, episode: Episode, predicted: Sequence[float] | None) -> Rollout:
        @functools.cache
        def keys() -> list[Hashable]:
            return state_keys(world.copy(), episode)

        patterns, efca = self._patterns or world.patterns, self._settings.efca
        if self._reward:
            rewards = self._reward(make_rollout(episode, patterns, efca, keys))
            return make_rollout(with_rewards(episode, rewards), patterns, efca, keys, predicted)
        return make_rollout(episode, patterns, efca, keys, predicted)

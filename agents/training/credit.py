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
    """The rollouts of one task, with their advantages. Each list has an item for each rollout."""

    episodes: list[Episode]
    """The episodes as they were played, with the world's own rewards."""
    advantages: Advantages
    """The estimator's result, whose `steps` have a number for each step of each episode."""
    values: Table
    """The value X of each step, which is also the value head's target."""
    credit: list[Overlay]
    training_scores: list[float] | None
    """The total scores by the run's own reward function, or None if it has none."""


class CreditRule:
    """A run's reward function, EFCA patterns and estimator, loaded and ready to score groups.

    Args:
        settings: The run's settings, which name all three.
        saved_functions: The run's copies of the user's files, which are used in place of the originals.
    """

    def __init__(self, settings: Settings, saved_functions: Mapping[Kind, Path] | None = None) -> None:
        saved = saved_functions or {}
        self._settings = settings
        self._patterns = read_patterns(Path(settings.patterns)) if settings.patterns else None
        self._estimate = load_estimator(settings.advantage.method, saved.get("estimators"))
        self._reward = None if settings.reward is None else load_reward(settings.reward, saved.get("rewards"))

    def score(self, world: World, episodes: list[Episode], predicted: Table | None = None) -> ScoredGroup:
        """Return the episodes of one task with their advantages.

        Args:
            world: A new game of that task. It is copied if the episodes must be replayed to find their states.
            episodes: The finished episodes.
            predicted: The value head's V for each step of each episode, if the method is PPO.
        """
        group = Group([], self._settings.advantage)
        for index, episode in enumerate(episodes):
            group.append(self._rollout(world, episode, predicted[index] if predicted else None))
        advantages = self._estimate(group)
        steps = [rollout.for_episode_steps(row) for rollout, row in zip(group, advantages.steps, strict=True)]
        training_scores = None
        if self._reward:
            training_scores = [rollout.episode.total_score for rollout in group]
        credit = [rollout.efca for rollout in group]
        return ScoredGroup(episodes, replace(advantages, steps=steps), group.values, credit, training_scores)

    def _rollout(self, world: World, episode: Episode, predicted: Sequence[float] | None) -> Rollout:
        @functools.cache
        def keys() -> list[Hashable]:
            return state_keys(world.copy(), episode)

        patterns, efca = self._patterns or world.patterns, self._settings.efca
        if self._reward:
            rewards = self._reward(make_rollout(episode, patterns, efca, keys))
            return make_rollout(with_rewards(episode, rewards), patterns, efca, keys, predicted)
        return make_rollout(episode, patterns, efca, keys, predicted)

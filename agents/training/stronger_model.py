"""Demonstrations by an endpoint's model: its wins on the training tasks, retold under the small model's own prompt."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from agents.agile.endpoint_player import EndpointPlayer
from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.agile.replay import ReplayDiffers
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.harness import with_spare_steps
from agents.specs import AgentSpec
from agents.training.demonstrations import Demonstration
from agents.training.learner import batches
from agents.training.own_play import own_play
from agents.training.settings import Settings
from agents.worlds.protocol import World

_SIDE_BY_SIDE = 32


class StrongerModel:
    """It plays each task once, however often the run comes back to it.

    Args:
        settings: Those of the imitation, which name the endpoint.
        check_stop: Is called between turns, and may raise.
    """

    def __init__(self, settings: Settings, check_stop: Callable[[], None]) -> None:
        spec = AgentSpec(endpoint=settings.teacher_url, model=settings.teacher_model, advice="off")
        weights = spec.weights(settings.world)
        assert weights
        self._player = EndpointPlayer(weights)
        self._plays_with = replace(spec.settings(settings.world), max_steps=settings.agent.max_steps)
        self._settings, self._check_stop = settings, check_stop
        self._played: dict[str, Demonstration | None] = {}
        """By task. It is None if the task was lost."""
        self._tokens = 0

    def demonstrations(self, worlds: Sequence[World]) -> list[Demonstration]:
        """Return its wins among these new games or, if it has none there, its earlier ones."""
        unplayed = {world.task.id: world for world in worlds if world.task.id not in self._played}
        for part in batches(list(unplayed.values()), _SIDE_BY_SIDE):
            for world, episode in zip(part, self._play(part), strict=True):
                self._tokens += sum(sum(turn.usage) for turn in episode.samples)
                self._played[world.task.id] = self._retold(world, episode)
        won = list(filter(None, (self._played[world.task.id] for world in worlds)))
        won = won or list(filter(None, self._played.values()))[: len(worlds)]
        model = self._settings.teacher_model
        require(bool(won), f"{model} has won none of {len(self._played)} tasks in a way that can be learnt from.")
        return won

    def metrics(self) -> dict[str, float]:
        """Return its share of wins and the tokens that it has used, since the run was last started."""
        wins = sum(map(bool, self._played.values()))
        return {"teacher_success": wins / len(self._played), "teacher_tokens": self._tokens}

    def _play(self, worlds: Sequence[World]) -> list[Episode]:
        executors = []
        for world in worlds:
            settings = with_spare_steps(self._plays_with, world, self._settings.spare_steps)
            executors.append(Executor.start(world.copy(), settings, self._settings.seed, self._player.spec))
        play_out(executors, self._player, enough=self._check_stop)
        return [executor.episode for executor in executors]

    def _retold(self, world: World, episode: Episode) -> Demonstration | None:
        if not episode.success:
            return None
        try:
            shown = own_play(world.copy(), episode, self._settings.agent, teacher="model")
        except ReplayDiffers as error:
            logging.getLogger(__name__).warning("A win cannot be retold, and is left out. %s", error)
            return None
        return shown if any(shown.labels) else None

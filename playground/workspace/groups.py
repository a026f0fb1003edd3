"""A group played in the app: K rollouts of one task, scored as an iteration of LOOP would score them."""

import secrets
from dataclasses import dataclass, replace

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.credit.advantages import Advantages, Group, leave_one_out
from agents.credit.efca import Efca
from agents.credit.rollout import make_rollout
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.harness import with_spare_steps
from agents.microscope.reruns import Progress
from agents.models.spec import NO_ADAPTER
from playground.workspace import Workspace
from playground.workspace.episodes import Origin
from playground.workspace.experiments import new_name, wait_for_player
from playground.workspace.models import Models
from playground.workspace.setup import Setup

GROUP = "group"
MOST_ROLLOUTS = 8


@dataclass(frozen=True)
class PlayedGroup:
    goal: str
    episodes: list[int]
    efca: Efca
    advantages: Advantages


def group_key(name: str) -> str:
    return f"{GROUP}/{name}"


class Groups:
    def __init__(self, workspace: Workspace, models: Models) -> None:
        self.workspace, self._models = workspace, models
        self._playing: dict[str, list[Executor]] = {}

    def start(self, setup: Setup, rollouts: int, spare_steps: int | None, efca: Efca) -> str:
        """Returns its name. The rollouts have no memory and no advice, so that chance alone sets them apart.

        With `spare_steps`, each may take the steps of the shortest way and that many more, as in a run.
        """
        require(2 <= rollouts <= MOST_ROLLOUTS, f"A group has from 2 to {MOST_ROLLOUTS} rollouts.")
        if weights := setup.agent.weights(setup.world):  # Without advice, the default would be another starter.
            setup = setup.with_agent(adapter=weights.adapter or NO_ADAPTER)
        setup = setup.with_agent(memory=False, advice_limit=0, temperature=setup.agent.temperature or 1.0)
        world, name = setup.open_world(), new_name()
        setup = replace(setup, task=world.task.id)
        patterns = self.workspace.patterns.edited(setup.world) or world.patterns
        settings = with_spare_steps(setup.settings(), world, spare_steps if setup.listing.generated else None)
        first = secrets.randbelow(10**6) if setup.seed is None else setup.seed
        executors = [Executor.start(world.copy(), settings, first + each, weights) for each in range(rollouts)]
        episodes = [executor.episode for executor in executors]

        def work(progress: Progress) -> PlayedGroup:
            try:
                player = wait_for_player(self._models, setup.agent.player(setup.world))
                play_out(executors, player, enough=lambda: progress(_share_ended(episodes)))
            finally:
                self._playing.pop(name)
            require(all(each.ending != "ungraded" for each in episodes), "This task has no score to compare them by.")
            scored = [make_rollout(episode, patterns, efca) for episode in episodes]
            found = leave_one_out(Group(scored))
            rows = (tuple(each.for_episode_steps(row)) for each, row in zip(scored, found.steps, strict=True))
            origins = [
                Origin("group", f"rollout {number} of a group", advantages=row, efca=efca, patterns=patterns)
                for number, row in enumerate(rows, 1)
            ]
            ids = self.workspace.episodes.add_all([(setup, *pair) for pair in zip(episodes, origins, strict=True)])
            return PlayedGroup(world.task.goal, ids, efca, found)

        self._playing[name] = executors
        self.workspace.experiments.start(group_key(name), work)
        return name

    def so_far(self, name: str) -> list[Episode]:
        """The rollouts of a group that is being played."""
        return [replace(each.episode, steps=list(each.episode.steps)) for each in self._playing.get(name, ())]


def _share_ended(episodes: list[Episode]) -> float:
    return sum(episode.ending is not None for episode in episodes) / len(episodes)

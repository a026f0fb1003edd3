"""The first half of a LOOP iteration: K rollouts of each task, and their advantages."""

from collections.abc import Sequence
from random import Random

import torch

from agents.agile.executor import Executor
from agents.agile.players import ModelPlayer, play_out
from agents.episode import Episode
from agents.evaluation.harness import with_spare_steps
from agents.models.scoring import score_together
from agents.training.credit import ScoredGroup
from agents.training.learner import Learner, batches
from agents.training.memory import RunMemory
from agents.training.segments import training_segments
from agents.worlds.protocol import World

# LOOP's cut for slow rollouts.
_DONE_SHARE = 0.9
_DONE_OF_EACH_TASK = 4
_Job = tuple[World, list[int], bool]
"""A task, the seeds of its rollouts, and whether its stream has restarted since the last commit to memory."""


def roll_out(
    learner: Learner, worlds: Sequence[World], iteration: int, memory: RunMemory | None = None
) -> list[ScoredGroup]:
    """Each process plays its share of the tasks, and all get every group."""
    rng = Random(f"rollouts/{learner.settings.seed}/{iteration}")
    restarted = memory.restarted(worlds) if memory else [False] * len(worlds)
    jobs = [
        (world, [rng.randrange(2**31) for _ in range(learner.settings.loop.rollouts)], anew)
        for world, anew in zip(worlds, restarted, strict=True)
    ]

    def mine() -> list[ScoredGroup]:
        groups = []
        at_once = max(1, learner.limits.side_by_side // learner.settings.loop.rollouts)
        for part in batches(learner.team.share(jobs), at_once):
            for (world, _, anew), episodes in zip(part, _play(learner, part, memory), strict=True):
                for episode in episodes:
                    episode.bonus = memory.bonus(episode, anew) if memory else 0.0
                groups.append(learner.credit.score(world, episodes, _predicted_values(learner, episodes)))
        return groups

    return learner.team.gather(lambda: learner.playing(mine))


def _play(learner: Learner, jobs: Sequence[_Job], memory: RunMemory | None) -> list[list[Episode]]:
    settings, teams = learner.settings, []
    for world, seeds, anew in jobs:
        snapshot = memory.snapshot(anew) if memory else None
        agent = with_spare_steps(settings.agent, world, settings.spare_steps)
        teams.append([Executor.start(world.copy(), agent, seed, learner.model.spec, snapshot) for seed in seeds])
    player = ModelPlayer(learner.model, learner.check_stop)
    for executors in batches([executor for team in teams for executor in team], learner.limits.side_by_side):
        play_out(executors, player, enough=lambda: settings.loop.cut_slow and most_are_done(teams))
    return [[executor.episode for executor in team if _done(executor)] for team in teams]


def _done(executor: Executor) -> bool:
    return executor.episode.ending is not None and not executor.reflecting


def most_are_done(teams: Sequence[Sequence[Executor]]) -> bool:
    """Rollouts advance a turn at a time, so the cut goes by their length and not by the clock."""
    done = [sum(map(_done, team)) for team in teams]
    each = all(count >= min(_DONE_OF_EACH_TASK, len(team)) for count, team in zip(done, teams, strict=True))
    return each and sum(done) >= _DONE_SHARE * sum(map(len, teams))


def _predicted_values(learner: Learner, episodes: Sequence[Episode]) -> list[list[float]] | None:
    return None if learner.value_head is None else learner.learning(lambda: _predicted(learner, episodes))


@torch.no_grad()
def _predicted(learner: Learner, episodes: Sequence[Episode]) -> list[list[float]]:
    """V before each step. One in which the model chose nothing has the V of the step before it."""
    found: dict[tuple[int, int], float] = {}
    segments = [segment for index, episode in enumerate(episodes) for segment in training_segments(episode, (0, index))]
    for part in learner.passes(learner.micro_batches(segments)):
        states = score_together(learner.model, [each.turns for each in part], 1.0).states
        places = ((segment.rollout[1], step) for segment in part for step in segment.turn_steps)
        found |= dict(zip(places, learner.values(states).tolist(), strict=True))
    table: list[list[float]] = []
    for index, episode in enumerate(episodes):
        row: list[float] = []
        table.append(row)
        for step in range(len(episode.steps)):
            row.append(found.get((index, step), row[-1] if row else 0.0))
    return table

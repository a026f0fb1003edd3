"""Plays the rollouts of LOOP's tasks side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from agents.agile.executor import Executor
from agents.agile.players import ModelPlayer, play_out
from agents.credit.advantages import MEASURED
from agents.episode import Episode
from agents.evaluation.harness import with_spare_steps
from agents.models.scoring import score_together
from agents.training.branches import branch, branch_points
from agents.training.learner import Learner, batches
from agents.training.memory import RunMemory
from agents.training.segments import training_segments
from agents.worlds.protocol import World

# LOOP's cut for slow rollouts.
_DONE_SHARE = 0.9
_DONE_OF_EACH_TASK = 4


@dataclass(frozen=True)
class TaskToPlay:
    world: World
    seeds: list[int]
    """One for each rollout."""
    restarted: bool
    """Whether its stream has begun again since the last commit to memory."""


def play_groups(learner: Learner, tasks: Sequence[TaskToPlay], memory: RunMemory | None) -> list[list[Episode]]:
    """Play each task's rollouts, and return those that have finished, by task."""
    settings, player = learner.settings, ModelPlayer(learner.model, learner.check_stop)
    branches = 0
    if settings.advantage.method == MEASURED:
        branches = int(settings.loop.rollouts * settings.advantage.branches)
    trunks = settings.loop.rollouts - branches
    groups: list[list[Executor]] = []

    def play() -> None:
        going = [executor for group in groups for executor in group if not _done(executor)]
        for executors in batches(going, learner.limits.side_by_side):
            play_out(executors, player, enough=lambda: settings.loop.cut_slow and most_are_done(groups))
            play_out([executor for executor in executors if executor.episode.ending], player)  # Those not cut reflect.

    snapshots = [memory.snapshot(task.restarted) if memory else None for task in tasks]
    for task, snapshot in zip(tasks, snapshots, strict=True):
        agent = settings.vary.draw(settings.agent, task.world.task.id)
        agent, spec = with_spare_steps(agent, task.world, settings.spare_steps), learner.model.spec
        groups.append([Executor.start(task.world.copy(), agent, seed, spec, snapshot) for seed in task.seeds[:trunks]])
    play()
    if branches:
        for task, group, snapshot in zip(tasks, groups, snapshots, strict=True):
            points = zip(branch_points([each.episode for each in group], branches), task.seeds[trunks:], strict=True)
            group += [branch(task.world, *point, seed, snapshot) for point, seed in points]
        play()
    finished = [[executor.episode for executor in group if _done(executor)] for group in groups]
    for task, episodes in zip(tasks, finished, strict=True):
        for episode in episodes:
            episode.bonus = memory.bonus(task.world, episode, task.restarted) if memory else 0.0
    return finished


def _done(executor: Executor) -> bool:
    return executor.phase == "done"


def most_are_done(groups: Sequence[Sequence[Executor]]) -> bool:
    """Return whether the slow rollouts may be cut. All advance a turn at a time, so the clock plays no part."""
    done = [sum(bool(executor.episode.ending) for executor in group) for group in groups]
    each = all(count >= min(_DONE_OF_EACH_TASK, len(group)) for count, group in zip(done, groups, strict=True))
    return each and sum(done) >= _DONE_SHARE * sum(map(len, groups))


def predicted_values(learner: Learner, episodes: Sequence[Episode]) -> list[list[float]] | None:
    """Return the value head's V before each step of each episode, or None if the run has no value head."""
    if learner.value_head is None:
        return None
    return learner.learning(lambda: _predicted(learner, episodes))


@torch.no_grad()
def _predicted(learner: Learner, episodes: Sequence[Episode]) -> list[list[float]]:
    """A step in which the model chose nothing gets the V of the step before it."""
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

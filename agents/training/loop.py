"""One iteration of LOOP: K rollouts of each task, leave-one-out advantages, then clipped updates."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from agents.agile.executor import Executor
from agents.agile.players import ModelPlayer, play_out
from agents.credit.advantages import leave_one_out, step_values
from agents.credit.efca import overlay
from agents.episode import Episode
from agents.evaluation.harness import with_spare_steps
from agents.policy.scoring import context_ids, score
from agents.training.learner import Learner, batches
from agents.training.loss import Row, rollout_loss, training_row
from agents.training.stream_memory import StreamMemory


@dataclass(frozen=True)
class Group:
    """The rollouts of one task, each with an advantage and an EFCA weight for its steps."""

    episodes: list[Episode]
    advantages: list[list[float]]
    weights: list[float]


def roll_out(learner: Learner, iteration: int, memory: StreamMemory | None = None) -> list[Group]:
    settings = learner.settings
    rng = Random(f"rollouts/{settings.seed}/{iteration}")
    teams, snapshot = [], memory.snapshot if memory else None
    for world in learner.worlds(iteration):
        agent = with_spare_steps(settings.agent, world, settings.spare_steps)
        seeds = [rng.randrange(2**31) for _ in range(settings.loop.rollouts)]
        teams.append([Executor.start(world.copy(), agent, seed, learner.model.spec, snapshot) for seed in seeds])
    play_out([executor for team in teams for executor in team], ModelPlayer(learner.model), None, learner.check_stop)
    groups = []
    for team in teams:
        episodes, patterns = [executor.episode for executor in team], team[0].world.patterns
        for episode in episodes:
            episode.bonus = memory.bonus(episode) if memory else 0.0
        advantages = leave_one_out([step_values(episode, patterns, settings.efca) for episode in episodes])
        credits = [credit for episode in episodes for credit in overlay(episode, patterns, settings.efca).credits]
        groups.append(Group(episodes, advantages, [credit.weight for credit in credits]))
    return groups


def update(learner: Learner, groups: Sequence[Group], iteration: int) -> dict[str, Any]:
    """Train on an iteration's rollouts. A minibatch holds whole groups, whose shared beginnings are computed once."""
    settings = learner.settings
    kept = [rows for group in groups if (rows := _rows(group, settings.loop.min_advantage))]
    rng = Random(f"update/{settings.seed}/{iteration}")
    ratios, norms = [], []
    for _ in range(settings.loop.epochs):
        for minibatch in batches(rng.sample(kept, len(kept)), settings.minibatch):
            ratios.append(accumulate_gradient(learner, minibatch))
            norms.append(learner.step(settings.learning_rate))
    if not ratios:
        return {"trained_rollouts": 0}
    return {
        "trained_rollouts": sum(map(len, kept)),
        "first_ratio_error": float((ratios[0] - 1).abs().max()),
        "clipped": float(((torch.cat(ratios) - 1).abs() > settings.loop.clip).float().mean()),
        "gradient_norm": fmean(norms),
    }


def accumulate_gradient(learner: Learner, minibatch: Sequence[Sequence[Row]]) -> Tensor:
    """Add the gradient of the mean loss of a minibatch's rollouts; returns the ratio of every token."""
    settings, device = learner.settings, learner.model.device
    ratios = []
    for rows in (rows for group in minibatch for rows in _micro_batches(group, settings.micro_batch_tokens)):
        learner.check_stop()
        losses = []
        scored = score(learner.model, [row.turns for row in rows], settings.agent.temperature)
        for row, logprobs in zip(rows, scored, strict=True):
            ratio = torch.exp(logprobs - torch.tensor(row.old_logprobs, device=device))
            losses.append(rollout_loss(ratio, torch.tensor(row.advantages, device=device), settings.loop.clip))
            ratios.append(ratio.detach())
        (torch.stack(losses).sum() / sum(map(len, minibatch))).backward()
    return torch.cat(ratios)


def _rows(group: Group, min_advantage: float) -> list[Row]:
    rows = map(training_row, group.episodes, group.advantages)
    return [row for row in rows if any(abs(advantage) >= min_advantage for advantage in row.advantages)]


def _micro_batches(rows: Sequence[Row], max_tokens: int) -> Iterator[list[Row]]:
    """Split a group so that each part's tree of tokens fits. A rollout that is too long by itself goes alone."""
    part: list[Row] = []
    size = 0
    previous: list[int] = []
    for ids, row in sorted(((context_ids(row.turns)[0], row) for row in rows), key=lambda pair: pair[0]):
        size += len(ids) - len(os.path.commonprefix([previous, ids]))  # noqa: RUF071
        if part and size > max_tokens:
            yield part
            part, size = [], len(ids)
        part.append(row)
        previous = ids
    yield part


def rollout_metrics(groups: Sequence[Group]) -> dict[str, Any]:
    episodes = [episode for group in groups for episode in group.episodes]
    return {
        "success": fmean(episode.success for episode in episodes),
        "reward": fmean(episode.total_score for episode in episodes),
        "steps": fmean(len(episode.moves) for episode in episodes),
        "advice_rate": fmean(bool(episode.requests) for episode in episodes),
        "signal": fmean(len({episode.total_score for episode in group.episodes}) > 1 for group in groups),
        "weight": fmean([weight for group in groups for weight in group.weights] or [1.0]),
        "advantages": [round(fmean(steps or [0.0]), 4) for group in groups for steps in group.advantages],
        "wins": [episode.success for episode in episodes],
    }

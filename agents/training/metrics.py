"""What a run records of an iteration's rollouts and of its update."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean, pstdev
from typing import Any

import torch

from agents.episode import CALLS_FAILED, Episode, segments
from agents.training import loss
from agents.training.credit import ScoredGroup
from agents.training.objective import SegmentStats
from agents.training.run import GroupRecord
from agents.training.segments import RolloutIndex


def rollout_metrics(groups: Sequence[ScoredGroup]) -> dict[str, Any]:
    """Return the metrics of an iteration's rollouts. docs/algorithms.md says what each one means."""
    episodes: list[Episode] = []
    training_scores: list[float] = []
    mean_advantages: list[float] = []
    for group in groups:
        episodes += group.episodes
        training_scores += group.training_scores or []
        mean_advantages += [round(fmean(row or [0.0]), 4) for row in group.advantages.steps]

    valid_moves: list[bool] = []
    entropies: list[float] = []
    tokens = 0
    for episode in episodes:
        valid_moves += _valid_moves(episode)
        tokens += sum(len(turn.prompt_ids) + len(turn.ids) for turn in episode.samples)
        for step in episode.steps:
            if step.sample:
                entropies += [choice.entropy for choice in step.sample.choices]

    unbranched = [episode for episode in episodes if not episode.inherited_steps]  # Branches are no fair sample.
    metrics = {
        "success": fmean(episode.success for episode in unbranched),
        "reward": fmean(episode.total_score for episode in unbranched),
        "steps": fmean(len(episode.moves) for episode in unbranched),
        "advice_rate": fmean(bool(episode.requests) for episode in unbranched),
        "valid_actions": fmean(valid_moves or [1.0]),
        "signal": fmean(_outcomes_differ(group) for group in groups),
        "entropy": fmean(entropies or [0.0]),
        **_efca_metrics(groups),
        "rollouts": len(episodes),
        "failures": dict(Counter(episode.failure for episode in episodes if episode.failure)),
        "tokens": tokens,
        "distinct_tokens": sum(_distinct_tokens(group.episodes) for group in groups),
        "advantages": mean_advantages,
        "wins": [episode.success for episode in episodes],
    }
    if training_scores:
        metrics["training_reward"] = fmean(training_scores)
    return metrics


def _efca_metrics(groups: Sequence[ScoredGroup]) -> dict[str, float]:
    weights: list[float] = []
    plain_returns: list[float] = []
    reweighted_returns: list[float] = []
    for group in groups:
        for overlay in group.credit:
            weights += [credit.weight for credit in overlay.credits]
            plain_returns += overlay.returns
            reweighted_returns += overlay.reweighted
    return {
        "weight": fmean(weights or [1.0]),
        "plain_spread": pstdev(plain_returns or [0.0]),
        "reweighted_spread": pstdev(reweighted_returns or [0.0]),
    }


def _outcomes_differ(group: ScoredGroup) -> bool:
    scores = group.training_scores or [episode.total_score for episode in group.episodes]
    return len({round(score, 9) for score in scores}) > 1


def _distinct_tokens(episodes: Sequence[Episode]) -> int:
    """Count the episodes' tokens. A prompt or a reply that several reach by the same turns counts once."""
    trie: dict[tuple[int, ...], Any] = {}
    count = 0
    for episode in episodes:
        for turns in segments(episode.samples):
            node = trie
            for ids in chain.from_iterable((turn.prompt_ids, turn.ids) for turn in turns):
                if ids not in node:
                    node[ids] = {}
                    count += len(ids)
                node = node[ids]
    return count


def _valid_moves(episode: Episode) -> list[bool]:
    """Return whether each of the model's moves was valid.

    Code is valid if it ran without an error. Any other move is valid if it is among the commands that the world
    listed, and is left out if the world listed none.
    """
    if episode.notebook:
        return [not (step.feedback or "").startswith(CALLS_FAILED) for step in episode.moves if step.sample]
    valid = []
    commands = episode.admissible
    for step in episode.moves:
        if step.sample and commands:
            valid.append(step.is_among(commands))
        commands = step.admissible
    return valid


def update_metrics(
    minibatches: Sequence[Sequence[SegmentStats]], gradient_norms: Sequence[float], clip: float
) -> dict[str, float]:
    """Return the metrics of an update, without any that is not finite.

    Args:
        minibatches: The statistics of each minibatch's segments. The first was scored before any optimiser step.
        gradient_norms: The norm of the gradient at each optimiser step.
        clip: PPO's epsilon.
    """
    stats = list(chain.from_iterable(minibatches))
    first_ratio_errors = _log_ratios(minibatches[0]).expm1().abs()
    log_ratios = _log_ratios(stats)
    ratios = chain.from_iterable(segment.ratios for segment in stats)
    metrics = {
        "first_ratio_error": float(first_ratio_errors.max()),
        "mean_ratio_error": float(first_ratio_errors.mean()),
        "clipped": fmean(abs(ratio - 1) > clip for ratio in ratios),
        "kl": float(loss.kl_estimate(torch.zeros_like(log_ratios), log_ratios).mean()),
        "gradient_norm": fmean(gradient_norms or [math.nan]),
    }
    for name in stats[0].terms:
        metrics[name] = fmean(segment.terms[name] for segment in stats)
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _log_ratios(stats: Sequence[SegmentStats]) -> torch.Tensor:
    return torch.tensor(list(chain.from_iterable(segment.log_ratios for segment in stats)))


def group_records(groups: Sequence[ScoredGroup], ratios: Mapping[RolloutIndex, list[float]]) -> list[GroupRecord]:
    """Return what the run's folder keeps of each group. `ratios` has those of the rollouts that were trained on."""
    records = []
    for number, group in enumerate(groups):
        actions, rounded_ratios = [], []
        for index, episode in enumerate(group.episodes):
            actions.append([step.action for step in episode.steps])
            rounded_ratios.append([round(ratio, 5) for ratio in ratios.get((number, index), [])])
        task = group.episodes[0].task
        records.append(
            GroupRecord(
                task=task.id,
                goal=task.goal,
                scores=[episode.total_score for episode in group.episodes],
                returns=group.advantages.returns,
                baselines=group.advantages.baselines,
                tree_values=group.advantages.tree_values,
                advantages=group.advantages.steps,
                actions=actions,
                ratios=rounded_ratios,
                training_scores=group.training_scores,
            )
        )
    return records

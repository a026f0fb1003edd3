"""What a run records of an iteration's rollouts and of its update."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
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
    episodes = [episode for group in groups for episode in group.episodes]
    overlays = [each for group in groups for each in group.credit]
    turns = [turn for episode in episodes for turn in episode.samples]
    acted = [step.sample for episode in episodes for step in episode.steps if step.sample]
    whole = [episode for episode in episodes if not episode.inherited_steps]  # Branches are no fair sample.
    own = [score for group in groups for score in group.training_scores or ()]
    return {
        "success": fmean(episode.success for episode in whole),
        "reward": fmean(episode.total_score for episode in whole),
        "steps": fmean(len(episode.moves) for episode in whole),
        "advice_rate": fmean(bool(episode.requests) for episode in whole),
        "valid_actions": fmean([valid for episode in episodes for valid in _valid_moves(episode)] or [1.0]),
        "signal": fmean(len({round(score, 9) for score in _trained_scores(group)}) > 1 for group in groups),
        "entropy": fmean([choice.entropy for turn in acted for choice in turn.choices] or [0.0]),
        "weight": fmean([credit.weight for each in overlays for credit in each.credits] or [1.0]),
        "plain_spread": pstdev([value for each in overlays for value in each.returns] or [0.0]),
        "reweighted_spread": pstdev([value for each in overlays for value in each.reweighted] or [0.0]),
        "rollouts": len(episodes),
        "failures": dict(Counter(episode.failure for episode in episodes if episode.failure)),
        "tokens": sum(len(turn.prompt_ids) + len(turn.ids) for turn in turns),
        "distinct_tokens": sum(_distinct_tokens(group.episodes) for group in groups),
        "advantages": [round(fmean(steps or [0.0]), 4) for group in groups for steps in group.advantages.steps],
        "wins": [episode.success for episode in episodes],
    } | ({"training_reward": fmean(own)} if own else {})


def _distinct_tokens(episodes: Sequence[Episode]) -> int:
    """A turn that several rollouts reach by the same turns counts once."""
    numbers: dict[object, int] = {}
    count = 0
    for turns in (part for episode in episodes for part in segments(episode.samples)):
        context = -1
        for ids in (ids for turn in turns for ids in (turn.prompt_ids, turn.ids)):
            count += 0 if (context, ids) in numbers else len(ids)
            context = numbers.setdefault((context, ids), len(numbers))
    return count


def _trained_scores(group: ScoredGroup) -> list[float]:
    return group.training_scores or [episode.total_score for episode in group.episodes]


def _valid_moves(episode: Episode) -> list[bool]:
    """Whether each of the model's moves was among the valid commands. A world that lists none is left out.

    Code is valid if it ran without an error.
    """
    if episode.notebook:
        return [not (step.feedback or "").startswith(CALLS_FAILED) for step in episode.moves if step.sample]
    found, commands = [], episode.admissible
    for step in episode.moves:
        if step.sample and commands:
            action = step.action.strip().lower()
            found.append(
                bool(step.reply)  # It pointed at a source, and the step has the answer in full.
                or any(
                    action.startswith(each) if each[-1:] in ":[" else action == each
                    for each in map(str.lower, commands)
                )
            )
        commands = step.admissible
    return found


def update_metrics(passes: Sequence[Sequence[SegmentStats]], norms: Sequence[float], clip: float) -> dict[str, float]:
    seen = [each for found in passes for each in found]
    first, logs = (torch.tensor([x for each in part for x in each.log_ratios]) for part in (passes[0], seen))
    metrics = {
        "first_ratio_error": float(first.expm1().abs().max()),
        "mean_ratio_error": float(first.expm1().abs().mean()),
        "clipped": fmean(abs(ratio - 1) > clip for each in seen for ratio in each.ratios),
        "kl": float(loss.kl_estimate(torch.zeros_like(logs), logs).mean()),
        "gradient_norm": fmean(norms or [math.nan]),
    }
    metrics |= {name: fmean(each.terms[name] for each in seen) for name in seen[0].terms}
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def group_records(groups: Sequence[ScoredGroup], ratios: Mapping[RolloutIndex, list[float]]) -> list[GroupRecord]:
    return [
        GroupRecord(
            task=group.episodes[0].task.id,
            goal=group.episodes[0].task.goal,
            scores=[episode.total_score for episode in group.episodes],
            returns=group.advantages.returns,
            baselines=group.advantages.baselines,
            tree_values=group.advantages.tree_values,
            advantages=group.advantages.steps,
            actions=[[step.action for step in episode.steps] for episode in group.episodes],
            ratios=[
                [round(ratio, 5) for ratio in ratios.get((number, index), ())] for index in range(len(group.episodes))
            ],
            training_scores=group.training_scores,
        )
        for number, group in enumerate(groups)
    ]

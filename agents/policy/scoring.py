"""Scores sampled tokens again, with gradients: one pass for every step of several contexts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.episode import Sample
from agents.policy.attention import Tree
from agents.policy.model import LanguageModel

_FREE_TEXT_CHUNK = 256


@dataclass(frozen=True)
class Scored:
    logprobs: Tensor
    """Of each Choice in a context's turns, in order."""
    states: Tensor
    """The model's last layer at the end of the prompt of each turn that has a Choice."""


def context_ids(turns: Sequence[Sample]) -> tuple[list[int], list[int]]:
    """The ids of the turns end to end, and the position at which each turn's own tokens begin."""
    ids: list[int] = []
    starts = []
    for turn in turns:
        ids += turn.prompt_ids
        starts.append(len(ids))
        ids += turn.ids
    return ids, starts


def in_chunks(project: Callable[[Tensor, slice], Tensor], hidden: Tensor) -> Tensor:
    """`project` of some rows at a time. Logits over the whole vocabulary exist for one chunk, going backward too."""
    if len(hidden) <= _FREE_TEXT_CHUNK:
        return project(hidden, slice(0, len(hidden)))
    chunks = (slice(start, start + _FREE_TEXT_CHUNK) for start in range(0, len(hidden), _FREE_TEXT_CHUNK))
    return torch.cat([checkpoint(project, hidden[rows], rows, use_reentrant=False) for rows in chunks])


def score(model: LanguageModel, contexts: Sequence[Sequence[Sample]], temperature: float) -> list[Scored]:
    """Each context must have at least one Choice."""
    sequences, points, prompts = [], [], []
    for turns in contexts:
        ids, starts = context_ids(turns)
        chosen = [(start + c.index, c.allowed) for turn, start in zip(turns, starts, strict=True) for c in turn.choices]
        points.append([(position - 1, ids[position], allowed) for position, allowed in chosen])
        prompts.append([start - 1 for turn, start in zip(turns, starts, strict=True) if turn.choices])
        sequences.append(ids[: chosen[-1][0]])  # What follows the last choice cannot affect any.
    tree = Tree(sequences, model.device)
    hidden = model.hidden(tree)
    flat = [
        (path[at], token, allowed) for path, row in zip(tree.nodes, points, strict=True) for at, token, allowed in row
    ]
    logprobs = _logprobs(model, hidden[[node for node, _, _ in flat]], flat, temperature)
    return [
        Scored(each, hidden[[path[at] for at in ends]])
        for each, path, ends in zip(logprobs.split(list(map(len, points))), tree.nodes, prompts, strict=True)
    ]


def _logprobs(
    model: LanguageModel, hidden: Tensor, choices: Sequence[tuple[int, int, tuple[int, ...] | None]], temperature: float
) -> Tensor:
    states = hidden.unbind()
    logprobs = {
        index: model.logprobs(states[index], allowed, temperature)[allowed.index(token)]
        for index, (_, token, allowed) in enumerate(choices)
        if allowed is not None
    }
    if free := [index for index in range(len(choices)) if index not in logprobs]:
        tokens = [choices[index][1] for index in free]

        def project(rows: Tensor, part: slice) -> Tensor:
            return model.logprobs(rows, None, temperature)[range(len(rows)), tokens[part]]

        logprobs.update(zip(free, in_chunks(project, hidden[free]), strict=True))
    return torch.stack([logprobs[index] for index in range(len(choices))])

"""Scores sampled tokens again, with gradients: one pass for every step of several episodes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.episode import Sample
from agents.policy.attention import Tree
from agents.policy.model import LanguageModel

_FREE_TEXT_CHUNK = 256


def context_ids(turns: Sequence[Sample]) -> tuple[list[int], list[int]]:
    """The ids of the turns end to end, and the position at which each turn's own tokens begin."""
    ids: list[int] = []
    starts = []
    for turn in turns:
        ids += turn.prompt_ids
        starts.append(len(ids))
        ids += turn.ids
    return ids, starts


def score(model: LanguageModel, episodes: Sequence[Sequence[Sample]], temperature: float) -> list[Tensor]:
    """For each episode, the log-probability of each Choice in its turns, in order. Each must have at least one."""
    sequences, points = [], []
    for turns in episodes:
        ids, starts = context_ids(turns)
        chosen = [(start + c.index, c.allowed) for turn, start in zip(turns, starts, strict=True) for c in turn.choices]
        points.append([(position - 1, ids[position], allowed) for position, allowed in chosen])
        sequences.append(ids[: chosen[-1][0]])  # What follows the last choice cannot affect any.
    tree = Tree(sequences, model.device)
    flat = [
        (path[at], token, allowed) for path, row in zip(tree.nodes, points, strict=True) for at, token, allowed in row
    ]
    states = model.hidden(tree)[[node for node, _, _ in flat]].unbind()

    logprobs = {
        index: model.logprobs(states[index], allowed, temperature)[allowed.index(token)]
        for index, (_, token, allowed) in enumerate(flat)
        if allowed is not None
    }

    def free_text(hidden: Tensor, tokens: list[int]) -> Tensor:
        return model.logprobs(hidden, None, temperature)[range(len(tokens)), tokens]

    # Logits over the whole vocabulary exist for one chunk at a time, in the backward pass too.
    free = [index for index in range(len(flat)) if index not in logprobs]
    for start in range(0, len(free), _FREE_TEXT_CHUNK):
        chunk = free[start : start + _FREE_TEXT_CHUNK]
        hidden, tokens = torch.stack([states[index] for index in chunk]), [flat[index][1] for index in chunk]
        logprobs.update(zip(chunk, checkpoint(free_text, hidden, tokens, use_reentrant=False), strict=True))
    return list(torch.stack([logprobs[index] for index in range(len(flat))]).split([len(row) for row in points]))

"""Scores sampled tokens again, with gradients: one pass for every step of several contexts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.episode import Sample
from agents.policy.attention import Tree
from agents.policy.devices import upload
from agents.policy.model import LanguageModel

_FREE_TEXT_CHUNK = 256


@dataclass(frozen=True)
class Scored:
    logprobs: Tensor
    """Of each Choice in the turns, in order."""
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
    """As `score_together`, with a result for each context."""
    scored = score_together(model, contexts, temperature)
    logprobs = scored.logprobs.split([sum(len(turn.choices) for turn in turns) for turns in contexts])
    states = scored.states.split([sum(bool(turn.choices) for turn in turns) for turns in contexts])
    return list(map(Scored, logprobs, states))


def score_together(model: LanguageModel, contexts: Sequence[Sequence[Sample]], temperature: float) -> Scored:
    """The contexts' results end to end. Each must have at least one Choice.

    The number of operations does not depend on how many contexts and choices there are.
    """
    sequences, points, prompts = [], [], []
    for turns in contexts:
        ids, starts = context_ids(turns)
        chosen = [(start + c.index, c.allowed) for turn, start in zip(turns, starts, strict=True) for c in turn.choices]
        points.append([(position - 1, ids[position], allowed) for position, allowed in chosen])
        prompts.append([start - 1 for turn, start in zip(turns, starts, strict=True) if turn.choices])
        sequences.append(ids[: chosen[-1][0]])  # What follows the last choice cannot affect any.
    tree = Tree(sequences)
    hidden = model.hidden(tree)
    flat = [
        (path[at], token, allowed) for path, row in zip(tree.nodes, points, strict=True) for at, token, allowed in row
    ]
    ends = [path[at] for path, row in zip(tree.nodes, prompts, strict=True) for at in row]
    return Scored(_logprobs(model, hidden, flat, temperature), hidden.index_select(0, upload(ends, model.device)))


def _logprobs(
    model: LanguageModel, hidden: Tensor, choices: Sequence[tuple[int, int, tuple[int, ...] | None]], temperature: float
) -> Tensor:
    """`choices` are the row of `hidden` before each chosen token, the token, and those that were allowed."""
    order = sorted(range(len(choices)), key=lambda index: choices[index][2] is None)
    allowed = [tokens for _, _, tokens in choices if tokens]
    rows = [(node, tokens.index(token) if tokens else token) for node, token, tokens in (choices[at] for at in order)]
    nodes, columns = upload(rows, model.device).T
    limited, free = hidden.index_select(0, nodes).split([len(allowed), len(rows) - len(allowed)])

    def project(states: Tensor, part: slice) -> Tensor:
        return model.logprobs(states, None, temperature).gather(1, columns[len(allowed) :][part, None])

    parts = [model.logprobs(limited, allowed, temperature).gather(1, columns[: len(allowed), None])] if allowed else []
    parts += [in_chunks(project, free)] if len(free) else []
    return torch.cat(parts)[:, 0].index_select(0, upload(np.argsort(order), model.device))

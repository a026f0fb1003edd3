"""Scores sampled tokens again, with gradients: one pass for every step of several contexts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.episode import Sample
from agents.models.devices import upload
from agents.models.model import LanguageModel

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
    sequences, places, chosen, prompt_ends = [], [], [], []
    for number, turns in enumerate(contexts):
        ids, starts = context_ids(turns)
        for turn, start in zip(turns, starts, strict=True):
            places += [(number, start + choice.index - 1) for choice in turn.choices]
            chosen += [(turn.ids[choice.index], choice.allowed) for choice in turn.choices]
            prompt_ends += [(number, start - 1)] if turn.choices else []
        sequences.append(ids[: places[-1][1] + 1])  # What follows the last choice cannot affect any.
    order = sorted(range(len(chosen)), key=lambda index: chosen[index][1] is None)
    outputs, states = model.forward(sequences, [places[index] for index in order], prompt_ends)
    logprobs = _logprobs(model, outputs, [chosen[index] for index in order], temperature)
    return Scored(logprobs.index_select(0, upload(np.argsort(order), model.device)), states)


def _logprobs(
    model: LanguageModel, outputs: Tensor, chosen: Sequence[tuple[int, tuple[int, ...] | None]], temperature: float
) -> Tensor:
    """`chosen` has a token for each row of `outputs`, with those that were allowed. Free text comes last."""
    allowed = [tokens for _, tokens in chosen if tokens]
    columns = upload([tokens.index(token) if tokens else token for token, tokens in chosen], model.device)
    limited, free = outputs.split([len(allowed), len(chosen) - len(allowed)])

    def project(states: Tensor, part: slice) -> Tensor:
        return model.logprobs(states, None, temperature).gather(1, columns[len(allowed) :][part, None])

    parts = [model.logprobs(limited, allowed, temperature).gather(1, columns[: len(allowed), None])] if allowed else []
    parts += [in_chunks(project, free)] if len(free) else []
    return torch.cat(parts)[:, 0]

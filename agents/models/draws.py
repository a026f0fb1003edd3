"""Draws next tokens on the model's device. Only each token, its log-probability and its entropy come back."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from agents.errors import UserError
from agents.models.devices import PRECISION_VARIABLE, upload
from agents.models.model import LanguageModel
from agents.models.request import Draw

_FREE_ROWS = 128  # Rows of logits over the whole vocabulary that exist at once.


@dataclass(frozen=True)
class NextToken:
    """A token to draw."""

    state: int
    """The row of the model's outputs that it follows."""
    allowed: tuple[int, ...] | None
    temperature: float
    """At 0, the likeliest token is taken."""
    quantile: float
    """A random number in [0, 1), which is looked up in the cumulative distribution."""
    least_alternative: float | None = None


def draw(model: LanguageModel, states: Tensor, wanted: Sequence[NextToken]) -> list[Draw]:
    """The host waits for the device once, unless alternatives are wanted."""
    alike: dict[tuple[bool, float], list[int]] = {}
    for index, each in enumerate(wanted):
        alike.setdefault((each.allowed is None, each.temperature), []).append(index)
    parts = []
    for (free, _), group in alike.items():
        size = _FREE_ROWS if free else len(group)
        parts += [group[start : start + size] for start in range(0, len(group), size)]
    drawn = [_draw_alike(model, states, [wanted[index] for index in part]) for part in parts]
    table, likely = torch.cat([rows for rows, _ in drawn]).tolist(), (row for _, rows in drawn for row in rows)
    found = {}
    for index, (picked, logprob, entropy), chances in zip(itertools.chain(*parts), table, likely, strict=True):
        if not math.isfinite(logprob) and model.network.dtype == torch.float16:
            raise UserError(
                f"The logits of {model.spec.model} are not finite. This GPU computes in fp16, which may have "
                f"overflowed: set {PRECISION_VARIABLE}=fp32. If training has diverged, lower learning_rate."
            )
        if not math.isfinite(logprob):
            raise UserError(
                f"The logits of {model.spec.model} are not finite. Its weights or its adapter are damaged, or training "
                "has diverged: start again with a lower learning_rate."
            )
        allowed = wanted[index].allowed
        others = tuple((allowed[at] if allowed else at, chance) for at, chance in chances.items() if at != picked)
        found[index] = Draw(allowed[int(picked)] if allowed else int(picked), logprob, entropy, others)
    return [found[index] for index in range(len(wanted))]


def _draw_alike(
    model: LanguageModel, states: Tensor, wanted: Sequence[NextToken]
) -> tuple[Tensor, list[dict[int, float]]]:
    """A row for each: the token's place among those allowed, its log-probability, and the entropy.

    Also, for each, the probabilities that reach its `least_alternative`, by place.
    """
    hidden = states.index_select(0, upload([each.state for each in wanted], states.device))
    logprobs = model.logprobs(hidden, [each.allowed for each in wanted if each.allowed] or None, wanted[0].temperature)
    logprobs = logprobs.cpu() if logprobs.is_mps else logprobs  # MPS has no float64.
    chances = logprobs.exp()
    if wanted[0].temperature:
        cumulative = chances.cumsum(1, dtype=torch.float64)
        quantiles = upload([[each.quantile] for each in wanted], chances.device, np.float64)
        picked = torch.searchsorted(cumulative, quantiles * cumulative[:, -1:]).clamp_(max=chances.shape[1] - 1)
    else:
        picked = logprobs.argmax(1, keepdim=True)
    likely = [_likely(chances, row, each.least_alternative) for row, each in enumerate(wanted)]
    entropy = -chances.mul_(logprobs.clamp(min=-1e4)).sum(1, keepdim=True)
    return torch.cat([picked.float(), logprobs.gather(1, picked), entropy], 1), likely


def _likely(chances: Tensor, row: int, least: float | None) -> dict[int, float]:
    if least is None:
        return {}
    top = chances[row].topk(min(math.ceil(1 / least), chances.shape[1]))
    return {at: chance for at, chance in zip(top.indices.tolist(), top.values.tolist(), strict=True) if chance >= least}

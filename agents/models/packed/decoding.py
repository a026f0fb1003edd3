"""Reads contexts into the shared cache and draws their next tokens, so that no token is read twice.

Free text is read with a draft of what may follow. A token is drawn at each place of the draft, with the random number
that it would have had anyway, and those up to the first that differs from the draft are kept. So a draft changes how
many passes a line takes, and never the line.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from agents.models.devices import upload
from agents.models.drafts import LONGEST_DRAFT, draft
from agents.models.draws import NextToken, draw
from agents.models.packed.cache import NO_PREFIX, Piece, Prefix, Stretch
from agents.models.packed.extension import Extension
from agents.models.request import Draw, TokenQuery

if TYPE_CHECKING:
    from agents.models.packed.model import PackedModel

PASS_TOKENS = 1024  # It bounds the memory of one pass, and the wait for a stop.
_PADDED_PASS_TOKENS = 4096  # The same on a GPU, where attention pads each piece to the longest.
_PADDED_KEYS = 32_768  # Beyond this many, a GPU's pass is split where padding would double its keys.
_KEPT_STATES = LONGEST_DRAFT + 1  # Of each piece's last tokens. No other can be followed by a draw.
_WORTH_A_PASS = 48  # Tokens that reading a common beginning first must save.
_CHEAP_TOKENS = {"cpu": 16, "mps": 16, "cuda": 64}  # A pass of this many takes little longer than a pass of one.
_Ids = tuple[int, ...]


def next_tokens(
    model: "PackedModel", interrupt: Callable[[], None], queries: Mapping[int, TokenQuery]
) -> dict[int, list[Draw]]:
    """For each query its next token, and one more for each token of its draft that was right."""
    asked = list(queries.values())
    most = _CHEAP_TOKENS[model.device.type] // len(asked) - 1
    drafts = [draft(query.context, min(most, len(query.quantiles) - 1)) for query in asked]
    texts = [
        (_usable(model, query.cache.prefix, query.context), query.context, guess)
        for query, guess in zip(asked, drafts, strict=True)
    ]
    states, read = _read(model, texts, interrupt)
    wanted = [
        NextToken(
            last - len(guess) + at, query.allowed, query.temperature, query.quantiles[at], query.least_alternative
        )
        for query, guess, (_, last) in zip(asked, drafts, read, strict=True)
        for at in range(len(guess) + 1)
    ]
    drawn, answers = iter(draw(model, states, wanted)), []
    kept: dict[Stretch, int] = {}
    for query, guess, (prefix, _) in zip(asked, drafts, read, strict=True):
        draws = list(itertools.islice(drawn, len(guess) + 1))
        right = next((at for at, token in enumerate(guess) if draws[at].token != token), len(guess))
        answers.append(draws[: right + 1])
        end = len(query.context) + right
        query.cache.prefix = prefix if right == len(guess) else Prefix(prefix.ids[:end], prefix.stretch)
        kept[prefix.stretch] = max(end, kept.get(prefix.stretch, 0))
    for stretch, end in kept.items():  # The slots of the wrong guesses are free again.
        stretch.filled = end
    return dict(zip(queries, answers, strict=True))


def _read(
    model: "PackedModel", texts: Sequence[tuple[Prefix, _Ids, _Ids]], interrupt: Callable[[], None]
) -> tuple[Tensor, list[tuple[Prefix, int]]]:
    """Read what is not cached of each context and its draft. Equal ones, as in rollouts of one task, are read once.

    Returns the states of the last tokens; and for each text its prefix, and the row of its very last among those.
    """
    distinct = list({(context, guess): (past, context, guess) for past, context, guess in texts}.values())
    distinct.sort(key=lambda text: (len(text[1]) + len(text[2]) - len(text[0].ids), len(text[1])))
    unread = [context[:-1] for past, context, _ in distinct if not past.ids]
    shared = NO_PREFIX
    if (len(unread) - 1) * len(common := _common(unread)) >= _WORTH_A_PASS:
        _, (shared,) = _extend(model, [(NO_PREFIX, common)], interrupt)
    pasts = [past if past.ids else shared for past, _, _ in distinct]
    pieces = [
        (past, context[len(past.ids) :] + guess) for past, (_, context, guess) in zip(pasts, distinct, strict=True)
    ]
    states, prefixes = _extend(model, pieces, interrupt)
    ends = itertools.accumulate(min(len(new), _KEPT_STATES) for _, new in pieces)
    read = {text[1:]: (prefix, end - 1) for text, prefix, end in zip(distinct, prefixes, ends, strict=True)}
    return states, [read[text[1:]] for text in texts]


def _common(contexts: Sequence[_Ids]) -> _Ids:
    return tuple(os.path.commonprefix(list(map(list, contexts))))  # noqa: RUF071


def _usable(model: "PackedModel", past: object, context: _Ids) -> Prefix:
    """As much of a cache as agrees with the context. A new context, as in a window, may begin as the last did."""
    if not (isinstance(past, Prefix) and model.cache.holds(past)):
        return NO_PREFIX
    if len(past.ids) < len(context) and context[: len(past.ids)] == past.ids:
        return past
    return Prefix(_common([past.ids, context[:-1]]), past.stretch)


def _extend(
    model: "PackedModel", pieces: Sequence[Piece], interrupt: Callable[[], None]
) -> tuple[Tensor, list[Prefix]]:
    states, prefixes = [], []
    for part in _passes(pieces, padded=model.device.type != "cpu"):
        interrupt()
        layout = Extension(model.cache, part)
        hidden, counts = model.hidden(layout), [len(new) for _, new in part]
        spans = itertools.pairwise(itertools.accumulate(counts, initial=0))
        rows = [row for start, end in spans for row in range(start, end)[-_KEPT_STATES:]]
        states.append(hidden if len(rows) == len(hidden) else hidden.index_select(0, upload(rows, model.device)))
        prefixes += layout.prefixes
    return torch.cat(states), prefixes


def _passes(pieces: Sequence[Piece], padded: bool) -> Iterator[list[Piece]]:
    if not _too_large(pieces, padded):
        yield list(pieces)
        return
    part: list[Piece] = []
    for piece in pieces:
        if part and _too_large([*part, piece], padded):
            yield part
            part = []
        part.append(piece)
    if part:
        yield part


def _too_large(part: Sequence[Piece], padded: bool) -> bool:
    queries = [len(new) for _, new in part]
    if not padded:
        return sum(queries) > PASS_TOKENS
    keys = [len(past.ids) + len(new) for past, new in part]
    return len(part) * max(queries) > _PADDED_PASS_TOKENS or len(part) * max(keys) > max(_PADDED_KEYS, 2 * sum(keys))

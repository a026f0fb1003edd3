"""The sampling engine: many episodes at once, on token ids, reading no token twice.

In *choose* mode a line is limited to the options by their token trie. Where the trie does not branch, the tokens
are forced: they are appended together and the model is not consulted.
"""

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from random import Random

import torch
from torch import Tensor

from agents.episode import Choice, Sample
from agents.policy.attention import Extension, Piece, Prefix
from agents.policy.model import LanguageModel
from agents.policy.request import NeedTokens, is_whole_line

_EMPTY = Prefix()
_PASS_TOKENS = 1024  # It bounds the memory of one pass, and the wait for a stop.
# A writer yields the whole context so far whenever it needs the model's state after it.
Writer = Generator[tuple[int, ...], Tensor, Sample | None]


@torch.no_grad()
def sample(
    model: LanguageModel, requests: Sequence[NeedTokens], interrupt: Callable[[], None] = lambda: None
) -> list[Sample | None]:
    """A line for each request; None where the context has no room for one.

    A request's cache must have been filled by these same weights, or be empty.
    """
    writers = [_write(model, request) for request in requests]
    samples: list[Sample | None] = [None] * len(requests)
    states: dict[int, Tensor | None] = dict.fromkeys(range(len(requests)))
    while states:
        contexts = {}
        for index, state in states.items():
            try:
                contexts[index] = next(writers[index]) if state is None else writers[index].send(state)
            except StopIteration as finished:
                samples[index] = finished.value
        read = _read(model, [(requests[index], context) for index, context in contexts.items()], interrupt)
        states = dict(zip(contexts, read, strict=True))
    return samples


def _read(
    model: LanguageModel, work: Sequence[tuple[NeedTokens, tuple[int, ...]]], interrupt: Callable[[], None]
) -> list[Tensor]:
    """The model's state after each context. Equal contexts, as in rollouts of one task, are computed once."""
    pieces = {}
    for request, context in work:
        past = request.cache.prefix
        if not (isinstance(past, Prefix) and context[:-1][: len(past.ids)] == past.ids and past.device == model.device):
            past = _EMPTY
        pieces[context] = (past, context[len(past.ids) :])
    results: dict[tuple[int, ...], tuple[Prefix, Tensor]] = {}
    for part in _passes(list(pieces.values())):
        interrupt()
        layout = Extension(part, model.device)
        last = model.hidden(layout)[[end - 1 for end in itertools.accumulate(layout.lengths)]]
        results |= {prefix.ids: (prefix, state) for prefix, state in zip(layout.prefixes, last, strict=True)}
    for request, context in work:
        request.cache.prefix = results[context][0]
    return [results[context][1] for _, context in work]


def _passes(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    part: list[Piece] = []
    size = 0
    for piece in pieces:
        if part and size + len(piece[1]) > _PASS_TOKENS:
            yield part
            part, size = [], 0
        part.append(piece)
        size += len(piece[1])
    if part:
        yield part


def _write(model: LanguageModel, request: NeedTokens) -> Writer:
    prompt_ids = model.encode_prompt(request.prompt, request.history[-1].ids if request.history else None, request.chat)
    context = (*(token for turn in request.history for token in turn.prompt_ids + turn.ids), *prompt_ids)
    if len(context) + request.max_tokens >= model.context_limit:
        return None
    rng = Random(request.seed)
    ids: list[int] = []
    choices: list[Choice] = []

    def choose(state: Tensor, allowed: tuple[int, ...] | None) -> None:
        logprobs = model.logprobs(state, allowed, request.temperature).cpu()
        picked = _draw(logprobs, rng) if request.temperature else int(logprobs.argmax())
        entropy = float(torch.special.entr(logprobs.exp()).sum())
        choices.append(Choice(len(ids), float(logprobs[picked]), allowed, len(model.decode(ids)), entropy))
        ids.append(picked if allowed is None else allowed[picked])

    live = [model.encode_line(option, request.chat) for option in request.options or ()]
    while live and tuple(ids) not in live:
        allowed = tuple(sorted({option[len(ids)] for option in live}))
        if len(allowed) == 1:
            ids.append(allowed[0])
        else:
            choose((yield (*context, *ids)), allowed)
        live = [option for option in live if option[len(ids) - 1] == ids[-1]]

    limit = len(ids) + request.max_tokens
    while not is_whole_line(model.decode(ids)):
        if len(ids) >= limit or (ids and ids[-1] in model.end_ids):
            ids.extend(() if request.chat and model.chat_format else model.encode("\n"))
            break
        choose((yield (*context, *ids)), None)
    return Sample(request.prompt, model.decode(ids), prompt_ids, tuple(ids), tuple(choices))


def _draw(logprobs: Tensor, rng: Random) -> int:
    """Each request has its own random numbers, so what it samples does not depend on the rest of the batch."""
    cumulative = logprobs.double().exp().cumsum(0)
    return int(torch.searchsorted(cumulative, rng.random() * cumulative[-1]))

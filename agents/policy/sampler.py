"""The sampling engine: many episodes at once, on token ids, reading no token twice.

In *choose* mode a line is limited to the options by their token trie. Where the trie does not branch, the tokens
are forced: they are appended together and the model is not consulted.
"""

import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from agents.episode import Choice, Sample
from agents.policy.cache import Extension, Piece, Prefix
from agents.policy.model import LanguageModel
from agents.policy.request import NeedTokens, is_whole_line

_PASS_TOKENS = 1024  # It bounds the memory of one pass, and the wait for a stop.
_WORTH_A_PASS = 48  # Tokens that reading a common beginning first must save.
_Ids = tuple[int, ...]
_Question = tuple[_Ids, _Ids | None, float]
"""A context, the tokens that may follow it, and the temperature."""


@dataclass(frozen=True)
class _Odds:
    """The distribution of a next token."""

    logprobs: Tensor
    cumulative: Tensor
    entropy: float

    @classmethod
    def of(cls, logprobs: Tensor) -> "_Odds":
        chances = logprobs.exp()
        entropy = -float(chances @ logprobs.clamp(min=-1e4))
        return cls(logprobs, chances.cumsum(0, dtype=torch.float64), entropy)

    def draw(self, rng: Random) -> int:
        """Each request has its own random numbers, so what it samples does not depend on the rest of the batch."""
        return int(torch.searchsorted(self.cumulative, rng.random() * self.cumulative[-1]))


def sample(
    model: LanguageModel, requests: Sequence[NeedTokens], interrupt: Callable[[], None] = lambda: None
) -> list[Sample | None]:
    """A line for each request; None where the context has no room for one.

    A request's cache must have been filled by these same weights, or be empty.
    """
    # Inference mode is faster, but what bitsandbytes sets up in it could not be trained through.
    with torch.inference_mode() if model.decoder else torch.no_grad():
        return _sample(model, requests, interrupt)


def _sample(model: LanguageModel, requests: Sequence[NeedTokens], interrupt: Callable[[], None]) -> list[Sample | None]:
    writers = [_write(model, request) for request in requests]
    samples: list[Sample | None] = [None] * len(requests)
    answers: dict[int, _Odds | None] = dict.fromkeys(range(len(requests)))
    while answers:
        questions = {}
        for index, odds in answers.items():
            try:
                questions[index] = next(writers[index]) if odds is None else writers[index].send(odds)
            except StopIteration as finished:
                samples[index] = finished.value
        states = _read(model, [(requests[index], context) for index, (context, _, _) in questions.items()], interrupt)
        found = _odds(model, list(dict.fromkeys(questions.values())), states)
        answers = {index: found[question] for index, question in questions.items()}
    return samples


def _odds(model: LanguageModel, questions: Sequence[_Question], states: dict[_Ids, Tensor]) -> dict[_Question, _Odds]:
    """Questions with the same allowed tokens are projected together."""
    alike: dict[tuple[_Ids | None, float], list[_Question]] = {}
    for question in questions:
        alike.setdefault(question[1:], []).append(question)
    found: dict[_Question, _Odds] = {}
    for (allowed, temperature), group in alike.items():
        table = model.logprobs(torch.stack([states[context] for context, _, _ in group]), allowed, temperature).cpu()
        found.update(zip(group, map(_Odds.of, table), strict=True))
    return found


def _read(
    model: LanguageModel, work: Sequence[tuple[NeedTokens, _Ids]], interrupt: Callable[[], None]
) -> dict[_Ids, Tensor]:
    """The model's state after each context. Equal contexts, as in rollouts of one task, are computed once."""
    pasts = {context: _usable(model, request.cache.prefix, context) for request, context in work}
    unread = [context[:-1] for context, past in pasts.items() if not past.ids]
    if (len(unread) - 1) * len(common := _common(unread)) >= _WORTH_A_PASS:
        ((shared, _),) = _extend(model, [(model.no_prefix, common)], interrupt)
        pasts = {context: past if past.ids else shared for context, past in pasts.items()}
    read = _extend(model, [(past, context[len(past.ids) :]) for context, past in pasts.items()], interrupt)
    results = dict(zip(pasts, read, strict=True))
    for request, context in work:
        request.cache.prefix = results[context][0]
    return {context: state for context, (_, state) in results.items()}


def _common(contexts: Sequence[_Ids]) -> _Ids:
    return tuple(os.path.commonprefix(list(map(list, contexts))))  # noqa: RUF071


def _usable(model: LanguageModel, past: object, context: _Ids) -> Prefix:
    """As much of a cache as agrees with the context. A new context, as in a window, may begin as the last did."""
    if not (isinstance(past, Prefix) and past.store.tensor.device == model.device):
        return model.no_prefix
    return past if context[:-1][: len(past.ids)] == past.ids else Prefix(_common([past.ids, context[:-1]]), past.store)


def _extend(
    model: LanguageModel, pieces: Sequence[Piece], interrupt: Callable[[], None]
) -> Iterator[tuple[Prefix, Tensor]]:
    for part in _passes(pieces):
        interrupt()
        layout = Extension(part)
        last = model.hidden(layout)[[end - 1 for end in itertools.accumulate(layout.lengths)]]
        yield from zip(layout.prefixes, last, strict=True)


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


def _write(model: LanguageModel, request: NeedTokens) -> Generator[_Question, _Odds, Sample | None]:
    history = model.with_ids(request.history, request.chat)
    prompt_ids = model.encode_prompt(request.prompt, history[-1].ids if history else None, request.chat)
    context = (*(token for turn in history for token in turn.prompt_ids + turn.ids), *prompt_ids)
    if len(context) + request.max_tokens >= model.context_limit:
        return None
    rng = Random(request.seed)
    ids: list[int] = []
    choices: list[Choice] = []

    def choose(allowed: _Ids | None, text: str) -> Generator[_Question, _Odds, None]:
        odds = yield (*context, *ids), allowed, request.temperature
        picked = odds.draw(rng) if request.temperature else int(odds.logprobs.argmax())
        choices.append(Choice(len(ids), float(odds.logprobs[picked]), allowed, len(text), odds.entropy))
        ids.append(picked if allowed is None else allowed[picked])

    live = [model.encode_line(option, request.chat) for option in request.options or ()]
    while live and tuple(ids) not in live:
        allowed = tuple(sorted({option[len(ids)] for option in live}))
        if len(allowed) == 1:
            ids.append(allowed[0])
        else:
            yield from choose(allowed, model.decode(ids))
        live = [option for option in live if option[len(ids) - 1] == ids[-1]]

    limit, cut_off = len(ids) + request.max_tokens, False
    while not is_whole_line(text := model.decode(ids)):
        if len(ids) >= limit or (ids and ids[-1] in model.end_ids):
            cut_off = ids[-1] not in model.end_ids
            ids.extend(() if request.chat and model.chat_format else model.encode("\n"))
            break
        yield from choose(None, text)
    return Sample(request.prompt, model.decode(ids), prompt_ids, tuple(ids), tuple(choices), cut_off=cut_off)

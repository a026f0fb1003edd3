"""The sampling engine: many episodes at once, on token ids, reading no token twice.

In *choose* mode a line is limited to the options by their token trie. Where the trie does not branch, the tokens
are forced: they are appended together and the model is not consulted.

Free text is read with a draft of what may follow. A token is drawn at each place of the draft, with the random number
that it would have had anyway, and those up to the first that differs from the draft are kept. So a draft changes how
many passes a line takes, and never the line.
"""

import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from agents.episode import Choice, Sample
from agents.policy.cache import NO_PREFIX, Piece, Prefix, Stretch
from agents.policy.devices import upload
from agents.policy.drafts import LONGEST_DRAFT, draft
from agents.policy.draws import Draw, NextToken, draw
from agents.policy.extension import Extension
from agents.policy.model import LanguageModel
from agents.policy.request import NeedTokens, is_whole_line

PASS_TOKENS = 1024  # It bounds the memory of one pass, and the wait for a stop.
_PADDED_PASS_TOKENS = 4096  # The same on a GPU, where attention pads each piece to the longest.
_PADDED_KEYS = 32_768  # Beyond this many, a GPU's pass is split where padding would double its keys.
_KEPT_STATES = LONGEST_DRAFT + 1  # Of each piece's last tokens. No other can be followed by a draw.
_WORTH_A_PASS = 48  # Tokens that reading a common beginning first must save.
_CHEAP_TOKENS = {"cpu": 16, "mps": 16, "cuda": 64}  # A pass of this many takes little longer than a pass of one.
_Ids = tuple[int, ...]


@dataclass(frozen=True)
class _Question:
    """What a line that is being written wants of the model."""

    context: _Ids
    allowed: _Ids | None
    quantiles: Sequence[float]
    """The random numbers of its next token, and of as many more as may be drafted."""


def sample(
    model: LanguageModel, requests: Sequence[NeedTokens], interrupt: Callable[[], None] = lambda: None
) -> list[Sample | None]:
    """A line for each request; None where the context has no room for one.

    A request's cache must have been filled by these same weights, or be empty.
    """
    # Inference mode is faster, but what bitsandbytes' layers set up in it could not be trained through.
    with model.sampling, torch.inference_mode() if model.decoder else torch.no_grad():
        writers = [_write(model, request) for request in requests]
        samples: list[Sample | None] = [None] * len(requests)
        answers: dict[int, list[Draw]] = {index: [] for index in range(len(requests))}
        while True:
            questions = {}
            for index, draws in answers.items():
                try:
                    questions[index] = writers[index].send(draws) if draws else next(writers[index])
                except StopIteration as finished:
                    samples[index] = finished.value
            if not questions:
                return samples
            asked = [(requests[index], question) for index, question in questions.items()]
            answers = dict(zip(questions, _answer(model, asked, interrupt), strict=True))


def _answer(
    model: LanguageModel, asked: Sequence[tuple[NeedTokens, _Question]], interrupt: Callable[[], None]
) -> list[list[Draw]]:
    """For each question its next token, and one more for each token of its draft that was right."""
    most = _CHEAP_TOKENS[model.device.type] // len(asked) - 1
    drafts = [draft(question.context, min(most, len(question.quantiles) - 1)) for _, question in asked]
    texts = [
        (_usable(model, request.cache.prefix, question.context), question.context, guess)
        for (request, question), guess in zip(asked, drafts, strict=True)
    ]
    states, read = _read(model, texts, interrupt)
    wanted = [
        NextToken(last - len(guess) + at, question.allowed, request.temperature, question.quantiles[at])
        for (request, question), guess, (_, last) in zip(asked, drafts, read, strict=True)
        for at in range(len(guess) + 1)
    ]
    drawn, answers = iter(draw(model, states, wanted)), []
    kept: dict[Stretch, int] = {}
    for (request, question), guess, (prefix, _) in zip(asked, drafts, read, strict=True):
        draws = list(itertools.islice(drawn, len(guess) + 1))
        right = next((at for at, token in enumerate(guess) if draws[at].token != token), len(guess))
        answers.append(draws[: right + 1])
        end = len(question.context) + right
        request.cache.prefix = prefix if right == len(guess) else Prefix(prefix.ids[:end], prefix.stretch)
        kept[prefix.stretch] = max(end, kept.get(prefix.stretch, 0))
    for stretch, end in kept.items():  # The slots of the wrong guesses are free again.
        stretch.filled = end
    return answers


def _read(
    model: LanguageModel, texts: Sequence[tuple[Prefix, _Ids, _Ids]], interrupt: Callable[[], None]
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


def _usable(model: LanguageModel, past: object, context: _Ids) -> Prefix:
    """As much of a cache as agrees with the context. A new context, as in a window, may begin as the last did."""
    if not (isinstance(past, Prefix) and model.cache.holds(past)):
        return NO_PREFIX
    if len(past.ids) < len(context) and context[: len(past.ids)] == past.ids:
        return past
    return Prefix(_common([past.ids, context[:-1]]), past.stretch)


def _extend(
    model: LanguageModel, pieces: Sequence[Piece], interrupt: Callable[[], None]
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


def _write(model: LanguageModel, request: NeedTokens) -> Generator[_Question, list[Draw], Sample | None]:
    history = model.with_ids(request.history, request.chat)
    prompt_ids = model.encode_prompt(request.prompt, history[-1].ids if history else None, request.chat)
    context = (*itertools.chain.from_iterable(turn.prompt_ids + turn.ids for turn in history), *prompt_ids)
    if len(context) + request.max_tokens >= model.context_limit:
        return None
    rng = Random(request.seed)  # Its own, so that what it samples does not depend on the rest of the batch.
    quantiles: list[float] = []
    drawn: list[Draw] = []
    ids: list[int] = []
    choices: list[Choice] = []

    def choose(allowed: _Ids | None, text: str, most: int) -> Generator[_Question, list[Draw], None]:
        if not drawn:
            quantiles.extend(rng.random() for _ in range(len(choices) + most - len(quantiles)))
            drawn.extend((yield _Question(context + tuple(ids), allowed, quantiles[len(choices) :][:most])))
        taken = drawn.pop(0)
        choices.append(Choice(len(ids), taken.logprob, allowed, len(text), taken.entropy))
        ids.append(taken.token)

    live = [model.encode_line(option, request.chat) for option in request.options or ()]
    while live and tuple(ids) not in live:
        allowed = tuple(sorted({option[len(ids)] for option in live}))
        if len(allowed) == 1:
            ids.append(allowed[0])
        else:
            yield from choose(allowed, model.decode(ids), 1)
        live = [option for option in live if option[len(ids) - 1] == ids[-1]]

    limit, cut_off = len(ids) + request.max_tokens, False
    while not is_whole_line(text := model.decode(ids)):
        if len(ids) >= limit or (ids and ids[-1] in model.end_ids):
            cut_off = ids[-1] not in model.end_ids
            ids.extend(() if request.chat and model.chat_format else model.encode("\n"))
            break
        yield from choose(None, text, min(limit - len(ids), LONGEST_DRAFT + 1))
    return Sample(request.prompt, model.decode(ids), prompt_ids, tuple(ids), tuple(choices), cut_off=cut_off)

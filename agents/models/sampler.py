"""Samples a turn for each of many episodes at once, on token ids.

In *choose* mode a line is limited to the options by their token trie. Where the trie does not branch, the tokens
are forced: they are appended together and the model is not consulted.
"""

import itertools
import math
from collections.abc import Callable, Generator, Sequence
from random import Random

from agents.episode import Alternative, Choice, Sample, StopReason
from agents.models.drafts import LONGEST_DRAFT
from agents.models.model import LanguageModel
from agents.models.request import Draw, NeedTokens, TokenQuery

_Ids = tuple[int, ...]


def sample(
    model: LanguageModel, requests: Sequence[NeedTokens], interrupt: Callable[[], None] = lambda: None
) -> list[Sample | None]:
    """A turn for each request; None where the context has no room for one.

    A request's cache must have been filled by these same weights, or be empty.
    """
    with model.sampling, model.without_gradients():
        writers, decode = [_write(model, request) for request in requests], model.decoding(interrupt)
        samples: list[Sample | None] = [None] * len(requests)
        queries: dict[int, TokenQuery] = {}
        answers: dict[int, list[Draw]] = {index: [] for index in range(len(requests))}
        while True:
            for index, draws in answers.items():
                try:
                    queries[index] = writers[index].send(draws) if draws else next(writers[index])
                except StopIteration as finished:
                    samples[index] = finished.value
                    queries.pop(index, None)
            if not queries:
                return samples
            answers = decode(queries)


def _write(model: LanguageModel, request: NeedTokens) -> Generator[TokenQuery, list[Draw], Sample | None]:
    history = model.with_ids(request.history, request.chat)
    prompt_ids = model.encode_prompt(
        request.prompt, history[-1].ids if history else None, request.chat, request.preamble
    )
    context = (*itertools.chain.from_iterable(turn.prompt_ids + turn.ids for turn in history), *prompt_ids)
    if len(context) + request.max_tokens >= model.context_limit:
        return None
    rng = Random(request.seed)  # Its own, so that what it samples does not depend on the rest of the batch.
    quantiles: list[float] = []
    drawn: list[Draw] = []
    ids: list[int] = []
    choices: list[Choice] = []
    alternatives: list[Alternative] = []
    live = [model.encode_line(option, request.chat) for option in request.options or ()]

    def choose(allowed: _Ids | None, text: str, most: int) -> Generator[TokenQuery, list[Draw], None]:
        if not drawn:
            quantiles.extend(rng.random() for _ in range(len(choices) + most - len(quantiles)))
            numbers = quantiles[len(choices) :][:most]
            least = request.least_alternative if allowed or not request.options else None
            query = TokenQuery(context + tuple(ids), allowed, numbers, request.temperature, request.cache, least)
            drawn.extend((yield query))
        taken = drawn.pop(0)
        for token, chance in taken.alternatives:
            chance *= math.exp(sum(choice.logprob for choice in choices))
            if chance >= (request.least_alternative or 0):
                alternatives.append(_alternative(model, (*ids, token), live, chance))
        choices.append(Choice(len(ids), taken.logprob, allowed, len(text), taken.entropy))
        ids.append(taken.token)

    while live and tuple(ids) not in live:
        allowed = tuple(sorted({option[len(ids)] for option in live}))
        if len(allowed) == 1:
            ids.append(allowed[0])
        else:
            yield from choose(allowed, model.decode(ids), 1)
        live = [option for option in live if option[len(ids) - 1] == ids[-1]]

    limit, in_chat = len(ids) + request.max_tokens, bool(request.chat and model.chat_format)
    stop: StopReason = "complete"
    while not request.is_complete(text := model.decode(ids), in_chat):
        if found := [text.index(each) for each in request.stop_before if each in text]:
            while len(model.decode(ids).rstrip()) > min(found):
                del ids[-1], choices[-1]
        elif ids and ids[-1] in model.end_ids:
            stop = "end_token"
        elif len(ids) >= limit:
            stop = "length"
        else:
            yield from choose(None, text, min(limit - len(ids), LONGEST_DRAFT + 1))
            continue
        ids.extend(() if in_chat or (found and model.decode(ids).endswith("\n")) else model.encode("\n"))
        break
    others = tuple(sorted(alternatives, key=lambda each: -each.probability)) if request.least_alternative else None
    text = model.decode(ids)
    return Sample(request.prompt, text, prompt_ids, tuple(ids), tuple(choices), stop_reason=stop, alternatives=others)


def _alternative(model: LanguageModel, begun: _Ids, options: Sequence[_Ids], probability: float) -> Alternative:
    """With the tokens that would then be forced: as far as all the options that begin so agree."""
    columns = zip(*(option for option in options if option[: len(begun)] == begun), strict=False)
    shared = [column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns)]
    return Alternative(model.decode(shared or begun), probability)

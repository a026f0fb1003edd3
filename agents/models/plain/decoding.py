"""Draws the tokens of many samples with transformers' own cache, one batch of them after another.

That cache cannot take pieces of different lengths, so a batch reads its contexts anew in each turn. Where that would
cost more than batching saves, an episode goes alone and keeps its cache from turn to turn.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from torch import Tensor

from agents.models.draws import NextToken, draw
from agents.models.plain.batch import CachedBatch, CacheSupport, Ids
from agents.models.request import Draw, TokenQuery

if TYPE_CHECKING:
    from agents.models.plain.model import PlainModel

_PASS_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16_384}  # They bound a pass's memory, and the wait for a stop.
_ALONE_FROM = {"cpu": 192, "mps": 1024, "cuda": 4096}  # Tokens of context.
Queries = Mapping[int, TokenQuery]


class PlainDecoding:
    def __init__(self, model: "PlainModel", interrupt: Callable[[], None]) -> None:
        self._model, self._interrupt = model, interrupt
        self._batch = CachedBatch(model)
        self._members: list[int] = []
        """The query of each of the batch's contexts."""

    def __call__(self, queries: Queries) -> dict[int, list[Draw]]:
        if self._model.cache_support == CacheSupport.NONE:
            rows, logits = self._without_cache(queries)
        elif live := [row for row, index in enumerate(self._members) if index in queries]:
            self._batch.select(live)
            self._members = [self._members[row] for row in live]
            rows, logits = self._go_on(queries)
        else:
            rows, logits = self._begin(queries)
        wanted = [
            NextToken(row, query.allowed, query.temperature, query.quantiles[0], query.least_alternative)
            for row, query in zip(rows.values(), map(queries.__getitem__, rows), strict=True)
        ]
        return {index: [drawn] for index, drawn in zip(rows, draw(self._model, logits, wanted), strict=True)}

    def _without_cache(self, queries: Queries) -> tuple[dict[int, int], Tensor]:
        self._interrupt()
        contexts, rows = self._one_pass(queries)
        return rows, self._model.forward(contexts, [(row, len(ids) - 1) for row, ids in enumerate(contexts)])[0]

    def _begin(self, queries: Queries) -> tuple[dict[int, int], Tensor]:
        """Take up the next batch. Returns the queries that can be answered, each with its row of the logits."""
        if (alone := self._next_alone(queries)) is not None:
            if kept := self._usable_cache(queries[alone]):
                self._batch, self._members = kept, [alone]
                return self._go_on(queries)
            queries = {alone: queries[alone]}
        self._interrupt()
        contexts, rows = self._one_pass(queries)
        self._batch, self._members = CachedBatch(self._model), list(rows)
        logits = self._batch.read(contexts)
        self._batch.select(list(rows.values()))
        if alone is not None:
            queries[alone].cache.prefix = self._batch
            self._model.kept.add(self._batch)
        return rows, logits

    def _go_on(self, queries: Queries) -> tuple[dict[int, int], Tensor]:
        """Read on until some context is whole. The others still have forced tokens to read."""
        while True:
            self._interrupt()
            pairs = zip(self._members, self._batch.contexts, strict=True)
            unread = [queries[index].context[len(past) :] for index, past in pairs]
            count = min(map(len, unread)) if self._model.cache_support == CacheSupport.SEVERAL_TOKENS else 1
            logits = self._batch.read([ids[:count] for ids in unread])
            if rows := {self._members[row]: row for row, ids in enumerate(unread) if len(ids) == count}:
                return rows, logits

    def _one_pass(self, queries: Queries) -> tuple[list[Ids], dict[int, int]]:
        """As many of the shortest distinct contexts as fit, and the row among them of each query that has one."""
        ordered = sorted(dict.fromkeys(query.context for query in queries.values()), key=len)
        most = _PASS_TOKENS[self._model.device.type]
        fitting = [ids for number, ids in enumerate(ordered, 1) if number == 1 or number * len(ids) <= most]
        row_of = {ids: row for row, ids in enumerate(fitting)}
        return fitting, {index: row_of[query.context] for index, query in queries.items() if query.context in row_of}

    def _next_alone(self, queries: Queries) -> int | None:
        if self._model.cache_support != CacheSupport.SEVERAL_TOKENS:
            return None
        counts, long = Counter(query.context for query in queries.values()), _ALONE_FROM[self._model.device.type]
        for index, query in queries.items():
            if len(queries) == 1 or (counts[query.context] == 1 and len(query.context) >= long):
                return index
        return None

    def _usable_cache(self, query: TokenQuery) -> CachedBatch | None:
        kept = query.cache.prefix
        if not (isinstance(kept, CachedBatch) and kept in self._model.kept and kept.contexts):
            return None
        (past,) = kept.contexts
        return kept if len(past) < len(query.context) and query.context[: len(past)] == past else None

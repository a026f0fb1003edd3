"""Summarises episodes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from agents.episode import AgentSettings, Episode, Task
from agents.evaluation.intervals import margin, wilson


@dataclass(frozen=True)
class Result:
    """What is kept of an episode once it has ended: little, so that a long stream takes little memory."""

    task: Task
    right: bool | None
    """None when there is no gold answer and nobody has marked it."""
    score: float
    asked: bool
    paid: float
    steps: int
    action: str
    """The last one. For a question, that is its answer."""
    measures: dict[str, float]
    failure: str = ""
    """How the world hung or crashed, if that lost the episode."""
    exact_repeat: bool = False
    """Whether a rule gave the adviser's earlier answer to this very question, without consulting the model."""
    made_to_ask: bool = False
    """Whether the ask rule overruled one of the model's commands with a request."""
    had_memory: bool = False
    reply: str = ""
    """For a question, the answer if it is a person's words or a source's."""
    correction: str | None = None
    tokens_read: int = 0
    tokens_written: int = 0
    """An endpoint reads the whole conversation in each turn, and a local model only what is new."""

    @classmethod
    def of(cls, episode: Episode) -> Self:
        moves, measures = episode.moves, dict(episode.measures)
        if episode.settings.style == "reflexion":
            measures["attempts"] = len(episode.notes) + 1.0
        tokens = [turn.usage or (len(turn.prompt_ids), len(turn.ids)) for turn in episode.samples]
        return cls(
            task=episode.task,
            right=None if episode.ending == "ungraded" else episode.success,
            score=episode.score,
            asked=bool(episode.requests),
            paid=episode.advice_paid,
            steps=len(moves),
            action=moves[-1].action if moves else "",
            measures=measures,
            failure=episode.failure,
            exact_repeat=any(move.actor == "nearest" and move.sample is None for move in moves),
            made_to_ask=any(request.draft is not None for request in episode.requests),
            had_memory=episode.similar is not None,
            reply=episode.reply,
            correction=episode.correction,
            tokens_read=sum(read for read, _ in tokens),
            tokens_written=sum(written for _, written in tokens),
        )


@dataclass(frozen=True)
class StreamSummary:
    episodes: int
    success: float
    advice_rate: float
    total_score: float
    advice_by_third: tuple[float, ...]
    """The advice rate in each third of the stream. It is empty for fewer than three tasks."""


@dataclass(frozen=True)
class Summary:
    episodes: int
    success: float
    """Of the graded episodes, as are `score` and `total_score`."""
    interval: tuple[float, ...]
    """The 95% Wilson interval for `success`."""
    score: float
    advice_rate: float
    """The share of episodes that asked for advice."""
    total_score: float
    """The score less the mean cost of advice."""
    steps: float
    mode: str
    temperature: float
    by_kind: dict[str, dict[str, int]]
    ungraded: int = 0
    total_margin: float | None = None
    """Half of the 95% interval for `total_score`, taking the episodes as independent."""
    measures: dict[str, float] = field(default_factory=dict)
    by_stream: dict[str, StreamSummary] = field(default_factory=dict)
    graded_advice_rate: float | None = None
    """Among the graded episodes, which makes it the rate that `total_score` has paid for."""
    score_when_asking: float | None = None
    """The mean total score of the graded episodes that asked."""
    failures: dict[str, int] = field(default_factory=dict)
    """How many episodes were lost because the world hung or crashed, by cause."""
    exact_repeats: int = 0
    """How many questions had been advised on word for word, and so were answered by a rule and not by the model."""
    made_to_ask: int = 0
    """How many episodes asked because the ask rule overruled the model, and not by the model's own choice."""
    tokens_read: int = 0
    tokens_written: int = 0
    pass_k: tuple[float, ...] = ()
    """pass^1, pass^2 and so on, if each task was tried several times. The other figures are of the first tries."""

    def __str__(self) -> str:
        low, high = self.interval
        graded = f"{self.success:.0%} of {self.episodes - self.ungraded} (95% interval {low:.0%} to {high:.0%})"
        if self.ungraded == self.episodes:
            return f"none of {self.episodes} graded"
        if self.ungraded:
            graded += f", and {self.ungraded} not graded"
        if self.failures:
            graded += f", with {sum(self.failures.values())} lost because the world hung or crashed"
        return graded


def summarise(results: Sequence[Result], settings: AgentSettings) -> Summary:
    graded = [result for result in results if result.right is not None]
    by_kind: dict[str, dict[str, int]] = {}
    for result in graded:
        counts = by_kind.setdefault(result.task.kind, {"episodes": 0, "wins": 0})
        counts["episodes"] += 1
        counts["wins"] += bool(result.right)
    scores_when_asking = [result.score - result.paid for result in graded if result.asked]
    whole = summarise_stream(results)
    return Summary(
        episodes=len(results),
        success=whole.success,
        interval=wilson(sum(bool(result.right) for result in graded), len(graded)),
        score=_mean([result.score for result in graded]),
        advice_rate=whole.advice_rate,
        total_score=whole.total_score,
        steps=fmean(result.steps for result in results),
        mode=settings.mode,
        temperature=settings.temperature,
        by_kind=dict(sorted(by_kind.items())),
        ungraded=len(results) - len(graded),
        total_margin=margin([result.score - result.paid for result in graded]),
        measures={
            name: _mean([result.measures.get(name, 0.0) for result in graded])
            for name in sorted({name for result in graded for name in result.measures})
        },
        by_stream={name: summarise_stream(stream) for name, stream in _streams(results).items()},
        graded_advice_rate=_mean([result.asked for result in graded]),
        score_when_asking=fmean(scores_when_asking) if scores_when_asking else None,
        failures=dict(Counter(result.failure for result in results if result.failure)),
        exact_repeats=sum(result.exact_repeat for result in results),
        made_to_ask=sum(result.made_to_ask for result in results),
        tokens_read=sum(result.tokens_read for result in results),
        tokens_written=sum(result.tokens_written for result in results),
    )


def pass_k(tries: Sequence[Sequence[Result]]) -> tuple[float, ...]:
    """Return tau-bench's pass^k for each k up to the number of tries: the chance that k tries of a task all win.

    A task that won w of n tries counts C(w, k) / C(n, k). So one that won 2 of 3 gives 2/3, 1/3 and 0.

    Args:
        tries: For each try, the results of the same tasks in the same order. One try gives an empty tuple.
    """
    if len(tries) < 2:
        return ()
    wins = []
    for of_one_task in zip(*tries, strict=True):
        if all(result.right is not None for result in of_one_task):
            wins.append(sum(bool(result.right) for result in of_one_task))
    n = len(tries)
    return tuple(_mean([math.comb(won, k) / math.comb(n, k) for won in wins]) for k in range(1, n + 1))


def _streams(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Return the results by stream: for each stream of known length, and each whose tasks have shared a memory."""
    streams: dict[str, list[Result]] = {}
    for result in results:
        name = result.task.scope.removeprefix(f"{result.task.world}/")
        streams.setdefault(name, []).append(result)
    return {
        name: stream
        for name, stream in streams.items()
        if stream[0].task.progress is not None or (stream[0].had_memory and len(stream) > 1)
    }


def summarise_stream(results: Sequence[Result]) -> StreamSummary:
    graded, count = [result for result in results if result.right is not None], len(results)
    thirds = [results[round(count * part / 3) : round(count * (part + 1) / 3)] for part in range(3)]
    return StreamSummary(
        episodes=count,
        success=_mean([bool(result.right) for result in graded]),
        advice_rate=_mean([result.asked for result in results]),
        total_score=_mean([result.score - result.paid for result in graded]),
        advice_by_third=tuple(_mean([result.asked for result in third]) for third in thirds if count >= 3),
    )


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else 0.0

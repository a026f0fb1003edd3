"""How much better each step was than expected, by each method. All of them start from this project's X:

    X_it = weight_it * G_it - c * (requests for advice in rollout i)

A negative G is weighted as `efca.reweight` says. On a stream of questions, G includes the proxy bonus.
With lambda = 0 and no advice, each method is its paper's.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Literal

from agents.credit.efca import Efca, Patterns, overlay, reweight
from agents.episode import Episode
from agents.records import require

Method = Literal["loo", "grpo", "gigpo", "hgpo", "graphgpo", "ppo"]
STEP_LEVEL = ("gigpo", "hgpo", "graphgpo")
STEP_LEVEL_GAMMA = 0.95
Table = list[list[float]]
"""A number for each step of each rollout of one task."""
_WON, _LOST = object(), object()


@dataclass(frozen=True)
class AdvantageSettings:
    method: Method = "loo"
    omega: float = 1.0
    """The weight of the step advantage in GiGPO and GraphGPO."""
    normalise: bool = True
    """Whether GiGPO divides by the spread."""
    depth: int = 2
    """The most earlier observations that HGPO compares."""
    decay: float = 0.1
    """GraphGPO's g."""

    def __post_init__(self) -> None:
        require(self.omega >= 0 and self.depth >= 0, "advantage.omega and advantage.depth cannot be negative.")
        require(0 < self.decay < 1, "advantage.decay must be between 0 and 1.")


@dataclass(frozen=True)
class Trace:
    """What the methods need of a rollout. Each list has an item for each step, advice included."""

    values: list[float]
    """X."""
    outcome: float
    """The whole return, less the cost of advice."""
    weights: list[float | None]
    """EFCA's. Advice has none."""
    observations: list[str]
    """The latest before the step."""
    states: list[Hashable]
    """The world's before the step, and one more for after the last."""
    relayed: bool = False
    """Whether the rollout ended by handing an adviser's answer on. That is part of the request, and has no item."""


@dataclass(frozen=True)
class Advantages:
    steps: Table
    returns: list[float]
    """For each rollout, the number that is compared with its baseline."""
    baselines: list[float]
    """Empty for HGPO, which compares steps alone."""


def step_values(episode: Episode, patterns: Patterns, efca: Efca) -> list[float]:
    """X for each step. The cost comes off after weighting, or a low weight would soften it."""
    credit = overlay(episode, patterns, efca)
    plain = [value + episode.bonus for value in (*credit.returns, 0.0)]
    values, move = [], 0
    for step in episode.steps:
        if step.advice is None:
            values.append(reweight(plain[move], credit.credits[move].weight))
            move += 1
        else:
            values.append(plain[move])  # A request has weight 1 and the return of the move after it.
    return [value - episode.advice_paid for value in values]


def trace(episode: Episode, patterns: Patterns, efca: Efca, keys: Sequence[Hashable] = ()) -> Trace:
    """`keys` are the world's states at the start and after each move. Observations stand in for those left out."""
    seen = [episode.observation, *(move.observation for move in episode.moves)]
    states = [text if key is None else key for text, key in zip(seen, keys or seen, strict=True)]
    states[-1] = {"won": _WON, "lost": _LOST}.get(episode.ending or "", states[-1])
    credits, moves = overlay(episode, patterns, efca).credits, [0]
    for step in episode.steps:
        moves.append(moves[-1] + (step.advice is None))
    weights = [None if step.advice else credits[move].weight for step, move in zip(episode.steps, moves, strict=False)]
    values, relayed = step_values(episode, patterns, efca), episode.relayed is not None
    if relayed:  # The request itself leads to the end.
        del values[-1], weights[-1], moves[-2]
        weights[-1] = 1.0
    observations, outcome = [seen[move] for move in moves[:-1]], episode.total_score + episode.bonus
    return Trace(values, outcome, weights, observations, [states[move] for move in moves], relayed)


def advantages(group: Sequence[Trace], settings: AdvantageSettings, predicted: Table | None = None) -> Advantages:
    """`predicted` is the value head's V for each step, which PPO alone needs."""
    predicted = predicted and [row[: len(each.values)] for row, each in zip(predicted, group, strict=True)]
    found = _compare(group, settings, predicted)
    return replace(found, steps=for_each_step(found.steps, group))


def for_each_step(table: Table, group: Sequence[Trace]) -> Table:
    """With a number for a relayed answer too, which repeats that of its request."""
    return [row + row[-1:] * each.relayed for row, each in zip(table, group, strict=True)]


def _compare(group: Sequence[Trace], settings: AdvantageSettings, predicted: Table | None) -> Advantages:
    values = [each.values for each in group]
    means, outcomes = _means(values), [each.outcome for each in group]
    match settings.method:
        case "loo":
            return Advantages(leave_one_out(values), means, _others(means))
        case "grpo":
            return Advantages(grpo(values), means, [fmean(means)] * len(group))
        case "ppo":
            assert predicted
            return Advantages(_combine(values, predicted, -1), means, _means(predicted))
        case "hgpo":
            return Advantages(hgpo(group, settings.depth), means, [])
        case "gigpo":
            steps, divide = gigpo_steps(group, settings.normalise), settings.normalise
        case "graphgpo":
            steps, divide = graph_steps(group, settings.decay), True
    whole = [[value] * len(row) for value, row in zip(standardised(outcomes, divide), steps, strict=True)]
    return Advantages(_combine(whole, steps, settings.omega), outcomes, [fmean(outcomes)] * len(group))


def leave_one_out(group: Sequence[Sequence[float]]) -> Table:
    """LOOP (Chen et al. 2025): A_it = X_it - mean over j != i of (mean over t of X_jt)."""
    return [[value - other for value in row] for row, other in zip(group, _others(_means(group)), strict=True)]


def grpo(group: Sequence[Sequence[float]]) -> Table:
    """A_it = (X_it - mean) / spread, where every rollout counts the same however long it is.

    The spread is over steps. That is GRPO's own when X is constant in a rollout, and does not vanish when EFCA gives
    different steps to rollouts with equal means.
    """
    centre = fmean(_means(group))
    squares = _means([[(value - centre) ** 2 for value in row] for row in group])
    spread = math.sqrt(sum(squares) / (len(group) - 1))
    return [[(value - centre) / spread if _real(spread, centre) else 0.0 for value in row] for row in group]


def gigpo_steps(group: Sequence[Trace], normalise: bool) -> Table:
    """GiGPO's step advantage: X against the steps that start from the same observation."""
    compared = _among_peers([each.values for each in group], lambda i, t: group[i].observations[t], normalise)
    return [[value or 0.0 for value in row] for row in compared]


def hgpo(group: Sequence[Trace], depth: int) -> Table:
    """X against the steps whose last k + 1 observations agree, averaged with weight k + 1 over levels with company."""

    def level(k: int) -> list[list[float | None]]:
        def history(i: int, t: int) -> Hashable:
            return tuple(group[i].observations[t - k : t + 1]) if t >= k else (i, t)

        return _among_peers([each.values for each in group], history)

    def average(levels: Sequence[float | None]) -> float:
        found = {k + 1: value for k, value in enumerate(levels) if value is not None}
        return fmean(found.values(), list(found)) if found else 0.0

    rollouts = zip(*map(level, range(depth + 1)), strict=True)
    return [list(map(average, zip(*levels, strict=True))) for levels in rollouts]


def graph_steps(group: Sequence[Trace], decay: float) -> Table:
    """GraphGPO's step advantage: weight * g^(steps from the next state to a win), against those leaving its state.

    From a state that cannot reach a win all steps earn the same, so EFCA's weight alone never makes a signal.
    """
    sources = defaultdict(set)
    for each in group:
        for before, after in zip(each.states, each.states[1:], strict=False):
            sources[after].add(before)
    distance: dict[Hashable, int] = {_WON: 0}
    waiting: deque[Hashable] = deque([_WON])
    while waiting:
        state = waiting.popleft()
        for before in sources[state] - distance.keys():
            distance[before] = distance[state] + 1
            waiting.append(before)
    unreachable = max(distance.values()) + 1
    earned: Table = []
    for each in group:
        row, plain = [], decay**unreachable
        for weight, before, after in reversed(list(zip(each.weights, each.states, each.states[1:], strict=False))):
            if weight is not None:  # Advice earns what the move after it does.
                plain = decay ** distance.get(after, unreachable)
            row.append(plain * (1 if weight is None or before not in distance else weight))
        earned.append(row[::-1])
    return [[value or 0.0 for value in row] for row in _among_peers(earned, lambda i, t: group[i].states[t])]


def standardised(values: Sequence[float], divide: bool = True) -> list[float]:
    centre, spread = fmean(values), stdev(values)
    return [(value - centre) / (spread if divide else 1) if _real(spread, centre) else 0.0 for value in values]


def _among_peers(table: Table, key: Callable[[int, int], Hashable], divide: bool = True) -> list[list[float | None]]:
    """Each value standardised among the steps with its key. None for a step that has no company."""
    peers = defaultdict(list)
    for i, row in enumerate(table):
        for t in range(len(row)):
            peers[key(i, t)].append((i, t))
    result: list[list[float | None]] = [[None] * len(row) for row in table]
    for places in peers.values():
        if len(places) > 1:
            for (i, t), value in zip(places, standardised([table[i][t] for i, t in places], divide), strict=True):
                result[i][t] = value
    return result


def _real(spread: float, centre: float) -> bool:
    """More than rounding. The papers add 1e-6 to the spread, which would flatten GraphGPO's small powers."""
    return spread > 1e-9 * abs(centre)


def _means(table: Sequence[Sequence[float]]) -> list[float]:
    return [fmean(row) if row else 0.0 for row in table]


def _others(means: Sequence[float]) -> list[float]:
    return [(sum(means) - own) / (len(means) - 1) for own in means]


def _combine(first: Table, second: Table, factor: float) -> Table:
    return [[a + factor * b for a, b in zip(*rows, strict=True)] for rows in zip(first, second, strict=True)]

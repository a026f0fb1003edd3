"""The built-in estimators: how much better each step of a group's rollouts was than expected.

Each takes a Group, as a user's own does, and starts from the steps' values X. With EFCA's lambda = 0 and no advice,
each is its paper's.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from agents.credit import tree
from agents.credit.rollout import WON, Rollout, RolloutStep, advantage_over, exceeds_rounding
from agents.errors import require

STEP_LEVEL = ("gigpo", "hgpo", "graphgpo")
MEASURED = "measured"
STEP_LEVEL_GAMMA = 0.95
Table = list[list[float]]
"""A number for each step of each rollout of one task."""


@dataclass(frozen=True)
class AdvantageSettings:
    method: str = "loo"
    """One of ESTIMATORS, or a function of your own: `file.py:function`, `module:function` or an entry point."""
    omega: float = 1.0
    """The weight of the step advantage in GiGPO and GraphGPO."""
    normalise: bool = True
    """Whether GiGPO divides by the spread."""
    depth: int = 2
    """The most earlier observations that HGPO compares."""
    decay: float = 0.1
    """GraphGPO's g."""
    branches: float = 0.5
    """In measured credit, the share of a task's rollouts that branch off the others, and do not begin anew."""
    options: dict[str, float] = field(default_factory=dict)
    """Numbers for a function of your own."""

    def __post_init__(self) -> None:
        require(self.omega >= 0 and self.depth >= 0, "advantage.omega and advantage.depth cannot be negative.")
        require(0 <= self.branches < 1, "advantage.branches must be at least 0, and under 1.")
        require(0 < self.decay < 1, "advantage.decay must be between 0 and 1.")


class Group(list[Rollout]):
    """The rollouts of one task, with the run's `advantage` settings."""

    def __init__(self, rollouts: Iterable[Rollout], settings: AdvantageSettings | None = None) -> None:
        super().__init__(rollouts)
        self.settings = settings or AdvantageSettings()

    @property
    def values(self) -> Table:
        return [rollout.values for rollout in self]


@dataclass(frozen=True)
class Advantages:
    steps: Table
    returns: list[float]
    """For each rollout, the number that is compared with its baseline. Both are for the group view."""
    baselines: list[float]
    """Empty for a method that has none."""
    tree_values: Table = field(default_factory=list)
    """For measured credit, the value of each step."""


Estimator = Callable[[Group], Advantages]


def leave_one_out(group: Group) -> Advantages:
    """LOOP (Chen et al. 2025): A_it = X_it - mean over j != i of (mean over t of X_jt)."""
    means = _means(group.values)
    baselines = [(sum(means) - own) / (len(means) - 1) for own in means]
    steps = [
        [advantage_over(value, baseline) for value in row]
        for row, baseline in zip(group.values, baselines, strict=True)
    ]
    return Advantages(steps, means, baselines)


def grpo(group: Group) -> Advantages:
    """A_it = (X_it - mean) / spread, where every rollout counts the same however long it is.

    The spread is over steps. That is GRPO's own when X is constant in a rollout, and does not vanish when EFCA gives
    different steps to rollouts with equal means.
    """
    values = group.values
    centre = fmean(means := _means(values))
    squares = _means([[(value - centre) ** 2 for value in row] for row in values])
    spread = math.sqrt(sum(squares) / (len(group) - 1))
    if exceeds_rounding(spread, centre):
        steps = [[(value - centre) / spread for value in row] for row in values]
    else:
        steps = [[0.0] * len(row) for row in values]
    return Advantages(steps, means, [centre] * len(group))


def ppo(group: Group) -> Advantages:
    """A_it = X_it - V_it."""
    predicted = [[step.predicted_value or 0.0 for step in rollout.steps] for rollout in group]
    steps = [list(map(advantage_over, *rows)) for rows in zip(group.values, predicted, strict=True)]
    return Advantages(steps, _means(group.values), _means(predicted))


def gigpo(group: Group) -> Advantages:
    return _with_outcomes(group, gigpo_steps(group), group.settings.normalise)


def gigpo_steps(group: Group) -> Table:
    """GiGPO's step advantage: X against the steps that start from the same observation."""
    compared = _among_peers(group.values, lambda i, t: _situation(group[i].steps[t]), group.settings.normalise)
    return [[value or 0.0 for value in row] for row in compared]


def hgpo(group: Group) -> Advantages:
    """X against the steps whose last k + 1 observations agree, averaged with weight k + 1 over levels with company."""

    def level(k: int) -> list[list[float | None]]:
        def history(i: int, t: int) -> Hashable:
            return tuple(map(_situation, group[i].steps[t - k : t + 1])) if t >= k else (i, t)

        return _among_peers(group.values, history)

    def average(levels: Sequence[float | None]) -> float:
        found = {k + 1: value for k, value in enumerate(levels) if value is not None}
        return fmean(found.values(), list(found)) if found else 0.0

    rollouts = zip(*map(level, range(group.settings.depth + 1)), strict=True)
    return Advantages([list(map(average, zip(*levels, strict=True))) for levels in rollouts], _means(group.values), [])


def graphgpo(group: Group) -> Advantages:
    """Its step advantage is weight * g^(steps from the next state to a win), against the steps that leave its state.

    From a state that cannot reach a win all steps earn the same, so EFCA's weight alone never makes a signal.
    """
    distance, decay = _steps_to_a_win(group), group.settings.decay
    unreachable = max(distance.values()) + 1
    earned: Table = []
    for rollout in group:
        row, earning = [], decay**unreachable
        for step in reversed(rollout.steps):
            if step.reaches_world:  # Advice earns what the move after it does.
                weight = step.weight if step.state in distance else 1.0
                earning = weight * decay ** distance.get(step.next_state, unreachable)
            row.append(earning)
        earned.append(row[::-1])

    def place(i: int, t: int) -> Hashable:
        step = group[i].steps[t]
        return step.state, step.advice_since_move

    # The earnings are products, so even the smallest powers of g are no rounding errors.
    compared = _among_peers(earned, place, unit=0.0)
    return _with_outcomes(group, [[value or 0.0 for value in row] for row in compared], True)


def measured(group: Group) -> Advantages:
    found = tree.measure(group)
    return Advantages(found.advantages, [rollout.outcome for rollout in group], found.baselines, found.values)


ESTIMATORS: dict[str, Estimator] = {
    "loo": leave_one_out,
    "grpo": grpo,
    "gigpo": gigpo,
    "hgpo": hgpo,
    "graphgpo": graphgpo,
    "ppo": ppo,
    MEASURED: measured,
}


def _situation(step: RolloutStep) -> Hashable:
    """Return what a step's peers share. A move that follows advice knows more than the request did, so is no peer."""
    return step.previous_observation, step.advice_since_move


def _steps_to_a_win(group: Group) -> dict[Hashable, int]:
    """From each state that can reach one, in the graph of the group's steps."""
    sources = defaultdict(set)
    for step in (step for rollout in group for step in rollout.steps):
        sources[step.next_state].add(step.state)
    distance: dict[Hashable, int] = {WON: 0}
    waiting: deque[Hashable] = deque([WON])
    while waiting:
        state = waiting.popleft()
        for before in sources[state] - distance.keys():
            distance[before] = distance[state] + 1
            waiting.append(before)
    return distance


def _with_outcomes(group: Group, of_steps: Table, divide: bool) -> Advantages:
    """Each rollout's standardised outcome, plus omega times its steps' advantages."""
    outcomes = [rollout.outcome for rollout in group]
    whole = [[value] * len(row) for value, row in zip(standardised(outcomes, divide), of_steps, strict=True)]
    return Advantages(_combine(whole, of_steps, group.settings.omega), outcomes, [fmean(outcomes)] * len(group))


def standardised(values: Sequence[float], divide: bool = True, unit: float = 1.0) -> list[float]:
    """Return the values less their mean, and with `divide` over their spread. `unit` is as in `exceeds_rounding`."""
    centre, spread = fmean(values), stdev(values)
    if not exceeds_rounding(spread, centre, unit):
        return [0.0] * len(values)
    return [(value - centre) / (spread if divide else 1) for value in values]


def _among_peers(
    table: Table, key: Callable[[int, int], Hashable], divide: bool = True, unit: float = 1.0
) -> list[list[float | None]]:
    """Each value standardised among the steps with its key. None for a step that has no company."""
    peers = defaultdict(list)
    for i, row in enumerate(table):
        for t in range(len(row)):
            peers[key(i, t)].append((i, t))
    result: list[list[float | None]] = [[None] * len(row) for row in table]
    for places in peers.values():
        if len(places) > 1:
            compared = standardised([table[i][t] for i, t in places], divide, unit)
            for (i, t), value in zip(places, compared, strict=True):
                result[i][t] = value
    return result


def _means(table: Sequence[Sequence[float]]) -> list[float]:
    return [fmean(row) if row else 0.0 for row in table]


def _combine(first: Table, second: Table, factor: float) -> Table:
    return [[a + factor * b for a, b in zip(*rows, strict=True)] for rows in zip(first, second, strict=True)]

"""The built-in estimators: how much better each step of a group's rollouts was than expected.

An estimator takes a Group and returns its Advantages. X_it is the `value` of step t of rollout i: its return, weighted
by EFCA, less the cost of advice. With EFCA's lambda = 0 and no advice, each estimator is as its paper defines it.
"""

import functools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from agents.credit import tree
from agents.credit.efca import discounted_returns
from agents.credit.feedback import staged_steps
from agents.credit.rollout import WON, Rollout, RolloutStep, advantage_over, exceeds_rounding
from agents.errors import require

STEP_LEVEL = ("gigpo", "hgpo", "graphgpo")
"""The methods that compare steps from the same observation or state."""
STEP_LEVEL_GAMMA = 0.95
"""The discount that the papers of the step-level methods use."""
MEASURED = "measured"
FEEDBACK = "feedback"
Table = list[list[float]]
"""A number for each step of each rollout of one task."""
_StepIndex = tuple[int, int]
"""The pair (i, t), for step t of rollout i."""
_Edges = list[list[tuple[Hashable, Hashable]]]
"""The states before and after each step of each rollout."""
_GRAPH_WEIGHT = 0.5
"""In `feedback`, this brings a standardised number to the scale of rewards of 0 and 1, whose spread is about 0.5."""


@dataclass(frozen=True)
class AdvantageSettings:
    method: str = "loo"
    """One of ESTIMATORS, or a function of your own: `file.py:function`, `module:function` or an entry point."""
    omega: float = 1.0
    """The weight of the step advantage in GiGPO, GraphGPO and `feedback`."""
    normalise: bool = True
    """Whether GiGPO divides by the spread."""
    depth: int = 2
    """The most earlier observations that HGPO compares."""
    decay: float = 0.1
    """GraphGPO's g: a step earns g^d, where d is the distance from its next state to a win."""
    branches: float = 0.5
    """In measured credit, the share of a task's rollouts that branch off the others, and do not begin anew."""
    progress: float = 0.3
    """What the method `feedback` pays for each new kind of progress, where a win pays 1."""
    setback: float = 0.1
    """What it takes off for a failure, and for each unit of negative history credit."""
    options: dict[str, float] = field(default_factory=dict)
    """Numbers for a function of your own."""

    def __post_init__(self) -> None:
        require(self.omega >= 0 and self.depth >= 0, "advantage.omega and advantage.depth cannot be negative.")
        require(0 <= self.branches < 1, "advantage.branches must be at least 0, and under 1.")
        require(min(self.progress, self.setback) >= 0, "advantage.progress and advantage.setback cannot be negative.")
        require(0 < self.decay < 1, "advantage.decay must be between 0 and 1.")


class Group(list[Rollout]):
    """The rollouts of one task, with the run's `advantage` settings."""

    def __init__(self, rollouts: Iterable[Rollout], settings: AdvantageSettings | None = None) -> None:
        super().__init__(rollouts)
        self.settings = settings or AdvantageSettings()

    @property
    def values(self) -> Table:
        """The value X of each step of each rollout."""
        return [rollout.values for rollout in self]


@dataclass(frozen=True)
class Advantages:
    """An estimator's result for one group. Training uses `steps`, and the Runs page draws the rest."""

    steps: Table
    """The advantage of each step of each rollout."""
    returns: list[float]
    """For each rollout, the number that is compared with its baseline."""
    baselines: list[float]
    """The baseline of each rollout. The list is empty if the method has no such baseline."""
    tree_values: Table = field(default_factory=list)
    """For measured credit, the value of each step."""


Estimator = Callable[[Group], Advantages]


def leave_one_out(group: Group) -> Advantages:
    """Return LOOP's advantages (Chen et al. 2025): A_it = X_it - mean over j != i of (mean over t of X_jt).

    Three rollouts whose values are 0.8, 1 and 0 have the baselines 0.5, 0.4 and 0.9, and so the advantages 0.3, 0.6
    and -0.9.
    """
    means = _row_means(group.values)
    baselines = _means_of_the_others(means)
    steps = []
    for rollout, baseline in zip(group, baselines, strict=True):
        steps.append([advantage_over(value, baseline) for value in rollout.values])
    return Advantages(steps, means, baselines)


def grpo(group: Group) -> Advantages:
    """Return GRPO's advantages: A_it = (X_it - mean) / spread, where every rollout counts the same however long it is.

    The spread is taken over steps. It equals GRPO's own when X is constant within each rollout, and it does not vanish
    when EFCA gives different steps to rollouts with equal means.
    """
    means = _row_means(group.values)
    group_mean = fmean(means)
    squared_deviations = []
    for rollout in group:
        squared_deviations.append([(value - group_mean) ** 2 for value in rollout.values])
    spread = math.sqrt(sum(_row_means(squared_deviations)) / (len(group) - 1))

    steps = []
    for rollout in group:
        if exceeds_rounding(spread, group_mean):
            steps.append([(value - group_mean) / spread for value in rollout.values])
        else:
            steps.append([0.0] * len(rollout.values))
    return Advantages(steps, means, [group_mean] * len(group))


def ppo(group: Group) -> Advantages:
    """Return PPO's advantages: A_it = X_it - V_it, where V is the value head's prediction."""
    steps, predictions = [], []
    for rollout in group:
        predicted = [step.predicted_value or 0.0 for step in rollout.steps]
        predictions.append(predicted)
        steps.append(list(map(advantage_over, rollout.values, predicted)))
    return Advantages(steps, _row_means(group.values), _row_means(predictions))


def gigpo(group: Group) -> Advantages:
    """Return GiGPO's advantages: the rollout's standardised outcome, plus omega times the step advantage."""
    return _add_episode_advantages(group, gigpo_steps(group), group.settings.normalise)


def gigpo_steps(group: Group) -> Table:
    """Return GiGPO's step advantages: X standardised among the steps that start from the same observation."""

    def observation(i: int, t: int) -> Hashable:
        return _observation_key(group[i].steps[t])

    compared = _standardise_among_peers(group.values, observation, group.settings.normalise)
    return _as_table(group, compared)


def hgpo(group: Group) -> Advantages:
    """Return HGPO's advantages.

    At each level k up to `depth`, X is standardised among the steps whose last k + 1 observations agree. A step's
    advantage is the mean over the levels at which it has a peer, where level k has the weight k + 1.
    """

    def history(k: int, i: int, t: int) -> Hashable:
        if t < k:
            return i, t  # The history is too short for this level, so the step gets a key that no other has.
        return tuple(_observation_key(step) for step in group[i].steps[t - k : t + 1])

    level_advantages = defaultdict(list)
    level_weights = defaultdict(list)
    for k in range(group.settings.depth + 1):
        compared = _standardise_among_peers(group.values, functools.partial(history, k))
        for index, advantage in compared.items():
            level_advantages[index].append(advantage)
            level_weights[index].append(k + 1)
    averaged = {index: fmean(level_advantages[index], level_weights[index]) for index in level_advantages}
    return Advantages(_as_table(group, averaged), _row_means(group.values), [])


def graphgpo(group: Group) -> Advantages:
    """Return GraphGPO's advantages: the rollout's standardised outcome, plus omega times the step advantage."""
    edges = [[(step.state, step.next_state) for step in rollout.steps] for rollout in group]
    return _add_episode_advantages(group, _graph_steps(group, edges, with_efca=True), divide=True)


def _graph_steps(group: Group, edges: _Edges, with_efca: bool) -> Table:
    """Return GraphGPO's step advantages.

    A step earns weight * g^d, where d is the fewest steps from its next state to a win. Its step advantage is that
    amount, standardised among the steps that leave the same state. From a state that cannot reach a win all steps earn
    the same, so EFCA's weight alone never makes a signal.
    """
    decay = group.settings.decay
    distance = _distances_to_a_win(edges)
    unreachable = max(distance.values()) + 1
    earnings: Table = []
    for rollout, path in zip(group, edges, strict=True):
        backwards = []
        earning = decay**unreachable
        for step, (before, after) in zip(reversed(rollout.steps), reversed(path), strict=True):
            if step.reaches_world:  # Advice earns what the move after it does.
                weight = step.weight if with_efca and before in distance else 1.0
                earning = weight * decay ** distance.get(after, unreachable)
            backwards.append(earning)
        earnings.append(backwards[::-1])

    def state(i: int, t: int) -> Hashable:
        before, _ = edges[i][t]
        return before, group[i].steps[t].advice_since_move

    # The earnings are products, so even the smallest powers of g are no rounding errors.
    return _as_table(group, _standardise_among_peers(earnings, state, unit=0.0))


def measured(group: Group) -> Advantages:
    """Return the advantages of measured credit, which values a state by the rollouts that pass through it."""
    measurement = tree.measure(group)
    outcomes = [rollout.outcome for rollout in group]
    return Advantages(measurement.advantages, outcomes, measurement.baselines, measurement.values)


def feedback(group: Group) -> Advantages:
    """Return leave-one-out on the outcomes, plus omega times a step advantage that feedback gives even in losses.

    This estimator is the project's own, and needs no state keys. Its step advantage has two terms:

    - A step is worth its X, plus the discounted pay for the progress from there on, less its own setback. That is
      centred among the steps at the same stage, which is the set of the kinds of progress made so far.
    - If a rollout won, GraphGPO's step advantage is added, with stand-ins for the states.
    """
    settings = group.settings
    paths = [staged_steps(rollout) for rollout in group]
    worths: Table = []
    for rollout, path in zip(group, paths, strict=True):
        pay = [settings.progress if each.signal.progress else 0.0 for each in path]
        pay_to_come = discounted_returns(pay, rollout.gamma)
        worths.append([])
        for step, each, to_come in zip(rollout.steps, path, pay_to_come, strict=True):
            worths[-1].append(step.value + to_come + settings.setback * each.signal.setback)
    by_stage = _as_table(group, _standardise_among_peers(worths, lambda i, t: paths[i][t].stage, divide=False))
    edges = [[(each.state, each.next_state) for each in path] for path in paths]
    by_graph = _graph_steps(group, edges, with_efca=False)

    outcomes = [rollout.outcome for rollout in group]
    baselines = _means_of_the_others(outcomes)
    steps: Table = []
    for i, (outcome, baseline) in enumerate(zip(outcomes, baselines, strict=True)):
        own = [centred + _GRAPH_WEIGHT * graph for centred, graph in zip(by_stage[i], by_graph[i], strict=True)]
        steps.append([advantage_over(outcome, baseline) + settings.omega * each for each in own])
    return Advantages(steps, outcomes, baselines)


ESTIMATORS: dict[str, Estimator] = {
    "loo": leave_one_out,
    "grpo": grpo,
    "gigpo": gigpo,
    "hgpo": hgpo,
    "graphgpo": graphgpo,
    "ppo": ppo,
    MEASURED: measured,
    FEEDBACK: feedback,
}


def standardised(values: Sequence[float], divide: bool = True, unit: float = 1.0) -> list[float]:
    """Return the values less their mean, or zeros if they differ only by rounding.

    Args:
        values: At least two numbers.
        divide: Whether to divide by their standard deviation too.
        unit: The magnitude of the terms that the values were added up from. See `exceeds_rounding`.
    """
    mean, spread = fmean(values), stdev(values)
    if not exceeds_rounding(spread, mean, unit):
        return [0.0] * len(values)
    if divide:
        return [(value - mean) / spread for value in values]
    return [value - mean for value in values]


def _standardise_among_peers(
    table: Table, key: Callable[[int, int], Hashable], divide: bool = True, unit: float = 1.0
) -> dict[_StepIndex, float]:
    """Standardise each step's number among its peers, which are the steps with an equal `key(i, t)`.

    A step that has no peer is left out of the result. `divide` and `unit` are passed to `standardised`.
    """
    peers_by_key = defaultdict(list)
    for i, row in enumerate(table):
        for t in range(len(row)):
            peers_by_key[key(i, t)].append((i, t))
    result: dict[_StepIndex, float] = {}
    for peers in peers_by_key.values():
        if len(peers) > 1:
            values = [table[i][t] for i, t in peers]
            result.update(zip(peers, standardised(values, divide, unit), strict=True))
    return result


def _as_table(group: Group, numbers: dict[_StepIndex, float]) -> Table:
    """Return the numbers as a row for each rollout, with 0 for a step that has none."""
    table = []
    for i, rollout in enumerate(group):
        table.append([numbers.get((i, t), 0.0) for t in range(len(rollout.steps))])
    return table


def _observation_key(step: RolloutStep) -> Hashable:
    """Return a key that is equal for the steps that start from the same observation.

    A move that follows advice knows more than the request did, so the two get different keys.
    """
    return step.previous_observation, step.advice_since_move


def _distances_to_a_win(edges: _Edges) -> dict[Hashable, int]:
    """Return the fewest steps to a win from each state that can reach one, in the graph of the group's steps."""
    predecessors = defaultdict(set)
    for path in edges:
        for before, after in path:
            predecessors[after].add(before)
    distance: dict[Hashable, int] = {WON: 0}
    queue: deque[Hashable] = deque([WON])
    while queue:
        state = queue.popleft()
        for predecessor in predecessors[state]:
            if predecessor not in distance:
                distance[predecessor] = distance[state] + 1
                queue.append(predecessor)
    return distance


def _add_episode_advantages(group: Group, step_advantages: Table, divide: bool) -> Advantages:
    """Return, for each step, its rollout's standardised outcome plus omega times its step advantage."""
    outcomes = [rollout.outcome for rollout in group]
    omega = group.settings.omega
    steps = []
    for episode_advantage, row in zip(standardised(outcomes, divide), step_advantages, strict=True):
        steps.append([episode_advantage + omega * step_advantage for step_advantage in row])
    return Advantages(steps, outcomes, [fmean(outcomes)] * len(group))


def _means_of_the_others(values: Sequence[float]) -> list[float]:
    """Return the leave-one-out baseline of each value."""
    return [(sum(values) - own) / (len(values) - 1) for own in values]


def _row_means(table: Table) -> list[float]:
    return [fmean(row) if row else 0.0 for row in table]

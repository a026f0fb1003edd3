"""Measured credit (after VinePPO, Kazemnejad et al. 2024): a state's value comes from the rollouts that pass it.

A group's rollouts form a tree. A *draw* is a step that a rollout sampled itself, and did not inherit by branching.
Branches that reach the same state of the world pool their draws, since a group has too few to value each path alone.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from agents.credit.efca import reweight
from agents.credit.rollout import Rollout, RolloutStep, advantage_over

END = object()
"""The state after a rollout's last step. Its value is 0."""


@dataclass(frozen=True)
class Measurement:
    """What measured credit found for one group."""

    values: list[list[float]]
    """For each step of each rollout, its reward less its cost, plus the discounted value of the state after it."""
    advantages: list[list[float]]
    """The advantage of each step of each rollout."""
    baselines: list[float]
    """For each rollout, the baseline of its first draw."""


@dataclass(frozen=True, eq=False)
class _Transition:
    state: Hashable
    next_state: Hashable
    reward: float
    cost: float
    discount: float
    weight: float


_Draws = Mapping[Hashable, Sequence[_Transition]]
"""The draws that were made in each state."""
_Amount = Callable[[_Transition], float]
"""Returns what is summed along a path: a step's reward, or its cost."""


def measure(group: Sequence[Rollout]) -> Measurement:
    """Return the value and the advantage of each step of a group's rollouts.

    A draw's advantage is its value less the mean value of the other draws from its state. Where there is no other,
    the baseline moves with the value, so the draw keeps the advantage of the step before it, apart from EFCA's weight.
    An inherited step has the advantage 0, as it is trained in the rollout that drew it.

    With no discount and the rollouts "a b" (won), "a c" (lost, and branched after a) and "d" (lost), a is worth 0.5.
    So a has the advantage 0.5, d has -0.5, b has 1 and c has -1.
    """
    paths = [_transitions(rollout) for rollout in group]
    draws: dict[Hashable, list[_Transition]] = defaultdict(list)
    for rollout, path in zip(group, paths, strict=True):
        for step in path[rollout.episode.inherited_steps :]:
            draws[step.state].append(step)

    gains = _expected_sums(paths, draws, lambda step: step.reward)
    costs = _expected_sums(paths, draws, lambda step: step.cost)
    values = {step: gains[step] - costs[step] for step in gains}
    # The cost comes off after weighting, or a low weight would soften it.
    weighted = {step: reweight(gains[step], step.weight) - costs[step] for step in gains}

    step_values, advantages, first_baselines = [], [], []
    for rollout, path in zip(group, paths, strict=True):
        inherited = rollout.episode.inherited_steps
        row = [0.0] * inherited
        baselines: list[float] = []
        for t in range(inherited, len(path)):
            step = path[t]
            other_draws = [weighted[other] for other in draws[step.state] if other is not step]
            if other_draws:
                baseline = fmean(other_draws)
            elif baselines:
                baseline = baselines[-1] + values[step] - values[path[t - 1]]
            else:
                baseline = weighted[step]
            baselines.append(baseline)
            row.append(advantage_over(weighted[step], baseline))
        step_values.append([values[step] for step in path])
        advantages.append(row)
        first_baselines.append(baselines[0] if baselines else 0.0)
    return Measurement(step_values, advantages, first_baselines)


def _transitions(rollout: Rollout) -> list[_Transition]:
    """Return a transition for each step of the rollout.

    A request for advice pays its own cost and is not discounted. The last step gets the proxy bonus.
    """
    episode = rollout.episode
    states = [*_states(rollout), END]
    transitions = []
    for t, step in enumerate(rollout.steps):
        reward = step.reward
        if states[t + 1] is END:
            reward += episode.bonus
        advice = episode.steps[t].advice
        cost = advice.cost if advice else 0.0
        discount = 1.0 if step.is_advice else rollout.gamma
        transitions.append(_Transition(states[t], states[t + 1], reward, cost, discount, step.weight))
    return transitions


def _states(rollout: Rollout) -> list[Hashable]:
    """Return the state before each step: the world's state key, together with what the agent has found out.

    In a world without keys, the state is the whole path so far. An observation cannot stand in for a key, since one
    text, such as "ok", may come in unlike states.
    """
    keys = rollout.state_keys()
    if not keys or None in keys:
        path = tuple((step.action, step.observation) for step in rollout.steps)
        return [path[:t] for t in range(len(path))]
    states: list[Hashable] = []
    found_out: frozenset[str] = frozenset()
    for step in rollout.steps:
        states.append((step.state, found_out))
        if _only_informs(step):
            found_out |= {step.observation}
    return states


def _only_informs(step: RolloutStep) -> bool:
    """Return whether the step left the world unchanged without failing, as advice and a look do.

    The reply to such a step has to make a new state, or the step would count as wasted.
    """
    failed = step.credit is not None and step.credit.feedback < 0
    return step.state == step.next_state and not failed


def _expected_sums(paths: Sequence[Sequence[_Transition]], draws: _Draws, amount: _Amount) -> dict[_Transition, float]:
    """Return each step's own amount, plus the discounted sum that is expected from the state after it."""
    state_values = _state_values(draws, amount)
    sums = {}
    for path in paths:
        for step in path:
            sums[step] = amount(step) + step.discount * state_values.get(step.next_state, 0.0)
    return sums


def _state_values(draws: _Draws, amount: _Amount) -> dict[Hashable, float]:
    """Solve V(s) = the mean over the draws from s of (amount + discount * V(next state)).

    States can form cycles. There is still one solution, because each draw belongs to a rollout that ends.
    """
    from scipy.sparse import identity
    from scipy.sparse.linalg import spsolve

    if not draws:
        return {}
    index_of = {state: index for index, state in enumerate(draws)}
    matrix = identity(len(draws), format="lil")
    mean_amounts = []
    for state, steps in draws.items():
        mean_amounts.append(fmean(amount(step) for step in steps))
        for step in steps:
            if step.next_state is not END:
                matrix[index_of[state], index_of[step.next_state]] -= step.discount / len(steps)
    solution = spsolve(matrix.tocsc(), mean_amounts)
    return dict(zip(draws, solution.tolist(), strict=True))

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
"""What follows a rollout's last step. It is worth nothing."""


@dataclass(frozen=True)
class Tree:
    """Each list has a number for each step of each rollout."""

    values: list[list[float]]
    """The step's reward less its cost, plus the discounted value of the state after it."""
    advantages: list[list[float]]
    baselines: list[float]
    """For each rollout, that of its first draw."""


@dataclass(frozen=True, eq=False)
class _Transition:
    state: Hashable
    next_state: Hashable
    reward: float
    cost: float
    discount: float
    weight: float


_Draws = Mapping[Hashable, Sequence[_Transition]]
_Amount = Callable[[_Transition], float]


def measure(group: Sequence[Rollout]) -> Tree:
    """A draw's advantage is its value less the mean value of the other draws from its state.

    Where there is no other, the baseline moves with the value, so the draw keeps the advantage of the step before it,
    apart from EFCA's weight. An inherited step has 0, as it is trained in the rollout that drew it.

    With no discount and the rollouts "a b" (won), "a c" (lost, and branched after a) and "d" (lost), a is worth 0.5.
    So a has the advantage 0.5, d has -0.5, b has 1 and c has -1.
    """
    played = list(map(_transitions, group))
    draws: dict[Hashable, list[_Transition]] = defaultdict(list)
    for rollout, steps in zip(group, played, strict=True):
        for step in steps[rollout.episode.inherited_steps :]:
            draws[step.state].append(step)
    gains = _expected_sums(played, draws, lambda step: step.reward)
    costs = _expected_sums(played, draws, lambda step: step.cost)
    values = {step: gains[step] - costs[step] for step in gains}
    # The cost comes off after weighting, or a low weight would soften it.
    weighted = {step: reweight(gains[step], step.weight) - costs[step] for step in gains}
    advantages, first_baselines = [], []
    for rollout, steps in zip(group, played, strict=True):
        row, baselines = [0.0] * rollout.episode.inherited_steps, list[float]()
        for t, step in enumerate(steps[len(row) :], len(row)):
            if others := [weighted[other] for other in draws[step.state] if other is not step]:
                baselines.append(fmean(others))
            else:
                baselines.append(baselines[-1] + values[step] - values[steps[t - 1]] if baselines else weighted[step])
            row.append(advantage_over(weighted[step], baselines[-1]))
        advantages.append(row)
        first_baselines.append(baselines[0] if baselines else 0.0)
    return Tree([[values[step] for step in steps] for steps in played], advantages, first_baselines)


def _transitions(rollout: Rollout) -> list[_Transition]:
    """A request pays for its own advice and takes no time, and the last step gets the proxy bonus."""
    states, episode, found = [*_states(rollout), END], rollout.episode, []
    for t, (step, own) in enumerate(zip(rollout.steps, episode.steps, strict=False)):
        reward = step.reward + (episode.bonus if states[t + 1] is END else 0.0)
        cost = own.advice.cost if own.advice else 0.0
        discount = 1.0 if step.is_advice else rollout.gamma
        found.append(_Transition(states[t], states[t + 1], reward, cost, discount, step.weight))
    return found


def _states(rollout: Rollout) -> list[Hashable]:
    """Before each step: the world's state key with what the agent has found out, or else the whole path.

    An observation cannot stand in for a key, since one text, such as "ok", may come in unlike states.
    """
    steps, keys = rollout.steps, rollout.state_keys()
    if not keys or None in keys:
        return [tuple((each.action, each.observation) for each in steps[:t]) for t in range(len(steps))]
    states, known = list[Hashable](), frozenset[str]()
    for step in steps:
        states.append((step.state, known))
        if _informs(step):
            known |= {step.observation}
    return states


def _informs(step: RolloutStep) -> bool:
    """Advice or a look changes nothing in the world. Unless its reply made a new state, it would count as wasted."""
    return step.state == step.next_state and not (step.credit and step.credit.feedback < 0)


def _expected_sums(played: Sequence[Sequence[_Transition]], draws: _Draws, amount: _Amount) -> dict[_Transition, float]:
    """Return each step's own amount, plus the discounted sum that is expected from the state after it."""
    later = _state_values(draws, amount)
    return {step: amount(step) + step.discount * later.get(step.next_state, 0.0) for steps in played for step in steps}


def _state_values(draws: _Draws, amount: _Amount) -> dict[Hashable, float]:
    """Solve V(s) = the mean over the draws from s of (amount + discount * V(next state)).

    States can form cycles. There is still one solution, because each draw belongs to a rollout that ends.
    """
    from scipy.sparse import identity
    from scipy.sparse.linalg import spsolve

    if not draws:
        return {}
    number = {state: at for at, state in enumerate(draws)}
    system = identity(len(number), format="lil")
    for state, steps in draws.items():
        for step in (step for step in steps if step.next_state is not END):
            system[number[state], number[step.next_state]] -= step.discount / len(steps)
    amounts = [fmean(map(amount, steps)) for steps in draws.values()]
    return dict(zip(draws, spsolve(system.tocsc(), amounts).tolist(), strict=True))

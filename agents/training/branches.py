"""Where the rollouts of measured credit branch off: at the steps of which the policy was least sure."""

import copy
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from agents.agile.executor import Executor
from agents.agile.remembering import Memory
from agents.agile.replay import ReplayDiffers
from agents.episode import Episode
from agents.worlds.protocol import World


def branch_points(trunks: Sequence[Episode], count: int) -> list[tuple[Episode, int]]:
    """Return `count` places to branch, each a finished rollout and the number of its steps that the branch inherits.

    Each branch goes to the state with the most entropy per draw made from it so far, so that they spread out.
    """
    places: dict[Hashable, tuple[Episode, int]] = {}
    draws = Counter[Hashable]()
    totals: dict[Hashable, float] = {}
    for trunk in trunks:
        for at, step in enumerate(trunk.steps):
            if step.sample:
                state = tuple((earlier.action, earlier.observation) for earlier in trunk.steps[:at])
                places.setdefault(state, (trunk, at))
                totals[state] = totals.get(state, 0.0) + sum(choice.entropy for choice in step.sample.choices)
                draws[state] += 1
    entropy = {state: total / draws[state] for state, total in totals.items()}
    if not places:
        return [(trunks[0], 0)] * count
    points = []
    for _ in range(count):
        chosen = max(places, key=lambda each: entropy[each] / draws[each])
        draws[chosen] += 1
        points.append(places[chosen])
    return points


def branch(world: World, trunk: Episode, steps: int, seed: int, memory: Memory | None) -> Executor:
    """Return a rollout that goes on after the first `steps` of `trunk`. `world` is a new game, and is left so.

    In a world that answers the same moves differently, as with a clock or a uuid, it begins anew instead.
    """

    def after(count: int) -> Executor:
        start = replace(trunk, seed=seed, ending=None, debrief=None, measures={})
        start.steps, start.inherited_steps = copy.deepcopy(trunk.steps[:count]), count
        return Executor(world.copy(), start, memory)

    try:
        return after(steps)
    except ReplayDiffers:
        return after(0)

"""A reward of your own, for training alone: the world's, less 0.1 for each action that repeats an earlier one.

python launch.py train --set reward=examples/reward.py:no_repeats
"""

from agents.credit import Rollout


def no_repeats(rollout: Rollout) -> list[float]:
    actions = [step.action for step in rollout.steps]
    return [step.reward - 0.1 * (step.action in actions[:index]) for index, step in enumerate(rollout.steps)]

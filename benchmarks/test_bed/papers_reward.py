"""The reward with which EFCA's paper trains, as far as its baselines' code shows it."""

from agents.credit import Rollout

WIN, INVALID = 10.0, -0.1


def reward(rollout: Rollout) -> list[float]:
    """Return 10 for a win and -0.1 for each invalid step, which gives a lost episode a return to weigh."""
    rewards = []
    for step in rollout.steps:
        failed = step.credit is not None and step.credit.feedback < 0
        rewards.append(WIN * step.reward + (INVALID if failed else 0.0))
    return rewards

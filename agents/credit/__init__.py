"""Which steps earn credit. `__all__` is a public interface, which docs/own-methods.md describes."""

from agents.credit.advantages import ESTIMATORS, Advantages, Group
from agents.credit.rollout import Rollout, RolloutStep

__all__ = ["ESTIMATORS", "Advantages", "Group", "Rollout", "RolloutStep"]

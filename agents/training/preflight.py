"""What a probe found, and what that means."""

from dataclasses import dataclass

_FEW_VALID = 0.3
_WEAK_SIGNAL = 0.25
_DISAGREEMENT = 0.1
_WARM_START = "Start from an adapter, or set warm_start.iterations, so that imitation teaches the mechanics first."


def no_signal_remedy(success: float) -> str:
    if success == 1:
        return "Every rollout won. To learn more, choose harder tasks or fewer spare steps."
    if success == 0:
        return "Every rollout failed. Choose easier tasks, allow more spare steps, or do a warm start first."
    return "Each task was always won or always lost. Raise the temperature or the number of rollouts."


@dataclass(frozen=True)
class Preflight:
    groups: int
    rollouts: int
    success: float
    valid_actions: float
    signal: float
    ratio_error: float | None
    """The mean distance of a ratio from 1 before any update. None if the model never had a choice."""
    peak_memory: int
    device: str
    seconds: float
    warm_start: bool

    def verdict(self) -> tuple[str, str]:
        """One of yes, perhaps and no; and why, with what to do."""
        if self.ratio_error is None:
            return "no", "The model never had a choice to make, or its numbers are not finite. Check the world."
        if self.ratio_error > _DISAGREEMENT:
            return "perhaps", "Rounding makes the sampler and the trainer disagree. Try other weights, or a wider clip."
        if self.warm_start:
            return "perhaps", "These figures are from before its warm start. Watch the signal once that has ended."
        if self.valid_actions < _FEW_VALID:
            remedy = f"Use choose mode where the world lists its commands, or a larger model. {_WARM_START}"
            return "perhaps" if self.signal else "no", f"Most actions are invalid. {remedy}"
        if not self.signal:
            return "no", f"The outcomes of a task's rollouts never differed. {no_signal_remedy(self.success)}"
        if self.signal < _WEAK_SIGNAL:
            harder = "harder" if self.success > 0.5 else "easier"
            return "perhaps", f"Few tasks give a signal, so it will be slow. Choose {harder} tasks or more rollouts."
        return "yes", "The rollouts of a task differ in outcome, which is what it learns from."

    def facts(self) -> dict[str, str]:
        return {
            "Won": f"{self.success:.0%} of {self.rollouts} rollouts",
            "Valid actions": f"{self.valid_actions:.0%}",
            "Groups with a signal": f"{round(self.signal * self.groups)} of {self.groups}",
            "Sampler against trainer": "unknown"
            if self.ratio_error is None
            else f"ratios differ from 1 by {self.ratio_error:.1g}",
            "Peak memory": f"{self.peak_memory / 1e9:.1f} GB ({self.device})",
            "Expected time": f"about {max(1, round(self.seconds / 60))} min",
        }

"""The result of the check "Will this learn?", and the advice that follows from it. probe.py measures it."""

from dataclasses import dataclass

_MIN_VALID_ACTIONS = 0.3
_MIN_SIGNAL = 0.25
_MAX_RATIO_ERROR = 0.1
_WARM_START = "Start from an adapter, or set warm_start.iterations, so that imitation teaches the mechanics first."


def no_signal_remedy(success: float) -> str:
    """Return what to change when no group's outcomes differed, given the share of rollouts that won."""
    if success == 1:
        return "Every rollout won. To learn more, choose harder tasks or fewer spare steps."
    if success == 0:
        return "Every rollout failed. Choose easier tasks, allow more spare steps, or do a warm start first."
    return "Each task was always won or always lost. Raise the temperature or the number of rollouts."


@dataclass(frozen=True)
class Preflight:
    """What a few rollouts and one pass of an update showed."""

    groups: int
    rollouts: int
    success: float
    valid_actions: float
    signal: float
    """The share of groups whose outcomes differed."""
    ratio_error: float | None
    """The mean distance of a ratio from 1 before any update. None if the model never had a choice."""
    peak_memory: int
    device: str
    seconds: float
    """The expected time of the whole run."""
    warm_start: bool

    def verdict(self) -> tuple[str, str]:
        """Return whether the run will learn, as "yes", "perhaps" or "no", and the reason with any remedy."""
        if self.ratio_error is None:
            return "no", "The model never had a choice to make, or its numbers are not finite. Check the world."
        if self.ratio_error > _MAX_RATIO_ERROR:
            return "perhaps", "Rounding makes the sampler and the trainer disagree. Try other weights, or a wider clip."
        if self.warm_start:
            return "perhaps", "These figures are from before its warm start. Watch the signal once that has ended."
        if self.valid_actions < _MIN_VALID_ACTIONS:
            remedy = f"Use choose mode where the world lists its commands, or a larger model. {_WARM_START}"
            answer = "perhaps" if self.signal else "no"
            return answer, f"Most actions are invalid. {remedy}"
        if not self.signal:
            return "no", f"The outcomes of a task's rollouts never differed. {no_signal_remedy(self.success)}"
        if self.signal < _MIN_SIGNAL:
            harder = "harder" if self.success > 0.5 else "easier"
            return "perhaps", f"Few tasks give a signal, so it will be slow. Choose {harder} tasks or more rollouts."
        return "yes", "The rollouts of a task differ in outcome, which is what it learns from."

    def facts(self) -> dict[str, str]:
        """Return the measurements in words, by their labels."""
        agreement = "unknown"
        if self.ratio_error is not None:
            agreement = f"ratios differ from 1 by {self.ratio_error:.1g}"
        return {
            "Won": f"{self.success:.0%} of {self.rollouts} rollouts",
            "Valid actions": f"{self.valid_actions:.0%}",
            "Groups with a signal": f"{round(self.signal * self.groups)} of {self.groups}",
            "Sampler against trainer": agreement,
            "Peak memory": f"{self.peak_memory / 1e9:.1f} GB ({self.device})",
            "Expected time": f"about {max(1, round(self.seconds / 60))} min",
        }

"""How much work a run gives its device at once. It shrinks when memory runs out, and grows back afterwards."""

from typing import Any


class Limits:
    def __init__(self, micro_batch_tokens: int, side_by_side: int, recomputing: bool) -> None:
        self.micro_batch_tokens = micro_batch_tokens
        self.side_by_side = side_by_side
        self.recomputing = recomputing
        """Whether gradient checkpointing is on."""
        self._earlier: list[tuple[str, Any]] = []
        self._calm, self._patience, self._relaxed = 0, 1, False

    def shrink_update(self, divisible: bool) -> str | None:
        """Say what was changed; None if nothing more can be. `divisible`: whether the failed pass had several contexts.

        A smaller micro-batch cannot help a context that is too long by itself, so that gets checkpointing at once.
        """
        if divisible and self.micro_batch_tokens > 1:
            self._change("micro_batch_tokens", self.micro_batch_tokens // 2)
            return f"micro_batch_tokens = {self.micro_batch_tokens}"
        if not self.recomputing:
            self._change("recomputing", True)
            return "gradient checkpointing"
        return None

    def shrink_play(self) -> str | None:
        if self.side_by_side == 1:
            return None
        self._change("side_by_side", self.side_by_side // 2)
        return f"side_by_side = {self.side_by_side}"

    def relax(self) -> None:
        """Before each iteration. After a calm one, the latest change is undone; each failed try doubles the wait."""
        self._relaxed = bool(self._earlier) and self._calm >= self._patience
        if self._relaxed:
            setattr(self, *self._earlier.pop())
            self._calm = 0
        self._calm += 1

    def _change(self, name: str, value: Any) -> None:
        self._earlier.append((name, getattr(self, name)))
        setattr(self, name, value)
        self._patience *= 2 if self._relaxed else 1
        self._calm, self._relaxed = 0, False

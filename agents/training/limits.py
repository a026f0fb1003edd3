"""How much work a run gives its device at once. It shrinks when memory runs out, and grows back afterwards."""

from typing import Any


class Limits:
    """The current values of the settings that trade speed for memory."""

    def __init__(self, micro_batch_tokens: int, side_by_side: int, gradient_checkpointing: bool) -> None:
        self.micro_batch_tokens = micro_batch_tokens
        self.side_by_side = side_by_side
        self.gradient_checkpointing = gradient_checkpointing
        self._undo_stack: list[tuple[str, Any]] = []
        self._iterations_since_change = 0
        self._iterations_to_wait = 1
        self._just_grew = False

    def shrink_update(self, divisible: bool) -> str | None:
        """Make an update need less memory. Return the change in words, or None if nothing is left to change.

        Args:
            divisible: Whether the pass that ran out of memory had several contexts. A smaller micro-batch cannot help
                a context that is too long by itself, so that gets gradient checkpointing at once.
        """
        if divisible and self.micro_batch_tokens > 1:
            self._shrink("micro_batch_tokens", self.micro_batch_tokens // 2)
            return f"micro_batch_tokens = {self.micro_batch_tokens}"
        if not self.gradient_checkpointing:
            self._shrink("gradient_checkpointing", True)
            return "gradient checkpointing"
        return None

    def shrink_play(self) -> str | None:
        """Halve the number of episodes that are played at once. Return the change in words, or None if it is 1."""
        if self.side_by_side == 1:
            return None
        self._shrink("side_by_side", self.side_by_side // 2)
        return f"side_by_side = {self.side_by_side}"

    def grow_back(self) -> None:
        """Undo the latest change, if memory has sufficed for long enough. Call this before each iteration.

        The wait is one iteration at first. It doubles whenever memory runs out straight after growing back.
        """
        self._just_grew = False
        if self._undo_stack and self._iterations_since_change >= self._iterations_to_wait:
            name, earlier_value = self._undo_stack.pop()
            setattr(self, name, earlier_value)
            self._iterations_since_change = 0
            self._just_grew = True
        self._iterations_since_change += 1

    def _shrink(self, name: str, value: Any) -> None:
        self._undo_stack.append((name, getattr(self, name)))
        setattr(self, name, value)
        if self._just_grew:
            self._iterations_to_wait *= 2
        self._iterations_since_change = 0
        self._just_grew = False

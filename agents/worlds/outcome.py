"""What a world returns for one step."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

from agents.episode import Citation, Ending
from agents.errors import UserError


@dataclass(frozen=True)
class Outcome:
    """The result of one step."""

    observation: str
    """What the agent reads next."""
    reward: float = 0.0
    """The reward of this step alone. A win should add up to about 1."""
    ending: Ending | None = None
    """How the game has ended, or None while it goes on."""
    _: KW_ONLY
    measures: dict[str, float] = field(default_factory=dict)
    """Other scores by name, which an evaluation averages."""
    feedback: str | None = None
    """What EFCA reads, where the observation does not say how the action went."""
    command: str | None = None
    """The action in full, if it was short for another. The episode keeps this form, which replays without a memory."""
    reply: str = ""
    """What the action says to the person whose task this is."""
    sources: tuple[Citation, ...] = ()
    """Where the reply came from."""
    for_user: str | None = None
    """Words that a user must answer before the game can go on. `World.hear_user` takes the answer."""

    def checked(self, origin: str) -> Self:
        """Return a plug-in's outcome with plain numbers that can be stored. `origin` names its maker in an error."""
        if not isinstance(self.observation, str) or not isinstance(self.feedback, str | None):
            raise UserError(f"{origin} must give its observation and feedback as text, in {self!r}.")
        if self.ending not in (None, "won", "lost", "step limit", "ungraded"):
            raise UserError(f"{origin} gave the ending {self.ending!r}. It can be 'won', 'lost' or 'step limit'.")
        try:
            reward = float(self.reward)
            measures = {name: float(value) for name, value in self.measures.items()}
        except (TypeError, ValueError, AttributeError):
            reward, measures = math.nan, {}
        if not all(map(math.isfinite, (reward, *measures.values()))):
            raise UserError(f"{origin} must give its reward and measures as finite numbers, in {self!r}.")
        return replace(self, reward=reward, measures=measures)

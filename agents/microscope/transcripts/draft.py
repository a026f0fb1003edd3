"""An imported episode while it is being read."""

import re
from dataclasses import dataclass, field

from agents.episode import AgentSettings, Episode, Sample, Step, Task

IMPORTED = "imported"
_THINK = re.compile(r"think(?::\s*(.*)|\[(.*?)\]?)", re.IGNORECASE | re.DOTALL)
_GOAL = re.compile(
    r"(?:Your task is to|Question|Instruction|Task):\s*+(?:\[SEP\]\s*+)?(\S.*?)(?:\[SEP\]|$)", re.MULTILINE
)


@dataclass
class Draft:
    opening: str = ""
    system_message: str = ""
    goal: str = ""
    first_request: str = ""
    """In a chat, what the user first wrote. It serves as the goal if none is named."""
    steps: list[Step] = field(default_factory=list)
    thought: str = ""
    won: bool | None = None
    rewarded: bool = False
    """Whether any reward was given, so that a total of 0 is a loss."""

    def add(self, action: str, observation: str = "", reward: float = 0.0) -> bool:
        """Returns whether it was an action, and not ReAct's "think", which may have been cut short."""
        if found := _THINK.fullmatch(action):
            self.think(found[1] or found[2] or "")
            return False
        self.steps.append(Step("other", action, observation, reward=reward, thought=self._take_thought()))
        return True

    def think(self, text: str) -> None:
        self.thought = f"{self.thought} {text}".strip()

    def _take_thought(self) -> Sample | None:
        text, self.thought = self.thought, ""
        return Sample("", text) if text else None

    def episode(self, id: str) -> Episode:
        for step in self.steps:
            step.observation = step.observation.strip()
        if not self.opening.strip():  # Then the system message is the task.
            self.opening, self.system_message = self.system_message, ""
        named = _GOAL.search(f"{self.opening}\n{self.system_message}".replace("\xa0", " "))
        goal = self.goal or (named[1].strip() if named else self.first_request[:200] or id)
        settings = AgentSettings(mode="write", max_steps=len(self.steps))
        episode = Episode(Task(IMPORTED, id, goal, IMPORTED, IMPORTED), self.opening.strip(), (), settings)
        episode.steps, episode.thought = self.steps, self._take_thought()
        episode.system_message = self.system_message
        if self.won and not episode.score:
            self.steps[-1].reward = 1.0
        won = episode.score >= 1 if self.won is None and self.rewarded else self.won
        episode.ending = "ungraded" if won is None else "won" if won else "lost"
        return episode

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
    """What the agent has thought since its last action. The next step takes it."""
    won: bool | None = None
    rewarded: bool = False
    """Whether any reward was given, so that a total of 0 is a loss."""

    def add(self, action: str, observation: str = "", reward: float = 0.0) -> None:
        """Add a step. ReAct's action `think` is added to the thought instead, even if it was cut short."""
        if found := _THINK.fullmatch(action):
            self.think(found[1] or found[2] or "")
        else:
            self.steps.append(Step("other", action, observation, reward=reward, thought=self._take_thought()))

    def think(self, text: str) -> None:
        self.thought = f"{self.thought} {text}".strip()

    def observe(self, text: str) -> None:
        """Add a line to the latest step's observation, or to the opening if there is no step yet."""
        if self.steps:
            self.steps[-1].observation += f"{text}\n"
        else:
            self.opening += f"{text}\n"

    def _take_thought(self) -> Sample | None:
        text, self.thought = self.thought, ""
        return Sample("", text) if text else None

    def episode(self, id: str) -> Episode:
        """Return the finished episode, whose task has this id."""
        for step in self.steps:
            step.observation = step.observation.strip()
        if not self.opening.strip():  # Then the system message is the task.
            self.opening, self.system_message = self.system_message, ""
        named = _GOAL.search(f"{self.opening}\n{self.system_message}".replace("\xa0", " "))
        if named and not self.goal:
            self.goal = named[1].strip()
        task = Task(IMPORTED, id, self.goal or self.first_request[:200] or id, IMPORTED, IMPORTED)
        episode = Episode(task, self.opening.strip(), (), AgentSettings(mode="write", max_steps=len(self.steps)))
        episode.steps, episode.thought = self.steps, self._take_thought()
        episode.system_message = self.system_message
        if self.won and not episode.score:
            self.steps[-1].reward = 1.0
        if self.won is None and self.rewarded:
            self.won = episode.score >= 1
        if self.won is None:
            episode.ending = "ungraded"
        else:
            episode.ending = "won" if self.won else "lost"
        return episode

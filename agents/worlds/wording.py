"""How a game is put to a model, and how the model's commands are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agents.models.chat_calls import ChatCall
from agents.models.tool_calls import Schema

DONE = "done"
"""The call that ends a task in a world with tools."""
SpanProbability = Callable[[int, int], float]
"""Gives the probability with which the model wrote the characters of a command from one position up to another."""


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The defaults suit a text game with one command on a line. A world with a grammar of its own subclasses this."""

    briefing: str = "Play this text game."
    """The rules, for a model that was not trained on this world."""
    system_message: str = ""
    """Instructions that come with the task, which a chat model reads in the system's role."""
    takes_blocks: bool = False
    """Whether an action may have several lines, as code does."""
    notebook: bool = False
    """Whether the actions are code or tool calls, and the observations are their output."""
    tool_schemas: Sequence[Schema] = ()
    """The tools that the agent may call, from code or by native tool calls."""
    tool_docs: str = ""
    """What a model that writes code is told about the tools. It is empty where the model must look them up."""
    has_user: bool = False
    """Whether a reply in words goes to a user, and so does not finish the task."""
    own_prompts: bool = False
    """Whether a user's agent writes all that the model reads. A command is then the whole of a reply."""
    call: ChatCall | None = None
    """That agent's call which is waiting for its reply. None once the agent has ended."""
    call_continues: bool = False
    """Whether that call only adds messages to the one before it and its reply."""
    labels: tuple[str, ...] = ()
    """The words with which commands begin, such as "answer:". They mark the command in a chat model's longer reply."""
    may_change: bool = False
    """Whether a stored episode can be continued although the game's text has changed. Its goal must be the same."""

    def lay_out_task(self) -> str | None:
        """Return the text that replaces the opening and the recalled entries in the prompt, or None to keep those."""
        return None

    def compact(self, observation: str) -> str:
        """Return an observation in fewer tokens, for a model with an adapter. It may depend on its argument alone."""
        return observation

    def compact_command(self, command: str) -> str:
        """Return one of the game's commands as the model reads and writes it."""
        return command

    def expand_command(self, command: str) -> str:
        """Return the command that the game is sent for one that the model wrote."""
        return command

    def join_command(self, first: str, rest: Sequence[str]) -> str:
        """Return the command that begins on the line `first`, with any of the following lines that belong to it."""
        if first.lower() in self.labels:  # A chat model may write the rest on the line after the label.
            following = [line for line in rest if line]
            return " ".join([first, *following[:1]])
        return first

    def describe(self, command: str) -> str:
        """Return what a person is told that the model would have done with this command."""
        return command

    def confidence(self, command: str, probability: SpanProbability) -> float:
        """Return how sure the model is of a command that it wrote. By default, that is the command's probability."""
        return probability(0, len(command))

    def checked_confidence(self, command: str) -> float | None:
        """Return the chance that a command is right, if the world can check that without the model's probabilities."""
        return None

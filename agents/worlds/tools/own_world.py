"""A game of a user's class in TRL's convention: `reset`, `get_reward`, and a tool for each other public method."""

import copy
import inspect
import itertools
from collections.abc import Mapping
from typing import Any, Self

from agents.episode import Task
from agents.errors import UserError
from agents.models.system_message import SYSTEM_ROLES
from agents.worlds.protocol import Outcome, Pace
from agents.worlds.tools.instance import Raised
from agents.worlds.tools.process import GameProcess
from agents.worlds.tools.schemas import signature
from agents.worlds.tools.tool_class import ToolClass
from agents.worlds.tools.world import ToolWorld

HINT = "_hint"
_GOAL_CHARACTERS = 300


class ToolClassWorld(ToolWorld):
    """A copy is a fork of the game's process. One that holds outside state is reset anew, and given the same calls."""

    hint_method = HINT

    def __init__(self, tools: ToolClass, task_id: str, seed: int, row: Mapping[str, Any]) -> None:
        self._tools, self._seed = tools, seed
        self._arguments = _reset_arguments(tools.kind, row, seed)
        self._made: tuple[tuple[str, tuple[Any, ...], dict[str, Any], str], ...] = ()
        """Each call of a tool so far, with what came of it."""
        process, started = tools.start(seed, self._arguments)
        self.can_fork = started.can_fork
        # Most games that are opened are only copied, and one that cannot be forked would hold its session idle.
        self._process = process if started.can_fork else None
        self._first = _as_text(started.opening, f"{tools.name}'s reset")
        self.system_message, prompt = _split_prompt(row.get("prompt"))
        apart = prompt and self._first and not (prompt[-1].isspace() or self._first[0].isspace())
        self.opening = (prompt + ("\n" if apart else "") + self._first).strip()
        if not self.opening:
            self.opening, self.system_message = self.system_message, ""
        if not self.opening:
            raise UserError(f"{tools.name}'s reset returned no text, and no row gives a `prompt`, so there is no task.")
        self.tool_schemas, self.tool_docs = tools.schemas, "\n".join(map(signature, tools.schemas))
        goal = " ".join(f"{self.system_message} {self.opening}".split())
        goal = goal if len(goal) <= _GOAL_CHARACTERS else f"… {goal[-_GOAL_CHARACTERS:].partition(' ')[2]}"
        self.task = Task(tools.name, task_id, goal, tools.name, tools.name)

    @property
    def pace(self) -> Pace:
        """Games step side by side where they can, so that those that hang wait out one time limit together."""
        return "one game at a time" if self._tools.shares_files else "slow"

    def _live(self) -> GameProcess:
        tools = self._tools
        if self._process is None or (tools.shares_files and tools.last_reset is not self._process):
            process, started = tools.start(self._seed, self._arguments)
            if _as_text(started.opening, "") != self._first or any(
                repr(self._call_in(process, *call)) != seen for *call, seen in self._made
            ):
                raise UserError(
                    f"{tools.name} cannot be copied, so each rollout resets it anew and replays its calls, and "
                    "the same task began or answered differently. Give `reset` an argument `seed`, and pass that on."
                )
            self._process = process
        return self._process

    def _call_in(self, process: GameProcess, *call: Any) -> Any:
        return process.request(f"{self._tools.name}'s {call[0]}", "call_tool", *call)

    def _ask(self, method: str) -> Any:
        return self._live().request(f"{self._tools.name}'s {method}", "ask", method)

    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        result = self._call_in(self._live(), name, arguments, named)
        self._made += ((name, arguments, named, repr(result)),)
        if isinstance(result, Raised):
            raise result.as_exception()
        return result

    def finish(self) -> Outcome:
        reward = self._ask("get_reward")
        self._process = None  # A finished game may be kept for long, and needs no process.
        checked = Outcome("", reward).checked(f"{self._tools.name}'s get_reward").reward
        return Outcome("", checked, "won" if checked >= 1 else "lost")

    def out_of_turns(self) -> Outcome:
        return self.finish()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._process = None
        if self._process and not self._process.failure:
            twin._process = self._process.fork(f"Copying {self._tools.name}")
        return twin

    def hint(self) -> object:
        return self._ask(HINT) if hasattr(self._tools.kind, HINT) else None


def _reset_arguments(kind: Any, row: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Return the row's fields that `reset` takes. If it has an argument `seed`, that gets the task's seed."""
    parameters = inspect.signature(kind.reset).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    given = {name: value for name, value in row.items() if takes_all or name in parameters}
    return ({"seed": seed} if "seed" in parameters else {}) | given


def _split_prompt(prompt: Any) -> tuple[str, str]:
    """Return the system messages with which a row's prompt begins, and the rest of it, both as text."""
    messages = prompt if isinstance(prompt, list) else [prompt]
    system = list(itertools.takewhile(_is_system_message, messages))
    origin = "The row's prompt"
    return _as_text(system, origin).strip(), _as_text(messages[len(system) :], origin)


def _is_system_message(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in SYSTEM_ROLES


def _as_text(prompt: Any, origin: str) -> str:
    """Return a prompt as text, whether it is text, a list of chat messages or a list of parts."""
    if prompt is None or isinstance(prompt, str):
        return prompt or ""
    if isinstance(prompt, list):
        return "\n\n".join(filter(None, (_as_text(each, origin) for each in prompt)))
    if isinstance(prompt, dict) and ("content" in prompt or "text" in prompt):
        return _as_text(prompt.get("content", prompt.get("text")), origin)
    raise UserError(f"{origin} must be text or a list of messages, not {str(prompt)[:200]}.")

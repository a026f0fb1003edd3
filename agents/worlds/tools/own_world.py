"""A game of a user's class in TRL's convention: `reset`, `get_reward`, and a tool for each other public method."""

import copy
import inspect
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from agents.episode import Task
from agents.errors import UserError, require
from agents.models.system_message import SYSTEM_ROLES
from agents.worlds.protocol import Outcome, Pace
from agents.worlds.tools.instance import Raised
from agents.worlds.tools.process import GameProcess
from agents.worlds.tools.schemas import arguments_by_name, signature
from agents.worlds.tools.scoring import Message, Scoring, call_messages
from agents.worlds.tools.tool_class import DISPATCH, ToolClass
from agents.worlds.tools.users import GOODBYE, GREETING, ModelUser
from agents.worlds.tools.world import ToolWorld, shortened_goal
from agents.worlds.wording import DONE

HINT = "_hint"
USER = "_user"
_CONVERSATION = (
    "You are talking to a user. Write Python that calls the tools; you see what you print. To say something to the "
    f'user, call {DONE}("your words"), and you will get the reply.'
)
_SPOKE = "It spoke to the user."
"""Feedback that counts neither way, or talking would earn credit."""
_USER_LEFT = "The user has left."


class ToolClassWorld(ToolWorld):
    """A copy is a fork of the game's process. One that holds outside state is reset anew, and given the same calls.

    It is a conversation if the class has a script for the user, or `reset` sets `user_instruction`. What would finish
    another game is then said to the user, and the game ends when the user leaves.
    """

    hint_method = HINT

    def __init__(
        self,
        tools: ToolClass,
        scoring: Scoring,
        user: ModelUser | None,
        task_id: str,
        seed: int,
        row: Mapping[str, Any],
    ) -> None:
        self._tools, self._scoring, self._seed, self._row = tools, scoring, seed, row
        self._arguments = _reset_arguments(tools.kind, row, seed)
        self._made: tuple[tuple[str, tuple[Any, ...], str], ...] = ()
        """Each request to the instance that may have changed it, with what came of it."""
        self._completion: tuple[Message, ...] = ()
        process, started = tools.start(seed, self._arguments)
        self.can_fork = started.can_fork
        self._process: GameProcess | None = process
        self._first = _as_text(started.opening, f"{tools.name}'s reset")

        self.user_instruction = _as_text(started.user_instruction, f"{tools.name}'s user_instruction")
        require(
            bool(self.user_instruction) or not user, f"For a model as the user, {tools.name} needs user_instruction."
        )
        self._model_user = user
        self._has_scripted_user = hasattr(tools.kind, USER) and not user
        self.has_user = self._has_scripted_user or bool(self.user_instruction)
        if self.has_user:
            self.briefing = _CONVERSATION

        self.system_message, self.opening = self._system_message_and_opening()
        self._conversation: tuple[str, ...] = (GREETING, self.opening)
        self.tool_schemas, self.tool_docs = tools.schemas, "\n".join(map(signature, tools.schemas))
        goal = shortened_goal(f"{self.system_message} {self.opening}")
        self.task = Task(tools.name, task_id, goal, tools.name, tools.name)
        if not self.can_fork:  # Most games that are opened are only copied, and this one would hold its session idle.
            self._release()

    def _system_message_and_opening(self) -> tuple[str, str]:
        system, prompt = _split_prompt(self._row.get("prompt"))
        system = system or _as_text(getattr(self._tools.kind, "_system_message", ""), "_system_message")
        apart = prompt and self._first and not (prompt[-1].isspace() or self._first[0].isspace())
        opening = (prompt + ("\n" if apart else "") + self._first).strip()
        if opening:
            return system, opening
        if self._model_user:
            return system, self._model_user.opening(self.user_instruction)
        if self.has_user:
            return system, self._scripted_reply(GREETING) if self._has_scripted_user else "Hello."
        require(bool(system), f"{self._tools.name}'s reset returned no text, and no row gives a `prompt`.")
        return "", system

    @property
    def pace(self) -> Pace:
        """Games step side by side where they can, so that those that hang wait out one time limit together."""
        return "one game at a time" if self._tools.shares_files else "slow"

    def _live(self) -> GameProcess:
        tools = self._tools
        if self._process is None or (tools.shares_files and tools.last_reset is not self._process):
            process, started = tools.start(self._seed, self._arguments)
            if _as_text(started.opening, "") != self._first or any(
                repr(process.request(what, *request)) != seen for what, request, seen in self._made
            ):
                raise UserError(
                    f"{tools.name} cannot be copied, so each rollout resets it anew and replays its calls, and "
                    "the same task began or answered differently. Give `reset` an argument `seed`, and pass that on."
                )
            self._process = process
        return self._process

    def _release(self) -> None:
        if self._process:
            self._tools.release(self._process)
        self._process = None

    def _change(self, member: str, *request: Any) -> Any:
        """Make a request of the instance, and keep it for a replay."""
        what = f"{self._tools.name}'s {member}"
        result = self._live().request(what, *request)
        self._made += ((what, request, repr(result)),)
        return result

    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        schema = next(each for each in self.tool_schemas if each["name"] == name)
        if schema in self._tools.listed:
            result = self._change(name, "call_tool", DISPATCH, (name, arguments_by_name(schema, arguments, named)), {})
        else:
            result = self._change(name, "call_tool", name, arguments, named)
        by_name = dict(zip(schema["parameters"]["properties"], arguments, strict=False)) | named
        self._completion += call_messages(name, by_name, result.message if isinstance(result, Raised) else result)
        if isinstance(result, Raised):
            raise result.as_exception()
        return result

    def finish(self) -> Outcome:
        words = "" if self.answer is None else str(self.answer)
        self._completion += ({"role": "assistant", "content": words},)
        if not (self.has_user and words):
            return self.out_of_turns()
        self._conversation += (words,)
        if self._has_scripted_user:
            return self.hear_user(self._scripted_reply(words))
        return Outcome("", feedback=_SPOKE, for_user=words)

    def _scripted_reply(self, words: str) -> str:
        return _as_text(self._change(USER, "tell", USER, words), f"What {self._tools.name}'s {USER} returns")

    def simulated_user(self) -> str | None:
        return self._model_user.reply(self.user_instruction, self._conversation) if self._model_user else None

    def hear_user(self, words: str) -> Outcome:
        if not words.strip() or GOODBYE in words:
            return replace(self.out_of_turns(), observation=words.replace(GOODBYE, "").strip() or _USER_LEFT)
        self._conversation += (words,)
        self._completion += ({"role": "user", "content": words},)
        return Outcome(words, feedback=_SPOKE)

    def out_of_turns(self) -> Outcome:
        reward = self._scoring.reward(self._live(), self._row, self._completion)
        self._release()  # A finished game may be kept for long, and needs no process.
        return Outcome("", reward, "won" if reward >= 1 else "lost")

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._process = None
        if self._process and not self._process.failure:
            twin._process = self._process.fork(f"Copying {self._tools.name}")
        return twin

    def hint(self) -> object:
        if not hasattr(self._tools.kind, HINT):
            return None
        return self._live().request(f"{self._tools.name}'s {HINT}", "ask", HINT)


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

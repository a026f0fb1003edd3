"""What all worlds with tools share: an action is a block of Python or a list of native calls, and `done()` ends it."""

import contextlib
import copy
import difflib
import functools
import json
import re
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

from agents.episode import CALLS_FAILED, CALLS_WORKED, CUT_OFF
from agents.errors import UserError
from agents.models.tool_calls import CALL, Schema, ToolCall, read_calls, write_results
from agents.worlds.advising import Advising
from agents.worlds.hints import HintAdvising, HintFollower
from agents.worlds.protocol import Outcome, World
from agents.worlds.teaching import Expert, Teaching
from agents.worlds.tools.sandbox import plain_data, run_code, shortened
from agents.worlds.wording import DONE, Wording

NO_OUTPUT = "ok"
FINISHED_AND_LOST = "It finished, and lost."
"""Feedback that counts neither way. A penalty would make running out of steps better than finishing."""
BRIEFING = (
    "Do the task by writing Python that calls the tools. Variables are kept between turns, and you see what you "
    f"print. When the task is complete, call {DONE}(), or {DONE}(answer) if it asks a question."
)
ADVISER_INSTRUCTION = "Reply in one or two sentences, and name the call that it should make."
UNFINISHED = "SyntaxError: your reply was cut off at the limit on tokens, so none of it was run."
_GOAL_CHARACTERS = 300
_NO_CODE = "SyntaxError: there is no code."


@dataclass(frozen=True)
class CallMade:
    name: str
    arguments: tuple[Any, ...]
    named: dict[str, Any]
    error: str
    """Empty if it worked."""

    def __str__(self) -> str:
        shown = [*map(repr, self.arguments), *(f"{name}={value!r}" for name, value in self.named.items())]
        return f"{self.name}({', '.join(shown)})"


class ToolWorld(World):
    """A subclass sets `tool_schemas`, and writes `call` and `finish`. Its own state must have a deep copy."""

    briefing = BRIEFING
    system_message = ""
    hint_method = "hint"
    """What a message calls the method that gives hints."""
    tool_schemas: Sequence[Schema] = ()
    tool_docs = ""
    has_user = False
    """Whether words go to a user, and do not finish the game."""
    user_instruction = ""
    """What that user has come for."""

    session = b""
    """The sandbox's variables."""
    calls: tuple[CallMade, ...] = ()
    """All so far, in order."""
    answer: Any = None
    """What was last given to `done`."""
    _finishing = False

    @abstractmethod
    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        """Run one of the tools. The agent reads what it raises, unless that is a UserError, which stops the game."""

    @abstractmethod
    def finish(self) -> Outcome:
        """Score the game after `done()`. With no ending, it goes on. The observation follows the block's own."""

    def hint(self) -> object:
        """Return a good next block of code, if the world knows one."""
        return None

    def step(self, action: str) -> Outcome:
        first, self._finishing = len(self.calls), False
        self._fatal: UserError | None = None
        native = action.startswith(CALL)
        observation, error = self._run_calls(read_calls(action)[1]) if native else self._run_code(action)
        if self._fatal:
            raise self._fatal
        made = self.calls[first:]
        feedback = _feedback(made, error)
        self.note_step(action, made, failed=feedback.startswith(CALLS_FAILED))
        if not self._finishing:
            return Outcome(observation or NO_OUTPUT, feedback=feedback)
        outcome = self.finish()
        if outcome.ending == "lost" and feedback.startswith(CALLS_WORKED):
            feedback = FINISHED_AND_LOST
        if outcome.feedback and len(made) == 1 and not error:
            feedback = outcome.feedback
        only_done = native and [each.name for each in made] == [DONE] and not error
        parts = filter(None, ("" if only_done else observation, outcome.observation))
        silence = "" if outcome.for_user is not None else NO_OUTPUT
        return replace(outcome, observation="\n".join(parts) or silence, feedback=feedback)

    def note_step(self, action: str, calls: Sequence[CallMade], failed: bool) -> None:
        """Called after each action, for a world that keeps count of how the agent behaves."""

    def _run_code(self, code: str) -> tuple[str, str]:
        """Return the observation, and the error that ended the block."""
        if code == CUT_OFF:
            return UNFINISHED, UNFINISHED
        if not code.strip():
            return _NO_CODE, _NO_CODE
        names = [*(tool["name"] for tool in self.tool_schemas), DONE]
        ran = run_code(code, {name: functools.partial(self._recorded, name) for name in names}, self.session)
        self.session = ran.session
        return "\n".join(filter(None, (ran.output, ran.error))), ran.error

    def _run_calls(self, calls: Sequence[ToolCall]) -> tuple[str, str]:
        """As on an endpoint, each call is made and answered, whatever became of the one before it."""
        results, errors = [], []
        for call in calls:
            try:
                self._check(call)
                result = self._recorded(call.name, **call.arguments)
                results.append(shortened(NO_OUTPUT if result is None else str(plain_data(result))))
            except Exception as error:
                errors.append(shortened(_describe(error)))
                results.append(errors[-1])
        return write_results(results), "".join(errors[:1])

    def _check(self, call: ToolCall) -> None:
        names = [tool["name"] for tool in self.tool_schemas]
        if not (call.name and isinstance(call.arguments, dict)):
            raise ValueError("a call must be valid JSON, with a name and with its arguments as a JSON object.")
        if call.name not in (*names, DONE):
            near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(call.name, names, 1))
            raise NameError(f"there is no tool {call.name!r}.{near}")

    def _recorded(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        made = CallMade(name, *copy.deepcopy((arguments, named)), "")
        # A world's own tool `done` is like any other, except that a call without arguments also finishes.
        own = next((tool for tool in self.tool_schemas if tool["name"] == name), None)
        finishes = name == DONE and not (own and (arguments or named))
        try:
            if own and not (finishes and own["parameters"].get("required")):
                result = self.call(name, *arguments, **named)
            else:
                result, self.answer = None, done(*arguments, **named)
        except Exception as error:
            self._fatal = self._fatal or (error if isinstance(error, UserError) else None)
            self.calls += (replace(made, error=_describe(error)),)
            raise
        self._finishing |= finishes
        self.calls += (replace(made, error=reported_error(result)),)
        return result

    def state_key(self) -> Hashable:
        """The calls that worked stand for the state that they left, and for what the agent has learnt."""
        return tuple(str(call) for call in self.calls if not call.error)

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(self.tool_schemas): self.tool_schemas, id(self.calls): self.calls})

    @property
    def wording(self) -> Wording:
        return Wording(
            briefing=self.briefing,
            system_message=self.system_message,
            takes_blocks=True,
            notebook=True,
            tool_schemas=self.tool_schemas,
            tool_docs=self.tool_docs,
            has_user=self.has_user,
        )

    @property
    def advising(self) -> Advising:
        advising = _ToolAdvising(self.task, self.hint)
        advising.user_instruction = self.user_instruction
        return advising

    @property
    def teaching(self) -> Teaching:
        return ToolTeaching(self)


class _ToolAdvising(HintAdvising):
    instruction_to_a_model = ADVISER_INSTRUCTION


class ToolTeaching(Teaching):
    def __init__(self, world: ToolWorld) -> None:
        super().__init__(world.task)
        self._world = world

    def expert(self) -> Expert:
        return HintFollower(self._task.world, self._world.hint, self._world.hint_method)

    def random_action(self, rng: Random) -> str:
        """Return a call of any tool, with made-up values for the arguments that it needs, or else `done()`."""
        tool = rng.choice([*self._world.tool_schemas, None])
        if not tool:
            return f"{DONE}()"
        wanted = tool["parameters"]
        arguments = {name: _any_value(wanted["properties"][name], rng) for name in wanted.get("required", ())}
        return ToolCall(tool["name"], arguments).as_python()


def done(answer: Any = None) -> Any:
    """Takes the arguments of the agent's `done`, so that a wrong one is refused under that name."""
    return answer


def _any_value(schema: Schema, rng: Random) -> Any:
    kinds: dict[str, list[Any]] = {"string": ["a", "b"], "boolean": [False, True], "array": [[]], "object": [{}]}
    return rng.choice(schema.get("enum") or kinds.get(str(schema.get("type")), range(10)))


def reported_error(result: Any) -> str:
    """Return the error that a tool reports without raising: text that begins with "Error", or a field `error`."""
    if isinstance(result, str) and result.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            result = json.loads(result)
    if isinstance(result, dict):
        return str(result.get("error") or "")
    return result if isinstance(result, str) and re.match(r"\s*error\b", result, re.IGNORECASE) else ""


def shortened_goal(text: str) -> str:
    """Return a task's text on one line. A long one loses its beginning, which is often the same for all tasks."""
    goal = " ".join(text.split())
    return goal if len(goal) <= _GOAL_CHARACTERS else f"… {goal[-_GOAL_CHARACTERS:].partition(' ')[2]}"


def _feedback(calls: Sequence[CallMade], error: str) -> str:
    if error := error or next((call.error for call in calls if call.error), ""):
        return f"{CALLS_FAILED} {error}"[:200]
    return f"{CALLS_WORKED} {', '.join(map(str, calls))}"[:200] if calls else "No tool was called."


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"

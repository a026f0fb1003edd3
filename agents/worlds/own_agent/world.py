"""A game whose observations are what a user's agent sends to the model, and whose actions are the model's replies."""

import copy
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from agents.episode import CALLS_FAILED, CALLS_WORKED, CUT_OFF, Task
from agents.errors import GameFailed, UserError
from agents.models.chat_calls import ChatCall, as_prompt
from agents.models.chat_replies import ChatReply, reply_to
from agents.worlds.filters import check_keys
from agents.worlds.own_agent.running import Returned, RunningAgent
from agents.worlds.protocol import NumberedTasks, Outcome, Pace, TaskSource, World
from agents.worlds.teaching import Teaching, TeachingPlan
from agents.worlds.tools.process import ImportedCode
from agents.worlds.tools.row_tasks import RowTasks
from agents.worlds.tools.rows import read_rows
from agents.worlds.tools.world import FINISHED_AND_LOST, reported_error, shortened_goal
from agents.worlds.wording import Wording

_REFUSED_CALLS = 5
"""After a limit, so many calls are refused before the agent is ended without a reward."""


def agent_tasks(
    code: ImportedCode, function: Callable[..., Any], data: Path | None, where: Mapping[str, str]
) -> TaskSource:
    check_keys(where, ())
    try:
        inspect.signature(function).bind({}, "")
    except TypeError as error:
        raise UserError(
            f"{code.name} is taken for a whole agent, so it needs the arguments (task, base_url)."
        ) from error
    if data is None:
        return _SeededTasks(code)
    return RowTasks(data, read_rows(data), functools.partial(AgentWorld, code))


class _SeededTasks(NumberedTasks):
    """With no file of tasks, the agent makes up its own from a seed."""

    def __init__(self, code: ImportedCode) -> None:
        self._code = code

    def open(self, task_id: str) -> World:
        split, seed = self.split_and_seed(task_id, self._code.name)
        return AgentWorld(self._code, task_id, seed, {"seed": seed, "split": split})


class AgentWorld(World):
    """The agent is started when it is first needed. A copy starts it anew, and gives it the same replies."""

    def __init__(self, code: ImportedCode, task_id: str, seed: int, row: Mapping[str, Any]) -> None:
        self._code, self._seed, self._row = code, seed, row
        self.task = Task(code.name, task_id, task_id, code.name, code.name)
        """Its goal becomes the agent's first prompt once that is known. The row may hold the answer."""
        self._agent: RunningAgent | None = None
        self._actions: tuple[str, ...] = ()
        self._events: tuple[ChatCall | Returned | GameFailed, ...] = ()
        """What the agent did at first, and after each action."""

    @functools.cached_property
    def opening(self) -> str:  # type: ignore[override]
        first = self._history()[0]
        return as_prompt(first.news) if isinstance(first, ChatCall) else "The agent made no call."

    @property
    def wording(self) -> Wording:
        first, latest = self._history()[0], self._events[-1]
        return Wording(
            system_message=first.system_message if isinstance(first, ChatCall) else "",
            takes_blocks=True,
            notebook=True,
            own_prompts=True,
            call=latest if isinstance(latest, ChatCall) else None,
            call_continues=self._continues(),
        )

    @property
    def pace(self) -> Pace:
        return "slow"

    @property
    def teaching(self) -> Teaching:
        return _NoTeaching(self.task)

    def _history(self) -> Sequence[ChatCall | Returned | GameFailed]:
        if not self._events:
            self._agent = self._start()
            first = self._agent.next_event()
            self._events = (first,)
            if isinstance(first, ChatCall):
                self.task = replace(self.task, goal=shortened_goal(as_prompt(first.news)))
        return self._events

    def _start(self) -> RunningAgent:
        return RunningAgent(self._code.name, self._code.new_process(), self._row, self._seed)

    def _live(self) -> RunningAgent:
        """Return the agent, waiting at its latest call."""
        if self._agent is None:
            agent = self._start()
            for recorded, action in zip(self._events, (*self._actions, None), strict=True):
                call = agent.next_event()
                if not (isinstance(call, ChatCall) and call == recorded):
                    raise UserError(
                        f"{self._code.name} went differently when it was given the same replies again, so this episode "
                        "cannot be copied or continued. Its prompts may hold the time, or a random id."
                    )
                if action is not None:
                    agent.answer(_reply(call, action))
            self._agent = agent
        return self._agent

    def _continues(self) -> bool:
        """Return whether the latest call only adds to the one before it, after the whole of the model's reply."""
        if len(self._events) < 2:
            return False
        before, latest = self._events[-2:]
        if not (isinstance(before, ChatCall) and isinstance(latest, ChatCall)):
            return False
        was_stopped = any(each in self._actions[-1] for each in before.stop)
        exchange = before.prompt, _reply(before, self._actions[-1]).text
        return not was_stopped and latest.earlier == (*before.earlier, exchange)

    def step(self, action: str) -> Outcome:
        call = self._history()[-1]
        if not isinstance(call, ChatCall):  # The agent has ended without a single call.
            return self._ending(call)
        agent, reply = self._live(), _reply(call, action)
        agent.answer(reply)
        event = agent.next_event()
        self._actions += (action,)
        self._events += (event,)
        if isinstance(event, ChatCall):
            return Outcome(as_prompt(event.news), feedback=_feedback(call, reply, event))
        return self._ending(event)

    def _ending(self, event: Returned | GameFailed) -> Outcome:
        if isinstance(event, GameFailed):
            raise GameFailed(str(event))
        if not isinstance(event.value, int | float):
            raise UserError(f"{self._code.name} must return its reward as a number, not {event.value!r:.200}.")
        reward = Outcome("", event.value).checked(self._code.name).reward
        won = reward >= 1
        feedback = f"{CALLS_WORKED} it won." if won else FINISHED_AND_LOST
        return Outcome(f"The agent returned {reward:g}.", reward, "won" if won else "lost", feedback=feedback)

    def out_of_turns(self) -> Outcome | None:
        """Refuse the agent's further calls. If it then returns a reward, that counts."""
        agent = self._live()
        self._agent = None
        for _ in range(_REFUSED_CALLS):
            agent.refuse("The episode has reached its limit on steps or on the context's length.")
            event = agent.next_event()
            if isinstance(event, Returned):
                return self._ending(event)
            if isinstance(event, GameFailed):
                break
        return None

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._agent = None
        return twin


class _NoTeaching(Teaching):
    plan = TeachingPlan(many_moves=False)


def _reply(call: ChatCall, action: str) -> ChatReply:
    """An action that ends with the mark CUT_OFF is a reply that reached the limit on tokens."""
    return reply_to(call, action.removesuffix(CUT_OFF), cut_off=action.endswith(CUT_OFF))


def _feedback(call: ChatCall, reply: ChatReply, answered_by: ChatCall) -> str:
    """A reply failed if what comes back reports an error, and worked if it is the results of its calls."""
    results = [text for role, text in answered_by.news if role == "tool"]
    lines = _lines_besides_results(answered_by)
    if answered_by.earlier == call.earlier:  # It has added to its last message, which may hold old errors.
        lines -= _lines_besides_results(call)
    for text in (*results, *lines):
        if error := reported_error(text):
            return f"{CALLS_FAILED} {error}"[:200]
    if reply.calls:
        return f"{CALLS_WORKED} {', '.join(each.as_python() for each in reply.calls)}"[:200]
    return "No tool was called."


def _lines_besides_results(call: ChatCall) -> Counter[str]:
    """Some frameworks send their tools' results as the user, among other lines."""
    return Counter(line for role, text in call.news if role != "tool" for line in text.splitlines())

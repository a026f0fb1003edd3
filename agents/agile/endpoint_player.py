"""Plays the policy's turns with a chat model on a server."""

import contextvars
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from agents.agile import blocks, prompts, replies
from agents.agile.executor import Executor
from agents.episode import Actor, ModelSpec, Sample, StopReason
from agents.models.endpoint import ContextTooLong, Endpoint, EndpointError, MalformedCall
from agents.models.replies import Reply
from agents.models.request import NeedTokens
from agents.models.system_message import as_plain_text, split_system, write_system
from agents.models.tool_calls import ToolCall, split_tools, write_tools
from agents.models.tool_messages import Message
from agents.waiting import Cancelled, watched

_CALLS_AT_ONCE = 16


class SomeTurnsFailed(EndpointError):
    """The server failed on one of several turns. `taken` has those that it did answer, which need not be lost."""

    def __init__(self, message: str, taken: dict[Executor, Sample | None]) -> None:
        super().__init__(message)
        self.taken = taken


class EndpointPlayer:
    """A model on a server cannot be held to the valid commands, so it is shown them."""

    actor: Actor = "model"

    def __init__(self, spec: ModelSpec) -> None:
        self.spec: ModelSpec | None = spec
        self._endpoint = Endpoint(spec.endpoint or "", spec.model)

    def respond(self, turns: Sequence[tuple[Executor, NeedTokens]]) -> Sequence[Sample | None]:
        over = threading.Event()

        def give_up_once_over(what: str, seconds: float) -> None:
            if over.is_set():
                raise Cancelled

        pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
        try:
            with watched(give_up_once_over):
                calls = [pool.submit(contextvars.copy_context().run, partial(self._turn, *turn)) for turn in turns]
            return [call.result() for call in calls]
        except EndpointError as error:
            failure = str(error)
        finally:  # After a failure or Ctrl-C, nothing more is sent or waited for.
            over.set()
            pool.shutdown(cancel_futures=True)
        taken = {
            executor: call.result()
            for (executor, _), call in zip(turns, calls, strict=True)
            if not (call.cancelled() or call.exception())
        }
        raise SomeTurnsFailed(failure, taken)

    def _turn(self, executor: Executor, need: NeedTokens) -> Sample | None:
        """Return the model's turn, or None to ask for a shorter context. If there can be none, that is an error."""
        if need.options == (prompts.line(prompts.ASK),):
            return Sample(need.prompt, prompts.line(prompts.ASK))
        settings, wording = executor.episode.settings, executor.world.wording
        limit = settings.max_tokens
        if wording.call and wording.call.max_tokens:
            limit = min(wording.call.max_tokens, limit or wording.call.max_tokens)
        try:
            reply = self._endpoint.chat(_messages(executor, need), need.temperature, need.seed, limit)
        except ContextTooLong:
            if need.history or (wording.own_prompts and executor.episode.steps):
                return None
            raise
        except MalformedCall:
            is_call = executor.phase == "act" and (wording.tool_schemas or wording.own_prompts)
            return Sample(need.prompt, str(ToolCall("", "unreadable")) if is_call else "", stop_reason="end_token")
        if wording.call:
            reply = _up_to_stop(reply, wording.call.stop)
        stop: StopReason = "end_token"
        if reply.cut_off:
            stop = "complete" if _is_usable(executor, reply.text) else "length"
        message = reply.message if executor.calls_natively or wording.own_prompts else ""
        return Sample(
            need.prompt, reply.text, choices=reply.choices, stop_reason=stop, message=message, usage=reply.usage
        )


def _up_to_stop(reply: Reply, stops: Sequence[str]) -> Reply:
    """End a reply with the first of an agent's stop sequences, as a local model does."""
    ends = [reply.text.index(stop) + len(stop) for stop in stops if stop in reply.text]
    if not ends:
        return reply
    return replace(reply, text=reply.text[: min(ends)], choices=(), cut_off=False, message="")


def _is_usable(executor: Executor, text: str) -> bool:
    """Return whether a reply that was cut off had finished its action before that."""
    wording = executor.world.wording
    if executor.phase == "reflect" or executor.calls_natively or wording.own_prompts:
        return False
    return blocks.has_closed_fence(text) if wording.takes_blocks else replies.has_whole_action(wording, text)


def _messages(executor: Executor, need: NeedTokens) -> list[Message]:
    """Return the chat for a turn. The rules and the task are its system message, which Ollama never drops for room."""
    episode, wording, prompt = executor.episode, executor.world.wording, need.prompt
    if wording.own_prompts:
        return _agents_messages(need)
    if executor.phase == "act" and not episode.settings.window and not wording.tool_schemas:
        commands = prompts.valid_commands(executor.world)
        if executor.may_ask:
            commands.insert(0, prompts.ASK)
        prompt = prompt.removesuffix(prompts.ACTION_CUE) + prompts.listing(need.options or commands)
        prompt += prompts.ACTION_CUE
    messages: list[Message] = []
    for turn in need.history:
        if turn.prompt:
            messages += [("user", turn.prompt), ("assistant", turn.text.strip() or "(nothing)", turn.message)]
    messages.append(("user", prompt))
    first, rest = messages[0][1], messages[1:]
    rules = prompts.rules(wording, episode)
    if wording.tool_schemas and rules:
        # A later request of the user's may replace the first, so that one is no rule.
        system = rules.replace(write_system(episode.system_message), as_plain_text(episode.system_message), 1)
        return [("system", system.strip()), ("user", first.removeprefix(rules)), *rest]
    opening = prompts.opening(wording, episode)
    return [("system", opening.strip()), ("user", f"Task: {episode.task.goal}\n{first.removeprefix(opening)}"), *rest]


def _agents_messages(need: NeedTokens) -> list[Message]:
    """Return the chat that a user's agent has sent, with nothing added."""
    messages: list[Message] = []
    for prompt, reply in need.history[0].preamble if need.history else need.preamble:
        messages += [("user", prompt), ("assistant", reply)]
    for turn in need.history:
        messages += [("user", turn.prompt), ("assistant", turn.text.strip(), turn.message)]
    messages.append(("user", need.prompt))
    tools, rest = split_tools(messages[0][1])
    system, first = split_system(rest)
    if not system:
        return messages
    return [("system", (write_tools(tools) if tools else "") + system), ("user", first), *messages[1:]]

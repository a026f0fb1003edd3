"""Runs a model's Python in Monty, an interpreter in another process that has no files and no network.

When a block crashes or exceeds its time or memory, the calls that it made stand, and its variables revert. Unlike in
Python, `zip`, `enumerate` and `reversed` return lists.
"""

import atexit
import builtins
import datetime
import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from agents.worlds.tools.generators import CannotBeLazy, with_lazy_generators
from agents.worlds.wording import DONE

MAX_SECONDS = 2
MAX_MEGABYTES = 64
MAX_CALLS = 1000
MAX_OUTPUT = 8000
"""All four are for one block. The output is counted in characters."""
_WORKERS = 32
_NOW = datetime.datetime(2025, 1, 1, 12)
_UNDONE = "Its calls so far took effect, but its variables were not kept."


@dataclass(frozen=True)
class Execution:
    output: str
    """What the block printed, and the value of its last line."""
    error: str
    """As in "KeyError: 'id'". Empty if the block ran to its end."""
    session: bytes
    """The variables after it."""


def run_code(code: str, functions: Mapping[str, Callable[..., Any]], session: bytes = b"") -> Execution:
    """Run a block with the variables of `session`. The clock and the random numbers are fixed, so it can be replayed.

    >>> run_code("x * 2", {}, run_code("x = add(1, 2)", {"add": lambda a, b: a + b}).session).output
    '6'
    """
    import pydantic_monty as monty

    try:
        code = with_lazy_generators(_encodable(code), functions)
    except CannotBeLazy as error:
        return Execution("", f"NotImplementedError: {error}", session)
    printed = _Printed()
    lookup = {name: _for_sandbox(name, function) for name, function in functions.items()}
    # Only a name that is not defined is looked up, so a tool such as `open` is bound before the first block.
    # `done` is bound before each, or a variable of that name would leave no way to finish.
    bound = [name for name in lookup if name == DONE or (not session and hasattr(builtins, name))]
    inputs = {name: lookup[name] for name in bound}
    limits = monty.ResourceLimits(
        max_feed_duration_secs=MAX_SECONDS, max_memory=MAX_MEGABYTES << 20, max_suspensions=MAX_CALLS
    )
    policy = monty.OSPolicy(datetime=_NOW, sleep="zero", random_start={"seed": 0})
    too_slow = Execution("", f"TimeoutError: the block ran for over {MAX_SECONDS} s. {_UNDONE}", session)
    try:
        with _pool().checkout(limits=limits, os_policy=policy) as worker:
            if session:
                worker.load_session(session)
            try:
                value = worker.feed_run(code, inputs=inputs, external_lookup=lookup, print_callback=printed.add)
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                message = error.display("type-msg")
                if message.startswith("TimeoutError") and "time limit" in message:
                    return too_slow
                if message.startswith("MemoryError"):
                    return Execution("", f"MemoryError: the block needs over {MAX_MEGABYTES} MB. {_UNDONE}", session)
                return Execution(printed.shown(), shortened(message), worker.dump())
            printed.add("stdout", "" if value is None else value if isinstance(value, str) else repr(value))
            return Execution(printed.shown(), "", worker.dump())
    except (monty.MontyError, RuntimeError, ValueError) as error:  # The last two: a value that cannot leave it.
        if isinstance(error, monty.MontyCrashedError) and error.timed_out:
            return too_slow
        return Execution("", f"RuntimeError: the block crashed the interpreter. {_UNDONE}", session)


def shortened(text: str) -> str:
    text = _encodable(text)
    return text if len(text) <= MAX_OUTPUT else f"{text[:MAX_OUTPUT]}\n[Cut off after {MAX_OUTPUT:,} characters.]"


def plain_data(value: Any) -> Any:
    """Return a copy made of Python's own types, so that none of the host's objects reaches the sandbox."""
    if value is None or type(value) in (bool, int, float, str, bytes, datetime.date, datetime.datetime):
        return value
    if isinstance(value, Mapping):
        return {plain_data(key): plain_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain_data, value))
    if isinstance(value, set | frozenset):  # Its order would differ from one process to the next.
        return sorted(map(plain_data, value), key=repr)
    return to_jsonable_python(value, fallback=_unknown_object)


def _unknown_object(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else re.sub(r" at 0x\w+>", ">", str(value))


def _for_sandbox(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        repr((arguments, named))  # A number too long to show is refused here, where the agent reads why.
        return plain_data(function(*arguments, **named))

    call.__name__ = name  # A saved session finds the function by it.
    return call


def _encodable(text: str) -> str:
    """Half of a surrogate pair, which JSON allows, could be neither sent nor stored."""
    return text.encode(errors="replace").decode()


class _Printed:
    def __init__(self) -> None:
        self._text = ""

    def add(self, stream: str, text: str) -> None:
        if len(self._text) <= MAX_OUTPUT:
            self._text += text[: MAX_OUTPUT + 1]

    def shown(self) -> str:
        return shortened(self._text).rstrip()


@functools.cache
def _pool() -> Any:
    import pydantic_monty as monty

    pool = monty.Monty(max_processes=_WORKERS, request_timeout=10 * MAX_SECONDS).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool

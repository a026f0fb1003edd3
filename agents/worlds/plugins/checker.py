"""The World protocol as an executable contract: determinism, copying and limits, tried by random play."""

import itertools
from collections.abc import Hashable, Iterator
from random import Random

from agents.errors import UserError
from agents.worlds.protocol import TaskSource, World

MAX_OBSERVATION = 20_000
MAX_COMMANDS = 1_000
_NONSENSE = ("xyzzy 42", "", "<b>{é}[")
_State = tuple[tuple[str, ...], Hashable]


def check_world(source: TaskSource, tasks: int = 3, steps: int = 20) -> list[str]:
    """Return what is wrong with a world, in words. An empty list is a pass."""
    problems: list[str] = []
    try:
        ids, again = (list(itertools.islice(source.task_ids(source.default_split), tasks)) for _ in range(2))
        if ids != again:
            problems.append("Determinism: two calls of task_ids give different tasks.")
        for task in ids:
            if problem := next(_check_task(source, task, steps), None):  # Later ones mostly follow from the first.
                problems.append(f"{problem} (task {task})")
    except UserError as error:
        problems.append(str(error))
    return problems


def _check_task(source: TaskSource, task: str, steps: int) -> Iterator[str]:
    rng = Random(task)
    world, twin = source.open(task), source.open(task)
    if (world.task, world.opening, _state(world)) != (twin.task, twin.opening, _state(twin)):
        yield "Determinism: the task opens differently the second time."
    yield from _limits(world, world.opening)
    if not isinstance(world.advising.advise(world.advising.usual_question, rng), str):
        yield "Limits: advise does not return text."
    for number in range(1, steps + 1):
        action, before = _pick(world, rng), _state(world)
        at = f"at step {number}, {action!r}"
        fork, idle = world.copy(), world.copy()
        if _state(fork) != before:
            yield f"Copying: a copy differs from its original before step {number}."
        forked = fork.step(action)
        if _state(world) != before or _state(idle) != before:
            yield f"Copying: a step in a copy changed the original {at}."
        outcome, repeated = world.step(action).checked("step"), twin.step(action)
        if (outcome, _state(world)) != (repeated, _state(twin)):
            shared = "or a copy shares state with its original, " if forked == repeated else ""
            yield f"Determinism: the same moves had different results, {shared}{at}."
        if (forked, _state(fork)) != (outcome, _state(world)) or idle.step(action) != outcome:
            yield f"Copying: a copy and its original had different results {at}."
        yield from _limits(world, outcome.observation)
        if outcome.ending:
            return


def _state(world: World) -> _State:
    key = world.state_key()
    try:
        hash(key)
    except TypeError as error:
        raise UserError(f"state_key must be hashable: {error}.") from error
    return world.admissible(), key


def _pick(world: World, rng: Random) -> str:
    hint = getattr(world, "hint", lambda: None)()
    if hint is not None and not isinstance(hint, str):
        raise UserError(f"hint must return one command or None, not {hint!r}.")
    if hint and rng.random() < 0.5:
        return hint
    if action := world.teaching.random_action(rng):
        return action
    if not world.admissible() or rng.random() < 0.15:
        return rng.choice(_NONSENSE)
    command = rng.choice(world.admissible())
    return command + {":": f" {world.task.goal}", "[": f"{world.task.goal}]"}.get(command[-1:], "")


def _limits(world: World, observation: str) -> Iterator[str]:
    commands, wording = world.admissible(), world.wording
    if not isinstance(wording.compact(observation), str):
        yield "Limits: compact does not return text."
    if len(observation) > MAX_OBSERVATION:
        yield f"Limits: an observation has {len(observation):,} characters, and the most is {MAX_OBSERVATION:,}."
    if len(commands) > MAX_COMMANDS:
        yield f"Limits: there are {len(commands):,} valid commands, and the most is {MAX_COMMANDS:,}."
    for command in commands:
        if command != command.strip() or len(command.splitlines()) != 1:
            yield f"Limits: the command {command!r} is not one line without spaces at its ends."
        if wording.expand_command(wording.compact_command(command)) != command:
            yield f"Limits: expand_command does not undo compact_command for {command!r}."

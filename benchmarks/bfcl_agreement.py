"""Plays BFCL's reference solutions, and spoiled copies of them, and sets each verdict beside that of its own checker.

The checker calls `eval`. It is given only calls that this script writes from the reference solutions.
"""

import argparse
import importlib
import itertools
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

from agents.models.tool_calls import ToolCall, write_calls
from agents.worlds.bfcl.files import BfclFiles
from agents.worlds.bfcl.simulators import parse_call
from agents.worlds.bfcl.world import BfclWorld
from agents.worlds.tools.world import CallMade

Solution = list[list[str]]
"""The calls for each of the user's requests."""
SPOILS = ("drop", "repeat", "swap", "change a value", "drop an argument", "postpone", "insert")
_names = itertools.count()


def spoiled(solution: Solution, how: str, rng: Random) -> Solution:
    """One call is tampered with. That need not make the solution wrong."""
    turns = [list(turn) for turn in solution]
    number = rng.choice([number for number, turn in enumerate(turns) if turn])
    calls = turns[number]
    name, arguments, named = parse_call(calls[at := rng.randrange(len(calls))])
    if how == "drop":
        del calls[at]
    elif how == "repeat":
        calls.insert(at, calls[at])
    elif how == "swap":
        calls[at], calls[at - 1] = calls[at - 1], calls[at]
    elif how == "postpone":
        turns[(number + 1) % len(turns)].insert(0, calls.pop(at))
    elif how == "insert":
        calls.insert(at, rng.choice([call for turn in solution for call in turn]))
    elif named:
        key = rng.choice(list(named))
        value = named.pop(key)
        named |= {key: _another(value)} if how == "change a value" else {}
        calls[at] = str(CallMade(name, arguments, named, ""))
    else:
        calls[at] = str(CallMade(name, tuple(map(_another, arguments)) if how == "change a value" else (), {}, ""))
    return turns


def _another(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    return value[1:] if isinstance(value, str | list) else value + 1 if isinstance(value, int | float) else None


def wins(files: BfclFiles, task: str, solution: Solution, native: bool) -> bool:
    world, ending = BfclWorld(files, task), None
    for turn in solution:
        for action in [write_calls(_native(world, call) for call in turn)] if native and turn else turn:
            world.step(action)
        if ending := world.step("done()").ending:
            break
    return ending == "won"


def _native(world: BfclWorld, call: str) -> ToolCall:
    name, arguments, named = parse_call(call)
    parameters = next(tool for tool in world.wording.tool_schemas if tool["name"] == name)["parameters"]["properties"]
    return ToolCall(name, dict(zip(parameters, arguments, strict=False)) | named)


def official_checker(package: Path) -> Callable[[BfclFiles, str, Solution], bool]:
    """`package` is the folder that holds `bfcl_eval`."""
    sys.path.append(str(package))
    module = importlib.import_module("bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker")

    def accepts(files: BfclFiles, task: str, solution: Solution) -> bool:
        steps = [[[call] for call in turn] for turn in solution]
        fresh = f"run{next(_names)}"  # It keeps its simulators under the model's name.
        return bool(module.multi_turn_checker(steps, files.solutions[task], files.tasks[task], "", fresh)["valid"])

    return accepts


def verdicts(package: Path, spoils_each: int) -> Iterator[tuple[str, bool, bool, bool]]:
    """For each solution: how it was made, the checker's verdict, and ours for it as code and as native calls."""
    files, accepts, rng = BfclFiles(package), official_checker(package), Random(0)
    for task, solution in files.solutions.items():
        for how in ("reference", *rng.sample(SPOILS, spoils_each)):
            tried = solution if how == "reference" else spoiled(solution, how, rng)
            if how == "reference" or _parsed(tried) != _parsed(solution):
                yield how, accepts(files, task, tried), wins(files, task, tried, False), wins(files, task, tried, True)


def _parsed(solution: Solution) -> list[list[object]]:
    return [list(map(parse_call, turn)) for turn in solution]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="The file from `pip download --no-deps bfcl-eval==2026.3.23`.")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(parser.parse_args().wheel) as wheel:
        wheel.extractall(scratch)
        counts = Counter(verdicts(Path(scratch), len(SPOILS)))
    for (how, official, as_code, as_calls), count in sorted(counts.items()):
        agreement = "agree" if official == as_code == as_calls else f"DISAGREE (code {as_code}, calls {as_calls})"
        print(f"{how:17} {'accepted' if official else 'rejected'} {count:4}  {agreement}")


if __name__ == "__main__":
    main()

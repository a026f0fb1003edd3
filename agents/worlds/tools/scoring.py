"""What scores a game of a tool class. As in TRL, it is the sum of its `get_reward` and of separate reward functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agents.errors import UserError
from agents.registry import absolute_name, is_standalone, split_name
from agents.worlds.protocol import Outcome
from agents.worlds.tools.process import GameProcess
from agents.worlds.tools.tool_class import ToolClass

SCORE = "score"
"""The filter that names the reward functions, with a semicolon between them."""
Message = dict[str, Any]


def score_names(where: Mapping[str, str]) -> list[str]:
    return [absolute_name(name.strip()) for name in where.get(SCORE, "").split(";") if name.strip()]


def with_absolute_scores(where: Mapping[str, str]) -> dict[str, str]:
    """Return the filters with the reward functions named in a way that does not depend on the current directory."""
    names = score_names(where)
    return {**where, SCORE: ";".join(names)} if names else dict(where)


@dataclass(frozen=True)
class Scoring:
    tools: ToolClass
    functions: tuple[tuple[str, str, bytes | None], ...]
    """Each one's module and name, with the code of a standalone file, which an edit must not change in a run."""

    @classmethod
    def of(cls, tools: ToolClass, where: Mapping[str, str]) -> Self:
        """Return the scoring that the filters name. Each function is loaded, so that a mistake shows now."""
        functions = []
        for name in score_names(where):
            module, member = split_name(name, "rewards")
            is_file = is_standalone(module) and Path(module).is_file()
            functions.append((module, member, Path(module).read_bytes() if is_file else None))
            tools.code.also_import(*functions[-1])
        if not (functions or hasattr(tools.kind, "get_reward")):
            raise UserError(
                f"{tools.name} has `reset`, so it is taken for a class of tools. Give it a method `get_reward`, or "
                "name a reward function with --score FILE.py:FUNCTION."
            )
        return cls(tools, tuple(functions))

    def reward(self, process: GameProcess, row: Mapping[str, Any], completion: Sequence[Message]) -> float:
        """Return the reward of the game in `process`. A function gets a batch of one, and may give it None."""
        total = 0.0
        if hasattr(self.tools.kind, "get_reward"):
            what = f"{self.tools.name}'s get_reward"
            total += Outcome("", process.request(what, "ask", "get_reward")).checked(what).reward
        batch = {name: [value] for name, value in row.items() if name != "prompt"}
        batch |= {"prompts": [row.get("prompt")], "completions": [list(completion)]}
        for function in self.functions:
            what = f"The reward function {function[1]}"
            rewards = process.request(what, "score", *function, batch)
            if not (isinstance(rewards, list | tuple) and len(rewards) == 1):
                raise UserError(f"{what} must return a list with a reward for each environment, not {rewards!r:.200}.")
            if rewards[0] is not None:
                total += Outcome("", rewards[0]).checked(what).reward
        return total


def call_messages(name: str, arguments: Mapping[str, Any], result: object) -> tuple[Message, Message]:
    """Return a call of a tool and its result as TRL shows them to a reward function."""
    call = {"type": "function", "function": {"name": name, "arguments": dict(arguments)}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}, {
        "role": "tool",
        "name": name,
        "content": str(result),
    }

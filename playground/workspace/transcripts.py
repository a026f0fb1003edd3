"""Demonstrations from transcripts that were made elsewhere, and so have no game behind them."""

import copy
import re
from dataclasses import replace
from typing import Self

from agents.agile import blocks, native_calls
from agents.episode import AgentSettings, Episode, Step
from agents.errors import UserError
from agents.microscope.transcripts import PATTERNS
from agents.models.tool_calls import CALL, ToolCall, make_call, read_calls, split_results, write_results
from agents.training.demonstrations import Demonstration
from agents.training.own_play import own_play
from agents.worlds.protocol import Outcome, World
from agents.worlds.tools.world import NO_OUTPUT
from agents.worlds.wording import DONE, Wording

_IMPORTED_CALL = re.compile(r"([\w.-]+)\((\{.*\}|)\)", re.DOTALL)


class _Recording(World):
    """Answers each action as the transcript says, in the wording of the world that the adapter will play."""

    patterns = PATTERNS

    def __init__(self, episode: Episode, like: World) -> None:
        self.task, self.opening, self._left = episode.task, episode.observation, episode.moves
        takes_blocks = like.wording.takes_blocks or any("\n" in move.action for move in episode.moves)
        self._wording = replace(like.wording, system_message=episode.system_message, takes_blocks=takes_blocks)

    @property
    def wording(self) -> Wording:
        return self._wording

    def step(self, action: str) -> Outcome:
        move, *self._left = self._left
        observation = move.observation
        if self._wording.tool_schemas and action.startswith(CALL) and not split_results(observation)[0]:
            is_reply = [call.name for call in read_calls(action)[1]] == [DONE]
            observation = observation if is_reply else write_results([observation])
        return Outcome(observation, move.reward, feedback=move.feedback)

    def copy(self) -> Self:
        return copy.copy(self)


def from_transcript(episode: Episode, form: AgentSettings, like: World) -> Demonstration:
    """Return an episode as a demonstration in which every move is taught, except those that the world refused.

    Args:
        episode: The transcript.
        form: The settings by which the adapter will play.
        like: A game of the world that it will play, whose rules and tools the prompts get.
    """
    if like.wording.own_prompts:
        if not (episode.notebook and all(step.sample for step in episode.steps)):
            raise UserError(
                "Your agent's prompts are not in these transcripts. Use those that `eval --save-to` writes."
            )
        return own_play(like, episode, form, teacher="model")
    moves = [replace(move, actor="person", sample=None, thought=None) for move in episode.moves]
    system_message = episode.system_message
    if like.wording.tool_schemas:
        moves = moves if episode.notebook else [_as_code(move, like) for move in moves]
        if not like.wording.system_message:  # The adapter would never be shown one.
            system_message = ""
    settings = AgentSettings(mode="write", max_steps=max(form.max_steps, len(moves) + 1))
    plain = Episode(episode.task, episode.observation, (), settings, steps=moves, system_message=system_message)
    return own_play(_Recording(plain, like), plain, form)


def _as_code(move: Step, world: World) -> Step:
    """Return a move of a chat with tools as the code that plays it. A reply in words finishes the task."""
    call = _call_in(move.action)
    if call:
        code = call.as_python()
        _check_known(call, move, world)
    elif ("```" in move.action and move.observation) or native_calls.calls_a_tool(world.wording, move.action):
        code = blocks.parse_block(move.action, blocks.PYTHON)
    else:
        code = ToolCall(DONE, {"answer": move.action}).as_python()
    observation = move.observation or NO_OUTPUT
    return replace(move, action=code, observation=observation, feedback=observation)


def _call_in(action: str) -> ToolCall | None:
    if found := _IMPORTED_CALL.fullmatch(action):
        return make_call(found[1], found[2])
    calls = read_calls(action)[1]
    return calls[0] if len(calls) == 1 else None


def _check_known(call: ToolCall, move: Step, world: World) -> None:
    """Refuse a call to a tool that the world lacks, unless that call failed or the world lists no tools."""
    names = [tool["name"] for tool in world.wording.tool_schemas]
    if world.wording.tool_docs and call.name not in (*names, DONE) and not move.observation.lower().startswith("error"):
        raise UserError(f"A transcript calls {call.name}, but {world.task.world}'s tools are {', '.join(names)}.")

"""The text that the model reads. By default an episode is one growing transcript:

    Room: cabinet, countertop, fridge, shelf
    Task: put a mug in shelf.
    Memory: Look for the apple at fridge 1.
    You may ask.
    > ask: where is the mug?
    Advice: try the cupboard
    Lesson: Look for the mug at cabinet 1.
    > go to cabinet 1
    closed

Adapters are trained on exactly this wording, so a change here needs a new starter. The briefing is exempt.
"""

import re
from collections.abc import Sequence

from agents.agile import blocks, native_calls
from agents.episode import Episode, Step
from agents.models.system_message import as_plain_text, write_system
from agents.models.tool_calls import CALL, write_tools
from agents.worlds.protocol import World
from agents.worlds.wording import Wording

ACTION_CUE = ">"
LESSON_CUE = "Lesson:"
THOUGHT_CUE = "Thought:"
AFTER_THOUGHT = (f"\n{ACTION_CUE}", "\nAction", "\nObservation", "\n```")
"""A thought ends where the model runs on into one of these."""
DEBRIEF_CUE = f"Done.\n{LESSON_CUE}"
NOTE_CUE = "That attempt failed. What went wrong, and what will you do differently?\nNote:"
ASK = "ask:"
NO_LESSON = "none"
MAX_ADVICE_CHARACTERS = 600
"""Longer advice is stored whole, but the model reads only this much of it."""
_TAIL = 120
_COUNTDOWN = 9
_RECAP_MOVES = 2
_SUMMARY_MOVES = 20
_SLOTS = {":": " ...", "[": "...]"}

_ASKING = f'When you are unsure, write "{ASK}" and your question instead. Advice has a cost, but a mistake costs more.'
_REFLECTING = (
    f'After "{LESSON_CUE}", write one sentence that states what you have learnt, so that it helps with other tasks, '
    f'or write "{NO_LESSON}".'
)
_THINKING = f'After "{THOUGHT_CUE}", write one sentence on what you know so far and what to do next.'


def line(text: str) -> str:
    """Return text as the policy writes it after a cue."""
    return f" {text}\n"


def option(command: str) -> str:
    """Return a valid command as the sampler takes it. It is left open if free text follows."""
    return f" {command}" if command.endswith((":", "[")) else line(command)


def flat(text: str) -> str:
    """Return text on one line, so that what a person wrote cannot pass for a line of the transcript.

    A long text loses its middle, since a verdict may come first or last.
    """
    text = " ".join(text.split())
    if len(text) <= MAX_ADVICE_CHARACTERS:
        return text
    return f"{text[: MAX_ADVICE_CHARACTERS - _TAIL]} ... {text[-_TAIL:]}"


def briefing(wording: Wording, episode: Episode) -> str:
    """Return the instructions for a model that has no adapter."""
    settings = episode.settings
    if native_calls.in_use(wording, settings):
        lines = [native_calls.WITH_A_USER if wording.has_user else native_calls.BRIEFING]
    else:
        form = "one block, between lines of three backticks" if wording.takes_blocks else "one command on one line"
        lines = [wording.briefing, f'After "{ACTION_CUE}", write {form}.']
    if settings.advice_limit:
        lines.append(_ASKING)
    if settings.style != "agile":
        lines.append(_THINKING)
    elif settings.advice_limit or not wording.tool_schemas:
        lines.append(_REFLECTING)
    return "\n".join(lines) + "\n\n"


def rules(wording: Wording, episode: Episode) -> str:
    """Return what comes before the task: its system message, the briefing, and what the model is told of the tools."""
    if episode.settings.briefing:
        text = write_system(episode.system_message) + briefing(wording, episode)
    else:
        text = as_plain_text(episode.system_message)
    if native_calls.in_use(wording, episode.settings):
        return write_tools(wording.tool_schemas) + text
    if wording.tool_docs:
        return f"{text}Tools:\n{wording.tool_docs}\n\n"
    return text


def opening(wording: Wording, episode: Episode) -> str:
    """Return what every context of an episode begins with: the rules, the task and what was recalled."""
    text = rules(wording, episode)
    if laid_out := wording.lay_out_task():
        return f"{text}{laid_out}\n"
    text += _observation(wording, episode, episode.observation)
    if episode.task.progress is not None and episode.similar is not None:
        text += f"Stream: {int(episode.task.progress * 10)}/10, similar: {episode.similar}\n"
    for entry in episode.recalled:
        text += f"Memory: {flat(entry.as_read)}\n"
    for note in episode.notes:
        text += f"Note from an earlier attempt: {flat(note)}\n"
    if episode.settings.advice_limit and episode.settings.stays:
        text += f"You may ask, for {min(episode.settings.advice_cost, 1):.2f}.\n"  # More than a win never pays.
    elif episode.settings.advice_limit:
        text += "You may ask.\n"
    return text


def action_cue(episode: Episode, moves_made: int) -> str:
    """Return what a command follows. For an agent that reads them, it counts down the last steps: "3>"."""
    left = episode.settings.max_steps - moves_made
    if episode.settings.stays and left <= _COUNTDOWN:
        return f"{left}{ACTION_CUE}"
    return ACTION_CUE


def without_countdown(line: str) -> str:
    """Return a line of the transcript with a plain cue in place of one that counts steps."""
    return re.sub(rf"^\d(?={ACTION_CUE})", "", line)


def unread_text(world: World, episode: Episode) -> str:
    """Return what has happened since the policy's last turn, including what a person did in its place."""
    if episode.thought or episode.debrief:
        return ""
    wording = world.wording
    if wording.own_prompts:
        return wording.call.prompt if wording.call else ""
    text, last_observation = opening(wording, episode), ""
    moves_so_far = 0
    for step in episode.steps:
        if step.thought or step.sample:
            text = ""
        if step.action and not step.sample:
            text += _command_line(wording, step, action_cue(episode, moves_so_far))
        if step.advice is None:
            moves_so_far += 1
            observation = _observation(wording, episode, step.observation)
            if step.feedback and observation == last_observation and not episode.settings.briefing:
                text += "same output\n" if wording.notebook else "same page\n"
            else:
                text += observation
            last_observation = observation
        elif step.advice.reflection and step.advice.reflection.sample.prompt:  # With no prompt, it did not fit.
            text = ""
        elif step.advice.answer is not None:
            text += _advice_line(step.advice.answer)
    return text


def recap(world: World, episode: Episode) -> str:
    """Return all that a cleared context begins with: the task, all advice, and the latest moves.

    With a window, the valid commands follow. A context that was full lists its earlier commands as a summary.
    """
    wording, window = world.wording, episode.settings.window
    left_out = episode.moves[: -(window or _RECAP_MOVES)]
    text = opening(wording, episode)
    if left_out and not window:
        text += f"Earlier: {'; '.join(_command(wording, move) for move in left_out[-_SUMMARY_MOVES:])}\n"
    moves_so_far = 0
    for step in episode.steps:
        cue = action_cue(episode, moves_so_far)
        if step.advice:
            if step.action:
                text += _command_line(wording, step, cue)
            text += _advice_line(step.advice.answer or "")
            if step.advice.reflection and step.advice.reflection.text:
                text += LESSON_CUE + line(step.advice.reflection.text)
        else:
            moves_so_far += 1
            if moves_so_far > len(left_out):
                text += _command_line(wording, step, cue) + _observation(wording, episode, step.observation)
    if window:
        text += listing(valid_commands(world))
    return text


def valid_commands(world: World) -> list[str]:
    """Return the commands that are valid now, as the policy writes them."""
    wording = world.wording
    return [wording.compact_command(command) for command in world.admissible()]


def listing(commands: Sequence[str]) -> str:
    listed = "; ".join(command + _SLOTS.get(command[-1], "") for command in commands)
    return f"Valid commands: {listed}\n" if commands else ""


def written(wording: Wording, command: str, native: bool = False) -> str:
    """Return one of the game's commands as the policy would write it, with or without native tool calls."""
    as_calls = native_calls.as_reply(wording, command) if native else None
    return as_calls or fenced_if_block(wording, wording.compact_command(command))


def fenced_if_block(wording: Wording, command: str) -> str:
    is_native_call = wording.tool_schemas and command.startswith(CALL)
    return blocks.fenced(command) if wording.takes_blocks and not is_native_call else command


def _command(wording: Wording, step: Step) -> str:
    command = wording.compact_command(step.action)
    if wording.takes_blocks and not step.advice:
        return fenced_if_block(wording, command)
    return flat(command)


def _command_line(wording: Wording, step: Step, cue: str) -> str:
    return cue + line(_command(wording, step))


def _advice_line(answer: str) -> str:
    return f"Advice: {flat(answer) or 'none'}\n"


def _observation(wording: Wording, episode: Episode, observation: str) -> str:
    return (observation if episode.settings.briefing else wording.compact(observation)) + "\n"

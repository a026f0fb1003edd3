"""The text that the model reads and writes. By default an episode is one growing transcript:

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

import math
import re
from collections.abc import Sequence

from agents.agile import blocks, native_calls
from agents.episode import ANSWER, Episode, Sample, Step
from agents.models.request import is_whole_line
from agents.models.system_message import as_plain_text, write_system
from agents.models.tool_calls import CALL, write_tools
from agents.worlds.abilities import Evidence
from agents.worlds.protocol import SEARCH, World

ACTION_CUE = ">"
LESSON_CUE = "Lesson:"
THOUGHT_CUE = "Thought:"
AFTER_THOUGHT = (f"\n{ACTION_CUE}", "\nAction", "\nObservation", "\n```")
"""A thought ends where the model runs on into one of these."""
DEBRIEF_CUE = f"Done.\n{LESSON_CUE}"
NOTE_CUE = "That attempt failed. What went wrong, and what will you do differently?\nNote:"
ASK = "ask:"
NO_LESSON = "none"
_ACTION_TAG = re.compile(r"<action>(.*?)(?:</action>|\Z)", re.IGNORECASE | re.DOTALL)
_ACTION_LABEL = re.compile(
    r"(?:^[ *#>]*|(?<=[.!?]) +\**)(?:next )?action(?: \d+)?\**:\**", re.IGNORECASE | re.MULTILINE
)
_THOUGHT_LABEL = re.compile(r"[\s*#>]*(?:thought|thinking|reasoning)(?: \d+)?\**:", re.IGNORECASE)
_COMMAND_LINE = re.compile(rf"^ *(?={ACTION_CUE}|{ASK}|{ANSWER}|{SEARCH}|use:|\w+\[)", re.IGNORECASE | re.MULTILINE)
_QUESTION_COMMAND = re.compile(rf"^ *(?:{ANSWER}|{SEARCH}|use:)", re.IGNORECASE | re.MULTILINE)
_BOLD_COMMAND = re.compile(r"\*\*(answer|search|ask)(?::\*\*|\*\*:)", re.IGNORECASE)
# Longer advice is stored whole, but the model reads only this much of it.
MAX_ADVICE_CHARACTERS = 600
_TAIL = 120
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
    """Text as the policy writes it after a cue."""
    return f" {text}\n"


def option(command: str) -> str:
    """A valid command as the sampler takes it: left open if free text follows."""
    return f" {command}" if command.endswith((":", "[")) else line(command)


def flat(text: str) -> str:
    """On one line, so that what a person wrote cannot pass for a line of the transcript.

    A long text loses its middle, since a verdict may come first or last.
    """
    text = " ".join(text.split())
    if len(text) <= MAX_ADVICE_CHARACTERS:
        return text
    return f"{text[: MAX_ADVICE_CHARACTERS - _TAIL]} ... {text[-_TAIL:]}"


def evidence_of(world: World, episode: Episode) -> Evidence | None:
    return world.evidence(episode) if episode.settings.pointing else None


def briefing(world: World, episode: Episode) -> str:
    settings = episode.settings
    form = "one block, between lines of three backticks" if world.takes_blocks else "one command on one line"
    evidence = evidence_of(world, episode)
    lines = [(evidence and evidence.briefing) or world.briefing, f'After "{ACTION_CUE}", write {form}.']
    if native_calls.in_use(world, settings):
        lines = [native_calls.BRIEFING]
    if settings.advice_limit:
        lines.append(_ASKING)
    if settings.style != "agile":
        lines.append(_THINKING)
    elif settings.advice_limit or not world.tool_schemas:
        lines.append(_REFLECTING)
    return "\n".join(lines) + "\n\n"


def rules(world: World, episode: Episode) -> str:
    """What comes before the task: its system message, the briefing, and what the model is told of the tools."""
    if episode.settings.briefing:
        text = write_system(episode.system_message) + briefing(world, episode)
    else:
        text = as_plain_text(episode.system_message)
    if native_calls.in_use(world, episode.settings):
        return write_tools(world.tool_schemas) + text
    return f"{text}Tools:\n{world.tool_docs}\n\n" if world.tool_docs else text


def with_action_cue(text: str, native: bool) -> str:
    """Native calls follow no cue, but a turn after a thought or a lesson still needs a prompt."""
    return text or "Go on.\n" if native else text + ACTION_CUE


def unread_text(world: World, episode: Episode) -> str:
    """What has happened since the policy's last turn, including what a person did in its place."""
    text, last = opening(world, episode), ""
    for step in episode.steps:
        if step.thought or step.sample:
            text = ""
        if step.action and not step.sample:
            text += ACTION_CUE + line(_command(world, step))
        if step.advice is None:
            shown = _shown(world, episode, step.observation)
            repeated = step.feedback and shown == last and not episode.settings.briefing
            text += f"{world.unchanged_text}\n" if repeated else shown
            last = shown
        elif step.advice.reflection and step.advice.reflection.sample.prompt:  # Else it did not fit, and read nothing.
            text = ""
        elif step.advice.answer is not None:
            text += f"Advice: {flat(step.advice.answer) or 'none'}\n"
    return "" if episode.thought or episode.debrief else text


def recap(world: World, episode: Episode) -> str:
    """All that a cleared context begins with: the task, all advice, and the latest moves.

    The window form adds the valid commands. A context that was full lists its earlier commands as a summary.
    """
    window, moves = episode.settings.window, episode.moves
    hidden = max(0, len(moves) - (window or _RECAP_MOVES))
    text = opening(world, episode)
    if hidden and not window:
        text += f"Earlier: {'; '.join(_command(world, move) for move in moves[:hidden][-_SUMMARY_MOVES:])}\n"
    for step in episode.steps:
        if advice := step.advice:
            text += ACTION_CUE + line(_command(world, step)) if step.action else ""
            text += f"Advice: {flat(advice.answer or '') or 'none'}\n"
            text += LESSON_CUE + line(advice.reflection.text) if advice.reflection and advice.reflection.text else ""
        elif (hidden := hidden - 1) < 0:
            text += ACTION_CUE + line(_command(world, step)) + _shown(world, episode, step.observation)
    return text + (listing([world.compact_command(command) for command in world.admissible()]) if window else "")


def listing(commands: Sequence[str]) -> str:
    listed = "; ".join(command + _SLOTS.get(command[-1], "") for command in commands)
    return f"Valid commands: {listed}\n" if commands else ""


def _command(world: World, step: Step) -> str:
    command = world.compact_command(step.action)
    return fenced_if_block(world, command) if world.takes_blocks and not step.advice else flat(command)


def written(world: World, command: str, native: bool = False) -> str:
    """A command as the policy would write it."""
    return (native and native_calls.as_reply(world, command)) or fenced_if_block(world, world.compact_command(command))


def fenced_if_block(world: World, command: str) -> str:
    is_code = world.takes_blocks and not (world.tool_schemas and command.startswith(CALL))
    return blocks.fenced(command) if is_code else command


def opening(world: World, episode: Episode) -> str:
    """What every context of an episode begins with: the rules, the task and what was recalled."""
    text = rules(world, episode)
    if evidence := evidence_of(world, episode):
        return f"{text}{evidence.text}\n"
    text += _shown(world, episode, episode.observation)
    if episode.task.progress is not None and episode.similar is not None:
        text += f"Stream: {int(episode.task.progress * 10)}/10, similar: {episode.similar}\n"
    text += "".join(f"Memory: {flat(entry.as_read)}\n" for entry in episode.recalled)
    text += "".join(f"Note from an earlier attempt: {flat(note)}\n" for note in episode.notes)
    return text + ("You may ask.\n" if episode.settings.advice_limit else "")


def _shown(world: World, episode: Episode, observation: str) -> str:
    return (observation if episode.settings.briefing else world.compact(observation)) + "\n"


def parse_action(text: str, world: World | None = None) -> str:
    """The command in what the policy wrote, without the thought, tags or label around it.

    These all give "look": "look", "<think>Hm.</think><action>look</action>" and "Thought: Hm.\\nAction: look".
    """
    command, *rest = map(str.strip, _from_command_on(text).split("\n"))
    if command.lower() == ANSWER:
        command = " ".join([command, *filter(None, rest)][:2])
    elif world and rest:
        command = world.join_command(command, rest)
    return re.sub(r"\A(`+|\*\*)(.+)\1\Z", r"\2", command).removeprefix(ACTION_CUE).strip()


def parse_turn(world: World, text: str, may_ask: bool, native: bool = False) -> tuple[str, bool]:
    """The action in a turn, and whether it is a request for advice. That is one line in any world, and never fenced."""
    command = parse_action(text, world)
    asks = may_ask and command.startswith(ASK) and not (world.takes_blocks and "```" in text)
    if world.tool_schemas and not asks:
        return native_calls.parse_reply(world, text, native), False
    return (blocks.parse_block(text) if world.takes_blocks and not asks else command), asks


def ends_command(text: str, in_chat: bool) -> bool:
    """A thought before the command may run over several lines."""
    return is_whole_line(text) and has_whole_action(text)


def ends_block(text: str, in_chat: bool) -> bool:
    return is_whole_line(text) if text.lstrip().startswith(ASK) else blocks.is_whole_block(text, in_chat)


def ends_calls(text: str, in_chat: bool) -> bool:
    """A model may make any number of calls, so in a chat it ends the turn itself."""
    return is_whole_line(text) if text.lstrip().startswith(ASK) else not in_chat and "\n\n" in text.lstrip()


def ends_thought(text: str, in_chat: bool) -> bool:
    """ReAct's ends with its paragraph."""
    return "\n\n" in text.lstrip()


def has_whole_action(text: str) -> bool:
    """Whether a reply that was cut off had got to the end of its command."""
    text = text.rpartition("</think>")[2]
    if "<think>" in text or (_THOUGHT_LABEL.match(text) and not _ACTION_LABEL.search(text) and "<action>" not in text):
        return False
    return "</action>" in text or "\n" in _from_command_on(text)


def _from_command_on(text: str) -> str:
    text = _BOLD_COMMAND.sub(r"\1:", re.split("</think(?:ing)?>", text)[-1])
    if tagged := _ACTION_TAG.search(text):
        text = tagged[1]
    elif not _COMMAND_LINE.match(text.lstrip().removeprefix(ACTION_CUE)) and (label := _ACTION_LABEL.search(text)):
        text = text[label.end() :]
    elif _THOUGHT_LABEL.match(text):
        rest = text.strip().partition("\n")[2]
        text = rest[found.end() :] if (found := _COMMAND_LINE.search(rest)) else rest.rpartition("\n")[2] or text
    elif not _COMMAND_LINE.match(text.lstrip()) and (found := _QUESTION_COMMAND.search(text)):
        text = text[found.start() :]
    return re.sub(r"\A\s*(?:```\w*\n\s*)?>?\s*", "", text)


def parse_sentence(text: str) -> str:
    """A lesson or a note, without the thought or the repeated cue that a chat model may put before it."""
    return re.sub(r"^(?:Lesson|Note):\s*", "", " ".join(text.rpartition("</think>")[2].split()))


def confidence(world: World, sample: Sample, asks: bool, evidence: Evidence | None = None) -> float | None:
    """The probability of the part of a turn that decides something, given what came before it.

    That is the word "ask" in a request, all of a block, and otherwise the part of the command that the world names.
    """
    if not sample.choices:
        return None
    if world.takes_blocks and not asks:
        return math.exp(sum(choice.logprob for choice in sample.choices))
    action = parse_action(sample.text, world)

    def probability(*span: int) -> float:
        start, end = (sample.text.rfind(action) + offset for offset in span)
        # A token carries the space before it, so the first of the span may begin one character early.
        first = start - (sample.text[start - 1 : start] == " ")
        return math.exp(sum(choice.logprob for choice in sample.choices if first <= choice.offset < end))

    if action.startswith(ASK):
        return probability(0, len(ASK))
    judged = evidence.confidence(action, probability) if evidence else None
    return probability(*world.deciding_span(action)) if judged is None else judged

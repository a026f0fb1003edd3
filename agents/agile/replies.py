"""Reads what the policy writes: where a turn ends, which command is in it, and how sure the model was of that."""

import math
import re
from dataclasses import dataclass

from agents.agile import blocks, native_calls
from agents.agile.prompts import ACTION_CUE, ASK
from agents.episode import Sample
from agents.models.request import is_whole_line
from agents.worlds.wording import Wording

_ACTION_TAG = re.compile(r"<action>(.*?)(?:</action>|\Z)", re.IGNORECASE | re.DOTALL)
_ACTION_LABEL = re.compile(
    r"(?:^[ *#>]*|(?<=[.!?]) +\**)(?:next )?action(?: \d+)?\**:\**", re.IGNORECASE | re.MULTILINE
)
_THOUGHT_LABEL = re.compile(r"[\s*#>]*(?:thought|thinking|reasoning)(?: \d+)?\**:", re.IGNORECASE)


@dataclass(frozen=True)
class Turn:
    """What a policy's turn says."""

    command: str
    asks: bool
    """Whether the command is a request for advice."""
    cut_off: bool
    confidence: float | None
    """How sure the model was of the command, or of asking. It is None if no probabilities are known."""


def read_turn(wording: Wording, sample: Sample, may_ask: bool, native: bool) -> Turn:
    """Return the command in a turn. A request for advice is one line in any world, and is never fenced.

    Args:
        wording: The world's.
        sample: What the policy wrote.
        may_ask: Whether "ask:" is a request now. Otherwise it is a command like any other.
        native: Whether the policy makes native tool calls.
    """
    command = parse_action(sample.text, wording)
    is_fenced = wording.takes_blocks and "```" in sample.text
    asks = may_ask and command.startswith(ASK) and not is_fenced
    if wording.takes_blocks and not asks:
        if wording.tool_schemas:
            command = native_calls.parse_reply(wording, sample.text, native)
        else:
            command = blocks.parse_block(sample.text)
    return Turn(command, asks, sample.cut_off, _confidence(wording, sample, command, asks))


def _confidence(wording: Wording, sample: Sample, command: str, asks: bool) -> float | None:
    """Return the probability of the word "ask" in a request, or of all of a block. The world judges other commands."""
    if not sample.choices:
        return None if asks else wording.checked_confidence(command)
    if wording.takes_blocks and not asks:
        return math.exp(sum(choice.logprob for choice in sample.choices))
    offset = sample.text.rfind(command)

    def probability(start: int, end: int) -> float:
        start, end = offset + start, offset + end
        if sample.text[start - 1 : start] == " ":  # A token carries the space before it.
            start -= 1
        return math.exp(sum(choice.logprob for choice in sample.choices if start <= choice.offset < end))

    if command.startswith(ASK):
        return probability(0, len(ASK))
    return wording.confidence(command, probability)


def parse_action(text: str, wording: Wording | None = None) -> str:
    """Return the command in what the policy wrote, without the thought, tags or label around it.

    These all give "look": "look", "<think>Hm.</think><action>look</action>" and "Thought: Hm.\\nAction: look".
    """
    wording = wording or Wording()
    command, *rest = map(str.strip, _from_command_on(text, wording).split("\n"))
    if rest:
        command = wording.join_command(command, rest)
    unquoted = re.sub(r"\A(`+|\*\*)(.+)\1\Z", r"\2", command)
    return unquoted.removeprefix(ACTION_CUE).strip()


def parse_sentence(text: str) -> str:
    """Return a lesson or a note, without the thought or the repeated cue that a chat model may put before it."""
    sentence = " ".join(text.rpartition("</think>")[2].split())
    return re.sub(r"^(?:Lesson|Note):\s*", "", sentence)


def _from_command_on(text: str, wording: Wording) -> str:
    """Return a reply from the beginning of its command to its end."""
    text = re.split("</think(?:ing)?>", text)[-1]
    labels = "|".join(label.removesuffix(":") for label in (ASK, *wording.labels))
    text = re.sub(rf"\*\*({labels})(?::\*\*|\*\*:)", r"\1:", text, flags=re.IGNORECASE)  # A label in bold.
    command_line = re.compile(rf"^ *(?={ACTION_CUE}|(?:{labels}):|\w+\[)", re.IGNORECASE | re.MULTILINE)
    tagged, action_label = _ACTION_TAG.search(text), _ACTION_LABEL.search(text)
    if tagged:
        text = tagged[1]
    elif action_label and not command_line.match(text.lstrip().removeprefix(ACTION_CUE)):
        text = text[action_label.end() :]
    elif _THOUGHT_LABEL.match(text):
        after_first_line = text.strip().partition("\n")[2]
        if found := command_line.search(after_first_line):
            text = after_first_line[found.end() :]
        else:
            text = after_first_line.rpartition("\n")[2] or text
    elif wording.labels and not command_line.match(text.lstrip()):
        found = re.search(rf"^ *(?:{'|'.join(wording.labels)})", text, re.IGNORECASE | re.MULTILINE)
        if found:
            text = text[found.start() :]
    return re.sub(r"\A\s*(?:```\w*\n\s*)?>?\s*", "", text)


def has_whole_action(wording: Wording, text: str) -> bool:
    """Return whether a reply has got to the end of its command."""
    text = text.rpartition("</think>")[2]
    has_action = _ACTION_LABEL.search(text) or "<action>" in text
    if "<think>" in text or (_THOUGHT_LABEL.match(text) and not has_action):
        return False
    return "</action>" in text or "\n" in _from_command_on(text, wording)


def ends_command(wording: Wording, text: str, in_chat: bool) -> bool:
    """Return whether a one-line command is complete. A thought before it may run over several lines."""
    return is_whole_line(text) and has_whole_action(wording, text)


def ends_block(text: str, in_chat: bool) -> bool:
    """Return whether an action of several lines, or a request for advice, is complete."""
    if text.lstrip().startswith(ASK):
        return is_whole_line(text)
    return blocks.is_whole_block(text, in_chat)


def ends_calls(text: str, in_chat: bool) -> bool:
    """Return whether native tool calls are complete. There may be any number, so in a chat the model ends the turn."""
    if text.lstrip().startswith(ASK):
        return is_whole_line(text)
    return not in_chat and "\n\n" in text.lstrip()


def ends_thought(text: str, in_chat: bool) -> bool:
    """Return whether a ReAct thought has reached the end of its paragraph."""
    return "\n\n" in text.lstrip()

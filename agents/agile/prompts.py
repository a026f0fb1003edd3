"""The text that the model reads and writes. An episode is one growing transcript:

    Room: cabinet, countertop, fridge, shelf
    Task: put a mug in shelf.
    Memory: Look for the apple at fridge 1.
    You may ask.
    > ask: where is the mug?
    Advice: try the cupboard
    Lesson: Look for the mug at cabinet 1.
    > go to cabinet 1
    closed

Adapters are trained on exactly this wording, so a change here needs a new starter.
"""

import re

from agents.episode import Episode
from agents.worlds.protocol import World

ACTION_CUE = ">"
LESSON_CUE = "Lesson:"
ASK = "ask:"
NO_LESSON = "none"
# Longer advice is stored whole, but the model reads only this much of it.
MAX_ADVICE_CHARACTERS = 600


def line(text: str) -> str:
    """Text as the policy writes it after a cue."""
    return f" {text}\n"


def _flat(text: str) -> str:
    """On one line, so that what a person wrote cannot pass for a line of the transcript."""
    return " ".join(text.split())[:MAX_ADVICE_CHARACTERS]


def unread_text(world: World, episode: Episode) -> str:
    """What has happened since the policy's last turn, including what a person did in its place."""
    text = world.compact(episode.observation) + "\n"
    text += "".join(f"Memory: {_flat(entry.text)}\n" for entry in episode.recalled)
    text += "You may ask.\n" if episode.settings.advice_limit else ""
    for step in episode.steps:
        text = "" if step.sample else text + ACTION_CUE + line(_flat(step.action))
        if step.advice is None:
            text += world.compact(step.observation) + "\n"
        elif step.advice.reflection is None and step.advice.answer is not None:
            text += f"Advice: {_flat(step.advice.answer) or 'none'}\n"
    return text


def parse_action(text: str) -> str:
    """The command in what the policy wrote: without a thought in <think> tags, and without <action> tags."""
    text = text.rpartition("</think>")[2]
    tagged = re.search(r"<action>([^<]*)", text)
    return (tagged[1] if tagged else text).strip().partition("\n")[0].strip()

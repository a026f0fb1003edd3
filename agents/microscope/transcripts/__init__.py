"""Episodes as JSON lines, and transcripts that were made elsewhere."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from agents.credit.efca import Patterns
from agents.episode import EPISODE_FORMAT, Episode
from agents.errors import UserError
from agents.files import read_text, write_atomically, writing
from agents.microscope.transcripts.logs import read_log
from agents.microscope.transcripts.records import read_json_episodes
from agents.worlds import WORLDS

_BUILT_IN = list(dict.fromkeys(listing.patterns for listing in WORLDS.values() if listing.patterns))
PATTERNS = Patterns(
    positive=(*(pattern for each in _BUILT_IN for pattern in each.positive), "You have clicked"),
    negative=(*(pattern for each in _BUILT_IN for pattern in each.negative), "^Could not find", r"^Error\b"),
)
"""For a transcript of an unknown world."""


def as_line(episode: Episode) -> str:
    """Return an episode as a line of the app's export."""
    return json.dumps({"format": EPISODE_FORMAT, **asdict(episode)}) + "\n"


def write_transcripts(episodes: Iterable[Episode], file: Path | str) -> None:
    with writing(file):
        write_atomically(Path(file), "".join(map(as_line, episodes)))


def read_transcripts(file: Path | str) -> list[Episode]:
    """JSON with episodes, steps or chat messages, or a ReAct-style log."""
    file = Path(file)
    text = read_text(file)
    if file.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(\[\s*){0,2}\{", text):
        episodes = list(read_json_episodes(file))
    else:
        episodes = [draft.episode(f"{file.name}/{number}") for number, draft in enumerate(read_log(text), 1)]
    if not episodes:
        raise UserError(f'{file} has no action in it. A log marks each with "> " or "Action:".')
    return episodes

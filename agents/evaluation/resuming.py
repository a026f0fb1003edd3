"""Keeps what an evaluation has played if it is interrupted, so that it can go on from there."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from agents.episode import Episode
from agents.errors import UserError, require
from agents.evaluation.scores import Result
from agents.files import cache_folder, read_json, write_atomically, writing
from agents.validation import parse


@dataclass
class Played:
    """How far one list of tasks has got. `play_tasks` fills it in as it goes."""

    results: list[Result] = field(default_factory=list)
    """Of the first tasks, in order."""
    under_way: list[Episode] = field(default_factory=list)
    """The episodes of the tasks that were being played side by side. Some of them may have ended."""
    memory: str = ""
    """The file of the stream's own memory bank, in Base64."""


@dataclass
class Progress:
    """An evaluation's parts by name, such as the variants of an ablation."""

    parts: dict[str, Played] = field(default_factory=dict)

    def part(self, name: str = "") -> Played:
        return self.parts.setdefault(name, Played())

    def is_empty(self) -> bool:
        return not any(part.results or any(map(_has_begun, part.under_way)) for part in self.parts.values())


def _has_begun(episode: Episode) -> bool:
    return bool(episode.steps or episode.thought or episode.notes)


@contextlib.contextmanager
def resumable(identity: object, resume: bool, option: str) -> Iterator[Progress]:
    """Give an evaluation its progress, which is saved if the block raises and is deleted once it ends.

    Args:
        identity: All that decides the evaluation's result, as JSON data.
        resume: Whether to go on from what an interrupted evaluation of this identity has kept.
        option: How the user asks to resume, for messages.
    """
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()
    file, log = cache_folder() / "evaluations" / f"{digest[:32]}.json", logging.getLogger(__name__)
    if resume:
        require(file.is_file(), f"No interrupted evaluation has these options. Repeat them all, or leave out {option}.")
    elif file.is_file():
        log.warning("This evaluation was interrupted before. It begins anew, as %s was not given.", option)
    progress = parse(Progress, read_json(file)) if resume else Progress()
    try:
        yield progress
    except BaseException as error:
        if progress.is_empty():
            raise
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, json.dumps(asdict(progress)))
        kept = f"What was played is kept. To go on, run the same evaluation with {option}."
        if isinstance(error, UserError):
            raise UserError(f"{error} {kept}") from error
        log.warning("%s", kept)
        raise
    with contextlib.suppress(OSError):
        file.unlink()

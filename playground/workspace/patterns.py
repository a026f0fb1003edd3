"""EFCA patterns that a person has edited: a file for each world, which a run's `patterns` setting can also name."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agents.credit.efca import Patterns, feedback_credit, read_patterns
from agents.errors import UserError
from agents.files import write_atomically, writing
from agents.microscope import transcripts
from agents.microscope.proposals import Proposal, propose_patterns
from agents.worlds import listing_of
from agents.worlds.protocol import World, state_keys
from playground.workspace.episodes import Stored


class PatternFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def file(self, world: str) -> Path:
        return self._folder / f"{world if re.fullmatch('[a-z]+', world) else _short(world)}.toml"

    def edited(self, world: str) -> Patterns | None:
        return read_patterns(file) if (file := self.file(world)).exists() else None

    def of(self, stored: Stored, world: World | None = None) -> Patterns:
        """A training rollout keeps the patterns that it was trained with. Pass `world` if it is open already."""
        if stored.origin and stored.origin.kind == "rollout":
            return self.unedited(stored, world)
        return self.edited(stored.setup.world) or self.unedited(stored, world)

    def saved(self, stored: Stored) -> Patterns:
        return self.edited(stored.setup.world) or self.unedited(stored)

    def unedited(self, stored: Stored, world: World | None = None) -> Patterns:
        """Without opening the world where that can be avoided, since its files may have gone."""
        of_its_run = stored.origin.patterns if stored.origin else None
        if found := of_its_run or listing_of(stored.setup.world).patterns:
            return found
        try:
            return (world or stored.setup.open_world()).patterns
        except UserError:
            return transcripts.PATTERNS

    def save(self, world: str, patterns: Patterns) -> None:
        lines = (f"{name} = {json.dumps(each, ensure_ascii=False)}\n" for name, each in vars(patterns).items())
        with writing(self.file(world)):
            self._folder.mkdir(exist_ok=True)
            write_atomically(self.file(world), "".join(lines).replace("\x7f", "\\u007f"))

    def reset(self, world: str) -> None:
        self.file(world).unlink(missing_ok=True)


def _short(plugin: str) -> str:
    return f"plugin-{hashlib.sha256(plugin.encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Kind:
    """Lines of feedback that begin alike and are credited alike."""

    example: str
    count: int
    credit: int
    pattern: str
    was: int
    """The credit under the saved patterns."""


def survey(lines: Iterable[str], patterns: Patterns, saved: Patterns) -> list[Kind]:
    """The commonest first."""
    counts: Counter[tuple[str, int, str, int]] = Counter()
    examples: dict[tuple[str, int, str, int], str] = {}
    for line, count in Counter(lines).most_common():
        credit, match = feedback_credit(line, patterns)
        key = " ".join(line.split()[:2]), credit, match.pattern if match else "", feedback_credit(line, saved)[0]
        examples.setdefault(key, line)
        counts[key] += count
    return [Kind(examples[key], count, *key[1:]) for key, count in counts.most_common()]


def proposals(played: Sequence[Stored], known: Patterns) -> list[Proposal]:
    """Return patterns for what `known` misses in these episodes. They are replayed if the world has state keys."""
    states: list[Sequence[Hashable]] = []
    for stored in played:
        try:
            world = stored.setup.open_world()
            states.append(() if world.state_key() is None else state_keys(world, stored.episode))
        except UserError:  # It was imported, or its world's files have gone.
            states.append(())
    return propose_patterns([stored.episode for stored in played], known, states)

"""Finding stored episodes, and bringing others in."""

import json
from dataclasses import dataclass
from pathlib import Path

from agents.credit.efca import Efca, read_patterns
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.scores import Result
from agents.microscope.transcripts import read_transcripts
from agents.microscope.transcripts.draft import IMPORTED
from agents.specs import TaskSpec
from agents.training.run import Run
from agents.validation import parse
from playground.workspace.episodes import EpisodeStore, Origin, Stored
from playground.workspace.setup import Setup

_SOURCE = (
    "coalesce(json_extract(origin, '$.kind'), iif(stream IS NULL, iif(asked_of IS NULL, 'play', 'ask'), 'stream'))"
)
_LABEL = "coalesce(json_extract(origin, '$.label'), '')"
_OUTCOMES = {
    "": "1",
    "won": "json_extract(result, '$.right')",
    "lost": "state = 'ended' AND NOT json_extract(result, '$.right')",
    "unfinished": "state != 'ended'",
    "asked": "json_extract(result, '$.asked')",
}


@dataclass(frozen=True)
class Filter:
    words: str = ""
    """Each must be in the goal, the task, the world or the origin. "#12" is episode 12."""
    source: str = ""
    outcome: str = ""

    def sql(self) -> tuple[str, list[object]]:
        parts = ("task", _LABEL, "json_extract(result, '$.task.goal')", "json_extract(result, '$.task.world')")
        text = "lower({})".format(" || ' ' || ".join(parts))
        tests, values = (
            ["(steps > 0 OR origin IS NOT NULL)", f"? IN ('', {_SOURCE})", _OUTCOMES[self.outcome]],
            [self.source],
        )
        for word in self.words.split()[:20]:
            by_number = word[0] == "#" and word[1:].isdecimal()
            tests.append("id = ?" if by_number else f"instr({text}, lower(?))")
            values.append(word[1:] if by_number else word)
        return " AND ".join(tests), [*values]


@dataclass(frozen=True)
class Listed:
    id: int
    source: str
    label: str
    ended: bool
    created: float
    result: Result


class Library:
    def __init__(self, episodes: EpisodeStore) -> None:
        self._episodes = episodes
        self._read = episodes.database.read

    def count(self, wanted: Filter) -> int:
        where, values = wanted.sql()
        return int(self._read(f"SELECT count(*) FROM episodes WHERE {where}", values)[0][0])

    def find(self, wanted: Filter, limit: int = -1) -> list[Listed]:
        """Newest first."""
        where, values = wanted.sql()
        query = f"""SELECT id, {_SOURCE}, {_LABEL}, state, created, result FROM episodes
            WHERE {where} ORDER BY id DESC LIMIT ?"""
        return [
            Listed(id, source, label, state == "ended", created, parse(Result, json.loads(result)))
            for id, source, label, state, created, result in self._read(query, [*values, limit])
        ]

    def branches(self, id: int) -> list[Stored]:
        query = "SELECT id FROM episodes WHERE json_extract(origin, '$.parent') = ? ORDER BY id DESC"
        return [self._episodes.get(branch) for (branch,) in self._read(query, (id,))]

    def scored_with(self, origin: Origin | None) -> Efca | None:
        """Return the EFCA constants that an episode keeps, or None if it follows the sliders.

        A training rollout keeps those of its run, and a rollout of a group that EFCA weighed keeps the group's.
        A fork goes with its parent, so that the two can be compared.
        """
        while origin and origin.parent:
            rows = self._read("SELECT origin FROM episodes WHERE id = ? AND origin IS NOT NULL", (origin.parent,))
            origin = self._episodes.load(Origin, rows[0][0]) if rows else None
        if origin and (origin.kind == "rollout" or (origin.kind == "group" and origin.efca.strength)):
            return origin.efca
        return None

    def feedback(self, world: str, episodes: int) -> list[str]:
        """What EFCA's patterns read, in a world's latest episodes. With tools, that is the output."""
        query = """SELECT CASE WHEN json_extract(episode, '$.notebook') THEN json_extract(value, '$.observation')
            ELSE coalesce(nullif(json_extract(value, '$.feedback'), ''), json_extract(value, '$.observation')) END
            FROM (SELECT episode FROM episodes WHERE json_extract(setup, '$.tasks.world') = ?
                ORDER BY id DESC LIMIT ?),
            json_each(episode, '$.steps') WHERE json_extract(value, '$.advice') IS NULL"""
        return [line for (line,) in self._read(query, (world, episodes))]

    def finished(self, world: str, episodes: int) -> list[Stored]:
        """Return the latest episodes of a world that were won or lost."""
        query = """SELECT id FROM episodes WHERE json_extract(setup, '$.tasks.world') = ? AND state = 'ended'
            AND json_extract(result, '$.right') IS NOT NULL ORDER BY id DESC LIMIT ?"""
        return [self._episodes.get(id) for (id,) in self._read(query, (world, episodes))]

    def import_file(self, file: Path) -> list[int]:
        """Whatever world or model a file names, neither is ever loaded."""
        origin = Origin("import", f"imported from {file.name}")
        return self._episodes.add_all(
            [(Setup(TaskSpec(IMPORTED)), episode, origin) for episode in read_transcripts(file)]
        )

    def keep_rollout(self, run: Run, iteration: int, group: int, number: int) -> int:
        """A copy of a training rollout, made once. Its weights are gone, so the run's adapter plays on."""
        label = f"rollout {number + 1} of group {group + 1}, iteration {iteration} of {run.folder.name}"
        for (id,) in self._read(f"SELECT id FROM episodes WHERE origin IS NOT NULL AND {_LABEL} = ?", (label,)):
            return int(id)
        groups, settings = run.groups(iteration), run.settings
        require(0 <= group < len(groups) and 0 <= number < len(groups[group].scores), f"There is no {label}.")
        episode: Episode = run.rollouts(iteration)[group][number]
        setup = Setup(settings.task_spec(), task=episode.task.id)
        advantages, adapter = tuple(groups[group].advantages[number]), str(run.adapter() or "")
        patterns = read_patterns(Path(settings.patterns)) if settings.patterns else None
        origin = Origin("rollout", label, player=adapter, advantages=advantages, efca=settings.efca, patterns=patterns)
        return self._episodes.add_all([(setup, episode, origin)])[0]

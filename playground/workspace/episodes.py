"""Episodes and streams played in the app. Each is saved after every change, so a refresh or a restart loses nothing."""

import functools
import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from agents.credit.efca import Efca, Patterns
from agents.database import Database
from agents.episode import Episode
from agents.errors import UserError
from agents.evaluation.scores import Result, Summary
from agents.moved import with_moved_paths
from agents.validation import parse
from playground.workspace.schema import MIGRATIONS
from playground.workspace.setup import Setup

T = TypeVar("T")
State = Literal["open", "waiting", "ended"]
_SET_LATEST = "INSERT OR REPLACE INTO tabs VALUES (?, ?)"
_KEEP = "INSERT OR REPLACE INTO findings VALUES (?, ?)"
_ITEM = (
    "coalesce((SELECT json_extract(value, '$.item') FROM findings WHERE key = 'inbox/' || episodes.id), episodes.id)"
)


@dataclass(frozen=True)
class Origin:
    """Where an episode came from, if it was not played in Play or in a stream."""

    kind: Literal["branch", "rollout", "comparison", "group", "evaluation", "import"]
    label: str
    parent: int | None = None
    step: int = 0
    """The index of a branch's first step of its own."""
    player: str = ""
    """Who is to play on in its forks, where the episode does not say."""
    advantages: tuple[float, ...] = ()
    efca: Efca = field(default_factory=Efca)
    patterns: Patterns | None = None
    """A run's own, if it had any."""


@dataclass(frozen=True)
class Message:
    """What a customer typed, where that is not simply the question of one episode."""

    text: str
    episodes: tuple[int, ...]
    """One for each of its questions."""


@dataclass(frozen=True)
class Stored:
    id: int
    stream: int | None
    setup: Setup
    episode: Episode
    origin: Origin | None = None
    message: Message | None = None


@dataclass(frozen=True)
class Request:
    """A request for advice that waits for the person."""

    episode: int
    step: int
    task: str
    question: str
    bank: str | None
    """The memory bank that its answer goes into, if it has one."""
    is_typed: bool
    item: int
    """The same for all requests that wait as one."""

    @property
    def key(self) -> str:
        return request_key(self.episode, self.step)


def request_key(episode: int, step: int) -> str:
    """Names one request and not the episode's next, so that a late answer cannot land on another question."""
    return f"{episode}:{step}"


@dataclass(frozen=True)
class Point:
    """A question of a stream, in brief."""

    episode: int
    state: State
    result: Result
    never_ask: bool | None
    """Whether the agent was right when it played the same question with no advice and no memory."""


class EpisodeStore:
    def __init__(self, file: Path) -> None:
        self.database = Database(file, MIGRATIONS)
        self._home = file.parent

    def load(self, kind: type[T], text: str) -> T:
        """A stored record, whose files are found even if the workspace has moved."""
        return parse(kind, with_moved_paths(json.loads(text), self._home))

    def add(self, setup: Setup, episode: Episode, tab: str | None = None, stream: int | None = None) -> int:
        with self.database.transaction() as connection:
            asked_of = setup.bank if setup.is_typed_question else None
            id = _insert(connection, setup, episode, tab=tab, stream=stream, asked_of=asked_of)
            recalls = [(setup.bank, entry.id, id) for entry in episode.recalled]
            connection.executemany("INSERT INTO recalls VALUES (?, ?, ?)", recalls)
            if tab is not None:
                connection.execute(_SET_LATEST, (tab, id))
        return id

    def add_all(self, episodes: Sequence[tuple[Setup, Episode, Origin]]) -> list[int]:
        """All or none. They do not count as uses of what they recalled."""
        with self.database.transaction() as connection:
            return [_insert(connection, setup, each, origin=json.dumps(asdict(of))) for setup, each, of in episodes]

    def update(self, id: int, episode: Episode) -> None:
        values = _columns(episode)
        changes = ", ".join(f"{name} = ?" for name in values)
        self.database.write(f"UPDATE episodes SET {changes} WHERE id = ?", (*values.values(), id))

    def remove(self, id: int) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM episodes WHERE id = ?", (id,))
            connection.execute("DELETE FROM recalls WHERE episode = ?", (id,))

    def get(self, id: int) -> Stored:
        query = """SELECT stream, setup, episode, origin, value
            FROM episodes LEFT JOIN findings ON key = 'message/' || id WHERE id = ?"""
        for stream, setup, episode, origin, message in self.database.read(query, (id,)):
            records = self.load(Setup, setup), self.load(Episode, episode)
            typed = message and parse(Message, json.loads(message))
            return Stored(id, stream, *records, origin and self.load(Origin, origin), typed)
        raise UserError(f"There is no episode {id} in this workspace.")

    def with_a_persons_move(self) -> list[Stored]:
        """The latest 200 that were begun in Play."""
        query = """SELECT id FROM episodes WHERE tab IS NOT NULL AND EXISTS (
            SELECT 1 FROM json_each(episode, '$.steps')
            WHERE json_extract(value, '$.actor') = 'person' AND json_extract(value, '$.advice') IS NULL
        ) ORDER BY id DESC LIMIT 200"""
        return [self.get(id) for (id,) in self.database.read(query)]

    def asked_of(self, bank: str, limit: int = -1) -> list[Stored]:
        """The questions that were typed for a bank, newest first."""
        query = "SELECT id FROM episodes WHERE asked_of = ? ORDER BY id DESC LIMIT ?"
        return [self.get(id) for (id,) in self.database.read(query, (bank, limit))]

    def keep_message(self, message: Message) -> None:
        rows = [(f"message/{id}", json.dumps(asdict(message))) for id in message.episodes]
        with self.database.transaction() as connection:
            connection.executemany(_KEEP, rows)

    def latest_turn(self, bank: str, conversation: str | None = None) -> Stored | None:
        """Return the latest question that was typed for a bank, or the latest in one of its conversations."""
        if conversation is None:
            return next(iter(self.asked_of(bank, 1)), None)
        query = """SELECT id FROM findings JOIN episodes ON id = json_extract(value, '$.latest')
            WHERE key = ? AND asked_of = ?"""
        rows = self.database.read(query, (f"conversation/{bank}/{conversation}", bank))
        return self.get(rows[0][0]) if rows else None

    def set_latest_turn(self, bank: str, conversation: str, id: int) -> None:
        self.database.write(_KEEP, (f"conversation/{bank}/{conversation}", json.dumps({"latest": id})))

    def marks(self, bank: str) -> tuple[int, int]:
        """Return how many of the agent's own answers to typed questions were marked wrong, and marked at all."""
        query = """SELECT total(NOT json_extract(result, '$.right')), count(*) FROM episodes
            WHERE asked_of = ? AND state = 'ended'
            AND json_extract(result, '$.right') IS NOT NULL AND NOT json_extract(result, '$.asked')
            AND json_extract(episode, '$.ending') IN ('won', 'lost')"""
        ((wrong, marked),) = self.database.read(query, (bank,))
        return int(wrong), marked

    def forget_bank(self, bank: str) -> None:
        """Its episodes and streams stay, and go on without memory. A new bank of that name inherits nothing."""
        unlinked = """setup = json_set(setup, '$.agent.memory', json('false'), '$.bank_deleted', json('true'))
            WHERE json_extract(setup, '$.bank') = ? AND json_extract(setup, '$.agent.memory')"""
        with self.database.transaction() as connection:
            connection.execute(f"UPDATE episodes SET {unlinked}", (bank,))
            connection.execute(f"UPDATE streams SET {unlinked}", (bank,))
            connection.execute("DELETE FROM recalls WHERE bank = ?", (bank,))
            connection.execute("UPDATE episodes SET asked_of = NULL WHERE asked_of = ?", (bank,))
            connection.execute("DELETE FROM findings WHERE key = ?", (f"knowledge/{bank}",))

    def latest(self, tab: str) -> int | None:
        """The episode that a browser tab was last playing."""
        query = "SELECT max(id) FROM tabs JOIN episodes ON id = tabs.episode WHERE name = ?"
        id: int | None = self.database.read(query, (tab,))[0][0]
        return id

    def set_latest(self, tab: str, id: int) -> None:
        self.database.write(_SET_LATEST, (tab, id))

    def requests(self, stream: int | None = None) -> list[Request]:
        """Oldest first: of one stream, or of everything. An imported episode cannot go on, so it asks for nothing."""
        return self._requests("(? IS NULL OR stream = ?)", stream, stream)

    def requests_beside(self, id: int) -> list[Request]:
        """Return the earlier requests of typed questions that share an episode's bank, product and `exact` filter."""
        shared = "asked_of, json_extract(setup, '$.tasks.where.product', '$.tasks.where.exact')"
        return self._requests(f"id < ? AND ({shared}) = (SELECT {shared} FROM episodes WHERE id = ?)", id, id)

    def waiting_with(self, id: int) -> list[Request]:
        """Return the other requests of the item that an episode's request is in, or was in until it was resolved."""
        return self._requests(f"id != ? AND {_ITEM} = (SELECT {_ITEM} FROM episodes WHERE id = ?)", id, id)

    def set_item(self, id: int, item: int) -> None:
        self.database.write(_KEEP, (f"inbox/{id}", json.dumps({"item": item})))

    def _requests(self, condition: str, *values: object) -> list[Request]:
        bank = "iif(json_extract(setup, '$.agent.memory') AND origin IS NULL, json_extract(setup, '$.bank'), NULL)"
        query = f"""SELECT id, steps, task, question, {bank}, asked_of IS NOT NULL, {_ITEM} FROM episodes
            WHERE state = 'waiting' AND json_extract(origin, '$.kind') IS NOT 'import' AND {condition} ORDER BY id"""
        return [Request(*row) for row in self.database.read(query, values)]

    def unfinished_games(self, limit: int) -> list[tuple[int, Result]]:
        """The latest games and forks whose last step was a request that has been resolved, so that they can go on."""
        query = """SELECT id, result FROM episodes
            WHERE state = 'open' AND (tab IS NOT NULL OR json_extract(origin, '$.kind') = 'branch')
            AND json_extract(episode, '$.steps[#-1].advice.question') != '' ORDER BY id DESC LIMIT ?"""
        return [(id, parse(Result, json.loads(result))) for id, result in self.database.read(query, (limit,))]

    def that_recalled(self, bank: str, entry: int) -> list[tuple[int, Result]]:
        """The episodes that retrieved an entry, newest first."""
        query = """SELECT id, result FROM recalls JOIN episodes ON id = recalls.episode
            WHERE bank = ? AND entry = ? ORDER BY id DESC"""
        return [(id, parse(Result, json.loads(result))) for id, result in self.database.read(query, (bank, entry))]

    def add_stream(self, setup: Setup) -> int:
        statement = "INSERT INTO streams (setup, ablation, created) VALUES (?, '{}', ?)"
        return self.database.write(statement, (json.dumps(asdict(setup)), time.time()))

    def streams(self) -> dict[int, Setup]:
        """Newest first."""
        rows = self.database.read("SELECT id, setup FROM streams ORDER BY id DESC")
        return {id: self.load(Setup, setup) for id, setup in rows}

    def begun(self, stream: int) -> int:
        return int(self.database.read("SELECT count(*) FROM episodes WHERE stream = ?", (stream,))[0][0])

    def first_open(self, stream: int) -> int | None:
        query = "SELECT min(id) FROM episodes WHERE stream = ? AND state = 'open'"
        id: int | None = self.database.read(query, (stream,))[0][0]
        return id

    def points(self, stream: int) -> list[Point]:
        query = "SELECT id, state, result, never_ask FROM episodes WHERE stream = ? ORDER BY id"
        return [_point(*row) for row in self.database.read(query, (stream,))]

    def set_never_ask(self, id: int, right: bool | None) -> None:
        self.database.write("UPDATE episodes SET never_ask = ? WHERE id = ?", (right, id))

    def ablation(self, stream: int) -> dict[str, Summary]:
        ((text,),) = self.database.read("SELECT ablation FROM streams WHERE id = ?", (stream,))
        return parse(dict[str, Summary], json.loads(text))

    def set_ablation(self, stream: int, summaries: dict[str, Summary]) -> None:
        text = json.dumps({name: asdict(summary) for name, summary in summaries.items()})
        self.database.write("UPDATE streams SET ablation = ? WHERE id = ?", (text, stream))


@functools.lru_cache(maxsize=20_000)
def _point(id: int, state: State, result: str, never_ask: int | None) -> Point:
    """Cached, since a stream's page asks for all of its questions at each refresh."""
    return Point(id, state, parse(Result, json.loads(result)), None if never_ask is None else bool(never_ask))


def _insert(connection: sqlite3.Connection, setup: Setup, episode: Episode, **values: object) -> int:
    values |= {"task": episode.task.id, "created": time.time(), "setup": json.dumps(asdict(setup)), **_columns(episode)}
    statement = f"INSERT INTO episodes ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
    return connection.execute(statement, list(values.values())).lastrowid or 0


def _columns(episode: Episode) -> dict[str, object]:
    advice = episode.steps[-1].advice if episode.steps else None
    question = advice.question if advice and advice.answer is None else ""
    return {
        "state": "ended" if episode.ending else "waiting" if question else "open",
        "steps": len(episode.steps),
        "question": question,
        "result": json.dumps(asdict(Result.of(episode))),
        "episode": json.dumps(asdict(episode)),
    }

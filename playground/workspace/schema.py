"""The tables of episodes.sqlite, and how an older file is brought up to date."""

import json
import sqlite3
from typing import Any

Record = dict[str, Any]
_AGENT_NAMES = {"player": "policy", "advisers": "advice", "expert_cost": "advice_cost"}
_AGENT_FIELDS = (
    *("style", "player", "model", "adapter", "quantization", "endpoint", "mode", "temperature", "max_steps"),
    *("max_tokens", "max_context", "memory", "reflection", "advice_limit", "ask_below", "advisers", "person_cost"),
    *("expert_cost", "endpoint_cost", "adviser_url", "adviser_model", "adviser_max_tokens"),
)


def _with_specs(connection: sqlite3.Connection) -> None:
    """Format 4 describes tasks and agents by TaskSpec and AgentSpec. Before, each record had fields of its own."""
    for table, key, column, convert in (
        ("episodes", "id", "setup", _setup),
        ("streams", "id", "setup", _setup),
        ("findings", "key", "value", _finding),
    ):
        for row, text in connection.execute(f"SELECT {key}, {column} FROM {table}").fetchall():
            converted = json.dumps(convert(json.loads(text)))
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE {key} = ?", (converted, row))


def _setup(old: Record) -> Record:
    world, data, where, task = old["world"], old["data"], {}, None
    if old["task"]:
        where, task = old["where"], old["task"]
    elif old["stream"]:
        where = {"length" if world == "support" else "first": str(old["length"])}
        where |= {"tools": "on" if old["tools"] else "off"} | ({"products": old["products"]} if old["products"] else {})
        task = old["game"]
    elif world == "alfworld":
        task = old["game"]
    elif world in ("household", "shop"):
        data, where = "", {key: str(old[key]) for key in ("size", "room", "kind", "home") if world == "household"}
    return {
        "tasks": {"world": world, "data": data or None, "where": where},
        "agent": _agent(old),
        "task": task,
        "number": old["number"],
        "seed": int(old["seed"]) if old["seed"] else None,
        "bank": old["bank"],
        "stream": {"name": old["stream"], "may_wait": old["may_wait"], "never_ask": old["never_ask"]},
    }


def _agent(old: Record) -> Record:
    fields = {_AGENT_NAMES.get(name, name): old[name] for name in _AGENT_FIELDS if name in old}
    return {name: value for name, value in fields.items() if value != "" and (name, value) != ("quantization", "auto")}


def _contender(old: Record, max_steps: int) -> Record:
    player = "policy" if old["player"] in ("expert", "noisy-expert", "random") else "adapter"
    rest = _agent({name: value for name, value in old.items() if name != "player"})
    return rest | {player: old["player"], "max_steps": max_steps, "advice": "expert", "memory": True}


def _finding(old: Record) -> Record:
    new = dict(old)
    if plan := new.pop("plan", None):
        where = dict(item.split("=", 1) for item in plan["where"].split())
        new |= {"tasks": {"world": plan["world"], "where": where, "split": new.pop("split")}, "limit": plan["tasks"]}
        new["agents"] = [_contender(plan[side], plan["max_steps"]) for side in ("first", "second")]
    if who := new.pop("who", None):
        new["player"] = who["script"] or who["spec"]
    if "exceptions" in new:
        new["exceptions"] = {step: _finding(each) for step, each in new["exceptions"].items()}
    return new


MIGRATIONS = (
    """CREATE TABLE episodes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, tab TEXT, stream INTEGER, state TEXT NOT NULL, steps INTEGER NOT NULL,
        task TEXT NOT NULL, question TEXT NOT NULL, result TEXT NOT NULL, never_ask INTEGER, created REAL NOT NULL,
        setup TEXT NOT NULL, episode TEXT NOT NULL
    );
    CREATE INDEX episodes_by_tab ON episodes (tab);
    CREATE INDEX episodes_by_stream ON episodes (stream, state);
    CREATE INDEX episodes_by_state ON episodes (state);
    CREATE TABLE recalls (bank TEXT NOT NULL, entry INTEGER NOT NULL, episode INTEGER NOT NULL);
    CREATE INDEX recalls_by_entry ON recalls (bank, entry);
    CREATE TABLE streams (
        id INTEGER PRIMARY KEY AUTOINCREMENT, setup TEXT NOT NULL, ablation TEXT NOT NULL, created REAL NOT NULL
    );""",
    """ALTER TABLE episodes ADD COLUMN origin TEXT;
    CREATE INDEX episodes_by_parent ON episodes (json_extract(origin, '$.parent'));
    CREATE TABLE findings (key TEXT PRIMARY KEY, value TEXT NOT NULL);""",
    """CREATE TABLE tabs (name TEXT PRIMARY KEY, episode INTEGER NOT NULL);
    INSERT INTO tabs SELECT tab, max(id) FROM episodes WHERE tab IS NOT NULL GROUP BY tab""",
    _with_specs,
    """ALTER TABLE episodes ADD COLUMN asked_of TEXT;
    CREATE INDEX episodes_by_bank ON episodes (asked_of)""",
    "",  # Format 6 only adds fields to an episode's JSON.
)

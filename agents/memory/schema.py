"""The tables of a memory bank, and how an older bank is brought up to date."""

import sqlite3

from agents.words import gist, is_non_answer
from agents.worlds import key_after_edit

_FIRST = """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, scope TEXT NOT NULL, text TEXT NOT NULL,
        key TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL, adviser TEXT NOT NULL, state TEXT NOT NULL,
        created REAL NOT NULL, gist TEXT NOT NULL
    );
    CREATE INDEX entries_by_key ON entries (scope, key);
    CREATE INDEX entries_by_gist ON entries (scope, gist);
    CREATE TABLE sources (entry INTEGER NOT NULL, task TEXT NOT NULL, advice INTEGER);
    CREATE INDEX sources_by_entry ON sources (entry);
    CREATE INDEX sources_by_advice ON sources (advice);
    CREATE TABLE changes (number INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, entry INTEGER NOT NULL);
    CREATE INDEX changes_by_scope ON changes (scope, number);
    CREATE TABLE identity AS SELECT lower(hex(randomblob(16))) AS id"""


def _second(connection: sqlite3.Connection) -> None:
    """Adds `updated`, gives a lesson the adviser and the time of its latest source, and recomputes each gist.

    The first format also left a household lesson under its old key when it was edited to be about another thing,
    and let "I don't know" replace an answer. Both are put right.
    """
    connection.create_function("gist", 1, gist)
    connection.create_function("key_after_edit", 2, key_after_edit)
    connection.create_function("is_non_answer", 1, is_non_answer)
    stale = "kind = 'lesson' AND key_after_edit(key, text) != key"
    shrugs = """SELECT * FROM entries WHERE kind = 'advice' AND state = 'on' AND adviser != 'expert'
        AND is_non_answer(answer) AND instr(text, trim(answer))"""
    for statement in (
        "ALTER TABLE entries ADD COLUMN updated REAL NOT NULL DEFAULT 0",
        "UPDATE entries SET updated = created, gist = gist(iif(kind = 'lesson', text, key))",
        """UPDATE entries SET (adviser, updated) = (
            SELECT given.adviser, max(given.created) FROM sources JOIN entries AS given ON given.id = sources.advice
            WHERE sources.entry = entries.id
        ) WHERE id IN (SELECT entry FROM sources WHERE advice IN (SELECT id FROM entries))""",
        f"INSERT INTO changes (scope, entry) SELECT scope, id FROM entries WHERE {stale}",
        f"UPDATE entries SET key = key_after_edit(key, text) WHERE {stale}",
        f"""CREATE TEMP TABLE displaced AS SELECT max(old.id) AS id FROM ({shrugs}) AS shrug JOIN entries AS old
            ON (old.scope, old.key, old.kind, old.state) = (shrug.scope, shrug.key, 'advice', 'replaced')
            WHERE NOT is_non_answer(old.answer) GROUP BY shrug.id""",
        f"INSERT INTO changes (scope, entry) SELECT scope, id FROM entries WHERE id IN (SELECT id FROM ({shrugs}))",
        "INSERT INTO changes (scope, entry) SELECT scope, id FROM entries WHERE id IN displaced",
        f"UPDATE entries SET state = 'off' WHERE id IN (SELECT id FROM ({shrugs}))",
        "UPDATE entries SET state = 'on' WHERE id IN displaced",
    ):
        connection.execute(statement)


MIGRATIONS = (_FIRST, _second)

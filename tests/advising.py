"""Plays and advises in a workspace until it is killed, printing each thing once the app would have shown it."""

import itertools
import json
import sys
from pathlib import Path

from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from tests.helpers import WordEmbedder, app_setup, hiding_place

workspace = Workspace(Path(sys.argv[1]), WordEmbedder())
sessions = Sessions(workspace, Models(lambda: False))
for number in itertools.count():
    session = sessions.start(
        app_setup(
            policy="expert",
            where={"size": "small", "room": "kitchen", "kind": "place", "home": str(number % 3)},
            number=int(sys.argv[2]) * 100 + number,
        )
    )
    executor = session.executor
    while not executor.episode.ending:
        if executor.unanswered:
            session.answer(f"Try {sys.argv[2]}-{number}: it is at {hiding_place(executor.world)}.")
        elif not executor.episode.steps:
            session.volunteer(f"Tip {sys.argv[2]}-{number}: it is at {hiding_place(executor.world)}.")
        else:
            session.advance()
        advice = [[each.answer, each.lesson] for each in executor.episode.advice if each.answer]
        print(json.dumps([session.id, len(executor.episode.steps), advice]), flush=True)

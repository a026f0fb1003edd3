"""Turns episodes that a person played or corrected into data for a warm start."""

import contextlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from agents.errors import UserError
from agents.training.own_play import own_play
from agents.training.run import Run
from agents.training.settings import Settings
from playground.workspace import Workspace


def run_on_episodes(workspace: Workspace, settings: Settings, ids: Sequence[int]) -> Run:
    if not ids:
        raise UserError("Choose at least one episode in which you made a move. Act in Play to make one.")
    lines = []
    for id in dict.fromkeys(ids):
        stored = workspace.episodes.get(id)
        shown = own_play(stored.setup.open_world(), stored.episode, settings.agent)
        if not any(shown.labels):
            raise UserError(f"In episode {id} you made no move that worked, so it has nothing to teach.")
        lines.append(json.dumps(asdict(shown)) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / "shown.jsonl").write_text("".join(lines), encoding="utf-8")
        return workspace.jobs.create(replace(settings, demonstrations=str(file)))


def played_episodes(workspace: Workspace) -> dict[int, str]:
    """Those of the Play tab that have something to teach, newest first, each in a line."""
    found = {}
    for stored in workspace.episodes.with_a_persons_move():
        episode = stored.episode
        with contextlib.suppress(UserError):  # Its files may have gone.
            if taught := sum(map(bool, own_play(stored.setup.open_world(), episode, episode.settings).labels)):
                moves = f"{taught} of {len(episode.moves)} moves"
                found[stored.id] = f"{episode.task.goal[:60]} ({moves}, {episode.ending or 'not finished'})"
    return found

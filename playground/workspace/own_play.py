"""Turns episodes that a person played or corrected into data for a warm start."""

import contextlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from agents.errors import UserError
from agents.microscope import read_transcripts
from agents.microscope.transcripts.draft import IMPORTED
from agents.training.demonstrations import Demonstration
from agents.training.own_play import is_a_good_reply, own_play
from agents.training.run import Run
from agents.training.settings import Settings
from agents.worlds import WORLDS
from agents.worlds.plugins.loading import is_agent
from agents.worlds.protocol import World
from playground.workspace import Workspace
from playground.workspace.episodes import Stored
from playground.workspace.transcripts import from_transcript


def run_on_episodes(workspace: Workspace, settings: Settings, ids: Sequence[int]) -> Run:
    if not ids:
        raise UserError("Choose at least one episode in which you made a move. Act in Play to make one.")
    taught = []
    for id in dict.fromkeys(ids):
        stored = workspace.episodes.get(id)
        if stored.setup.world == IMPORTED:
            shown = from_transcript(stored.episode, settings.agent, _first_game(workspace, settings))
        else:
            shown = own_play(stored.setup.open_world(), stored.episode, settings.agent)
        if not any(shown.labels):
            raise UserError(f"In episode {id} you made no move that worked, so it has nothing to teach.")
        taught.append(shown)
    return _run_on(workspace, settings, taught)


def run_on_transcripts(workspace: Workspace, settings: Settings, file: Path) -> Run:
    """Make a run that imitates the transcripts in a file, except those that were lost."""
    kept = [episode for episode in read_transcripts(file) if episode.ending in (None, "won", "ungraded")]
    like = _first_game(workspace, settings)
    shown = [from_transcript(episode, settings.agent, like) for episode in kept]
    taught = [each for each in shown if any(each.labels)]
    if not taught:
        raise UserError(f"{file} has nothing to teach: each of its episodes was lost, or has no move that worked.")
    return _run_on(workspace, settings, taught)


def _run_on(workspace: Workspace, settings: Settings, taught: Sequence[Demonstration]) -> Run:
    if not _has_expert(_first_game(workspace, settings)):
        settings = replace(settings, tasks=0)
    with tempfile.TemporaryDirectory() as scratch:
        lines = "".join(json.dumps(asdict(shown)) + "\n" for shown in taught)
        (file := Path(scratch) / "shown.jsonl").write_text(lines, encoding="utf-8")
        return workspace.jobs.create(replace(settings, demonstrations=str(file)))


def _first_game(workspace: Workspace, settings: Settings) -> World:
    """Return a game of the world that the run will be trained in."""
    tasks = workspace.datasets.with_data(settings.task_spec())
    source = tasks.source()
    return source.open(tasks.pick(source, 1)[0])


def _has_expert(world: World) -> bool:
    try:
        world.teaching.expert().options(world.admissible())
    except UserError:
        return False
    return True


def played_episodes(workspace: Workspace) -> dict[int, str]:
    """Return a line on each episode of Play that has something to teach, newest first."""
    found = {}
    for stored in workspace.episodes.with_a_persons_move():
        episode = stored.episode
        with contextlib.suppress(UserError):  # Its files may have gone.
            if taught := _moves_to_teach(stored):
                moves = f"{taught} of {len(episode.moves)} moves"
                found[stored.id] = f"{episode.task.goal[:60]} ({moves}, {episode.ending or 'not finished'})"
    return found


def _moves_to_teach(stored: Stored) -> int:
    episode, world = stored.episode, stored.setup.open_world()
    if stored.setup.world not in WORLDS and is_agent(stored.setup.world):  # It is not run again just to be listed.
        return sum(is_a_good_reply(world, step, "person") for step in episode.steps)
    return sum(map(bool, own_play(world, episode, episode.settings).labels))

"""Brings a new game to where a stored episode stands, and refuses one that goes differently."""

from agents.episode import Episode, Step
from agents.errors import UserError
from agents.models.system_message import as_plain_text
from agents.worlds.protocol import World, play_again


class ReplayDiffers(UserError):
    """A new game of an episode's task does not go as the episode did."""


def replay(world: World, episode: Episode) -> None:
    """Play an episode's moves in `world`, which is a new game of its task."""
    if not _opens_alike(world, episode):
        raise _changed(episode)
    world.prepare(episode.settings, episode.recalled)
    for move in episode.moves:
        if not move.failure:
            check_replayed(world, episode, move, play_again(world, move))


def check_replayed(world: World, episode: Episode, move: Step, observation: str) -> None:
    """Refuse a game that has answered one of the episode's moves with another observation."""
    if observation != move.observation and not world.wording.may_change:
        raise _changed(episode)


def _opens_alike(world: World, episode: Episode) -> bool:
    wording = world.wording
    if wording.may_change:
        return world.task.goal == episode.task.goal
    # They are compared as one text, since an episode of format 2 has its system message in its first observation.
    played = as_plain_text(episode.system_message) + episode.observation
    return as_plain_text(wording.system_message) + world.opening == played


def _changed(episode: Episode) -> ReplayDiffers:
    message = f"The task {episode.task.id} has changed since this episode was played"
    if episode.notebook:
        return ReplayDiffers(f"{message}, or its tools answer differently each time, as with a clock or a uuid.")
    return ReplayDiffers(f"{message}.")

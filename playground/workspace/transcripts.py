"""Demonstrations from transcripts that were made elsewhere, and so have no world behind them."""

from dataclasses import replace

from agents.episode import AgentSettings, Episode
from agents.microscope.transcripts import PATTERNS
from agents.training.demonstrations import Demonstration
from agents.training.own_play import own_play
from agents.worlds.protocol import Outcome, World


class _Recording(World):
    """Answers each action as the transcript says."""

    patterns = PATTERNS

    def __init__(self, episode: Episode) -> None:
        self.task, self.opening, self._left = episode.task, episode.observation, episode.moves
        self.action_format = "block" if any("\n" in move.action for move in episode.moves) else "line"

    def step(self, action: str) -> Outcome:
        move, *self._left = self._left
        return Outcome(move.observation, move.reward, feedback=move.feedback)


def from_transcript(episode: Episode, form: AgentSettings) -> Demonstration:
    """Every move is taught, except those that the world refused."""
    moves = [replace(move, actor="person", sample=None, thought=None) for move in episode.moves]
    settings = AgentSettings(mode="write", max_steps=len(moves) + 1)
    plain = Episode(episode.task, episode.observation, (), settings, steps=moves)
    return own_play(_Recording(plain), plain, form)

"""Proposes EFCA patterns for a world that has none, from episodes that were played in it.

Every phrase of up to three words in the feedback is a candidate. It is proposed as failure if the steps that it
answers change nothing. It is proposed as progress if it comes in more of the wins than of the losses, and is among the
first words of its lines: later words are mostly the names of things, which go with easy tasks.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from agents.credit.efca import Patterns, feedback_text, move_feedback
from agents.episode import Episode
from agents.evaluation.intervals import wilson

_LONGEST_PHRASE = 3
_WORDS_READ = 40
_FIRST_WORDS = 3
_LEAST_Z = 3.0
"""A phrase must go with wins by this many standard errors. It is above the usual 2, since many phrases are tried."""
_Place = tuple[int, int]
"""The number of an episode, and that of a move in it."""


@dataclass(frozen=True)
class Proposal:
    pattern: str
    credit: int
    """+1 for progress, or -1 for failure."""
    example: str
    """A line of feedback that it matches."""
    evidence: str


@dataclass
class _Moves:
    """What is known of the moves that no pattern matches yet."""

    lines: dict[_Place, str] = field(default_factory=dict)
    had_effect: dict[_Place, bool] = field(default_factory=dict)
    """For the moves of which that can be told."""
    by_phrase: dict[str, set[_Place]] = field(default_factory=lambda: defaultdict(set))
    positions: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """For each phrase, how many words came before it each time."""


def propose_patterns(
    episodes: Sequence[Episode], known: Patterns | None = None, states: Sequence[Sequence[Hashable]] = ()
) -> list[Proposal]:
    """Return patterns for the feedback that `known` does not match, those for failure first.

    Args:
        episodes: Finished episodes of one world. Progress can be found only if some were won and some were lost.
        known: The patterns that the world has already.
        states: For each episode, the world's state keys at the start and after each move. Without them, a move is
            known to have had no effect only if it was not among the valid commands.
    """
    moves = _read_moves(episodes, known or Patterns(), states)
    ranked = []
    for pattern, places in moves.by_phrase.items():
        position = median(moves.positions[pattern])
        credit, (strength, evidence) = -1, _as_failure(places, moves)
        if not strength and position < _FIRST_WORDS:
            credit, (strength, evidence) = 1, _as_progress(places, episodes)
        if strength:
            proposal = Proposal(pattern, credit, moves.lines[min(places)], evidence)
            ranked.append(((credit, -strength, position, -len(pattern)), proposal))

    proposals = []
    explained: set[_Place] = set()
    for _, proposal in sorted(ranked, key=lambda item: item[0]):
        places = moves.by_phrase[proposal.pattern]
        if len(places & explained) < len(places) / 4:  # Otherwise it is mostly other words of the same lines.
            proposals.append(proposal)
            explained |= places
    return proposals


def _read_moves(episodes: Sequence[Episode], known: Patterns, states: Sequence[Sequence[Hashable]]) -> _Moves:
    moves = _Moves()
    for number, episode in enumerate(episodes):
        keys = states[number] if states else ()
        valid = episode.admissible
        for index, move in enumerate(episode.moves):
            place = number, index
            if keys and keys[index] is not None:
                moves.had_effect[place] = keys[index] != keys[index + 1] or bool(move.reward)
            elif valid:
                moves.had_effect[place] = move.is_among(valid)
            valid = move.admissible
            credit, match = move_feedback(move, known, episode.notebook)
            if match is None and credit >= 0:
                moves.lines[place] = feedback_text(move, episode.notebook)
                for phrase, position in _phrases(moves.lines[place]):
                    moves.positions[phrase].append(position)
                    moves.by_phrase[phrase].add(place)
    return moves


def _phrases(line: str) -> Iterator[tuple[str, int]]:
    """Yield a regular expression for each short run of words, with its position. Numbers and punctuation end a run."""
    opening = " ".join(line.lower().split(" ")[:_WORDS_READ])
    words_before = 0
    for run in re.findall(r"\b[^\W\d]+(?:[ '][^\W\d]+)*\b", opening):
        words = run.split(" ")
        for length in range(1, _LONGEST_PHRASE + 1):
            for start in range(len(words) - length + 1):
                yield rf"\b{' '.join(words[start : start + length])}\b", words_before + start
        words_before += len(words)


def _as_failure(places: set[_Place], moves: _Moves) -> tuple[float, str]:
    """Return how many moves without effect a phrase marks, with the evidence in words. 0 is no mark of failure."""
    effects = [moves.had_effect[place] for place in places if place in moves.had_effect]
    idle = effects.count(False)
    if idle < 0.95 * len(effects) or wilson(idle, len(effects))[0] <= 0.5:
        return 0.0, ""
    return idle, f"{idle} of the {len(effects)} steps that it answered changed nothing"


def _as_progress(places: set[_Place], episodes: Sequence[Episode]) -> tuple[float, str]:
    """Return the z statistic with which a phrase goes with wins, and the evidence in words. 0 is too little."""
    wins = sum(episode.success for episode in episodes)
    losses = len(episodes) - wins
    having = {number for number, _ in places}
    if not (wins and losses) or len(having) == len(episodes):
        return 0.0, ""
    in_wins = sum(episodes[number].success for number in having)
    in_losses = len(having) - in_wins
    share = len(having) / len(episodes)
    z = (in_wins / wins - in_losses / losses) / math.sqrt(share * (1 - share) * (1 / wins + 1 / losses))
    if z < _LEAST_Z:
        return 0.0, ""
    return z, f"It came in {in_wins} of {wins} wins, and in {in_losses} of {losses} losses"

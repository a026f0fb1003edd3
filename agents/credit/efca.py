"""EFCA (Huo et al. 2026): a weight for each step, from the world's feedback text alone.

K = 5 and eta = 0.3 follow a second-hand account of the paper. The other defaults are this project's, as are two
rules: the window includes the step itself and acts once it is full, and a negative match beats a positive one.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

from agents.episode import CALLS_FAILED, CALLS_WORKED, Episode, Step
from agents.errors import UserError, require
from agents.files import read_options
from agents.validation import parse

MAX_SECONDS = 1.0
MAX_REPEATS = 100_000
"""The most repeats that a pattern may demand. Compiling writes each one out, and has no time-out."""


@dataclass(frozen=True)
class Patterns:
    """Regular expressions that mark a world's feedback as progress or as failure. Case is ignored."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for given in (self.positive, self.negative):
            require(not isinstance(given, str), f"Patterns takes lists, as in [{given!r}], not one text.")
        for pattern in (*self.positive, *self.negative):
            _check_pattern(pattern)


def _check_pattern(pattern: str) -> None:
    require("\b" not in pattern, f"The pattern {pattern!r} has a backspace. In TOML, use single quotes for \\b.")
    counts = regex.findall(r"\{\s*([0-9]+)", pattern)
    repeats = math.prod(max(1, float(count)) for count in counts)
    require(repeats <= MAX_REPEATS, f"The counts in the pattern {pattern!r} multiply to over {MAX_REPEATS:,}.")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise UserError(f"The pattern {pattern!r} is not a regular expression: {error}.") from error


def read_patterns(file: Path) -> Patterns:
    """Read patterns from a TOML file that has the lists `positive` and `negative`."""
    record = read_options(file)
    try:
        require(bool(record), "it has neither `positive` nor `negative`.")
        return parse(Patterns, record)
    except UserError as error:
        raise UserError(f"{file} is not a file of EFCA patterns: {error}") from error


@dataclass(frozen=True, kw_only=True)
class Efca:
    """EFCA's constants. A step's weight is 1 + strength * (alpha * feedback + beta * history), clipped."""

    alpha: float = 1.0
    beta: float = 1.0
    strength: float = 0.5
    """The paper's lambda. 0 switches EFCA off."""
    eta: float = 0.3
    """The history credit is -eta when no step in the window had positive feedback."""
    window: int = 5
    """The paper's K: how many of the latest steps the history credit looks at."""
    failures: int | None = None
    """Failures in a row that give a history credit of -1; None means `window`."""
    min_weight: float = 0.1
    max_weight: float = 2.0
    gamma: float = 1.0
    novel_only: bool = False
    """Give +1 only the first time that a line of feedback occurs in an episode."""

    def __post_init__(self) -> None:
        require(min(self.alpha, self.beta, self.strength, self.eta) >= 0, "EFCA's constants cannot be negative.")
        require(self.window >= 1, "EFCA's window must be at least 1.")
        require(self.failures is None or self.failures >= 1, "EFCA's failures must be at least 1.")
        require(0 <= self.min_weight <= self.max_weight, "EFCA needs 0 <= min_weight <= max_weight.")
        require(0 < self.gamma <= 1, "gamma must be above 0 and at most 1.")


@dataclass(frozen=True)
class Match:
    """The pattern that matched a step's feedback, and the characters it matched."""

    pattern: str
    start: int
    end: int


@dataclass(frozen=True)
class Credit:
    """What EFCA gives one move."""

    feedback: int
    history: float
    score: float
    weight: float
    match: Match | None
    window: tuple[int, ...]
    """The feedback credits in the history window. The last is this move's."""


@functools.lru_cache(maxsize=512)
def _compiled(pattern: str) -> Any:
    return regex.compile(pattern, regex.IGNORECASE)


def feedback_credit(text: str, patterns: Patterns) -> tuple[int, Match | None]:
    """Return -1 if a negative pattern matches the text, else +1 if a positive one does, else 0; and the match."""
    for credit, candidates in ((-1, patterns.negative), (1, patterns.positive)):
        for pattern in candidates:
            try:
                found = _compiled(pattern).search(text, timeout=MAX_SECONDS)
            except TimeoutError as error:
                raise UserError(f"The pattern {pattern!r} took over {MAX_SECONDS:g} s on one line.") from error
            if found:
                return credit, Match(pattern, *found.span())
    return 0, None


def feedback_text(move: Step, has_tools: bool) -> str:
    """Return the text that patterns read. In a world with tools, it is the output that the agent saw."""
    return move.observation if has_tools else move.feedback or move.observation


def move_feedback(move: Step, patterns: Patterns, has_tools: bool) -> tuple[int, Match | None]:
    """Return a move's feedback credit, and the match behind it.

    In a world with tools, a call that failed is -1 whatever the patterns find, and calls that worked are +1 if they
    find nothing.
    """
    calls = (move.feedback or "") if has_tools else ""
    if calls.startswith(CALLS_FAILED):
        return -1, None
    credit, match = feedback_credit(feedback_text(move, has_tools), patterns)
    if match is None and calls.startswith(CALLS_WORKED):
        return 1, None
    return credit, match


def history_credit(feedbacks: Sequence[int], efca: Efca) -> float:
    """Return the latest move's history credit, given the feedback credits of all the moves up to it.

    It is -1 after a run of failures, -eta after a full window with no progress, and otherwise 0.
    """
    failures = efca.failures or efca.window
    if len(feedbacks) >= failures and max(feedbacks[-failures:]) < 0:
        return -1.0
    if len(feedbacks) >= efca.window and max(feedbacks[-efca.window :]) <= 0:
        return -efca.eta
    return 0.0


def step_credits(moves: Sequence[Step], patterns: Patterns, efca: Efca, has_tools: bool = False) -> list[Credit]:
    """Return a Credit for each move. No credit depends on a later move, so they can be shown during play.

    With the default constants, moves whose feedback credits are +1, 0 and -1 get the weights 1.5, 1 and 0.5.

    Args:
        moves: The steps that reached the world, in order.
        patterns: What marks the world's feedback as progress or as failure.
        efca: The constants.
        has_tools: Whether the moves are code or tool calls. See `move_feedback`.
    """
    credits = []
    feedbacks = []
    seen_texts = set()
    for move in moves:
        feedback, match = move_feedback(move, patterns, has_tools)
        text = move.feedback or move.observation
        if efca.novel_only and feedback > 0 and text in seen_texts:
            feedback = 0
        seen_texts.add(text)
        feedbacks.append(feedback)
        history = history_credit(feedbacks, efca)
        score = efca.alpha * feedback + efca.beta * history
        weight = min(max(1 + efca.strength * score, efca.min_weight), efca.max_weight)
        credits.append(Credit(feedback, history, score, weight, match, tuple(feedbacks[-efca.window :])))
    return credits


def discounted_returns(rewards: Sequence[float], gamma: float) -> list[float]:
    """Return G_t = sum over k >= t of gamma^(k-t) r_k, for each t."""
    backwards = []
    total = 0.0
    for reward in reversed(rewards):
        total = reward + gamma * total
        backwards.append(total)
    return backwards[::-1]


def reweight(value: float, weight: float) -> float:
    """Return weight * G for the return G in `value`, as in the paper.

    A negative G is multiplied by 2 - weight instead, so that a higher weight is always better. With weights of 1.5 and
    0.5, a return of 1 becomes 1.5 and 0.5, and a return of -1 becomes -0.5 and -1.5.
    """
    if value >= 0:
        return value * weight
    return value * max(0.0, 2 - weight)


@dataclass(frozen=True)
class Overlay:
    """EFCA's results for one episode. Each list has an item for each of the episode's `moves`."""

    credits: list[Credit]
    returns: list[float]
    """The discounted returns, before weighting."""

    @property
    def reweighted(self) -> list[float]:
        """The discounted returns, each weighted by its move's credit."""
        return [reweight(plain, credit.weight) for credit, plain in zip(self.credits, self.returns, strict=True)]


def overlay(episode: Episode, patterns: Patterns, efca: Efca) -> Overlay:
    """Return EFCA's credit and the discounted return for each of an episode's moves."""
    moves = episode.moves
    return Overlay(
        step_credits(moves, patterns, efca, episode.notebook),
        discounted_returns([move.reward for move in moves], efca.gamma),
    )

"""Turns EFCA's signals into rewards of their own, so that they count in a lost episode too. This is not in its paper.

Added up as they are, those signals pay for fiddling: each time that a thing is picked up or put down earns +1. Here
each kind of progress earns once in an episode, and nothing if it is undone.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from agents.credit.efca import Credit
from agents.credit.rollout import Rollout, with_ending
from agents.episode import Episode, Step


@dataclass(frozen=True)
class Signal:
    """What one move earns by its feedback."""

    progress: str | None
    """The kind of progress that it was the first to make, if any: a pattern, or else the name of a tool."""
    setback: float
    """Its history credit, less 1 if it failed or undid earlier progress."""

    def reward(self, for_progress: float, for_setback: float) -> float:
        return (for_progress if self.progress else 0.0) + for_setback * self.setback


@dataclass(frozen=True)
class StagedStep:
    """One step of a rollout, placed by its feedback alone."""

    signal: Signal
    stage: frozenset[str]
    """The kinds of progress that were made before it."""
    state: Hashable
    """What stands in for a state key, before the step."""
    next_state: Hashable


def staged_steps(rollout: Rollout) -> list[StagedStep]:
    """Return a StagedStep for each of a rollout's steps. A request for advice earns nothing and changes no state."""
    episode = rollout.episode
    of_moves = signals(episode, rollout.efca.credits)
    stages: list[frozenset[str]] = [frozenset()]
    for signal in of_moves:
        stages.append(stages[-1] | {signal.progress} if signal.progress else stages[-1])
    states = _states_without_keys(rollout, stages)

    staged = []
    move = 0
    for step in rollout.steps:
        signal = of_moves[move] if step.credit else Signal(None, 0.0)
        next_move = move + 1 if step.reaches_world else move
        staged.append(StagedStep(signal, stages[move], states[move], states[next_move]))
        move = next_move
    return staged


def _states_without_keys(rollout: Rollout, stages: Sequence[frozenset[str]]) -> list[Hashable]:
    """Return what stands in for the state, at the start and after each move.

    That is the stage with the valid commands, or with the observation in a world that lists none. A move that changes
    neither may still be needed, as is picking a size in a shop. So it leads to a state of its own, unless it failed.
    """
    episode = rollout.episode
    before = (stages[0], frozenset(episode.admissible) or episode.observation)
    states: list[Hashable] = [before]
    for move, credit, stage in zip(episode.moves, rollout.efca.credits, stages[1:], strict=True):
        after = (stage, frozenset(move.admissible) or move.observation)
        if after != before:
            states.append(after)
        elif credit.feedback < 0:
            states.append(states[-1])
        else:
            states.append((after, len(states), move.action))
        before = after
    return with_ending(episode, states)


def signals(episode: Episode, credits: Sequence[Credit]) -> list[Signal]:
    """Return a Signal for each of an episode's moves, given EFCA's credit for them.

    A move has undone the latest progress if it leaves the same valid commands as there were before that. So taking a
    mug, and putting it back, gives no progress and one setback.
    """
    moves = episode.moves
    valid_before = [episode.admissible, *(move.admissible for move in moves)]
    standing: list[int] = []  # The moves with positive feedback that have not been undone.
    undoing: set[int] = set()
    for index, (move, credit) in enumerate(zip(moves, credits, strict=True)):
        if credit.feedback <= 0:
            continue
        commands_before = set(valid_before[standing[-1]]) if standing else set()
        had_changed = bool(standing) and commands_before != set(moves[standing[-1]].admissible)
        if had_changed and commands_before == set(move.admissible) and not move.reward:
            standing.pop()
            undoing.add(index)
        else:
            standing.append(index)

    first_of_kind: dict[str, int] = {}
    for index in standing:
        first_of_kind.setdefault(_kind(moves[index], credits[index]), index)
    progress = {index: kind for kind, index in first_of_kind.items()}
    found = []
    for index, credit in enumerate(credits):
        failed = credit.feedback < 0 or index in undoing
        found.append(Signal(progress.get(index), credit.history - failed))
    return found


def _kind(move: Step, credit: Credit) -> str:
    if credit.match:
        return credit.match.pattern
    return (move.feedback or "").partition("(")[0]  # A tool's feedback is as in "Worked: add(1, 2)".

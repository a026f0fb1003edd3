"""Two agents on the same tasks and seeds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from agents.credit.efca import Patterns, move_feedback
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.intervals import Estimate, mean_difference, paired_shares
from agents.evaluation.scores import Summary, summarise
from agents.microscope.reruns import Progress, part_of, silent
from agents.worlds.protocol import TaskSource


@dataclass(frozen=True)
class Side:
    summary: Summary
    invalid: float
    """Moves in an episode whose feedback matches a negative pattern."""
    repeats: float
    """Moves in an episode that it had made twice before with the same result: the mark of a loop."""


@dataclass(frozen=True)
class Comparison:
    first: Side
    second: Side
    success: Estimate
    """The second's less the first's, task by task."""
    total_score: Estimate
    differing: list[tuple[Episode, ...]]
    """Both episodes of each task on which their total scores differ, the largest difference first."""


def compare(
    source: TaskSource, task_ids: Sequence[str], first: Agent, second: Agent, *, progress: Progress = silent
) -> Comparison:
    require(len(task_ids) >= 2, "A comparison needs at least 2 tasks.")
    (one, ones), (two, twos) = (
        _play(source, task_ids, agent, part_of(progress, (1, 1), index)) for index, agent in enumerate((first, second))
    )
    pairs = [(a, b) for a, b in zip(ones, twos, strict=True) if "ungraded" not in (a.ending, b.ending)]
    require(len(pairs) >= 2, "These questions have no gold answers, so there is nothing to compare.")
    differing: list[tuple[Episode, ...]] = [(a, b) for a, b in pairs if abs(a.total_score - b.total_score) > 1e-9]
    return Comparison(
        one,
        two,
        paired_shares([(b.success, a.success) for a, b in pairs]),
        mean_difference([b.total_score - a.total_score for a, b in pairs], limit=1),
        sorted(differing, key=lambda pair: -abs(pair[0].total_score - pair[1].total_score)),
    )


def _play(source: TaskSource, task_ids: Sequence[str], agent: Agent, progress: Progress) -> tuple[Side, list[Episode]]:
    episodes: list[Episode] = []
    results = play_tasks(source, task_ids, agent, lambda ended: progress(ended / len(task_ids)), episodes.append)
    patterns = source.open(task_ids[0]).patterns
    invalid = fmean(_invalid(episode, patterns) for episode in episodes)
    return Side(summarise(results, agent.settings), invalid, fmean(map(_repeats, episodes))), episodes


def _invalid(episode: Episode, patterns: Patterns) -> int:
    return sum(move_feedback(move, patterns, episode.notebook)[0] < 0 for move in episode.moves)


def _repeats(episode: Episode) -> int:
    return sum(
        max(0, count - 2) for count in Counter((move.action, move.observation) for move in episode.moves).values()
    )

"""A stream is a sequence of tasks that share a memory: a day's questions, or a stay in one home.

Tasks are of one stream when they have the same `Task.scope`. Memory keeps each stream's entries apart, so one memory
can serve many streams at once.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from agents.episode import Task
from agents.worlds.protocol import TaskSource, World


def in_rounds(
    source: TaskSource, task_ids: Iterable[str], size: int, overlap: int, unfinished: Iterable[Task] = ()
) -> Iterator[list[World]]:
    """Open tasks in order, and yield them in rounds whose games may be played side by side.

    The caller plays a round and stores what it has learnt before taking the next one. With an overlap of 1, the tasks
    A1, B1, A2 and A3 of the streams A and B come as [A1, B1], [A2] and [A3].

    Args:
        source: Opens the tasks.
        task_ids: The tasks that have not begun.
        size: The most games in a round.
        overlap: The most tasks of one stream that may be under way together, and so miss what the others store.
        unfinished: Tasks that are under way already. If the next task must wait for them, the first round is empty.
    """
    games: list[World] = []
    under_way = Counter(task.scope for task in unfinished)
    for task_id in task_ids:
        game = source.open(task_id)
        if under_way[game.task.scope] >= overlap:
            yield games
            games, under_way = [], Counter()
        games.append(game)
        under_way[game.task.scope] += 1
        if len(games) == size:
            yield games
            games, under_way = [], Counter()
    if games:
        yield games

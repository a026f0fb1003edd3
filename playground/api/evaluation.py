"""Scores an agent, as the command `eval` does."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from agents.episode import Episode
from agents.errors import require, unknown
from agents.evaluation.harness import pick_tasks, play_tasks
from agents.evaluation.scores import Summary, summarise
from agents.validation import parse
from playground.cli.choices import AdviceOptions, AgentOptions, TaskOptions, build_agent
from playground.workspace import datasets_in


def evaluate(
    world: str | None = None,
    *,
    limit: int | None = None,
    where: Mapping[str, object] | None = None,
    home: Path | str | None = None,
    on_episode: Callable[[Episode], None] = lambda episode: None,
    **options: Any,
) -> Summary:
    """Play a world's held-out tasks, and summarise how it went. No memory bank is read or written.

    Args:
        world: A built-in world, or a plug-in as `file.py:Class`. Default: household.
        limit: How many tasks. Default: the whole split, 50 generated tasks or 3 generated streams.
        where: Filters, as in `{"kind": "heat"}`. A list gives alternatives.
        home: The workspace in which a benchmark's files are looked for.
        on_episode: Called with each finished episode.
        options: Those that `play` and `eval` share, with underscores: `adapter`, `mode`, `max_steps` and so on.

    Returns:
        The figures of `eval --json`, such as `success`, `interval` and `total_score`.
    """
    require(limit is None or (type(limit) is int and limit >= 1), f"limit must be 1 or more, not {limit!r}.")
    require(isinstance(where, Mapping | None), f"where must be a dict, as in {{'kind': 'heat'}}, not {where!r}.")
    listed = {key: value if isinstance(value, list | tuple) else [value] for key, value in (where or {}).items()}
    options |= {"world": world, "where": [f"{key}={','.join(map(str, values))}" for key, values in listed.items()]}
    known = {field.name: kind for kind in (TaskOptions, AgentOptions, AdviceOptions) for field in fields(kind)}
    for name in options.keys() - known:
        raise unknown("option", name, known)

    def given(kind: type) -> dict[str, Any]:
        return {name: value for name, value in options.items() if known[name] is kind}

    tasks, agent_options = parse(TaskOptions, given(TaskOptions)), parse(AgentOptions, given(AgentOptions))
    source = tasks.source(datasets_in(Path(home) if home else None))
    task_ids = pick_tasks(source, tasks.split or source.default_split, tasks.seed, limit)
    agent = build_agent(tasks, source, agent_options, parse(AdviceOptions, given(AdviceOptions)))
    return summarise(play_tasks(source, task_ids, agent, keep=on_episode), agent.settings)

"""Scores an agent, as the command `eval` does."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, cast, get_type_hints

from agents.episode import Device, Episode
from agents.errors import require, unknown
from agents.evaluation.harness import play_tasks
from agents.evaluation.resuming import resumable
from agents.evaluation.scores import Summary, summarise
from agents.specs import AgentSpec
from agents.validation import parse
from playground.cli.choices import load_agent, task_spec
from playground.workspace import datasets_in
from playground.workspace.models import shared_models


def evaluate(
    world: str | None = None,
    *,
    limit: int | None = None,
    where: Mapping[str, object] | None = None,
    home: Path | str | None = None,
    on_episode: Callable[[Episode], None] = lambda episode: None,
    resume: bool = False,
    **options: Any,
) -> Summary:
    """Play a world's held-out tasks, and summarise how it went. No memory bank is read or written.

    Args:
        world: A built-in world, or a plug-in as `file.py:Class`. Default: household.
        limit: How many tasks. Default: the whole split, 50 generated tasks or 3 generated streams.
        where: Filters, as in `{"kind": "heat"}`. A list gives alternatives.
        home: The workspace in which a benchmark's files are looked for.
        on_episode: Called with each finished episode.
        resume: Go on with an evaluation that had these same arguments and was interrupted.
        options: Those that `play` and `eval` share, with underscores: `adapter`, `mode`, `max_steps` and so on.

    Returns:
        The figures of `eval --json`, such as `success`, `interval` and `total_score`.
    """
    require(limit is None or (type(limit) is int and limit >= 1), f"limit must be 1 or more, not {limit!r}.")
    require(isinstance(where, Mapping | None), f"where must be a dict, as in {{'kind': 'heat'}}, not {where!r}.")
    listed = {key: value if isinstance(value, list | tuple) else [value] for key, value in (where or {}).items()}
    options |= {"world": world, "where": [f"{key}={','.join(map(str, values))}" for key, values in listed.items()]}
    options = {"style" if name == "agent" else name: value for name, value in options.items()}
    of_tasks = get_type_hints(task_spec)
    del of_tasks["return"]
    known = [*of_tasks, *(field.name for field in fields(AgentSpec)), "device"]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    tasks = task_spec(
        **{name: parse(kind, options.pop(name), name) for name, kind in of_tasks.items() if name in options}
    )
    device = parse(cast(Any, Device), options.pop("device", "auto"), "device")
    spec, source = parse(AgentSpec, options), datasets_in(Path(home) if home else None).with_data(tasks).source()
    if spec.policy == "model" and not spec.endpoint:
        shared_models().unload()  # A helpdesk loads its own again when it is next asked.
    task_ids, agent = tasks.pick(source, limit), load_agent(spec, tasks, device)
    with resumable([asdict(tasks), asdict(spec), limit], resume, "resume=True") as kept:
        results = play_tasks(source, task_ids, agent, keep=on_episode, played=kept.part())
    return summarise(results, agent.settings)

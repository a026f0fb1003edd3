"""`check-world`: hold a world to the protocol."""

from typing import Annotated

import typer

from agents.worlds import check_world
from playground.cli.choices import TaskOptions
from playground.cli.options import Place, finish, grouped


@grouped
def check(
    place: Place, tasks: TaskOptions, limit: Annotated[int, typer.Option(min=1, help="Tasks to try.")] = 10
) -> None:
    """Check a world's determinism, copying and limits by random play. Exits with 1 if it fails."""
    problems = check_world(tasks.source(place.datasets()), limit)
    finish(place.as_json, {"problems": problems}, "\n".join(problems) or f"{tasks.name} passes.")
    raise typer.Exit(bool(problems))

"""`check-world`: hold a world to the protocol."""

from typing import Annotated

import typer

from agents.worlds import check_world
from playground.cli.choices import Tasks
from playground.cli.options import Place, finish, grouped, progress


@grouped
def check(place: Place, tasks: Tasks, limit: Annotated[int, typer.Option(min=1, help="Tasks to try.")] = 10) -> None:
    """Check a world's determinism, copying and limits by random play. Exits with 1 if it fails."""
    problems = check_world(source := place.datasets().with_data(tasks).source(), limit)
    if not (problems or source.open(next(source.task_ids(source.default_split))).admissible()):
        progress("It lists no valid commands, so only its hints and nonsense were tried.")
    finish(place.as_json, {"problems": problems}, "\n".join(problems) or f"{tasks.world} passes.")
    raise typer.Exit(bool(problems))

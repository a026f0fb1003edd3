"""`data`: the benchmarks' official files."""

from pathlib import Path
from typing import Annotated

import typer

from playground.cli.options import Place, finish, grouped, progress, subcommands
from playground.workspace.datasets import DATASETS

app = subcommands("Get the benchmarks' official files. Once they are in the workspace, --data is not needed.")
Benchmark = Annotated[str, typer.Argument(metavar="WORLD", help=", ".join(DATASETS))]


@app.command("list")
@grouped
def list_datasets(place: Place) -> None:
    """Say which benchmarks the workspace has."""
    folders = {world: place.datasets().folder(world) for world in DATASETS}
    finish(place.as_json, folders, "\n".join(f"{world:10} {folder or 'absent'}" for world, folder in folders.items()))


@app.command()
@grouped
def download(world: Benchmark, place: Place) -> None:
    """Fetch a benchmark from its publisher."""
    _done(place, world, place.datasets().download(world, progress))


@app.command()
@grouped
def add(world: Benchmark, path: Path, place: Place) -> None:
    """Copy in a folder, an archive or a file that you have."""
    _done(place, world, place.datasets().add(world, path, progress))


@app.command()
@grouped
def remove(world: Benchmark, place: Place) -> None:
    """Delete the workspace's copy."""
    place.datasets().remove(world)
    finish(place.as_json, {"world": world, "folder": None}, f"Removed {world}.")


def _done(place: Place, world: str, folder: Path) -> None:
    finish(place.as_json, {"world": world, "folder": folder}, f"{world} is in {folder}. Use it with --world {world}.")

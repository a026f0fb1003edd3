"""`runs` and `export`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from agents.errors import UserError
from agents.training import exports
from agents.training.names import method_name
from agents.training.no_learning import no_learning
from agents.training.run import Run
from playground.cli.options import Place, finish, grouped, subcommands
from playground.workspace.own_play import played_episodes

app = subcommands("List, stop, rename and delete training runs.")
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's name or folder.")]
_STOP_SECONDS = 120


def find_run(place: Place, name: str) -> Run:
    return Run(Path(name).resolve()) if (Path(name) / "settings.json").is_file() else place.workspace().jobs.get(name)


def run_document(run: Run) -> dict[str, object]:
    status, before, after = run.status(), run.evaluation("before"), run.evaluation("after")
    document: dict[str, object] = {"name": run.name, "run": run.folder, "state": status.state, "detail": status.detail}
    document |= {"iterations": len(run.metrics()), "adapter": run.adapter(), "best_adapter": run.best_adapter()}
    document |= {"method": method_name(run.settings), "seed": run.settings.seed, "versions": run.versions()}
    unchanged = no_learning(run)
    document["learnt_nothing"] = str(unchanged) if unchanged else None
    return document | {"before": before and asdict(before), "after": after and asdict(after)}


def _line(document: dict[str, Any]) -> str:
    about = "{method}, seed {seed}  ".format(**document) if document["method"] else ""
    scores = " to ".join(f"{each['success']:.0%}" for each in (document["before"], document["after"]) if each)
    line = "{name}  {state:8}  {0}{iterations} iterations  {1}  {detail}".format(about, scores, **document).rstrip()
    if document["learnt_nothing"]:
        return f"{line}\n  {document['learnt_nothing']}"
    return line


@app.command("list")
@grouped
def list_runs(place: Place) -> None:
    """List the runs, newest first."""
    documents: list[dict[str, object]] = []
    for run in place.workspace().jobs.runs():
        try:
            documents.append(run_document(run))
        except UserError as error:  # One damaged run must not hide the others.
            known = {"name": run.name, "run": run.folder, "state": "damaged", "detail": str(error), "iterations": 0}
            unknown = ("adapter", "best_adapter", "method", "seed", "versions", "learnt_nothing", "before", "after")
            documents.append(known | dict.fromkeys(unknown))
    finish(place.as_json, documents, "\n".join(map(_line, documents)) or "No runs.")


@app.command()
@grouped
def stop(name: RunName, place: Place) -> None:
    """Stop a run, and wait until it has."""
    run, deadline = find_run(place, name), time.monotonic() + _STOP_SECONDS
    if not run.status().active:
        raise UserError(f"{run.name} is not going: it is {run.status().state}.")
    run.request_stop()
    while run.status().active and time.monotonic() < deadline:
        time.sleep(0.2)
    document = run_document(run)
    finish(place.as_json, document, _line(document))


@app.command()
@grouped
def rename(name: RunName, new_name: str, place: Place) -> None:
    """Give a run another name. Its folder stays where it is."""
    place.workspace().jobs.rename(run := find_run(place, name), new_name)
    finish(place.as_json, document := run_document(run), _line(document))


@app.command()
@grouped
def delete(name: RunName, place: Place) -> None:
    """Delete a run, with its adapters. Episodes that they played can then be read, but not continued."""
    place.workspace().jobs.delete(find_run(place, name))
    finish(place.as_json, {"name": name}, f"Deleted {name}")


@app.command()
@grouped
def episodes(place: Place) -> None:
    """List the episodes in which you made moves, for `warm-start --episodes`."""
    found = played_episodes(place.workspace())
    listing = "\n".join(f"{id:5} {text}" for id, text in found.items()) or "None. Act in Play first."
    finish(place.as_json, [{"id": id, "summary": text} for id, text in found.items()], listing)


@grouped
def export(
    kind: Annotated[str, typer.Argument(metavar="WHAT", help=", ".join(exports.KINDS))],
    name: RunName,
    target: Annotated[Path, typer.Argument(help="A file or folder that does not exist yet.")],
    place: Place,
    best: Annotated[bool, typer.Option("--best", help="The best adapter during training, not the newest.")] = False,
) -> None:
    """Write a run's adapter, a merged model, its rollouts or its metrics."""
    written = exports.export(find_run(place, name), kind, target.expanduser().absolute(), best)
    finish(place.as_json, {"path": written}, f"Wrote {written}")

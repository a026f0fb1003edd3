"""`warm-start` and `train`."""

import signal
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from agents.errors import UserError
from agents.training.process import carry_out
from agents.training.run import Run
from agents.training.settings import load_settings
from playground.cli.options import Home, Json, finish, progress
from playground.workspace import Workspace

File = Annotated[
    Path | None, typer.Argument(metavar="[FILE.toml]", help="Settings, on top of --preset if that is given.")
]
Preset = Annotated[str | None, typer.Option(metavar="P", help="A name from assets/presets.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Resume = Annotated[str | None, typer.Option(metavar="RUN", help="Go on with a run, given by name or folder.")]


def warm_start(
    context: typer.Context,
    file: File = None,
    preset: Preset = None,
    overrides: Overrides = None,
    resume: Resume = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Teach an adapter by imitating the scripted expert. Default preset: starter."""
    _train(_open(Workspace(home or context.obj), "imitation", file, preset, overrides or [], resume), as_json)


def train(
    context: typer.Context,
    file: File = None,
    preset: Preset = None,
    overrides: Overrides = None,
    resume: Resume = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Improve an adapter with LOOP. Default preset: cpu-quick."""
    _train(_open(Workspace(home or context.obj), "loop", file, preset, overrides or [], resume), as_json)


def _open(
    workspace: Workspace, method: str, file: Path | None, preset: str | None, overrides: list[str], resume: str | None
) -> Run:
    if resume is None:
        preset = preset or (None if file else {"imitation": "starter", "loop": "cpu-quick"}[method])
        settings = load_settings(preset, file, overrides, method)
        if settings.method != method:
            other = "train" if settings.method == "loop" else "warm-start"
            raise UserError(f"These settings have method = {settings.method!r}. Use the `{other}` command for them.")
        return workspace.jobs.create(settings)
    if file or preset or overrides:
        raise UserError("A run resumes with the settings that it began with. Give --resume alone.")
    run = Run(Path(resume).resolve()) if Path(resume).is_dir() else workspace.jobs.get(resume)
    workspace.jobs.reopen(run)
    return run


def _train(run: Run, as_json: bool) -> None:
    def stop(*_: object) -> None:
        progress("Stopping. Press Ctrl-C again to quit at once.")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run.request_stop()

    progress(f"Run: {run.folder}")
    signal.signal(signal.SIGINT, stop)
    carry_out(run)
    state, before, after = run.status().state, run.evaluation("before"), run.evaluation("after")
    document: dict[str, object] = {"run": run.folder, "state": state, "adapter": run.adapter()}
    document |= {"before": before and asdict(before), "after": after and asdict(after)}
    text = f"Held-out success: {before} before, {after} after." if after else f"Stopped. Go on with --resume {run.name}"
    finish(as_json, document, f"{text}\nAdapter: {run.adapter() or 'none yet'}")
    if state != "finished":
        raise typer.Exit(130)

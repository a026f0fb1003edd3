"""The command line. Commands import what they need when they run, so that `--help` and model-free play start fast."""

import functools
import gc
import io
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from agents.errors import UserError
from agents.files import file_errors
from agents.models.libraries import not_collecting
from agents.models.threads import spin_briefly
from agents.waiting import watched
from playground.cli import ask, check, credit, data, doctor, evaluate, memory, play, runs, serving, sweeps, training
from playground.cli.choices import ScoreFunctions, plugin_filters
from playground.cli.options import Chroma, Home, PlayDevice, progress

_PATIENCE_SECONDS = 5
_FUNCTION = "FILE.py:FUNCTION"
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("ask")(ask.ask)
app.add_typer(ask.inbox, name="inbox")
app.command("play")(play.play)
app.command("eval")(evaluate.evaluate)
app.command("warm-start")(training.warm_start)
app.command("train")(training.train)
app.command("serve")(serving.serve)
app.command("sweep")(sweeps.sweep)
app.add_typer(sweeps.app, name="sweeps")
app.command("check-world")(check.check)
app.command("check-credit")(credit.check)
app.command("doctor")(doctor.doctor)
app.command("export")(runs.export)
app.add_typer(runs.app, name="runs")
app.add_typer(data.app, name="data")
app.add_typer(memory.app, name="memory")


@app.callback(invoke_without_command=True)
def open_app(
    context: typer.Context,
    home: Home = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 7860,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs AGILE_LOGIN.")] = "127.0.0.1",
    share: Annotated[bool, typer.Option("--share", help="Get a public link from Gradio. Needs AGILE_LOGIN.")] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    chroma: Chroma = None,
    world: Annotated[list[str] | None, typer.Option(metavar="FILE.py:NAME", help="A plug-in to offer in Play.")] = None,
    rows: Annotated[Path | None, typer.Option("--data", metavar="PATH", help="That plug-in's tasks.")] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="That plug-in's filters.")] = None,
    score: ScoreFunctions = None,
    method: Annotated[list[str] | None, typer.Option(metavar=_FUNCTION, help="An estimator to offer in Runs.")] = None,
    reward: Annotated[list[str] | None, typer.Option(metavar=_FUNCTION, help="A reward to offer in Runs.")] = None,
    device: PlayDevice = "auto",
) -> None:
    """AGILE Playground. With no command, serves the app."""
    context.obj = home
    if context.invoked_subcommand and world:
        raise UserError(f"Put --world after `{context.invoked_subcommand}`.")
    if (rows or where or score) and not world:
        raise UserError("--data, --where and --score go with --world, after any command.")
    if context.invoked_subcommand and (method or reward):
        raise UserError("For training, use --set advantage.method=NAME or --set reward=NAME, after the command.")
    if context.invoked_subcommand and device != "auto":
        raise UserError(f"Put --device after `{context.invoked_subcommand}`. For training it is --set device={device}.")
    if context.invoked_subcommand is None:
        with not_collecting():
            from playground.ui.access import Access
            from playground.ui.app import serve as serve_app
            from playground.workspace import Workspace
            from playground.workspace.allowed_paths import AllowedPaths

            gc.freeze()
        access, allowed = Access(host, port, share), AllowedPaths.offering(world or [], method or [], reward or [])
        file = str(rows.expanduser().resolve()) if rows else None
        allowed = replace(allowed, plugin_data=file, plugin_filters=plugin_filters(where, score))
        (workspace := Workspace(home, chroma=chroma)).allowed = allowed
        serve_app(access, workspace, not no_browser, device)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def test(context: typer.Context, home: Home = None) -> None:
    """Run the tests, on several cores and in workspaces of their own. Other arguments go to pytest."""
    import subprocess

    root = Path(__file__).resolve().parents[2]
    if not (root / "tests").is_dir():
        raise UserError("The tests come with the source only. Run `python launch.py test` in a clone.")
    workers = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile", "--no-loadscope-reorder"]
    environment = {"OMP_NUM_THREADS": "1"} | dict(os.environ) | {"PYTHONDONTWRITEBYTECODE": ""}
    raise typer.Exit(
        subprocess.call([sys.executable, "-m", "pytest", *workers, *context.args], cwd=root, env=environment)
    )


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    spin_briefly()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack the characters of a user's text.
    if "--json" in sys.argv:  # What a plug-in or a library prints must not get into the document.
        sys.stdout = sys.stderr
    try:
        with watched(_report_wait), file_errors():
            app(prog_name="agile-playground")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _report_wait(what: str, seconds: float) -> None:
    if seconds >= _PATIENCE_SECONDS:
        _say_waiting(what, int(time.monotonic() // 60))


@functools.lru_cache(maxsize=1)
def _say_waiting(what: str, minute: int) -> None:
    progress(f"Waiting for {what}. Ctrl-C cancels.")

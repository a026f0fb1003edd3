"""`warm-start` and `train`."""

import json
import signal
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from agents.errors import UserError
from agents.training.no_learning import no_learning
from agents.training.presets import load_settings, quick_preset
from agents.training.process import run_training
from agents.training.run import Run
from agents.training.settings import Settings
from agents.worlds import WORLDS
from agents.worlds.plugins.loading import is_agent
from agents.worlds.tools.scoring import SCORE
from playground.cli.choices import ScoreFunctions
from playground.cli.options import Place, finish, grouped, progress
from playground.cli.runs import find_run, run_document
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant
from playground.workspace.from_memory import run_from_memory
from playground.workspace.jobs import launch_run
from playground.workspace.models import Models
from playground.workspace.own_play import played_episodes, run_on_episodes, run_on_transcripts
from playground.workspace.own_questions import PRESET, run_on_bank
from playground.workspace.session import Sessions


@dataclass(frozen=True)
class _Recipe:
    file: Annotated[Path | None, typer.Argument(metavar="[FILE.toml]", help="Settings, on top of any --preset.")] = None
    preset: Annotated[str | None, typer.Option(metavar="P", help="A name from assets/presets.")] = None
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None
    resume: Annotated[str | None, typer.Option(metavar="RUN", help="Go on with a run, by name or folder.")] = None
    prepare: Annotated[bool, typer.Option("--prepare", help="Only make the run's folder, to launch by hand.")] = False

    def settings(self, method: str, default: str, changes: Mapping[str, object]) -> Settings:
        """Return the settings. `changes` come from the command's other options, and `--set` overrides them."""
        preset = self.preset or (None if self.file else default)
        from_options = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in changes.items()]
        settings = load_settings(preset, self.file, [*from_options, *(self.overrides or ())], method)
        if settings.method != method:
            other = "train" if settings.method == "loop" else "warm-start"
            raise UserError(f"These settings have method = {settings.method!r}. Use the `{other}` command for them.")
        return settings

    def resumed(self, place: Place, more: object) -> Run:
        if self.file or self.preset or self.overrides or self.prepare or more:
            raise UserError("A run resumes with the settings that it began with. Give --resume alone.")
        place.workspace().jobs.reopen(run := find_run(place, self.resume or ""))
        return run


@dataclass(frozen=True)
class _World:
    world: Annotated[str | None, typer.Option(metavar="W", help="The same as --set world=W.")] = None
    data: Annotated[str | None, typer.Option(metavar="PATH", help="The same as --set data=PATH.")] = None
    score: ScoreFunctions = None

    def changes(self) -> dict[str, object]:
        given = {"world": self.world, "data": self.data, f"where.{SCORE}": ";".join(self.score or ())}
        return {key: value for key, value in given.items() if value}


def _loop_settings(recipe: _Recipe, world: _World) -> Settings:
    """With no preset named, a user's agent gets the one that was made for it."""
    settings = recipe.settings("loop", quick_preset(), world.changes())
    if settings.world in WORLDS or recipe.preset or recipe.file:
        return settings
    if is_agent(settings.world):
        return recipe.settings("loop", "own-agent", world.changes())
    return settings


@grouped
def warm_start(
    place: Place,
    recipe: _Recipe,
    world: _World,
    teacher_url: Annotated[str | None, typer.Option(metavar="URL", help="Learn from an endpoint's wins.")] = None,
    teacher_model: Annotated[str | None, typer.Option(metavar="M", help="The teacher's name there.")] = None,
    episodes: Annotated[str | None, typer.Option(metavar="IDS", help="Your play to learn from: 3,7 or all.")] = None,
    transcripts: Annotated[Path | None, typer.Option(metavar="FILE", help="Transcripts to learn from.")] = None,
    bank: Annotated[str | None, typer.Option(metavar="NAME", help="Learn from this memory bank.")] = None,
) -> None:
    """Teach an adapter by imitating the scripted expert, a stronger model, or you."""
    workspace, changes = place.workspace(), world.changes()
    if sum(each is not None for each in (episodes, transcripts, bank, teacher_url)) > 1:
        raise UserError("Give one of --episodes, --transcripts, --bank and --teacher-url.")
    if recipe.resume:
        run = recipe.resumed(place, episodes or transcripts or bank or teacher_url or teacher_model or changes)
    elif teacher_url or teacher_model:
        changes |= {"teacher_url": teacher_url or "", "teacher_model": teacher_model or ""}
        run = workspace.jobs.create(recipe.settings("imitation", "from-teacher", changes))
    elif bank is not None:
        run = _on_bank(workspace, recipe.settings("imitation", PRESET, changes), bank)
    elif transcripts:
        run = run_on_transcripts(workspace, recipe.settings("imitation", "own-play", changes), transcripts)
    elif episodes is None:
        run = workspace.jobs.create(recipe.settings("imitation", "starter", changes))
    else:
        named = list(map(str, played_episodes(workspace))) if episodes == "all" else episodes.split(",")
        if not all(id.strip().isdecimal() for id in named):
            raise UserError(f"--episodes takes numbers from `runs episodes`, as in 3,7, or all, not {episodes!r}.")
        run = run_on_episodes(workspace, recipe.settings("imitation", "own-play", changes), list(map(int, named)))
    _train(place, run, recipe.prepare)


def _on_bank(workspace: Workspace, settings: Settings, bank: str) -> Run:
    if settings.teacher == "memory":
        return run_from_memory(workspace, settings, bank)
    knowledge = Assistant(Sessions(workspace, Models(lambda: False))).knowledge(bank)
    return run_on_bank(workspace, settings, bank, knowledge)


@grouped
def train(
    place: Place,
    recipe: _Recipe,
    world: _World,
    check: Annotated[bool, typer.Option("--check", help="Only say whether this will learn, and how fast.")] = False,
) -> None:
    """Improve an adapter with LOOP. Default preset: cpu-quick, gpu-quick with a GPU, or own-agent."""
    if recipe.resume:
        _train(place, recipe.resumed(place, check or world.changes()), False)
    elif check:
        progress("Playing a few rollouts")
        found = place.workspace().jobs.probe(_loop_settings(recipe, world))
        verdict, reason = found.verdict()
        lines = [f"Will this learn? {verdict.capitalize()}. {reason}", *map(": ".join, found.facts().items())]
        finish(place.as_json, asdict(found) | {"verdict": verdict, "reason": reason}, "\n".join(lines))
    else:
        _train(place, place.workspace().jobs.create(_loop_settings(recipe, world)), recipe.prepare)


def _train(place: Place, run: Run, only_prepare: bool) -> None:
    def stop(*_: object) -> None:
        progress("Stopping. Press Ctrl-C again to quit at once.")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run.request_stop()

    if only_prepare:
        run.set_status("stopped", "It has not been started")
        finish(place.as_json, run_document(run), str(run.folder))
        return
    progress(f"Run: {run.folder}")
    signal.signal(signal.SIGINT, stop)
    if run.settings.processes > 1:
        progress(f"Its {run.settings.processes} processes write to {run.log}")
        launch_run(run).wait()
    else:
        run_training(run)
    status, before, after = run.status(), run.evaluation("before"), run.evaluation("after")
    if status.state not in ("finished", "stopped"):
        raise UserError(status.detail or f"The trainer could not start. See {run.log}.")
    text = (
        f"Success on the evaluation tasks: {before} before, {after} after."
        if after
        else f"Stopped. Go on with --resume {run.folder.name}"
    )
    if unchanged := no_learning(run):
        text = f"{unchanged}\n{text}"
    best = f"\nBest during training: {run.best_adapter()}" if run.best_adapter() else ""
    finish(place.as_json, run_document(run), f"{text}\nAdapter: {run.adapter() or 'none yet'}{best}")
    if status.state != "finished":
        raise typer.Exit(130)

"""`sweep` and `sweeps`."""

import signal
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from agents.errors import UserError, require
from agents.sweeps import exports, tables
from agents.sweeps.plan import labelled, parse_vary, plan_variants
from agents.sweeps.results import Axis, Measure, Results, summarise
from agents.sweeps.runner import run_sweep
from agents.sweeps.sweep import Sweep
from agents.training.presets import load_settings, quick_preset
from playground.cli.options import Place, finish, grouped, progress, subcommands
from playground.cli.runs import run_document

app = subcommands("List, show, label, stop, export and delete sweeps.")
SweepName = Annotated[str, typer.Argument(metavar="SWEEP")]
_SEEDS = 3


@dataclass(frozen=True)
class _View:
    baseline: Annotated[str | None, typer.Option(metavar="VARIANT", help="Default: the first.")] = None
    measure: Annotated[Measure, typer.Option(help="score is the total score.")] = "success"
    against: Annotated[Axis, typer.Option(help="What the curves and their areas go along.")] = "rollouts"

    def results(self, sweep: Sweep) -> Results:
        return summarise(sweep, self.baseline, self.measure, self.against)


@grouped
def sweep(
    place: Place,
    view: _View,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Settings in TOML.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="P", help="A name from assets/presets.")] = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="A setting, and its values.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="NAME", help="One for each variant, in order.")] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help=f"For each variant. Default: {_SEEDS}. With --resume, the new total.")
    ] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="For all runs.")] = None,
    at_once: Annotated[int, typer.Option(min=0, help="Runs side by side. 0: one for each GPU, or else core.")] = 0,
    resume: Annotated[str | None, typer.Option(metavar="SWEEP", help="Go on with a sweep.")] = None,
) -> None:
    """Train each variant with several seeds, and compare them."""
    sweeps = place.workspace().sweeps
    if resume:
        more = file or preset or vary or label or overrides or at_once
        require(not more, "A sweep resumes with the settings that it began with. Give --resume alone, or with --seeds.")
        job = sweeps.get(resume)
        view.results(job)  # A mistake in the view should show before the runs.
        if seeds and seeds != len(job.record.variants[0].members):
            sweeps.add_seeds(job, seeds)
    else:
        base = preset or (None if file else quick_preset())
        variants = plan_variants(
            lambda changes: load_settings(base, file, overrides or [], changes=changes),
            parse_vary(vary or ()),
            seeds or _SEEDS,
        )
        job = sweeps.create(labelled(variants, label or ()), view.baseline, at_once)

    progress(f"Sweep: {job.name}, with {len(job.runs())} runs")
    if job.state() != "finished":
        job.reopen()
        _run_until_signalled(job)
    if (state := job.state()) == "crashed":
        raise UserError(f"{' '.join(job.problems())} Then go on with `sweep --resume {job.name}`.")
    _show(place, job, view)
    if state != "finished":
        raise typer.Exit(130)


def _run_until_signalled(job: Sweep) -> None:
    """Ctrl-C, a kill or a closed terminal stops its runs too."""
    signals = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [each for each in signals if each == signal.SIGINT or signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda *_: job.signal_stop()) for each in heeded}
    try:
        run_sweep(job, progress)
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _show(place: Place, job: Sweep, view: _View) -> None:
    results, state = view.results(job), job.state()
    variants = [
        asdict(result)
        | {"settings": variant.changes, "runs": [run_document(run) for run in map(job.run, variant.members) if run]}
        for variant, result in zip(job.record.variants, results.variants, strict=True)
    ]
    document = {"name": job.name, "state": state} | asdict(results) | {"variants": variants}
    rest = f"\n\nGo on with `sweep --resume {job.name}`." * (state in ("stopped", "crashed"))
    finish(place.as_json, document, f"{_line(job)}\n\n{tables.as_text(results)}{rest}")


def _line(job: Sweep) -> str:
    return f"{job.name}  {job.state():8}  {job.count_finished()} of {len(job.members())} runs"


@app.command("list")
@grouped
def list_sweeps(place: Place) -> None:
    """List the sweeps, newest first."""
    found = place.workspace().sweeps.all()
    documents = [{"name": job.name, "state": job.state()} for job in found]
    finish(place.as_json, documents, "\n".join(map(_line, found)) or "No sweeps.")


@app.command()
@grouped
def show(name: SweepName, place: Place, view: _View) -> None:
    """Show the results so far."""
    _show(place, place.workspace().sweeps.get(name), view)


@app.command("label")
@grouped
def relabel(name: SweepName, labels: list[str], place: Place, view: _View) -> None:
    """Name the variants for tables and figures: one label for each, in order."""
    job = place.workspace().sweeps.get(name)
    job.relabel(labels)
    _show(place, job, view)


@app.command()
@grouped
def stop(name: SweepName, place: Place) -> None:
    """Stop a sweep, and wait until it has."""
    job = place.workspace().sweeps.get(name)
    require(job.active(), f"{job.name} is not going: it is {job.state()}.")
    job.request_stop()
    while job.active():
        time.sleep(0.2)
    finish(place.as_json, {"name": job.name, "state": job.state()}, _line(job))


@app.command()
@grouped
def export(
    name: SweepName,
    target: Path,
    place: Place,
    view: _View,
    by_seed: Annotated[bool, typer.Option("--by-seed", help="A CSV with a row for each run.")] = False,
) -> None:
    """Write the table as .csv, .md or .tex, or the curves as .pdf, .svg or .png."""
    results = view.results(place.workspace().sweeps.get(name))
    written = exports.export(results, target.expanduser().absolute(), by_seed)
    finish(place.as_json, {"path": written}, f"Wrote {written}")


@app.command()
@grouped
def delete(name: SweepName, place: Place) -> None:
    """Delete a sweep, with all of its runs and their adapters."""
    sweeps = place.workspace().sweeps
    sweeps.delete(sweeps.get(name))
    finish(place.as_json, {"name": name}, f"Deleted {name}")

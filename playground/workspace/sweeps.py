"""The workspace's sweeps, and the process that carries one out."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from agents.errors import UserError, require, unknown
from agents.files import writing
from agents.sweeps.plan import MAX_RUNS, Variant, start_of
from agents.sweeps.sweep import Member, StoredVariant, Sweep, sweeps_in
from agents.training.launcher import detached_options
from agents.training.names import run_name
from playground.workspace.jobs import Jobs, identity, new_folder


class Sweeps:
    def __init__(self, folder: Path, jobs: Jobs) -> None:
        self._folder, self._jobs = folder, jobs

    def all(self) -> list[Sweep]:
        """Return the sweeps, newest first."""
        return sweeps_in(self._folder)

    def get(self, name: str) -> Sweep:
        sweeps = {sweep.name: sweep for sweep in self.all()}
        if name not in sweeps:
            raise unknown("sweep", name, sweeps) if sweeps else UserError(f"There are no sweeps in {self._folder}.")
        return sweeps[name]

    def create(self, variants: Sequence[Variant], baseline: str | None = None, at_once: int = 0) -> Sweep:
        """Make all of its runs now, so that an edit to a file that they name cannot reach only the later ones."""
        names, first = [variant.name for variant in variants], variants[0].runs[0]
        if baseline is not None and baseline not in names:
            raise unknown("variant", baseline, names)
        require(at_once >= 0, "The number of runs at once cannot be negative.")
        require(all(each.runs[0].processes == 1 for each in variants), "In a sweep, each run has one process.")
        starts: list[object] = []
        stored: list[StoredVariant] = []
        made: list[Path] = []
        try:
            for variant in variants:
                stored.append(StoredVariant(variant.name, variant.changes, []))
                for settings in variant.runs:
                    made.append((run := self._jobs.prepare(settings, variant.detail)).folder)
                    starts += [] if (start := start_of(run.settings)) in starts else [start]
                    stored[-1].members.append(Member(run.folder.name, settings.seed, starts.index(start)))
            self._check_distinct(stored)
            about = "-".join(
                [run_name(first).partition("-")[0], *(key.rpartition(".")[2] for key in variants[0].changes)]
            )
            made.append(folder := new_folder(self._folder, about[:60]))
            return Sweep.create(folder, stored, baseline or names[0], at_once)
        except BaseException:
            for each in made:
                shutil.rmtree(each, ignore_errors=True)
            raise

    def add_seeds(self, sweep: Sweep, seeds: int) -> None:
        """Give each variant more runs, so that it has `seeds` in all.

        They are copies of its earlier runs, so what has since been done to a preset or a file does not reach them.
        """
        variants = sweep.record.variants
        had = len(variants[0].members)
        require(not sweep.active(), f"The sweep {sweep.name} is still going. Stop it first.")
        require(seeds > had, f"The sweep has {had} seeds already. Give the number that it should have in all.")
        count = seeds * len(variants)
        require(count <= MAX_RUNS, f"That is {count:,} runs, and a sweep can have {MAX_RUNS}.")
        models = []
        for variant in variants:
            remaining = list(filter(None, map(sweep.run, variant.members)))
            require(bool(remaining), f"All runs of {variant.name} have been deleted, so its files are gone.")
            models.append(remaining[0])

        first_seed = variants[0].members[0].seed
        next_start = max(int(start.name) for start in (sweep.folder / "starts").glob("[0-9]*")) + 1
        starts: dict[tuple[int, int], int] = {}  # Variants that shared a start do so with each new seed too.
        added: list[list[Member]] = [[] for _ in variants]
        made: list[Path] = []
        try:
            for seed in range(first_seed + had, first_seed + seeds):
                for variant, model, members in zip(variants, models, added, strict=True):
                    made.append(self._jobs.prepare_like(model, seed).folder)
                    start = starts.setdefault((seed, variant.members[0].start), next_start + len(starts))
                    members.append(Member(made[-1].name, seed, start))
            sweep.add_members(added)
        except BaseException:
            for each in made:
                shutil.rmtree(each, ignore_errors=True)
            raise

    def _check_distinct(self, variants: Sequence[StoredVariant]) -> None:
        """Making a run drops the settings that do not apply, such as a warm start for a run that has an adapter."""
        seen: list[object] = []
        for variant in variants:
            run = self._jobs.get(variant.members[0].folder)
            if (found := identity(run.settings, run.saved_functions())) in seen:
                same = f"{variants[seen.index(found)].name} and {variant.name}"
                raise UserError(f"The variants {same} would be the same run: what is varied has no effect here.")
            seen.append(found)

    def delete(self, sweep: Sweep) -> None:
        """Delete a sweep with all of its runs."""
        require(not sweep.active(), f"The sweep {sweep.name} is still going. Stop it first.")
        for _, run in sweep.runs():
            self._jobs.delete(run)
        with writing(sweep.folder):
            shutil.rmtree(sweep.folder)


def launch_sweep(sweep: Sweep) -> None:
    """Start it, or go on with it, in a process that outlives this one."""
    sweep.reopen()
    with writing(sweep.log), sweep.log.open("ab") as log:
        command = [sys.executable, "-m", "agents.sweeps", str(sweep.folder)]
        process = subprocess.Popen(command, **detached_options(log, {}))
    threading.Thread(target=process.wait, daemon=True).start()

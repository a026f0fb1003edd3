"""A study's folder. Each piece of work has a process of its own and is done once."""

import hashlib
import json
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.errors import UserError, require
from agents.files import read_json, write_atomically
from agents.models.spec import ADAPTER_WEIGHTS, adapter_folder, resolve
from agents.sweeps.plan import Variant, labelled, plan_variants
from agents.sweeps.runner import run_sweep
from agents.sweeps.sweep import Sweep
from agents.training.presets import load_settings
from agents.training.run import Run
from playground.workspace import Workspace, datasets_in

Varied = Mapping[str, Sequence[object]]


def _planned(preset: str, changes: Sequence[str], vary: Varied, seeds: int) -> list[Variant]:
    return plan_variants(lambda varied: load_settings(preset, None, changes, changes=varied), vary, seeds)


class Notebook:
    def __init__(self, folder: Path, adapter: str, home: Path | None) -> None:
        """Work is filed under the adapter's weights, so a new starter never meets the old one's results."""
        if not (found := resolve(adapter=adapter).adapter):
            raise UserError("The studies need an adapter.")
        self.adapter, self._home, weights = found, home, adapter_folder(found) / ADAPTER_WEIGHTS
        self.folder = folder / hashlib.sha256(weights.read_bytes()).hexdigest()[:8]
        self.folder.mkdir(parents=True, exist_ok=True)

    def data(self, world: str) -> str:
        if folder := datasets_in(self._home).folder(world):
            return str(folder)
        raise UserError(f"The workspace has no files of {world}. Get them with `data download` or `data add`.")

    def document(self, module: str, *arguments: str) -> dict[str, Any]:
        """What a command prints as JSON, with the `minutes` that it took."""
        file = self.folder / f"{hashlib.sha256(repr((module, arguments)).encode()).hexdigest()[:12]}.json"
        if not file.exists():
            started = time.monotonic()
            found = json.loads(self._python(module, *arguments))
            found |= {"command": [module, *arguments], "minutes": (time.monotonic() - started) / 60}
            write_atomically(file, json.dumps(found, indent=2))
        return dict(read_json(file))

    def evaluate(self, options: str, *more: str) -> dict[str, Any]:
        adapter = () if "--policy" in options or "--model" in options else ("--adapter", self.adapter)
        return self.document("playground", "eval", *options.split(), *more, *adapter, "--json")

    def sweep(self, name: str, preset: str, *changes: str, vary: Varied | None = None, seeds: int = 1) -> Sweep:
        """Return a finished sweep. It has a workspace of its own, which `python launch.py --home` opens."""
        return self._finished(name, _planned(preset, changes, vary or {}, seeds))

    def compare(
        self, name: str, preset: str, *changes: str, variants: Mapping[str, Sequence[str]], seeds: int
    ) -> Sweep:
        """Return a finished sweep of variants that are given by label, each with its own changes."""
        planned = []
        for label, own in variants.items():
            planned += labelled(_planned(preset, [*changes, *own], {}, seeds), [label])
        return self._finished(name, planned)

    def _finished(self, name: str, variants: Sequence[Variant]) -> Sweep:
        sweeps = Workspace(self.folder / name).sweeps
        if not sweeps.all():
            sweeps.create(variants)
        sweep = sweeps.all()[0]
        if sweep.state() != "finished":
            sweep.reopen()
            run_sweep(sweep, lambda news: print(news, file=sys.stderr))
        require(sweep.state() == "finished", f"The sweep {sweep.folder} did not finish. {' '.join(sweep.problems())}")
        return sweep

    def train(self, name: str, preset: str, *changes: str) -> Run:
        """One run, from the study's adapter."""
        return self.sweep(name, preset, f"adapter={self.adapter}", *changes).runs()[0][1]

    def warm_start(self, name: str, preset: str, *changes: str) -> Path | None:
        """The adapter of a preset's warm start alone."""
        taught = load_settings(preset).imitation()
        alone = [
            f"{key}={getattr(taught, key)}" for key in ("method", "iterations", "tasks", "minibatch", "learning_rate")
        ]
        return self.train(name, preset, "warm_start={}", "eval.episodes=2", "eval.every=0", *alone, *changes).adapter()

    def _python(self, module: str, *arguments: str) -> str:
        with (log := self.folder / "log.txt").open("a") as progress:
            done = subprocess.run(
                [sys.executable, "-m", module, *arguments], stdout=subprocess.PIPE, stderr=progress, text=True
            )
        if done.returncode:
            raise UserError(f"`{module} {' '.join(arguments)}` failed. See {log}.")
        return done.stdout

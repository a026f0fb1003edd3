"""Exports a run's adapter, rollouts or metrics. A target appears whole or not at all, and is never overwritten."""

import csv
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agents.episode import EPISODE_FORMAT
from agents.errors import UserError, unknown
from agents.models.spec import resolve
from agents.training.card import model_card
from agents.training.run import Run

_MERGE_MEMORY_FACTOR = 2.3  # Weights that are stored in bf16 are merged in fp32, and need some room to work.


def export(run: Run, kind: str, target: Path, best: bool = False) -> Path:
    """Write an export of the run, and return its path.

    Args:
        run: The run, which may still be going.
        kind: What to export, as a key of KINDS.
        target: The file or folder to make. It must not exist.
        best: Whether to take the adapter that did best in the evaluations during training, and not the newest.
    """
    if kind not in KINDS:
        raise unknown("kind of export", kind, KINDS)
    run.metrics()  # Refuses a later release's run.
    if target.exists():
        raise UserError(f"{target} exists already. Name a new file or folder.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export", dir=target.parent) as scratch:
            unfinished = Path(scratch) / "export"
            KINDS[kind](run, unfinished, best)
            return unfinished.rename(target)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error}.") from error


def chosen_adapter(run: Run, best: bool) -> Path:
    """Return the folder of the run's best or newest adapter. Raise a UserError if it has no such adapter."""
    folder = run.best_adapter() if best else run.adapter()
    if folder:
        return folder
    if best:
        raise UserError(f"{run.name} has no best adapter: that takes eval.every.")
    raise UserError(f"{run.name} has no adapter yet.")


def _adapter(run: Run, target: Path, best: bool) -> None:
    adapter = chosen_adapter(run, best)
    shutil.copytree(adapter, target)
    (target / "README.md").write_text(model_card(run, adapter, merged=False), encoding="utf-8")


def _merged(run: Run, target: Path, best: bool) -> None:
    adapter = chosen_adapter(run, best)
    import psutil

    from agents.models import libraries
    from agents.models.hub import fetch

    spec = resolve(adapter=str(adapter))
    weight_files = fetch(spec.model, spec.revision).glob("*.safetensors")
    needed = _MERGE_MEMORY_FACTOR * sum(file.stat().st_size for file in weight_files)
    free = psutil.virtual_memory().available
    if needed > free:
        raise UserError(f"Merging takes about {needed / 1e9:.0f} GB of memory, and {free / 1e9:.0f} GB are free.")
    with libraries.loading():
        from agents.models.loading import load_merged

    for part in load_merged(spec):
        part.save_pretrained(target)
    (target / "README.md").write_text(model_card(run, adapter, merged=True), encoding="utf-8")


def _rollouts(run: Run, target: Path, best: bool) -> None:
    iterations = [row["iteration"] for row in run.metrics() if run.file("rollouts", row["iteration"]).exists()]
    if not iterations:
        raise UserError(f"{run.name} has no rollouts.")
    with target.open("w", encoding="utf-8") as out:
        for iteration in iterations:
            for record in _rollout_records(run, iteration):
                out.write(json.dumps(record) + "\n")


def _rollout_records(run: Run, iteration: int) -> Iterator[dict[str, Any]]:
    """Yield each stored episode of an iteration, with the number of its group and its advantages."""
    with run.file("rollouts", iteration).open(encoding="utf-8") as lines:
        for number, group in enumerate(run.groups(iteration)):
            for advantages, line in zip(group.advantages, lines, strict=False):
                header = {"format": EPISODE_FORMAT, "iteration": iteration, "group": number, "advantages": advantages}
                yield header | json.loads(line)


def scalars(row: dict[str, Any]) -> dict[str, Any]:
    """Return an iteration's metrics as a flat row: without its lists, and with its evaluation as `held_out_*`."""
    flat = {name: value for name, value in row.items() if not isinstance(value, list | dict)}
    if held_out := row.get("held_out"):
        for name in ("success", "total_score", "advice_rate", "episodes"):
            flat[f"held_out_{name}"] = held_out[name]
        flat["held_out_low"], flat["held_out_high"] = held_out["interval"]
    return flat


def _scalar_rows(run: Run) -> list[dict[str, Any]]:
    rows = [scalars(row) for row in run.metrics()]
    if not rows:
        raise UserError(f"{run.name} has not finished an iteration yet.")
    return rows


def _metrics(run: Run, target: Path, best: bool) -> None:
    rows = _scalar_rows(run)
    columns: list[str] = []
    for row in rows:
        columns += [name for name in row if name not in columns]
    with target.open("w", encoding="utf-8", newline="") as out:
        writer = csv.DictWriter(out, columns)
        writer.writeheader()
        writer.writerows(rows)


def _tensorboard(run: Run, target: Path, best: bool) -> None:
    rows = _scalar_rows(run)
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise UserError("This needs tensorboardX. Install it into the app's environment with pip.") from error
    with SummaryWriter(str(target)) as writer:
        for row in rows:
            for name, value in row.items():
                if name != "iteration" and not isinstance(value, str):
                    writer.add_scalar(name, value, row["iteration"])


KINDS: dict[str, Callable[[Run, Path, bool], None]] = {
    "adapter": _adapter,
    "merged": _merged,
    "rollouts": _rollouts,
    "metrics": _metrics,
    "tensorboard": _tensorboard,
}

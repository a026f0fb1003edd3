"""What can be taken out of a run. A target appears whole or not at all, and is never overwritten."""

import csv
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agents.episode import EPISODE_FORMAT
from agents.errors import UserError, unknown
from agents.models.spec import resolve
from agents.training.card import model_card
from agents.training.run import Run

_FP32_OVER_STORED = 2.3  # Weights stored in bf16, with room to work.


def export(run: Run, kind: str, target: Path, best: bool = False) -> Path:
    """With `best`, the adapter is the best of the evaluations during training, and not the newest."""
    if kind not in KINDS:
        raise unknown("kind of export", kind, KINDS)
    run.metrics()  # Refuses a later release's run.
    if target.exists():
        raise UserError(f"{target} exists already. Name a new file or folder.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export", dir=target.parent) as scratch:
            KINDS[kind](run, Path(scratch) / "whole", best)
            return (Path(scratch) / "whole").rename(target)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error}.") from error


def chosen_adapter(run: Run, best: bool) -> Path:
    if folder := run.best_adapter() if best else run.adapter():
        return folder
    raise UserError(
        f"{run.name} has no best adapter: that takes eval.every." if best else f"{run.name} has no adapter yet."
    )


def _adapter(run: Run, target: Path, best: bool) -> None:
    shutil.copytree(adapter := chosen_adapter(run, best), target)
    (target / "README.md").write_text(model_card(run, adapter, merged=False), encoding="utf-8")


def _merged(run: Run, target: Path, best: bool) -> None:
    adapter = chosen_adapter(run, best)
    import psutil

    from agents.models import libraries
    from agents.models.hub import fetch

    spec = resolve(adapter=str(adapter))
    needed = _FP32_OVER_STORED * sum(
        file.stat().st_size for file in fetch(spec.model, spec.revision).glob("*.safetensors")
    )
    if needed > (free := psutil.virtual_memory().available):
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
            with run.file("rollouts", iteration).open(encoding="utf-8") as lines:
                for number, group in enumerate(run.groups(iteration)):
                    for advantages, line in zip(group.advantages, lines, strict=False):
                        place = {
                            "format": EPISODE_FORMAT,
                            "iteration": iteration,
                            "group": number,
                            "advantages": advantages,
                        }
                        out.write(json.dumps(place | json.loads(line)) + "\n")


def scalars(row: dict[str, Any]) -> dict[str, Any]:
    """An iteration's metrics without their lists, and with the held-out figures beside the others."""
    found = {name: value for name, value in row.items() if not isinstance(value, list | dict)}
    if held_out := row.get("held_out"):
        figures = {name: held_out[name] for name in ("success", "total_score", "advice_rate", "episodes")}
        figures["low"], figures["high"] = held_out["interval"]
        found |= {f"held_out_{name}": value for name, value in figures.items()}
    return found


def _scalars(run: Run) -> list[dict[str, Any]]:
    rows = list(map(scalars, run.metrics()))
    if not rows:
        raise UserError(f"{run.name} has not finished an iteration yet.")
    return rows


def _metrics(run: Run, target: Path, best: bool) -> None:
    rows = _scalars(run)
    with target.open("w", encoding="utf-8", newline="") as out:
        writer = csv.DictWriter(out, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def _tensorboard(run: Run, target: Path, best: bool) -> None:
    rows = _scalars(run)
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

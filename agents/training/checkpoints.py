"""Writes and reads adapters and optimiser state. Each folder appears whole or not at all, and holds no pickle."""

import contextlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from peft import set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load, save_file

from agents.errors import UserError
from agents.models.spec import ADAPTER_CONFIG, ADAPTER_FORMAT, ADAPTER_NOTE, ADAPTER_WEIGHTS, context_form
from agents.training.learner import Learner
from agents.training.new_run import FIRST_ADAPTER
from agents.training.run import Run

_VALUE_HEAD = "value_head.safetensors"
_OPTIMIZER = "optimizer.safetensors"


@contextlib.contextmanager
def _atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `folder` if the block ends without an error."""
    scratch = folder.with_name(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir(parents=True)
        yield scratch
        for file in scratch.iterdir():
            with file.open("rb+") as opened:
                os.fsync(opened.fileno())
        scratch.rename(folder)
    except SafetensorError as error:
        raise OSError(f"{error}, in {folder}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _save_weights(learner: Learner, folder: Path, dtype: torch.dtype) -> None:
    weights = {name: weight.to("cpu", dtype) for name, weight in learner.adapter_weights.items()}
    save_file(weights, folder / ADAPTER_WEIGHTS)


def adapter_dtype(learner: Learner) -> torch.dtype:
    """Return the dtype in which the run's adapters are saved.

    A warm start is saved in bf16, to be small enough to ship. LOOP's small changes would not survive that.
    """
    return torch.bfloat16 if learner.settings.method == "imitation" else torch.float32


def export_adapter(learner: Learner, folder: Path) -> None:
    """Write an adapter that plain peft can load, with a note of what it was trained on."""
    spec, settings = learner.model.spec, learner.settings
    config = learner.model.network.peft_config["default"].to_dict()
    config |= {"base_model_name_or_path": spec.model, "revision": spec.revision, "inference_mode": True}
    note = {"format": ADAPTER_FORMAT, "quantization": settings.quantization}
    note |= context_form(settings.agent)
    with _atomic_folder(folder) as scratch:
        _save_weights(learner, scratch, adapter_dtype(learner))
        (scratch / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2, default=sorted) + "\n")
        (scratch / ADAPTER_NOTE).write_text(json.dumps(note) + "\n")


def save_checkpoint(run: Run, iteration: int, learner: Learner) -> None:
    """Write a checkpoint and only then remove the earlier ones."""
    earlier = list(run.checkpoints.glob("[0-9]*"))
    with _atomic_folder(run.checkpoints / f"{iteration:05}") as scratch:
        _save_weights(learner, scratch, torch.float32)
        tensors = {}
        for index, state in learner.optimizer.state_dict()["state"].items():
            for part, tensor in state.items():
                tensors[f"{learner.parameter_names[index]}/{part}"] = tensor.cpu()
        save_file(tensors, scratch / _OPTIMIZER)
        if learner.value_head is not None:
            save_file({"weight": learner.value_head.detach().cpu()}, scratch / _VALUE_HEAD)
    for folder in earlier:
        shutil.rmtree(folder)


def restore_checkpoint(run: Run, learner: Learner) -> int:
    """Load the run's newest checkpoint into the learner, and return its iteration, or 0 if there is none."""
    folder = run.checkpoint()
    if folder is None:
        return 0
    saved = _load(folder / ADAPTER_WEIGHTS)
    if _shapes(saved) != _shapes(learner.adapter_weights):
        raise UserError(
            f"The checkpoint {folder} does not fit the adapter that the run began with, which has been replaced since. "
            f"Copy the earlier one's files into {run.folder / FIRST_ADAPTER}, and resume."
        )
    set_peft_model_state_dict(learner.model.network, saved)
    if learner.value_head is not None:
        learner.value_head.data.copy_(_load(folder / _VALUE_HEAD)["weight"])
    state: defaultdict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in _load(folder / _OPTIMIZER).items():
        name, _, part = key.partition("/")
        state[learner.parameter_names.index(name)][part] = tensor
    learner.optimizer.load_state_dict(learner.optimizer.state_dict() | {"state": state})
    return int(folder.name)


def _shapes(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _load(file: Path) -> dict[str, torch.Tensor]:
    """Read a file of tensors without mapping it into memory. Windows cannot delete a file that a tensor maps."""
    return {name: tensor.clone() for name, tensor in load(file.read_bytes()).items()}

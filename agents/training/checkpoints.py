"""Writes and reads adapters and optimiser state. Each folder appears whole or not at all, and holds no pickle."""

import contextlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load, save_file

from agents.errors import UserError
from agents.models.spec import ADAPTER_CONFIG, ADAPTER_FORMAT, ADAPTER_NOTE, ADAPTER_WEIGHTS, context_form
from agents.training.learner import Learner

_VALUE_HEAD = "value_head.safetensors"
_OPTIMIZER = "optimizer.safetensors"


@contextlib.contextmanager
def _whole(folder: Path) -> Iterator[Path]:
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
    weights = get_peft_model_state_dict(learner.model.network, save_embedding_layers=False)
    save_file({name: weight.to("cpu", dtype) for name, weight in weights.items()}, folder / ADAPTER_WEIGHTS)


def adapter_dtype(learner: Learner) -> torch.dtype:
    """A warm start is saved in bf16, to be small enough to ship. LOOP's small changes would not survive that."""
    return torch.bfloat16 if learner.settings.method == "imitation" else torch.float32


def export_adapter(learner: Learner, folder: Path) -> None:
    """Write an adapter that plain peft can load, with a note of what it was trained on."""
    spec, settings = learner.model.spec, learner.settings
    config = learner.model.network.peft_config["default"].to_dict()
    config |= {"base_model_name_or_path": spec.model, "revision": spec.revision, "inference_mode": True}
    note = {"format": ADAPTER_FORMAT, "quantization": settings.quantization}
    note |= context_form(settings.agent)
    with _whole(folder) as scratch:
        _save_weights(learner, scratch, adapter_dtype(learner))
        (scratch / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2, default=sorted) + "\n")
        (scratch / ADAPTER_NOTE).write_text(json.dumps(note) + "\n")


def save_checkpoint(root: Path, iteration: int, learner: Learner) -> None:
    """Write a checkpoint and only then remove the earlier ones."""
    earlier = list(root.glob("[0-9]*"))
    with _whole(root / f"{iteration:05}") as scratch:
        _save_weights(learner, scratch, torch.float32)
        state, names = learner.optimizer.state_dict()["state"], learner.parameter_names
        tensors = {f"{names[index]}/{part}": value.cpu() for index in state for part, value in state[index].items()}
        save_file(tensors, scratch / _OPTIMIZER)
        if learner.value_head is not None:
            save_file({"weight": learner.value_head.detach().cpu()}, scratch / _VALUE_HEAD)
    for folder in earlier:
        shutil.rmtree(folder)


def restore_checkpoint(root: Path, learner: Learner) -> int:
    """Load the newest checkpoint, and return its iteration; 0 if there is none."""
    folder = max(root.glob("[0-9]*"), default=None)
    if folder is None:
        return 0
    weights = _load(folder / ADAPTER_WEIGHTS)
    own = get_peft_model_state_dict(learner.model.network, save_embedding_layers=False)
    if {name: each.shape for name, each in weights.items()} != {name: each.shape for name, each in own.items()}:
        raise UserError(
            f"The checkpoint {folder} does not fit the adapter that the run began with, which has been replaced since. "
            f"Copy the earlier one's files into {root.parent / 'files' / 'adapter'}, and resume."
        )
    set_peft_model_state_dict(learner.model.network, weights)
    if learner.value_head is not None:
        learner.value_head.data.copy_(_load(folder / _VALUE_HEAD)["weight"])
    state: defaultdict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, value in _load(folder / _OPTIMIZER).items():
        name, _, part = key.partition("/")
        state[learner.parameter_names.index(name)][part] = value
    learner.optimizer.load_state_dict(learner.optimizer.state_dict() | {"state": state})
    return int(folder.name)


def _load(file: Path) -> dict[str, torch.Tensor]:
    """Read, not memory-mapped: Windows cannot delete a file while a tensor still maps it."""
    return {name: tensor.clone() for name, tensor in load(file.read_bytes()).items()}

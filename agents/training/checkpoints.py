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
from safetensors.torch import load_file, save_file

from agents.policy.model import LanguageModel
from agents.policy.spec import ADAPTER_CONFIG, ADAPTER_FORMAT, ADAPTER_NOTE, ADAPTER_WEIGHTS

_OPTIMIZER = "optimizer.safetensors"


@contextlib.contextmanager
def _whole(folder: Path) -> Iterator[Path]:
    scratch = folder.with_name(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    yield scratch
    for file in scratch.iterdir():
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())
    scratch.rename(folder)


def _save_weights(model: LanguageModel, folder: Path, dtype: torch.dtype) -> None:
    weights = get_peft_model_state_dict(model.network, save_embedding_layers=False)
    save_file({name: weight.to("cpu", dtype) for name, weight in weights.items()}, folder / ADAPTER_WEIGHTS)


def load_weights(model: LanguageModel, folder: Path) -> None:
    set_peft_model_state_dict(model.network, load_file(folder / ADAPTER_WEIGHTS))


def export_adapter(model: LanguageModel, folder: Path, quantization: str, dtype: torch.dtype) -> None:
    """Write an adapter that plain peft can load, with the base model and quantisation that it was trained on."""
    config = model.network.peft_config["default"].to_dict()
    config |= {"base_model_name_or_path": model.spec.model, "revision": model.spec.revision, "inference_mode": True}
    with _whole(folder) as scratch:
        _save_weights(model, scratch, dtype)
        (scratch / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2, default=sorted) + "\n")
        (scratch / ADAPTER_NOTE).write_text(json.dumps({"format": ADAPTER_FORMAT, "quantization": quantization}) + "\n")


def save_checkpoint(root: Path, iteration: int, model: LanguageModel, optimizer: torch.optim.Optimizer) -> None:
    """Write a checkpoint and only then remove the earlier ones."""
    earlier = list(root.glob("[0-9]*"))
    with _whole(root / f"{iteration:05}") as scratch:
        _save_weights(model, scratch, torch.float32)
        state = optimizer.state_dict()["state"]
        save_file({f"{i}.{name}": value.cpu() for i in state for name, value in state[i].items()}, scratch / _OPTIMIZER)
    for folder in earlier:
        shutil.rmtree(folder)


def restore_checkpoint(root: Path, model: LanguageModel, optimizer: torch.optim.Optimizer) -> int:
    """Load the newest checkpoint, and return its iteration; 0 if there is none."""
    folder = max(root.glob("[0-9]*"), default=None)
    if folder is None:
        return 0
    load_weights(model, folder)
    state: defaultdict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, value in load_file(folder / _OPTIMIZER).items():
        index, _, name = key.partition(".")
        state[int(index)][name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return int(folder.name)

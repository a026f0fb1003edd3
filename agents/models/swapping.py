"""Puts another adapter on a model that is loaded for play, so that its base weights need not be loaded again."""

from dataclasses import replace
from typing import Any

import torch
from peft import PeftConfig, PeftModel, get_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file

from agents.episode import ModelSpec
from agents.models.model import LanguageModel
from agents.models.spec import ADAPTER_WEIGHTS, adapter_folder

_ABOUT_ITS_ORIGIN = ("base_model_name_or_path", "revision", "peft_version", "inference_mode")


def swap_adapter(model: LanguageModel, spec: ModelSpec) -> bool:
    """Turn the model into that of `spec`, if the two differ only in their adapters' numbers. Return whether it was.

    A model that is not turned is left as it was. Loading `spec` anew then reports whatever is wrong with its adapter.
    """
    same_base = replace(model.spec, adapter=spec.adapter) == spec
    if not (spec.adapter and same_base and isinstance(model.network, PeftModel)):
        return False
    folder = adapter_folder(spec.adapter)
    try:
        config, new = PeftConfig.from_pretrained(str(folder)), load_file(folder / ADAPTER_WEIGHTS)
    except (OSError, ValueError, TypeError, KeyError, SafetensorError):
        return False
    old = get_peft_model_state_dict(model.network, save_embedding_layers=False)
    only_factors = all(".lora_A." in name or ".lora_B." in name for name in old)  # A backend copies other weights.
    if not only_factors or _form(config, new) != _form(model.network.active_peft_config, old):
        return False
    model.release_cache()
    with torch.no_grad():
        for name, parameter in old.items():
            parameter.copy_(new[name])
    model.spec = spec
    return True


def _form(config: Any, weights: dict[str, torch.Tensor]) -> object:
    """Return all that describes an adapter, apart from its numbers and its origin."""
    settings = {name: value for name, value in config.to_dict().items() if name not in _ABOUT_ITS_ORIGIN}
    return settings, {name: weight.shape for name, weight in weights.items()}

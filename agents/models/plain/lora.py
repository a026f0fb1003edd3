"""Which layers of any architecture get a new LoRA adapter."""

import contextlib
import functools
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D


def lora_targets(network: Any) -> list[str]:
    """Every ordinary linear layer that text passes through, except the output layer.

    They are found by trying. That leaves out towers for images and sound, routers that return more than a product, and
    layers whose weight is read without a call, on which LoRA would act only once it is merged.
    """
    ordinary = set()

    def note(name: str, layer: Any, arguments: tuple[Any, ...], output: object) -> None:
        if isinstance(output, Tensor) and output.shape[-1] == getattr(layer, "out_features", output.shape[-1]):
            ordinary.add(name)

    with contextlib.ExitStack() as hooks, torch.no_grad():
        for name, layer in network.named_modules():
            if isinstance(layer, torch.nn.Linear | Conv1D) and layer is not network.get_output_embeddings():
                hooks.enter_context(layer.register_forward_hook(functools.partial(note, name)))
        network(input_ids=torch.arange(1, 9, device=network.device)[None], use_cache=False)
    # peft refuses the last projection of a Mamba layer, which its fused kernels would not call.
    mamba = {name.removesuffix("conv1d") + "out_proj" for name, _ in network.named_modules() if name.endswith("conv1d")}
    return sorted(ordinary - mamba)

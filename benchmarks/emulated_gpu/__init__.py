"""A stand-in for a CUDA device, so that the GPU's code runs on a CPU with real numbers.

It raises where CUDA would for tensors on different devices, and counts operations and the host's waits. It says
nothing of speed or memory, or of CUDA's own kernels.

    with emulated_gpu() as gpu:
        model = load_for_play(spec)  # It is on "cuda:0".
        print(gpu.operations, gpu.syncs)
"""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils import checkpoint

from agents.models import devices, libraries
from agents.models.packed import graphs
from benchmarks.emulated_gpu.tensors import Device, Labels


@contextlib.contextmanager
def emulated_gpu(bf16: bool = True) -> Iterator[Device]:
    """For this thread. Without `bf16` it is an older card, which computes in fp16."""
    with libraries.loading():
        from transformers import AutoModelForCausalLM

    device, load = Device(), AutoModelForCausalLM.from_pretrained

    def load_here(*arguments: Any, device_map: dict[str, str] | None = None, **options: Any) -> Any:
        with device.switched_off():
            network = load(*arguments, device_map={"": "cpu"}, **options)
            if device_map and device_map[""] != "cpu":
                device.adopt(network)
        return network

    cuda = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: False,
        is_bf16_supported=lambda including_emulation: bf16,
        get_device_capability=lambda device: (8, 0) if bf16 else (7, 5),
        current_device=lambda: 0,
        max_memory_reserved=lambda device: 0,
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(devices, "cuda", cuda))
        stack.enter_context(mock.patch.object(graphs, "Recorder", lambda: SimpleNamespace(record=device.as_graph)))
        stack.enter_context(mock.patch.object(AutoModelForCausalLM, "from_pretrained", load_here))
        # Checkpointing compares the devices of saved tensors, and inside PyTorch's own calls it sees no labels.
        stack.enter_context(mock.patch.dict(checkpoint._allowed_determinism_checks_to_fns, default=lambda x: x.shape))
        kernels = stack.enter_context(torch.library._scoped_library("aten", "IMPL"))
        kernels.impl("mm.dtype", lambda left, right, dtype: left.to(dtype) @ right.to(dtype), "CPU")
        stack.enter_context(Labels(device))
        yield stack.enter_context(device)

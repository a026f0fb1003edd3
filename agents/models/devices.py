"""Which processor a model runs on, and what is known of its memory."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor, cuda

from agents.episode import Device
from agents.errors import UserError, unknown

PRECISION_VARIABLE = "AGILE_PRECISION"
_PRECISIONS = {"auto": None, "fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_FIRST_WITH_TENSOR_CORES = (7, 0)
_OUT_OF_MEMORY = ("out of memory", "allocate memory", "not enough memory", "_status_alloc_failed", "bad_alloc")
_LEFT_TO_THE_DRIVER = 300_000_000


def pick_device(wanted: Device = "auto") -> torch.device:
    present = {"cuda": cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(name for name in present if present[name]) if wanted == "auto" else wanted
    if not present[name]:
        raise UserError(f"This PyTorch ({torch.__version__}) finds no {name} device. Set device to auto or cpu.")
    return torch.device(name, cuda.current_device()) if name == "cuda" else torch.device(name)


def wanted_precision() -> torch.dtype | None:
    """Return the dtype that the user has asked for, or None to leave the choice to the device."""
    wanted = os.environ.get(PRECISION_VARIABLE) or "auto"
    if wanted not in _PRECISIONS:
        raise unknown(PRECISION_VARIABLE, wanted, _PRECISIONS)
    return _PRECISIONS[wanted]


def compute_dtype(device: torch.device, suits_fp16: bool = True) -> torch.dtype:
    """Return the dtype in which a network is loaded. A CPU's 16 bits are chosen later, by `weight_dtype`.

    Args:
        device: Where the network runs.
        suits_fp16: Whether its activations are known to stay within fp16's range.
    """
    if device.type != "cuda":
        return torch.float32
    if wanted := wanted_precision():
        return wanted
    if cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    has_fast_fp16 = cuda.get_device_capability(device) >= _FIRST_WITH_TENSOR_CORES
    return torch.float16 if has_fast_fp16 and suits_fp16 else torch.float32


def use_ready_made_kernels() -> None:
    """Keep PyTorch to the GPU kernels that need no preparation."""
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN makes a plan for each shape, and here no two are alike.
    if native := getattr(torch.backends, "python_native", None):  # PyTorch 2.11 has none.
        native.triton.disable()  # These are built at first use, which fails without a C compiler.


def upload(values: Sequence[Any] | np.ndarray, device: torch.device, dtype: type = np.int64) -> Tensor:
    """Numbers as a tensor on the device. The host does not wait for the work that CUDA has queued."""
    return torch.from_numpy(np.asarray(values, dtype)).to(device, non_blocking=device.type == "cuda")


def keep_within_memory(device: torch.device) -> None:
    """On Windows and in WSL, cap this process at the GPU's free memory.

    Their driver does not refuse more. It spills into main memory, and the run crawls where it should have shrunk.
    """
    if device.type == "cuda" and (sys.platform == "win32" or "microsoft" in platform.release().lower()):
        free, total = cuda.mem_get_info(device)
        room = free + cuda.memory_reserved(device) - _LEFT_TO_THE_DRIVER
        cuda.set_per_process_memory_fraction(min(1.0, max(0.0, room / total)), device)


def require_room(device: torch.device, size: int) -> None:
    """Raise MemoryError if `size` more bytes would take over half of the main memory that is free.

    A GPU refuses what it cannot hold, and the work is then made smaller. Linux grants it, and later kills the process.
    """
    if device.type == "cpu" and size > psutil.virtual_memory().available / 2:
        raise MemoryError(f"Main memory has no room for another {size / 1e9:.1f} GB.")


def is_out_of_memory(error: BaseException) -> bool:
    """Only PyTorch's CUDA allocator has an exception of its own for it. cuBLAS, cuDNN, MPS and the CPU use words."""
    said = any(words in str(error).lower() for words in _OUT_OF_MEMORY)
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (isinstance(error, RuntimeError) and said)


def trim_heap() -> None:
    """Give the system the memory that has been freed. glibc would keep most of a model's for later use."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def release_memory() -> None:
    gc.collect()
    trim_heap()
    if cuda.is_initialized():
        cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()


def peak_memory(device: torch.device) -> int:
    """In bytes: the most that PyTorch has reserved on a GPU, or that this process has had resident."""
    if device.type == "cuda":
        return cuda.max_memory_reserved(device)
    if device.type == "mps":
        return torch.mps.driver_allocated_memory()
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

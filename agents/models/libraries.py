"""Makes it safe to import and use the model libraries."""

import contextlib
import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any, cast

_NO_COMPILER = "TORCHDYNAMO_DISABLE"
# oneDNN builds a kernel of about 0.3 MB for each shape of product. By default it keeps 1,024, and PyTorch keeps as many
# again for every thread, so a server would grow by gigabytes. A thread needs only those of the pass that it is in.
_KERNELS_KEPT = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "512", "LRU_CACHE_CAPACITY": "96"}
_lock = threading.RLock()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Import the libraries and build models inside this. Neither is safe in two threads at once."""
    with _lock:
        for name, count in _KERNELS_KEPT.items():
            os.environ.setdefault(name, count)
        if "bitsandbytes" not in sys.modules:
            with not_collecting():
                _import_bitsandbytes()
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        yield


@contextlib.contextmanager
def not_collecting() -> Iterator[None]:
    """Pause the garbage collector. While a large library is imported it finds nothing, and takes much of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _import_bitsandbytes() -> None:
    """On a CPU with AVX512-BF16 this import fetches code from the Hub, unless it cannot import `kernels`."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)  # It warns at every 8-bit product.
    modules = cast(dict[str, Any], sys.modules)
    kernels, modules["kernels"] = modules.get("kernels"), None
    compiler = os.environ.get(_NO_COMPILER, "0")
    try:
        # Its fallbacks would be compiled anew for each shape, and loading that compiler takes a second or more.
        os.environ[_NO_COMPILER] = "1"
        import bitsandbytes  # noqa: F401

        if metal := modules.get("bitsandbytes.backends.mps.ops"):  # It would fetch its kernels on first use.
            metal._kernel_load_failed = True
    finally:
        os.environ[_NO_COMPILER] = compiler
        del modules["kernels"]
        if kernels is not None:
            modules["kernels"] = kernels

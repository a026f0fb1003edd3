"""Labels some CPU storage as being on `cuda:0`, and watches every operation."""

import contextlib
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import _engine_run_backward
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_SAID = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_NO_WORK = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "lift_fresh")
_WAIT = ("_local_scalar_dense", "nonzero", "equal", "is_nonzero", "masked_select", "_unique2")
_FUSED_ON_CUDA = ("rms_norm",)
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


def tensors_in(*things: Any) -> list[Tensor]:
    return [each for each in tree_leaves(things) if isinstance(each, Tensor)]


class Device(TorchDispatchMode):
    """Results inherit the label of their inputs. An operation is a call that launches work, so a view is none."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: Counter[str] = Counter()
        self.syncs = 0
        """The times that the host waited for the device."""
        self.on = True
        self.inside = False
        """Whether PyTorch itself is working on labelled tensors. What it makes then belongs with them."""
        self._storages: weakref.WeakSet[Any] = weakref.WeakSet()

    @property
    def operations(self) -> int:
        return self.calls.total()

    def holds(self, tensor: Tensor) -> bool:
        return self.on and not tensor.is_mkldnn and tensor.untyped_storage() in self._storages

    def label(self, *things: Any) -> None:
        self._storages.update(each.untyped_storage() for each in tensors_in(things))

    def adopt(self, network: torch.nn.Module) -> None:
        for tensor in (*network.parameters(), *network.buffers()):
            state = getattr(tensor, "quant_state", None)
            self.label(tensor, state and [state.absmax, state.code], getattr(tensor, "SCB", None))

    @contextlib.contextmanager
    def having(self, flag: str, value: bool) -> Iterator[None]:
        before = getattr(self, flag)
        setattr(self, flag, value)
        try:
            yield
        finally:
            setattr(self, flag, before)

    def switched_off(self) -> contextlib.AbstractContextManager[None]:
        return self.having("on", False)

    def as_graph(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return a stand-in for replaying a CUDA graph: it does the work again, and counts as one operation."""

        def replay() -> None:
            before = self.calls.copy()
            work()
            self.calls = before + Counter(graph=1)

        return replay

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        inputs = tensors_in(args, kwargs)
        strangers = [each for each in inputs if not self.holds(each)]
        if len(strangers) == len(inputs) and not (self.on and self.inside and not inputs):
            with self.switched_off():
                return func(*args, **kwargs)
        if (
            func.namespace == "aten"
            and name not in _FUSED_ON_CUDA
            and func.has_kernel_for_dispatch_key("CompositeImplicitAutograd")
        ):
            with self, self.having("inside", True):  # Inference mode leaves these whole.
                return func.decompose(*args, **kwargs)
        crossing = name == "copy_" or (name in _INDEXING and self.holds(args[0]))
        if any(each.dim() for each in strangers) and not crossing:
            raise RuntimeError(f"Expected all tensors of {name} to be on the same device, but found cuda:0 and cpu.")
        if name in _WAIT or (crossing and any(each.dim() for each in strangers)):
            self.syncs += 1
        with self.switched_off():
            result = func(*args, **kwargs)
        if not func._schema.is_mutable:
            self.label(result)
        if not (func.is_view or name in _NO_WORK):
            self.calls[name] += 1
        return result


class Labels(TorchFunctionMode):
    """Makes labelled tensors say that they are on CUDA, and stands in for moves to and from it."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name, device = kwargs or {}, getattr(func, "__name__", ""), self._device
        if not device.on:
            return func(*args, **kwargs)
        if name == "__get__":
            said = _SAID.get(func.__self__.__name__)
            return said if said is not None and device.holds(args[0]) else func(*args)
        if name == "backward":
            # A mode is off inside the calls that it handles, and a backward pass runs Python of ours.
            with self, device.having("inside", True):
                seeds = (torch.ones_like(args[0]),)
                return _engine_run_backward(args[:1], seeds, False, False, (), True, accumulate_grad=True)
        if name in ("to", "cpu", "cuda"):
            return self._moved(args[0], *((name,) if name != "to" else args[1:]), **kwargs)
        if name in ("numpy", "__array__") and device.holds(args[0]):
            raise TypeError("Can't convert a cuda:0 tensor to numpy.")
        if name == "tolist" and device.holds(args[0]):
            device.syncs += 1
        if kwargs.get("device") is not None or name == "new_tensor":
            target = torch.device(kwargs.get("device") or (CUDA if device.holds(args[0]) else CPU))
            if target.type == "cuda" or any(map(device.holds, tensors_in(args))):
                with device.switched_off():
                    made = func(*args, **kwargs | {"device": CPU})
                if target.type == "cuda":
                    self._arrive(made, name)
                return made
        with device.having("inside", any(map(device.holds, tensors_in(args)))):
            return func(*args, **kwargs)

    def _arrive(self, made: Tensor, name: str) -> None:
        device = self._device
        device.label(made)
        if name in ("tensor", "as_tensor", "new_tensor"):  # They copy from the host, and wait.
            device.syncs += 1
        if name not in _NO_WORK:
            device.calls[name] += 1

    def _moved(self, tensor: Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
        device = self._device
        target, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            target = CUDA if device.holds(args[0]) else CPU
        options: dict[str, Any] = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
        if target is None or (target.type == "cuda") == device.holds(tensor):
            return tensor.to(**options, copy=copy) if target is None or target.type != "meta" else tensor.to(target)
        if not non_blocking:
            device.syncs += 1
        with device.switched_off():
            moved = tensor.to(**options, copy=True)
        device.calls["transfer"] += 1
        if target.type == "cuda":
            device.label(moved)
        return moved

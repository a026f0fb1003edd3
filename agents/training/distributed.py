"""The processes of one run. A single one needs no Accelerate.

Every process holds the same adapter and the same rollouts. Work is shared out, and results and gradients are gathered.
"""

import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor

from agents.episode import Device
from agents.errors import UserError
from agents.models.devices import pick_device
from agents.training.launcher import MEETING_FILE
from agents.training.run import StopRequested

T = TypeVar("T")
_PATIENCE = timedelta(hours=12)  # One process may play a long stream alone.


def _keep_to_loopback() -> None:
    """Gloo and NCCL would listen on the computer's network address, where anyone could send them data."""
    if sys.platform != "win32":
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


class ProcessGroup:
    def __init__(self, device: Device = "auto") -> None:
        self.rank, self.size = 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
            if pick_device(device).type == "cuda" and here > (gpus := torch.cuda.device_count()):
                raise UserError(f"There are {here} processes for {gpus} GPUs. Each needs one of its own.")
            if pick_device(device).type == "cuda" and not distributed.is_nccl_available():
                raise UserError("Several GPUs need NCCL, which this PyTorch lacks. On Windows, use WSL.")
            from accelerate import PartialState

            if here == int(os.environ["WORLD_SIZE"]):
                _keep_to_loopback()
            if meeting := os.environ.get(MEETING_FILE):
                distributed.init_process_group(
                    "nccl" if pick_device(device).type == "cuda" else "gloo",
                    store=distributed.FileStore(meeting, here),  # type: ignore[attr-defined]
                    rank=int(os.environ["RANK"]),
                    world_size=here,
                    timeout=_PATIENCE,
                )
            state = PartialState(cpu=pick_device(device).type != "cuda", timeout=_PATIENCE)
            self.rank, self.size = state.process_index, state.num_processes

    @property
    def is_main(self) -> bool:
        """Only the first process writes to the run's folder."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part. The parts in order make the whole, and some may be empty."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather(self, work: Callable[[], Sequence[T]]) -> list[T]:
        """Every process's results, in order. A stop or an error in one is raised in all, so that none hangs."""
        if self.size == 1:
            return list(work())
        mine: Sequence[T] | Exception
        try:
            mine = work()
        except (StopRequested, UserError) as error:
            mine = error
        results: list[Any] = [None] * self.size
        distributed.all_gather_object(results, mine)
        for result in results:
            if isinstance(result, Exception):
                raise result
        return [item for result in results for item in result]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def leave(self) -> None:
        if self.size > 1:
            distributed.barrier()
            distributed.destroy_process_group()

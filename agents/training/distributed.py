"""Shares a run's work among its processes. A run with a single process does not need Accelerate.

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
_TIMEOUT = timedelta(hours=12)  # One process may play a long stream alone.


def _keep_to_loopback() -> None:
    """Stop Gloo and NCCL from listening on the computer's network address, where anyone could send them data."""
    if sys.platform != "win32":
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def _join_processes(device: Device, world_size: int) -> tuple[int, int]:
    """Connect to the run's other processes, and return this one's rank and the number of processes."""
    local_size = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    on_gpu = pick_device(device).type == "cuda"
    if on_gpu:
        gpus = torch.cuda.device_count()
        if local_size > gpus:
            raise UserError(f"There are {local_size} processes for {gpus} GPUs. Each needs one of its own.")
        if not distributed.is_nccl_available():
            raise UserError("Several GPUs need NCCL, which this PyTorch lacks. On Windows, use WSL.")
    from accelerate import PartialState

    if local_size == world_size:
        _keep_to_loopback()
    if rendezvous_file := os.environ.get(MEETING_FILE):
        distributed.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=distributed.FileStore(rendezvous_file, local_size),  # type: ignore[attr-defined]
            rank=int(os.environ["RANK"]),
            world_size=local_size,
            timeout=_TIMEOUT,
        )
    state = PartialState(cpu=not on_gpu, timeout=_TIMEOUT)
    return state.process_index, state.num_processes


class ProcessGroup:
    """The processes of one run, as the one with the number `rank` sees them."""

    def __init__(self, device: Device = "auto") -> None:
        self.rank, self.size = 0, 1
        world_size = int(os.environ.get("WORLD_SIZE", "1"))
        if world_size > 1:
            self.rank, self.size = _join_processes(device, world_size)

    @property
    def is_main(self) -> bool:
        """Whether this is the first process, which alone writes to the run's folder."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """Return this process's part of the items. The parts in order make the whole, and some may be empty."""
        start = len(items) * self.rank // self.size
        end = len(items) * (self.rank + 1) // self.size
        return items[start:end]

    def gather(self, work: Callable[[], Sequence[T]]) -> list[T]:
        """Do the work in every process, and return all of their results in order of rank.

        A stop or a UserError in one process is raised in all of them, so that none hangs.
        """
        if self.size == 1:
            return list(work())
        own_result: Sequence[T] | Exception
        try:
            own_result = work()
        except (StopRequested, UserError) as error:
            own_result = error
        results: list[Any] = [None] * self.size
        distributed.all_gather_object(results, own_result)
        items: list[T] = []
        for result in results:
            if isinstance(result, Exception):
                raise result
            items += result
        return items

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        sums = flat.split([tensor.numel() for tensor in tensors])
        for tensor, summed in zip(tensors, sums, strict=True):
            tensor.copy_(summed.view_as(tensor))

    def leave(self) -> None:
        """Wait for the other processes, and then disconnect from them."""
        if self.size > 1:
            distributed.barrier()
            distributed.destroy_process_group()

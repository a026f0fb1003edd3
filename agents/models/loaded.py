"""A model that is loaded for play, and finds its way to the CPU when a GPU has no room for it."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from agents.episode import Device, ModelSpec
from agents.errors import UserError
from agents.models import libraries

if TYPE_CHECKING:
    from agents.models.model import LanguageModel

T = TypeVar("T")


class LoadedModel:
    def __init__(self, spec: ModelSpec, device: Device, report: Callable[[str], None]) -> None:
        """Only `auto` falls back to the CPU. `report` is told of downloads, and of that move."""
        self.model: LanguageModel | None = None
        """It may be dropped between calls of `using`, and is then loaded again."""
        self.device = device
        self._spec, self._report = spec, report

    def using(self, work: Callable[["LanguageModel"], T], device: Device | None = None) -> T:
        """Do work that can be repeated. If the model has to be loaded for it, `device` overrides the usual one."""
        with contextlib.nullcontext() if self.model else libraries.loading():
            from agents.models.devices import is_out_of_memory, pick_device, release_memory
            from agents.models.loading import load_for_play

        freed = False
        while True:
            try:
                self.model = self.model or load_for_play(self._spec, self._report, device or self.device)
                return work(self.model)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if self.model and not freed:  # Other episodes' contexts may be what fills it.
                freed = True
                self.model.release_cache()
            else:
                full = self.model.device.type if self.model else pick_device(device or self.device).type
                self._leave(full)
            release_memory()

    def _leave(self, full: str) -> None:
        if full == "cpu" or self.device != "auto":
            raise UserError(
                f"The memory of the {full} device is too small for {self._spec.model}. Choose fewer episodes side by "
                "side, a smaller model, NF4 weights or a shorter context"
                f"{'' if full == 'cpu' else ', or set the device to auto or cpu'}."
            )
        self.model, self.device = None, "cpu"
        self._report(f"The GPU's memory is too small for {self._spec.model}. Going on with the CPU.")

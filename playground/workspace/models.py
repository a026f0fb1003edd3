"""The models that the app plays with. They load in the background, so that the page never waits for one.

One model's weights are in memory at a time. A second stays only while episodes of both are being played in turn.
Models that differ only in their adapters, as the starters do, hand the base weights on to each other.
"""

import contextlib
import functools
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from agents.agile.endpoint_player import EndpointPlayer
from agents.agile.players import SCRIPTED, LoadedPlayer, Player, PlayerName, Turn
from agents.episode import Device, ModelSpec, Sample
from agents.errors import UserError
from agents.models import libraries

if TYPE_CHECKING:
    from agents.models.checkers import Checker
    from agents.models.embedder import Embedder
    from agents.models.model import LanguageModel

T = TypeVar("T")
_WATCH_SECONDS = 2
_IDLE_SECONDS = 20
_SPARE_BYTES = 2 * 10**9


class Models:
    def __init__(
        self, training: Callable[[], bool], device: Device = "auto", listener: Callable[[str], None] | None = None
    ) -> None:
        """`training` says whether a run is using the processor now. `listener` is told each new status."""
        self._listener = listener
        self.device = device
        self.status = ""
        self.training = training
        self._loads: dict[ModelSpec, Future[Player]] = {}
        self._residents: weakref.WeakSet[_Resident] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._sampling = threading.RLock()
        self._threads = 0

    def player(self, spec: PlayerName) -> "Future[Player]":
        """Start loading, unless that is done or under way. Weights that have been unloaded load again on use."""
        if isinstance(spec, str):
            script: Future[Player] = Future()
            script.set_result(SCRIPTED[spec])
            return script
        with self._lock:
            if spec not in self._loads:
                self._loads[spec] = Future()
                threading.Thread(target=self._load, args=(spec, self._loads[spec]), daemon=True).start()
            return self._loads[spec]

    def loaded(self, spec: PlayerName) -> Player:
        return self.player(spec).result()

    def using(self, spec: ModelSpec, work: Callable[["LanguageModel"], T]) -> T:
        """Work with a local model's weights, once they have loaded."""
        resident = self.loaded(spec)
        assert isinstance(resident, _Resident)
        return resident.using(work)

    def report(self, status: str) -> None:
        if self._listener and status != self.status:
            self._listener(status)
        self.status = status

    def load_aids(self, *aids: "Embedder | Checker[Any]") -> None:
        """Load embedders or checking models. The status shows a download for as long as it lasts."""
        for aid in aids:
            earlier = self.status
            try:
                aid.load(self.report)
            finally:
                if aid.name in self.status:
                    self.report("" if aid.name in earlier else earlier)

    def watch(self) -> None:
        """Every few seconds, make room for a run and give freed memory back to the system. This never returns."""
        while True:
            time.sleep(_WATCH_SECONDS)
            self.make_room()
            if self._residents:  # Before there is one, this import would load PyTorch.
                from agents.models.devices import trim_heap

                trim_heap()

    def unload(self, keep_latest: bool = False) -> None:
        """Drop all models' weights. With `keep_latest`, those of the one that was used last stay, unless it is idle."""
        with self._lock:
            residents = sorted(self._residents, key=lambda each: each.used)
        with self._sampling:
            loaded = [each for each in residents if each.model]
            if keep_latest and loaded and not loaded[-1].idle:
                loaded.pop()
            for resident in loaded:
                resident.model = None
        if loaded:
            from agents.models.devices import release_memory

            release_memory()

    def hand_over(self, spec: ModelSpec) -> "LanguageModel | None":
        """Return a loaded model with the adapter of `spec` in place of its own, if one can take it. Drop all others."""
        with self._lock:
            residents = list(self._residents)
        with self._sampling:
            handed = None
            for resident in residents:
                handed = handed or resident.give_up_for(spec)
            self.unload()
            return handed

    def make_room(self) -> None:
        """While a run is going, drop the models that are on its GPU, and idle ones if memory is short."""
        with self._lock:
            residents = list(self._residents)
        short = psutil.virtual_memory().available < _SPARE_BYTES
        wanted = [each for each in residents if each.on_accelerator or (short and each.idle)]
        if wanted and self.training():
            from agents.models.devices import release_memory

            with self._sampling:
                for resident in wanted:
                    resident.model = None
            release_memory()
            self.report("The model has made room for training. It loads again, on the CPU, when it is needed.")

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """One model samples at a time. It leaves a core to the browser, and takes a quarter while a run trains."""
        import torch

        with self._sampling:
            self._threads = self._threads or torch.get_num_threads()
            cores = os.cpu_count() or 1
            torch.set_num_threads(max(1, cores // 4 if self.training() else min(self._threads, cores - 1)))
            yield

    def _load(self, spec: ModelSpec, result: "Future[Player]") -> None:
        try:
            if spec.endpoint:
                result.set_result(EndpointPlayer(spec))
                return
            resident = _Resident(self, spec)
            with self._lock:
                self._residents.add(resident)
            result.set_result(resident)
        except Exception as error:
            if not isinstance(error, UserError):
                logging.getLogger(__name__).exception("Loading %s failed", spec.model)
                error = UserError(f"Cannot load {spec.model}: {error!r}")
            with self._lock:
                self._loads.pop(spec, None)  # So that the next attempt tries again.
            self.report(str(error))
            result.set_exception(error)


@functools.cache
def shared_models() -> Models:
    """Return the models that all of a program's helpdesks share."""
    return Models(lambda: False)


class _Resident(LoadedPlayer):
    """The app's local model. It takes turns with the others, and keeps off the GPU while a run trains."""

    def __init__(self, models: Models, spec: ModelSpec) -> None:
        super().__init__(spec, models.device, models.report)
        self._models = models
        self.used = time.monotonic()
        self._displaced = False
        self._take_the_place_of_others()

    def give_up_for(self, spec: ModelSpec) -> "LanguageModel | None":
        """Return this one's model with the adapter of `spec`, and do without it. Return None if it cannot take that."""
        model = self.model
        if model is None or self._displaced or self.device != self._models.device:
            return None
        with libraries.loading():
            from agents.models.swapping import swap_adapter

        if not swap_adapter(model, spec):
            return None
        self.model = None
        return model

    def _take_the_place_of_others(self) -> None:
        if self.device == self._models.device:
            self.model, self._displaced = self._models.hand_over(self._spec), False
        else:  # It has had to leave the GPU, where the others may be.
            self._models.unload()
        if self.model is None:
            self._load()

    @property
    def on_accelerator(self) -> bool:
        return self.model is not None and self.model.device.type != "cpu"

    @property
    def idle(self) -> bool:
        return self.model is not None and time.monotonic() > self.used + _IDLE_SECONDS

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        with self._models.turn():
            if self.model is None and any(executor.episode.steps for executor, _ in turns):
                # It was unloaded in the middle of an episode, so the two models would go on unloading each other.
                self._models.unload(keep_latest=True)
                self._load()
            return super().respond(turns)

    def using(self, work: Callable[["LanguageModel"], T], device: Device | None = None) -> T:
        with self._models.turn():
            if self.model is None:
                self._take_the_place_of_others()
            elif self._displaced and not self._models.training():
                self._load()
            self.used = time.monotonic()
            return super().using(work, device)

    def _load(self) -> None:
        self._models.report(f"Loading {self._spec.model}")
        with libraries.loading():
            from agents.models.devices import pick_device

            self.model, self._displaced = None, self._models.training() and pick_device(self.device).type != "cpu"
            super().using(lambda model: None, "cpu" if self._displaced else None)
        self.used = time.monotonic()
        place = "the GPU" if self.on_accelerator else "the CPU"
        if self.device != self._models.device:
            place += ", as the GPU's memory is too small"
        self._models.report(f"Model ready, on {place}")

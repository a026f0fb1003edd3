"""The models that the app plays with. They load in the background, so that the page never waits for one."""

import contextlib
import logging
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

import psutil

from agents.agile.endpoint_player import EndpointPlayer
from agents.agile.players import SCRIPTED, ModelPlayer, Player, Turn
from agents.episode import Actor, ModelSpec, Sample
from agents.errors import UserError

if TYPE_CHECKING:
    from agents.policy.model import LanguageModel

T = TypeVar("T")
_KEPT = 2
_WATCH_SECONDS = 2
_IDLE_SECONDS = 20
_SPARE_BYTES = 2 * 10**9


class Models:
    def __init__(self, training: Callable[[], bool]) -> None:
        """`training` says whether a run is using the processor now."""
        self.status = ""
        self.training = training
        self._loads: OrderedDict[ModelSpec, Future[Player]] = OrderedDict()
        self._residents: weakref.WeakSet[_Resident] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._sampling = threading.Lock()
        self._threads = 0

    def player(self, name: str, spec: ModelSpec | None) -> "Future[Player]":
        """Start loading, unless that is done or under way. Whoever holds the result keeps it after it is evicted."""
        if spec is None:
            script: Future[Player] = Future()
            script.set_result(SCRIPTED[name])
            return script
        with self._lock:
            if spec not in self._loads:
                self._loads[spec] = Future()
                threading.Thread(target=self._load, args=(spec, self._loads[spec]), daemon=True).start()
            self._loads.move_to_end(spec)
            while len(self._loads) > _KEPT:
                self._loads.popitem(last=False)
            return self._loads[spec]

    def using(self, spec: ModelSpec, work: Callable[["LanguageModel"], T]) -> T:
        """Work with a local model's weights, once they have loaded."""
        resident = self.player("model", spec).result()
        assert isinstance(resident, _Resident)
        return resident.using(work)

    def report(self, status: str) -> None:
        self.status = status

    def watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            self.make_room()

    def make_room(self) -> None:
        """While a run is going, drop the models that are on its GPU, and idle ones if memory is short."""
        with self._lock:
            residents = list(self._residents)
        short = psutil.virtual_memory().available < _SPARE_BYTES
        wanted = [each for each in residents if each.on_accelerator or (short and each.idle)]
        if wanted and self.training():
            from agents.policy.devices import release_memory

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


class _Resident:
    """A local model's player. Its weights may be dropped at any time between turns, and are then loaded again."""

    actor: Actor = "model"

    def __init__(self, models: Models, spec: ModelSpec) -> None:
        self.spec: ModelSpec | None = spec
        self._models = models
        self.model: LanguageModel | None = None
        self._used = 0.0
        self._displaced = False
        self._load()

    @property
    def on_accelerator(self) -> bool:
        return self.model is not None and self.model.device.type != "cpu"

    @property
    def idle(self) -> bool:
        return self.model is not None and time.monotonic() > self._used + _IDLE_SECONDS

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        return self.using(lambda model: ModelPlayer(model).respond(turns))

    def using(self, work: Callable[["LanguageModel"], T]) -> T:
        with self._models.turn():
            model = self.model
            if model is None or (self._displaced and not self._models.training()):
                model = self._load()
            self._used = time.monotonic()
            return work(model)

    def _load(self) -> "LanguageModel":
        assert self.spec
        self._models.report(f"Loading {self.spec.model}")
        from agents.policy import libraries

        with libraries.loading():
            from agents.policy.devices import pick_device
            from agents.policy.loading import load_for_play

            self._displaced = self._models.training() and pick_device().type != "cpu"
            self._used = time.monotonic()
            model = self.model = load_for_play(self.spec, self._models.report, "cpu" if self._displaced else "auto")
        self._models.report(f"Model ready, on {'the GPU' if self.on_accelerator else 'the CPU'}")
        return model

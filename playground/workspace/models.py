"""The models that the app plays with. They load in the background, so that the page never waits for one."""

import contextlib
import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from agents.agile.players import SCRIPTED, EndpointPlayer, ModelPlayer, Player
from agents.episode import ModelSpec
from agents.errors import UserError

_KEPT = 2


class Models:
    def __init__(self, training: Callable[[], bool]) -> None:
        """`training` says whether a run is using the processor now."""
        self.status = ""
        self._training = training
        self._loads: OrderedDict[ModelSpec, Future[Player]] = OrderedDict()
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

    def report(self, status: str) -> None:
        self.status = status

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """One model samples at a time. It leaves a core to the browser, and takes a quarter while a run trains."""
        import torch

        with self._sampling:
            self._threads = self._threads or torch.get_num_threads()
            cores = os.cpu_count() or 1
            torch.set_num_threads(max(1, cores // 4 if self._training() else min(self._threads, cores - 1)))
            yield

    def _load(self, spec: ModelSpec, result: "Future[Player]") -> None:
        try:
            if spec.endpoint:
                result.set_result(EndpointPlayer(spec))
                return
            self.report(f"Loading {spec.model}")
            from agents.policy import libraries

            with libraries.loading():
                from agents.policy.loading import load_for_play

                model = load_for_play(spec, self.report)
            self.report(f"Model ready, on {'the GPU' if model.device.type == 'cuda' else 'the CPU'}")
            result.set_result(ModelPlayer(model, self.turn))
        except Exception as error:
            if not isinstance(error, UserError):
                logging.getLogger(__name__).exception("Loading %s failed", spec.model)
                error = UserError(f"Cannot load {spec.model}: {error!r}")
            with self._lock:
                self._loads.pop(spec, None)  # So that the next attempt tries again.
            self.report(str(error))
            result.set_exception(error)

"""Makes a user's random numbers depend on the task alone, whichever generators they come from."""

import contextlib
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

_global_generators = threading.Lock()


@dataclass
class Usage:
    drew: bool = False


def generators_among(objects: Iterable[object]) -> list[object]:
    kinds = (random.Random, np.random.Generator, np.random.RandomState)
    return [each for each in objects if isinstance(each, kinds) and not isinstance(each, random.SystemRandom)]


def reseed(seed: int | str, generators: Iterable[object] = ()) -> None:
    """Seed the global generators of Python, NumPy and PyTorch, and each of `generators`."""
    seeds = random.Random(f"generators/{seed}")
    random.seed(seeds.getrandbits(32))
    np.random.seed(seeds.getrandbits(32))
    number = seeds.getrandbits(32)
    if torch := getattr(sys.modules.get("torch"), "default_generator", None):
        torch.manual_seed(number)
    for each in generators:
        if isinstance(each, np.random.Generator):
            each.bit_generator.state = type(each.bit_generator)(seeds.getrandbits(32)).state
        elif isinstance(each, random.Random | np.random.RandomState):
            each.seed(seeds.getrandbits(32))


@contextlib.contextmanager
def seeded(seed: int | str, generators: Iterable[object] = ()) -> Iterator[Usage]:
    """One caller at a time. The global generators get their states back, and `drew` then says if they were used."""
    torch, usage = getattr(sys.modules.get("torch"), "default_generator", None), Usage()
    with _global_generators:
        states = random.getstate(), np.random.get_state(), torch and torch.get_state()
        reseed(seed, generators)
        first = _positions()
        try:
            yield usage
        finally:
            usage.drew = _positions() != first
            random.setstate(states[0])
            np.random.set_state(states[1])
            if torch:
                torch.set_state(states[2])


def _positions() -> object:
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return (
        random.getstate(),
        np.random.get_state(legacy=False)["state"]["pos"],
        torch and torch.get_state().numpy().tobytes(),
    )

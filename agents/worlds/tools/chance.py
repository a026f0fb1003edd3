"""Makes a user's random numbers depend on the task alone, whichever generators they come from."""

import random
import sys
from collections.abc import Iterable

import numpy as np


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


def global_positions() -> object:
    """Return a value that changes whenever a number is drawn from one of the global generators."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return (
        random.getstate(),
        np.random.get_state(legacy=False)["state"]["pos"],
        torch and torch.get_state().numpy().tobytes(),
    )

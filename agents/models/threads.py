"""How PyTorch's threads wait for work. It must be set before torch is imported."""

import os

# By default they spin for milliseconds, which makes two processes on the same cores ten times slower. If they sleep
# at once, waking them for each small operation costs all that a second core gives.
_BRIEF_SPIN = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "1"}


def spin_briefly() -> None:
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in _BRIEF_SPIN.items():
            os.environ.setdefault(name, value)

"""A sweep's process: `python -m agents.sweeps SWEEP_FOLDER`."""

import functools
import sys
from pathlib import Path

from agents.errors import UserError
from agents.sweeps.runner import run_sweep
from agents.sweeps.sweep import Sweep

if __name__ == "__main__":
    try:
        run_sweep(Sweep(Path(sys.argv[1]).resolve()), functools.partial(print, flush=True))
    except UserError as error:
        sys.exit(f"Error: {error}")

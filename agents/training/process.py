"""Owns a run while it trains. Needs no torch until the lock is held, so a watcher sees the start at once."""

import sys

from filelock import Timeout

from agents.errors import UserError
from agents.training.run import Run


def carry_out(run: Run) -> None:
    """Train, and leave in the run's status how that ended."""

    def report(detail: str) -> None:
        run.set_status("running", detail)
        print(detail, file=sys.stderr, flush=True)

    try:
        held = run.lock().acquire(timeout=5)
    except Timeout as error:
        raise UserError(f"Another trainer is working on {run.folder}.") from error
    with held:
        try:
            report("Loading the model")
            from agents.policy import libraries

            with libraries.loading():
                from agents.training.trainer import Trainer

            run.set_status("finished" if Trainer(run, report).train() else "stopped")
        except KeyboardInterrupt:
            run.set_status("stopped")
            raise
        except Exception as error:
            run.set_status("crashed", str(error) if isinstance(error, UserError) else repr(error))
            raise

"""Owns a run while it waits and trains. Needs no torch until its turn comes, so a watcher sees the start at once."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from agents.errors import UserError
from agents.training.run import Run, StopRequested, runs_in


def device_lock(folder: Path) -> FileLock:
    """The runs of one folder take turns at this."""
    return FileLock(folder / "device.lock")


def carry_out(run: Run) -> None:
    """Train, and leave in the run's status how that ended."""
    if int(os.environ.get("RANK", "0")):
        with contextlib.suppress(StopRequested):
            _train(run, lambda detail: None)
        return

    def report(detail: str) -> None:
        run.set_status("running", detail)
        with contextlib.suppress(OSError):  # The log may be on a full disk, or the terminal gone.
            print(detail, file=sys.stderr, flush=True)

    with _owning(run), contextlib.ExitStack() as turn:
        try:
            turn.enter_context(_turn(run))
            _train(run, report)
            run.set_status("finished")
        except (StopRequested, KeyboardInterrupt) as stop:
            checkpoint = max(run.checkpoints.glob("[0-9]*"), default=None)
            run.set_status("stopped", f"at the checkpoint of iteration {int(checkpoint.name)}" if checkpoint else "")
            if isinstance(stop, KeyboardInterrupt):
                raise
        except OSError as error:
            failure = UserError(f"Cannot write or read the run: {error}. Its last checkpoint is safe; resume it later.")
            run.set_status("crashed", str(failure))
            raise failure from error
        except Exception as error:
            run.set_status("crashed", str(error) if isinstance(error, UserError) else repr(error))
            raise


def _train(run: Run, report: Callable[[str], None]) -> None:
    report("Loading the model")
    from agents.policy import libraries

    with libraries.loading():
        from agents.training.trainer import Trainer

    Trainer(run, report).train()


@contextlib.contextmanager
def _owning(run: Run) -> Iterator[None]:
    if not run.status().active:  # It was started by hand, to go on.
        run.reopen()
    try:
        held = run.lock().acquire(timeout=5)
    except Timeout as error:
        raise UserError(f"Another trainer is working on {run.folder}.") from error
    with held:
        yield


@contextlib.contextmanager
def _turn(run: Run) -> Iterator[None]:
    """Wait for the device, behind the runs that began to wait earlier."""
    lock, since = device_lock(run.folder.parent), float("inf")
    while True:
        others = (other.status() for other in runs_in(run.folder.parent) if other.name != run.name)
        if not any(status.state == "queued" and status.time < since for status in others):
            with contextlib.suppress(Timeout):
                lock.acquire(timeout=0)
                break
        if since == float("inf"):
            run.set_status("queued", "Waiting for another run to end")
            since = run.status().time
            print("Waiting for another run to end", file=sys.stderr, flush=True)
        if int(os.environ.get("WORLD_SIZE", "1")) > 1 and run.stop_requested():
            run.set_status("stopped")
            sys.exit(130)  # Only a failure makes the launcher end the other processes, which are waiting for this one.
        run.check_stop()
        time.sleep(0.3)
    try:
        yield
    finally:
        lock.release()

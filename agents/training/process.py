"""Takes a run through its states: it downloads the model, waits for the device, trains, and records how that ended.

Torch is imported only when the run's turn comes, so that its status shows at once.
"""

import contextlib
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path

from filelock import FileLock, Timeout

from agents.errors import UserError
from agents.models.spec import model_folder, resolve
from agents.training.run import Run, StopRequested, runs_in
from agents.training.versions import current_versions

_POLL_SECONDS = 0.3


def device_lock(folder: Path) -> FileLock:
    """Return the lock that lets only one of the runs in this folder train at a time."""
    return FileLock(folder / "device.lock")


def try_to_take_device(lock: FileLock, others: Iterable[Run], since: float) -> bool:
    """Take the device's lock if it is free and no other run has waited longer. Return whether it was taken.

    Args:
        lock: The result of `device_lock`.
        others: The other runs that may be waiting for it.
        since: The time at which the caller began to wait, or infinity if it has only just come.
    """
    for other in others:
        status = other.status()
        if status.state == "queued" and status.time < since:
            return False
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return False
    return True


def run_training(run: Run, queue: bool = True, only_start: bool = False) -> None:
    """Train a run from its latest checkpoint, and record in its status how that ended.

    Args:
        run: A new run, or one that was stopped or has crashed.
        queue: Whether to wait for the device. A sweep's runs do not, since the sweep holds the device for them.
        only_start: Whether to do only what a sweep's variants share: the first evaluations, and any warm start.
    """
    if int(os.environ.get("RANK", "0")) > 0:  # Only the first process owns the run and writes its status.
        while run.status().state != "running":  # NCCL would not hold this process back while the first one queues.
            time.sleep(_POLL_SECONDS)
        with contextlib.suppress(StopRequested):
            _train(run, lambda detail: None)
        return

    def report(detail: str) -> None:
        run.set_status("running", detail)
        with contextlib.suppress(OSError):  # The log may be on a full disk, or the terminal gone.
            print(detail, file=sys.stderr, flush=True)

    with _holding_run_lock(run), contextlib.ExitStack() as held:
        waiting = True
        try:
            _download(run)
            if queue:
                held.enter_context(_holding_device(run))
            waiting = False
            run.record_versions(current_versions(run.pinned_settings()))
            _train(run, report, only_start)
            run.set_status("finished")
        except (StopRequested, KeyboardInterrupt) as stop:
            checkpoint = run.checkpoint()
            detail = f"at the checkpoint of iteration {int(checkpoint.name)}" if checkpoint else ""
            run.set_status("stopped", detail)
            if isinstance(stop, KeyboardInterrupt):
                raise
            if waiting and int(os.environ.get("WORLD_SIZE", "1")) > 1:
                sys.exit(130)  # Only a failure makes the launcher end the other processes, which wait for this one.
        except OSError as error:
            failure = UserError(f"Cannot write or read the run: {error}. Its last checkpoint is safe; resume it later.")
            run.set_status("crashed", str(failure))
            raise failure from error
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else repr(error)
            run.set_status("crashed", cause)
            raise


def _download(run: Run) -> None:
    """Fetch the base model, and note its commit. A thread does it, so that a stop is heard meanwhile."""
    settings = run.pinned_settings()
    spec = resolve(settings.model, settings.adapter)
    if model_folder(spec.model):
        return
    from agents.models.hub import fetch

    fetched: Future[Path] = Future()
    latest_progress: deque[str] = deque(maxlen=1)

    def on_progress(text: str) -> None:
        latest_progress.append(text)
        run.check_stop()

    def work() -> None:
        try:
            fetched.set_result(fetch(spec.model, settings.revision or spec.revision, on_progress))
        except Exception as error:
            fetched.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([fetched], timeout=1).done:
        run.check_stop()
        if latest_progress:
            text = latest_progress.pop()
            run.set_status("starting", text)
            print(text, file=sys.stderr, flush=True)
    run.check_stop()
    run.pin_revision(fetched.result().name)


def _train(run: Run, report: Callable[[str], None], only_start: bool = False) -> None:
    report("Loading the model")
    from agents.models import libraries

    with libraries.loading(), libraries.not_collecting():
        from agents.training.trainer import Trainer

    Trainer(run, report, only_start).train()


@contextlib.contextmanager
def _holding_run_lock(run: Run) -> Iterator[None]:
    if not run.status().active:  # It was started by hand, to go on.
        run.reopen()
    try:
        held = run.lock().acquire(timeout=5)
    except Timeout as error:
        raise UserError(f"Another trainer is working on {run.folder}.") from error
    with held:
        yield


@contextlib.contextmanager
def _holding_device(run: Run) -> Iterator[None]:
    """Wait behind the runs that began to wait earlier, and then hold the device until the block ends."""
    lock = device_lock(run.folder.parent)
    since = math.inf
    while True:
        others = (other for other in runs_in(run.folder.parent) if other.folder != run.folder)
        if try_to_take_device(lock, others, since):
            break
        if since == math.inf:
            run.set_status("queued", "Waiting for another run to end")
            since = run.status().time
            print("Waiting for another run to end", file=sys.stderr, flush=True)
        run.check_stop()
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()

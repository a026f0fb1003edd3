"""Owns a run while it waits and trains. Needs no torch until its turn comes, so a watcher sees the start at once."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path

from filelock import FileLock, Timeout

from agents.errors import UserError
from agents.models.spec import resolve
from agents.training.run import Run, StopRequested, runs_in

_POLL_SECONDS = 0.3


def device_lock(folder: Path) -> FileLock:
    """The runs of one folder take turns at this."""
    return FileLock(folder / "device.lock")


def try_to_take_device(lock: FileLock, others: Iterable[Run], since: float) -> bool:
    """Take the lock if it is free, and none of the other runs has been waiting for it since before `since`."""
    if any(status.state == "queued" and status.time < since for status in map(Run.status, others)):
        return False
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return False
    return True


def run_training(run: Run, queue: bool = True, only_start: bool = False) -> None:
    """Train, and leave in the run's status how that ended. A sweep's runs do not `queue`, as it holds their turn."""
    if int(os.environ.get("RANK", "0")):
        while run.status().state != "running":  # NCCL would not hold this process back while the first one queues.
            time.sleep(_POLL_SECONDS)
        with contextlib.suppress(StopRequested):
            _train(run, lambda detail: None)
        return

    def report(detail: str) -> None:
        run.set_status("running", detail)
        with contextlib.suppress(OSError):  # The log may be on a full disk, or the terminal gone.
            print(detail, file=sys.stderr, flush=True)

    with _owning(run), contextlib.ExitStack() as turn:
        waiting = True
        try:
            _download(run)
            turn.enter_context(_turn(run) if queue else contextlib.nullcontext())
            waiting = False
            _train(run, report, only_start)
            run.set_status("finished")
        except (StopRequested, KeyboardInterrupt) as stop:
            checkpoint = max(run.checkpoints.glob("[0-9]*"), default=None)
            run.set_status("stopped", f"at the checkpoint of iteration {int(checkpoint.name)}" if checkpoint else "")
            if isinstance(stop, KeyboardInterrupt):
                raise
            if waiting and int(os.environ.get("WORLD_SIZE", "1")) > 1:
                sys.exit(130)  # Only a failure makes the launcher end the other processes, which wait for this one.
        except OSError as error:
            failure = UserError(f"Cannot write or read the run: {error}. Its last checkpoint is safe; resume it later.")
            run.set_status("crashed", str(failure))
            raise failure from error
        except Exception as error:
            run.set_status("crashed", str(error) if isinstance(error, UserError) else repr(error))
            raise


def _download(run: Run) -> None:
    """Fetch the base model, and note its commit. A thread does it, so that a stop is heard meanwhile."""
    settings = run.pinned_settings()
    spec = resolve(settings.model, settings.adapter)
    if Path(spec.model).is_dir():
        return
    from agents.models.hub import fetch

    fetched: Future[Path] = Future()
    news: list[str] = []

    def hear(text: str) -> None:
        news[:] = [text]
        run.check_stop()

    def work() -> None:
        try:
            fetched.set_result(fetch(spec.model, settings.revision or spec.revision, hear))
        except Exception as error:
            fetched.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([fetched], 1).done:
        run.check_stop()
        if news:
            run.set_status("starting", news[0])
            print(news.pop(), file=sys.stderr, flush=True)
    run.check_stop()
    run.pin_revision(fetched.result().name)


def _train(run: Run, report: Callable[[str], None], only_start: bool = False) -> None:
    report("Loading the model")
    from agents.models import libraries

    with libraries.loading():
        from agents.training.trainer import Trainer

    Trainer(run, report, only_start).train()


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
        others = (other for other in runs_in(run.folder.parent) if other.folder != run.folder)
        if try_to_take_device(lock, others, since):
            break
        if since == float("inf"):
            run.set_status("queued", "Waiting for another run to end")
            since = run.status().time
            print("Waiting for another run to end", file=sys.stderr, flush=True)
        run.check_stop()
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()

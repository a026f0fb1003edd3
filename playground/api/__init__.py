"""The main jobs, from Python. `__all__` is a public interface, which docs/python.md describes."""

from agents.errors import UserError
from playground.api.evaluation import evaluate
from playground.api.questions import Helpdesk
from playground.api.runs import TrainingRun, load_run, start_run
from playground.api.sweeps import TrainingSweep, load_sweep, start_sweep
from playground.api.trackers import log_to_trackio, log_to_wandb

__all__ = [
    "Helpdesk",
    "TrainingRun",
    "TrainingSweep",
    "UserError",
    "evaluate",
    "load_run",
    "load_sweep",
    "log_to_trackio",
    "log_to_wandb",
    "start_run",
    "start_sweep",
]

"""A test bed for ways of giving credit, with a model so small that a run of 1,344 rollouts takes about two minutes."""

from pathlib import Path

from agents.errors import UserError
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from benchmarks.random_models import TINY, save_random_model

SETTINGS = Path(__file__).with_name("study.toml")
_LESSON = Path(__file__).with_name("start.toml")
_SHAPE = TINY | {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 3, "head_dim": 32}


def make_start(folder: Path) -> Path:
    """The adapter from which all runs begin: a random-weight model, half taught. It is made once."""
    if not (place := folder.resolve() / "start").exists():
        model = save_random_model(place.with_name("model"), "llama", _SHAPE)
        Run.create(place, load_settings(None, _LESSON, changes={"model": model}))
    if not (run := Run(place)).evaluation("after"):
        run_training(run)
    if not (run.evaluation("after") and (adapter := run.adapter())):
        raise UserError(f"The start in {place} did not finish. {run.status().detail}")
    return adapter

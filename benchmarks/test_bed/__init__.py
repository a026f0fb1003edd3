"""Makes the test bed's model, which is so small that a run of LOOP takes under a minute of one core."""

from pathlib import Path

from agents.errors import UserError
from agents.models import libraries
from agents.models.spec import resolve
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from benchmarks.random_models import TINY, save_random_model

_LESSON = Path(__file__).with_name("start.toml")
_SHAPE = TINY | {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 3, "head_dim": 32}


def make_model(folder: Path, *changes: str) -> Path:
    """Return the folder of a model that began with random weights, and has been half taught. It is made once.

    Args:
        folder: Where the work is kept.
        changes: To the settings of the imitation, as KEY=VALUE.
    """
    folder = folder.resolve()
    taught = folder / "half-taught"
    if (taught / "tokenizer.json").exists():
        return taught
    if not (folder / "start").exists():
        model = save_random_model(folder / "model", "llama", _SHAPE)
        Run.create(folder / "start", load_settings(None, _LESSON, changes, changes={"model": model}))
    run = Run(folder / "start")
    if not run.evaluation("after"):
        run_training(run)
    if not run.evaluation("after"):
        raise UserError(f"The imitation in {run.folder} did not finish. {run.status().detail}")

    with libraries.loading():
        from agents.models.loading import load_merged

    network, tokenizer = load_merged(resolve(adapter=str(run.adapter())))
    network.half().save_pretrained(taught)
    tokenizer.save_pretrained(taught)
    return taught

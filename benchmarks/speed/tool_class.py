"""An iteration on a class of tools, by native tool calls over several turns, against TRL's GRPOTrainer.

TRL needs a chat template that knows tools, so the default model is given Qwen2.5's, which has the same special tokens.
A short warm start teaches it to call the tools, and both sides then train that adapter.
"""

import importlib.util
import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from agents.agile.native_calls import BRIEFING
from agents.models.hub import fetch
from agents.models.spec import resolve
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.training.settings import Settings
from benchmarks.speed import plain
from benchmarks.speed.against_trl import NEEDS_TRL, time_trainer
from benchmarks.speed.iterations import SAME_WORK, run_iterations
from benchmarks.speed.measuring import against, apart, dtypes
from examples.warehouse import Warehouse

_STEPS, _REPEATS = 4, 3
_LESSON = ["iterations=3", "tasks=36", "minibatch=3", "learning_rate=1e-3", "eval.episodes=1", "quantization=none"]


class CountFirst(Warehouse):
    """The example, with a task for each seed, and with hints that count and then order by native calls."""

    def reset(self, seed: Any = 0, **row: object) -> str:
        random.seed(seed)
        self.counted = False
        return super().reset()

    def count(self, item: str) -> int:
        self.counted = True
        return super().count(item)

    count.__doc__ = Warehouse.count.__doc__

    def _hint(self) -> str:
        for item, stock in self.stock.items():
            if stock < self.wanted[item]:
                order = {"name": "order", "arguments": {"item": item, "amount": self.wanted[item] - stock}}
                call = order if self.counted else {"name": "count", "arguments": {"item": item}}
                return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"
        return "done()"


def _taught(folder: Path, common: list[str]) -> str:
    from trl.chat_template_utils import qwen2_5_chat_template

    spec = resolve()
    shutil.copytree(fetch(spec.model, spec.revision), folder / "model")
    (folder / "model" / "chat_template.jinja").write_text(qwen2_5_chat_template, encoding="utf-8")
    changes = [*common, *_LESSON, f"model={folder / 'model'}"]
    run = Run.create(folder / "run", load_settings(None, None, changes, "imitation"))
    run_training(run)
    return str(run.adapter())


def _trl(settings: Settings, dtype: str) -> tuple[list[float], float]:
    folder = settings.weights().model
    base = plain.base_model(dtype, folder)
    from peft import PeftModel
    from transformers import AutoTokenizer

    model = PeftModel.from_pretrained(base, str(settings.adapter), is_trainable=True)
    count = settings.tasks * (_REPEATS + 1)
    rows: dict[str, list[Any]] = {"prompt": [[{"role": "user", "content": f"{BRIEFING}\n\n"}]] * count}
    rows["seed"] = [3 * number for number in range(count)]  # Those of our training tasks.
    limits = {"max_completion_length": 256, "max_tool_calling_iterations": _STEPS - 1}
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return time_trainer("GRPO", model, tokenizer, rows, settings, limits, environment_factory=CountFirst)


def tool_class() -> Iterator[str]:
    if not importlib.util.find_spec("trl"):
        yield NEEDS_TRL
        return
    common = [f"world={__name__}:CountFirst", "agent.tool_calls=true", f"agent.max_steps={_STEPS}", "device=cpu"]
    common += ["agent.max_tokens=64", "micro_batch_tokens=4096"]
    with tempfile.TemporaryDirectory() as scratch:
        adapter = apart(_taught, Path(scratch), common)
        settings = load_settings(None, None, [*SAME_WORK, *common, f"adapter={adapter}", "tasks=2"])
        ours = apart(run_iterations, settings, _REPEATS)
        theirs = {f"GRPO {dtype}": apart(_trl, settings, dtype) for dtype in dtypes()}
    yield against([each.seconds for each in ours], {name: seconds for name, (seconds, _) in theirs.items()})
    played = [episode.samples for each in ours for group in each.groups for episode in group]
    prompt = fmean(len(turns[0].prompt_ids) for turns in played)
    length = fmean(sum(len(turn.prompt_ids) + len(turn.ids) for turn in turns) for turns in played) - prompt
    others = ", ".join(f"{each:.1f}" for _, each in theirs.values())
    yield f"{fmean(map(len, played)):.1f} turns after a prompt of {prompt:.0f} tokens"
    yield f"tokens in a completion, with the tools' results: ours {length:.1f}, TRL's {others}"

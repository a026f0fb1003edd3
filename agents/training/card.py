"""The model card of an exported adapter or model. It names no folder of the machine that it was trained on."""

import json
from dataclasses import asdict, replace
from pathlib import Path, PurePath

from agents.evaluation.scores import Summary
from agents.models.spec import resolve
from agents.training.no_learning import no_learning
from agents.training.run import Run
from agents.training.settings import OWN_FILES, Settings
from agents.validation import parse

_QUANTIZATION = {
    "nf4": 'quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")',
    "int8": "quantization_config=BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)",
}
_LOAD_ADAPTER = """\
from peft import PeftModel
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

base = AutoModelForCausalLM.from_pretrained({arguments})
model = PeftModel.from_pretrained(base, THIS_FOLDER)"""
_LOAD_MERGED = """\
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained(THIS_FOLDER)"""


def public_settings(settings: Settings) -> Settings:
    """Return the settings with the name of each file in place of its path."""
    public = settings.with_each(("model", "adapter", "world", "data", *OWN_FILES), _without_folder)
    public = public.with_function_names(_without_folder)
    rehearse = tuple(
        replace(other, world=_without_folder(other.world), where=_public_filters(other.where))
        for other in settings.rehearse
    )
    held_out = replace(settings.eval, where=_public_filters(settings.eval.where))
    return replace(public, where=_public_filters(settings.where), eval=held_out, rehearse=rehearse)


def _without_folder(name: str) -> str:
    path = PurePath(name)
    return path.name if path.is_absolute() else name


def _public_filters(where: dict[str, str]) -> dict[str, str]:
    return {key: _without_folder(value) for key, value in where.items()}


def model_card(run: Run, adapter: Path, merged: bool) -> str:
    """Return the README.md of an export.

    Args:
        run: The run that trained the adapter.
        adapter: One of the run's adapter folders, whose name is its iteration.
        merged: Whether the export is the base model merged with the adapter, and not the adapter alone.
    """
    iteration = int(adapter.name)
    settings = public_settings(run.settings)
    method = "imitation" if settings.method == "imitation" else f"clipped updates ({settings.advantage.method})"
    if merged:
        kind, library = "A model merged with a LoRA adapter", "transformers"
        briefing = "--briefing" if settings.agent.briefing else "--no-briefing"
        play = f"--model THIS_FOLDER {briefing} --window {settings.agent.window}"
        loading = _LOAD_MERGED
    else:
        kind, library = "A LoRA adapter", "peft"
        play = "--adapter THIS_FOLDER"
        loading = _LOAD_ADAPTER.format(arguments=_base_model_arguments(settings, adapter))
    warning = ""
    if unchanged := no_learning(run, up_to=iteration):
        warning = f"**{unchanged.headline}** {unchanged.reason}\n\n"
    return f"""---
base_model: {json.dumps(settings.model)}
library_name: {library}
tags: [agent, lora, agile-playground]
---

# {settings.world} agent, iteration {iteration}

{warning}{kind} that AGILE Playground trained by {method}, on
`{settings.model}` with quantisation `{settings.quantization}`. The base model's licence applies. It knows that app's
transcript of this world, and is no general assistant.

| Evaluation tasks, {settings.agent.mode} mode, temperature {settings.agent.temperature:g} | Success | Total score |
|---|---|---|
{_score_rows(run, iteration)}
Play it with `python launch.py play {play}`, or load it:

```python
{loading}
```

## Settings

```json
{json.dumps(asdict(settings), indent=2)}
```
"""


def _base_model_arguments(settings: Settings, adapter: Path) -> str:
    """Return the arguments of `from_pretrained` that load the base model as the adapter was trained on it."""
    spec = resolve(adapter=str(adapter))
    arguments = [repr(settings.model)]
    if spec.revision:
        arguments.append(f"revision={spec.revision!r}")
    if spec.quantization in _QUANTIZATION:
        arguments.append(_QUANTIZATION[spec.quantization])
    return ", ".join(arguments)


def _score_rows(run: Run, iteration: int) -> str:
    """Return a Markdown row for the evaluation before training, and for each evaluation of this iteration's weights."""
    settings = run.settings
    scores = {f"Before training, `{settings.eval.split}`": run.evaluation("before")}
    for row in run.metrics():
        if row["iteration"] == iteration and "held_out" in row:
            scores[f"These weights, `{settings.eval.during_split}`"] = parse(Summary, row["held_out"])
    if iteration == settings.total_iterations:
        scores[f"These weights, `{settings.eval.split}`"] = run.evaluation("after")
    return "".join(f"| {name} | {score} | {score.total_score:.3f} |\n" for name, score in scores.items() if score)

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


def _public(name: str) -> str:
    return PurePath(name).name if PurePath(name).is_absolute() else name


def public_settings(settings: Settings) -> Settings:
    """With the name of each file in place of its path."""

    def filters(where: dict[str, str]) -> dict[str, str]:
        return {key: _public(value) for key, value in where.items()}

    named = settings.with_each(("model", "adapter", "world", "data", *OWN_FILES), _public).with_function_names(_public)
    rehearse = tuple(replace(each, world=_public(each.world), where=filters(each.where)) for each in settings.rehearse)
    held_out = replace(settings.eval, where=filters(settings.eval.where))
    return replace(named, where=filters(settings.where), eval=held_out, rehearse=rehearse)


def model_card(run: Run, adapter: Path, merged: bool) -> str:
    spec, iteration = resolve(adapter=str(adapter)), int(adapter.name)
    settings = public_settings(run.settings)
    method = "imitation" if settings.method == "imitation" else f"clipped updates ({settings.advantage.method})"
    scores = {f"Before training, `{settings.eval.split}`": run.evaluation("before")}
    for row in run.metrics():
        if row["iteration"] == iteration and "held_out" in row:
            scores[f"These weights, `{settings.eval.during_split}`"] = parse(Summary, row["held_out"])
    if iteration == settings.total_iterations:
        scores[f"These weights, `{settings.eval.split}`"] = run.evaluation("after")
    table = "".join(f"| {name} | {each} | {each.total_score:.3f} |\n" for name, each in scores.items() if each)
    options = [
        repr(settings.model),
        spec.revision and f"revision={spec.revision!r}",
        _QUANTIZATION.get(spec.quantization),
    ]
    loading = f"base = AutoModelForCausalLM.from_pretrained({', '.join(filter(None, options))})\n"
    loading = (
        "from peft import PeftModel\nfrom transformers import AutoModelForCausalLM, BitsAndBytesConfig\n\n" + loading
    )
    loading += "model = PeftModel.from_pretrained(base, THIS_FOLDER)"
    form = "--briefing" if settings.agent.briefing else "--no-briefing"
    play = f"--model THIS_FOLDER {form} --window {settings.agent.window}" if merged else "--adapter THIS_FOLDER"
    if merged:
        loading = (
            "from transformers import AutoModelForCausalLM\n\nmodel = AutoModelForCausalLM.from_pretrained(THIS_FOLDER)"
        )
    kind = "A model merged with a LoRA adapter" if merged else "A LoRA adapter"
    warning = ""
    if unchanged := no_learning(run, up_to=iteration):
        warning = f"**{unchanged.headline}** {unchanged.reason}\n\n"
    return f"""---
base_model: {json.dumps(settings.model)}
library_name: {"transformers" if merged else "peft"}
tags: [agent, lora, agile-playground]
---

# {settings.world} agent, iteration {iteration}

{warning}{kind} that AGILE Playground trained by {method}, on
`{settings.model}` with quantisation `{settings.quantization}`. The base model's licence applies. It knows that app's
transcript of this world, and is no general assistant.

| Held-out tasks, {settings.agent.mode} mode, temperature {settings.agent.temperature:g} | Success | Total score |
|---|---|---|
{table}
Play it with `python launch.py play {play}`, or load it:

```python
{loading}
```

## Settings

```json
{json.dumps(asdict(settings), indent=2)}
```
"""

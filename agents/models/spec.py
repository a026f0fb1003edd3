"""Turns a user's choice of model and adapter into a ModelSpec."""

from pathlib import Path
from typing import Any

from agents.episode import AgentSettings, ModelSpec, Quantization
from agents.errors import UserError
from agents.files import ASSETS, check_format, read_json
from agents.models.endpoint import Endpoint
from agents.moved import moved_path, workspace_of
from agents.validation import parse

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
TEST_BED = "test-bed"
"""A tiny model that comes with the app, for comparing methods quickly."""
STARTER = "starter"
"""The one for games."""
STAY_STARTER = "starter-stays"
"""The one for a household agent that has someone to ask."""
QUESTION_STARTER = "starter-questions"
APPS_STARTER = "starter-apps"
NO_ADAPTER = "none"
STARTERS = (STARTER, STAY_STARTER, QUESTION_STARTER, APPS_STARTER)
ADAPTER_WEIGHTS = "adapter_model.safetensors"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_NOTE = "playground.json"
ADAPTER_FORMAT = 1
CONTEXT_FORM = ("briefing", "window", "pointing", "tool_calls", "stays")
"""The settings that decide what a model reads. An adapter brings those that it was trained with."""


def adapter_folder(adapter: str) -> Path:
    return ASSETS / adapter if adapter in STARTERS else Path(adapter)


def model_folder(model: str) -> Path | None:
    """Return the folder that a model's name stands for, or None if it is a name on the Hub."""
    if model == TEST_BED:
        return ASSETS / TEST_BED
    return Path(model) if Path(model).is_dir() else None


def resolve(
    model: str | None = None,
    adapter: str | None = None,
    quantization: Quantization | None = None,
    endpoint: str | None = None,
    starter: str = STARTER,
) -> ModelSpec:
    """Fill in what was left out. `adapter` is a folder, "starter" or "none".

    With nothing named, this is the default model with `starter`. An adapter brings the base model, revision and
    quantisation that it was trained on.
    """
    if endpoint:
        if adapter not in (None, "none") or quantization not in (None, "none"):
            raise UserError("An endpoint runs its own weights, so it takes no adapter and no quantisation.")
        served = Endpoint(endpoint, model or "")
        return ModelSpec(served.model, endpoint=served.url)
    if adapter is None:
        adapter = starter if model in (None, DEFAULT_MODEL) else "none"
    if model is not None and Path(model).expanduser().is_dir():
        model = str(Path(model).expanduser().resolve())
    base, revision = DEFAULT_MODEL, None
    note: dict[str, Any] = {}
    if adapter != "none":
        adapter = adapter if adapter in STARTERS else str(Path(adapter).expanduser().resolve())
        config, note = _read_adapter(adapter_folder(adapter))
        base, revision = config.get("base_model_name_or_path") or base, config.get("revision")
        base = moved_path(base, workspace_of(adapter_folder(adapter)))
    if model not in (None, base):
        revision = None
    model = model or base
    return ModelSpec(
        model=model,
        revision=revision or (DEFAULT_REVISION if model == DEFAULT_MODEL else None),
        adapter=None if adapter == "none" else adapter,
        quantization=quantization or (note["quantization"] if note.get("quantization") in ("nf4", "int8") else "none"),
    )


def usual_settings(spec: ModelSpec | None) -> AgentSettings:
    """Return the context form that an adapter was trained with. A model with no adapter is briefed."""
    if spec and spec.model == TEST_BED and not spec.adapter:  # It has been taught without a briefing.
        return AgentSettings()
    if not (spec and spec.adapter):
        return AgentSettings(briefing=spec is not None, pointing=spec is not None)
    _, note = _read_adapter(adapter_folder(spec.adapter))
    return parse(AgentSettings, {name: note[name] for name in CONTEXT_FORM if name in note})


def context_form(settings: AgentSettings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in CONTEXT_FORM}


def _read_adapter(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
        if not (folder / name).is_file():
            raise UserError(f"{folder} is not an adapter: it has no {name}. Name a folder, 'starter' or 'none'.")
    note = {}
    if (folder / ADAPTER_NOTE).exists():  # An adapter made elsewhere has none.
        note = read_json(folder / ADAPTER_NOTE)
        check_format(note.get("format"), ADAPTER_FORMAT, folder)
    return read_json(folder / ADAPTER_CONFIG), note

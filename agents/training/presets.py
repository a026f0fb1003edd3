"""Where a run's settings come from: a preset, a TOML file, and KEY=VALUE overrides."""

import contextlib
import copy
import importlib.metadata
import itertools
import re
import shutil
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.credit.advantages import FEEDBACK, MEASURED, STEP_LEVEL, STEP_LEVEL_GAMMA
from agents.credit.efca import Efca
from agents.errors import UserError, unknown
from agents.files import ASSETS, read_options, read_text, within_limits
from agents.models.spec import DEFAULT_MODEL, NO_ADAPTER, STARTERS, context_form, usual_settings
from agents.training.settings import Settings
from agents.validation import parse
from agents.worlds import DEFAULT_WORLD, listing_of

CREDIT = "credit"


def preset_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted((ASSETS / "presets").glob("*.toml"), key=lambda file: file.stem)}


def about_preset(name: str) -> str:
    """Return the comment at the top of a preset's file."""
    lines = itertools.takewhile(lambda line: line.startswith("#"), read_text(preset_files()[name]).splitlines())
    return " ".join(line.removeprefix("#").strip() for line in lines)


def quick_preset() -> str:
    """Return the quick preset for this machine, without importing torch, which takes seconds."""
    cuda = shutil.which("nvidia-smi") and not importlib.metadata.version("torch").endswith("+cpu")
    return "gpu-quick" if cuda else "cpu-quick"


def load_settings(
    preset: str | None,
    file: Path | None = None,
    overrides: Sequence[str] = (),
    method: str = "loop",
    changes: Mapping[str, object] | None = None,
    check: Callable[[Settings], object] = lambda settings: None,
) -> Settings:
    """Return a run's settings. Each layer overrides the one before it, where `{}` empties a table and `null` resets.

    Args:
        preset: The name of the first layer.
        file: A TOML file, which is the second.
        overrides: KEY=VALUE texts, which are the third.
        method: "loop" or "imitation".
        changes: Values by dotted name, which are the last.
        check: May refuse the settings before any file or plug-in that they name is opened.
    """
    data: dict[str, Any] = {"method": method}
    presets = preset_files()
    if preset is not None and preset not in presets:
        raise unknown("preset", preset, presets)
    _merge(data, read_options(presets[preset]) if preset else {})
    starter = data.pop("adapter") if data.get("adapter") in STARTERS else None
    layers = [read_options(file) if file else {}, *map(_parse_override, overrides)]
    layers += [_nested(key, copy.deepcopy(value)) for key, value in (changes or {}).items()]
    _drop_filters_of_another_world(data, layers)
    for layer in layers:
        _apply(data, layer)
    if starter and data.get("model") in (None, DEFAULT_MODEL):  # A preset's starter fits no other model.
        data.setdefault("adapter", starter)
    if isinstance(agent := data.get("agent"), dict) and agent.get("tool_calls"):
        agent.setdefault("briefing", True)
    try:
        settings = parse(Settings, data)
    except UserError as error:
        raise UserError(f"{_place(file, overrides, error) if file else ''}{error}") from error
    check(settings)
    for name, usual in _usual_values(settings).items():
        if isinstance(usual, dict):
            data[name] = usual | data.get(name, {})
        else:
            data.setdefault(name, usual)
    settings = parse(Settings, data)
    return settings if "ask_below" in data["agent"] else settings.with_usual_threshold()


def _drop_filters_of_another_world(preset: dict[str, Any], layers: Sequence[Mapping[str, Any]]) -> None:
    """A preset's filters are for its own world. Only the worlds of questions have theirs in common."""
    own = preset.get("world", DEFAULT_WORLD)
    chosen = next((layer["world"] for layer in reversed(layers) if "world" in layer), own) or DEFAULT_WORLD
    if chosen != own and not (listing_of(own).streaming and listing_of(str(chosen)).streaming):
        preset.pop("where", None)
        preset.get("eval", {}).pop("where", None)


def _usual_values(settings: Settings) -> dict[str, Any]:
    """Return the defaults that depend on other settings: on the method, the world and the adapter."""
    agent: dict[str, Any] = {"advice_cost": listing_of(settings.world).advice_cost}
    usual: dict[str, Any] = {"agent": agent}
    if settings.advantage.method in (*STEP_LEVEL, MEASURED, FEEDBACK):
        usual["efca"] = {"gamma": STEP_LEVEL_GAMMA}
    with contextlib.suppress(UserError):  # A wrong adapter is reported when the run is made.
        if (spec := settings.weights()).adapter:
            agent |= context_form(usual_settings(spec))
            usual |= {"quantization": spec.quantization} if spec.quantization != "none" else {}
        elif listing_of(settings.world).starter() == NO_ADAPTER:  # No expert may teach it, so it needs the rules.
            agent["briefing"] = True
    return usual


def _place(file: Path, overrides: Sequence[str], error: UserError) -> str:
    """Return the file and line of the setting that an error names, or nothing if an override is to blame."""
    name = str(error).removeprefix("Unknown ").removeprefix("setting '").split()[0].rstrip("'.")
    key = re.compile(rf"[\s[]*(?:[\w.]*\.)?{re.escape(name.rpartition('.')[2])}\s*[=\]]", re.IGNORECASE)
    found = [number for number, line in enumerate(read_text(file).splitlines(), 1) if key.match(line)]
    if not found or name in (override.partition("=")[0].strip().lower() for override in overrides):
        return ""
    return f"{file}, line {' or '.join(map(str, found))}: "


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not (equals and key.strip()):
        raise UserError(f"A setting is written KEY=VALUE, as in loop.rollouts=4, not {override!r}.")
    return _nested(key, parse_value(key, text))


def parse_value(key: str, text: str) -> Any:
    try:
        with within_limits(key):
            return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text.strip() == "null" else text.strip()  # Words need no quotes.


def _apply(data: dict[str, Any], changes: dict[str, Any]) -> None:
    """`credit` stands for the estimator and for whether EFCA is on, as in "gigpo" or "gigpo+efca"."""
    if (credit := changes.pop(CREDIT, None)) is not None:
        estimator = re.sub(r"(?i)\s*\+\s*efca$", "", credit := str(credit).strip())
        own = data["efca"].get("strength") if isinstance(data.get("efca"), dict) else None
        strength = 0 if estimator == credit else own or Efca.strength
        _merge(
            data, {"advantage": {"method": "loo" if estimator == "loop" else estimator}, "efca": {"strength": strength}}
        )
    _merge(data, changes)


def _nested(key: str, value: Any) -> dict[str, Any]:
    for part in reversed(key.strip().lower().split(".")):
        value = {part: value}
    return dict(value)


def _merge(data: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            data.pop(key, None)
        elif value and isinstance(value, dict) and isinstance(data.setdefault(key, {}), dict):
            _merge(data[key], value)
        else:
            data[key] = value

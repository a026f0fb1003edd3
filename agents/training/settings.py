"""The one record that describes a run. The form, the flags and the TOML files all fill it in."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from agents.credit.efca import Efca
from agents.episode import AgentSettings
from agents.errors import UserError, unknown
from agents.files import ASSETS, read_text
from agents.records import build, require


@dataclass(frozen=True)
class LoopSettings:
    rollouts: int = 6
    """LOOP's K: rollouts of each task."""
    epochs: int = 2
    clip: float = 0.1
    min_advantage: float = 0.01
    """A rollout is dropped when every one of its advantages is smaller than this."""

    def __post_init__(self) -> None:
        require(self.rollouts >= 2, "loop.rollouts must be at least 2: each rollout is compared with the others.")
        require(self.epochs >= 1, "loop.epochs must be at least 1.")
        require(0 < self.clip < 1, "loop.clip must be between 0 and 1.")
        require(self.min_advantage >= 0, "loop.min_advantage cannot be negative.")


@dataclass(frozen=True)
class EvalSettings:
    """The held-out evaluation before and after training."""

    split: str = "test"
    episodes: int = 64
    where: dict[str, str] = field(default_factory=dict)
    """Filters that replace those of training."""

    def __post_init__(self) -> None:
        require(self.episodes >= 1, "eval.episodes must be at least 1.")
        require(self.split not in ("train", "all"), "eval.split must be held out from training.")


@dataclass(frozen=True)
class Rehearsal:
    """Another world whose demonstrations join each iteration of imitation, so that the adapter keeps playing it."""

    world: str = "household"
    where: dict[str, str] = field(default_factory=dict)
    tasks: int = 8

    def __post_init__(self) -> None:
        require(self.tasks >= 1, "rehearse.tasks must be at least 1.")


@dataclass(frozen=True)
class Settings:
    method: Literal["loop", "imitation"] = "loop"
    seed: int = 0

    model: str | None = None
    adapter: str | None = None
    """The adapter to start from: a folder, "starter" or "none"."""
    rank: int = 16
    """The rank of a new adapter."""
    quantization: Literal["nf4", "none", "both"] = "nf4"
    """`both`, for imitation, alternates between the two so that the adapter suits either."""
    unpack: bool = True
    """On a CPU, expand a small model's 4-bit weights once instead of in every pass."""

    world: str = "household"
    data: str | None = None
    where: dict[str, str] = field(default_factory=dict)
    """Task filters. The value "seed" stands for the run's seed."""
    spare_steps: int | None = None
    """Limit each episode to the steps of an expert who is told where things are, plus this many."""
    rehearse: tuple[Rehearsal, ...] = ()
    memory: bool = True
    """Whether LOOP's rollouts on a stream of questions share a memory. It is the run's own."""

    iterations: int = 20
    tasks: int = 8
    """Tasks in each iteration."""
    minibatch: int = 2
    """Tasks in each step of the optimiser."""
    micro_batch_tokens: int = 1024
    """Roughly the most tokens in one forward pass. It changes the memory needed, not the gradient."""
    learning_rate: float = 1e-4
    max_gradient_norm: float = 1.0

    agent: AgentSettings = field(default_factory=AgentSettings)
    efca: Efca = field(default_factory=Efca)
    loop: LoopSettings = field(default_factory=LoopSettings)
    eval: EvalSettings = field(default_factory=EvalSettings)

    def __post_init__(self) -> None:
        for name in ("rank", "iterations", "tasks", "minibatch", "micro_batch_tokens"):
            require(getattr(self, name) >= 1, f"{name} must be at least 1.")
        for name in ("learning_rate", "max_gradient_norm"):
            require(getattr(self, name) > 0, f"{name} must be above 0.")
        require(0 <= self.seed < 10**9, "seed must be between 0 and 999999999.")
        require(self.spare_steps is None or self.spare_steps >= 0, "spare_steps cannot be negative.")
        require(self.agent.style == "agile", "Only the AGILE agent can be trained.")
        require(
            not self.agent.ask_below, "agent.ask_below is for play: it would hide the model's choice from training."
        )
        if self.method == "loop":
            require(not self.rehearse, "rehearse is for imitation.")
            require(self.agent.temperature > 0, "agent.temperature must be above 0, or all rollouts are the same.")
            require(self.quantization != "both", "quantization 'both' is for imitation; LOOP needs 'nf4' or 'none'.")

    def filters(self, held_out: bool = False) -> dict[str, str]:
        where = self.where | (self.eval.where if held_out else {})
        return {key: str(self.seed) if value == "seed" else value for key, value in where.items()}


def preset_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted((ASSETS / "presets").glob("*.toml"))}


def load_settings(
    preset: str | None, file: Path | None = None, overrides: Sequence[str] = (), method: str = "loop"
) -> Settings:
    """A preset, then a TOML file, then KEY=VALUE overrides, each on top of the last.

    An empty table empties a table, and `null` gives a setting its default back.
    """
    data: dict[str, Any] = {"method": method}
    presets = preset_files()
    if preset is not None and preset not in presets:
        raise unknown("preset", preset, presets)
    for path in filter(None, (presets.get(preset or ""), file)):
        try:
            _merge(data, tomllib.loads(read_text(path)))
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"{path} is not valid TOML: {error}") from error
    for override in overrides:
        _merge(data, _parse_override(override))
    return build(Settings, data)


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not (equals and key.strip()):
        raise UserError(f"A setting is written KEY=VALUE, as in loop.rollouts=4, not {override!r}.")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = None if text.strip() == "null" else text.strip()  # Words need no quotes.
    for part in reversed(key.strip().split(".")):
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

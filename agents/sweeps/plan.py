"""From `--vary` to the settings of each run."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from agents.credit.advantages import FEEDBACK
from agents.errors import UserError, require
from agents.training.names import method_name
from agents.training.presets import CREDIT, parse_value
from agents.training.settings import Settings

MAX_RUNS = 500
_AFTER_THE_START = (
    "efca",
    "advantage",
    "loop",
    "reward",
    "patterns",
    "iterations",
    "tasks",
    "minibatch",
    "learning_rate",
)
_METHOD_KEYS = (CREDIT, "advantage.method")
_PIECE = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\{[^}]*\}|[^,])+""")


@dataclass(frozen=True)
class Variant:
    name: str
    changes: dict[str, Any]
    """The values that it gives the varied settings."""
    runs: list[Settings]
    """One for each seed."""

    @property
    def detail(self) -> str:
        """What sets it apart, besides its method."""
        return _detail(self.changes)


def parse_vary(items: Sequence[str]) -> dict[str, list[Any]]:
    """Commas separate the values, except inside quotes or brackets: 'where.kind="heat,cool",place' has two."""
    varied: dict[str, list[Any]] = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not (equals and (key := key.strip().lower()) and text.strip(", ")):
            raise UserError(f"What to vary is written KEY=A,B, as in credit=loop,loop+efca, not {item!r}.")
        require(key not in varied, f"{key} is varied twice. Give all its values at once, with commas between.")
        varied[key] = [parse_value(key, piece.strip()) for piece in _PIECE.findall(text) if piece.strip()]
    return varied


def plan_variants(
    load: Callable[[dict[str, Any]], Settings], varied: Mapping[str, Sequence[Any]], seeds: int
) -> list[Variant]:
    """Every combination of the values. `load` gives the settings with some changes. Seeds count up from theirs."""
    require(seeds >= 1, "A sweep needs at least 1 seed.")
    require("seed" not in varied, "Give the number of seeds, and do not vary `seed`. Setting it chooses the first.")
    require(all(varied.values()), "Each varied setting needs at least one value.")
    count = seeds * math.prod(map(len, varied.values()))
    require(count <= MAX_RUNS, f"That is {count:,} runs, and a sweep can have {MAX_RUNS}.")
    variants: list[Variant] = []
    for values in itertools.product(*varied.values()):
        changes = dict(zip(varied, values, strict=True))
        first = load(dict(sorted(changes.items(), key=lambda item: item[0] != CREDIT)))  # A named strength beats it.
        name = ", ".join(filter(None, (method_name(first), _detail(changes))))
        for other in variants:
            require(other.runs[0] != first, f"Two variants have the same settings: {other.changes} and {changes}.")
        name = f"{name} ({len(variants) + 1})" if any(other.name == name for other in variants) else name
        variants.append(Variant(name, changes, [replace(first, seed=first.seed + each) for each in range(seeds)]))
    _check_efca_is_used(varied, variants)
    return variants


def _check_efca_is_used(varied: Mapping[str, object], variants: Sequence[Variant]) -> None:
    """Refuse to vary EFCA's constants or patterns if no run reads them. The sweep would compare a run with itself."""
    keys = [key for key in varied if key == "patterns" or key.startswith("efca.")]
    keys = [key for key in keys if key not in ("efca.strength", "efca.gamma")]
    runs = [variant.runs[0] for variant in variants]
    if keys and not any(map(_may_read_feedback, runs)):
        remedy = f"Set credit={method_name(runs[0])}+efca as well."
        raise UserError(f"EFCA is off in these runs, so {keys[0]} has no effect. {remedy}")


def _may_read_feedback(settings: Settings) -> bool:
    """A user's own estimator or reward may read it, and so does `feedback`."""
    return bool(settings.efca.strength or settings.functions or settings.advantage.method == FEEDBACK)


def labelled(variants: Sequence[Variant], labels: Sequence[str]) -> list[Variant]:
    """Return the variants with the user's names for them, if any were given."""
    if not labels:
        return list(variants)
    names = checked_labels(labels, len(variants))
    return [replace(variant, name=name) for variant, name in zip(variants, names, strict=True)]


def checked_labels(labels: Sequence[str], variants: int) -> list[str]:
    """Return the labels without stray spaces. Raise a UserError unless they tell that many variants apart."""
    names = [" ".join(label.split()) for label in labels]
    require(len(names) == variants, f"Give one label for each variant, in order: that is {variants}, not {len(names)}.")
    require(all(names), "A label cannot be empty.")
    require(len(set(names)) == len(names), "Each variant needs a label of its own.")
    return names


def start_of(settings: Settings) -> dict[str, Any]:
    """Equal for runs that are alike until their own training begins: the first evaluation, and any warm start."""
    kept = {name: value for name, value in asdict(settings).items() if name not in _AFTER_THE_START}
    return kept | {"value_head": settings.advantage.method == "ppo"}


def _detail(changes: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in changes.items() if key not in _METHOD_KEYS)

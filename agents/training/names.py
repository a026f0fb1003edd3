"""What a run is called, from its settings."""

import re

from agents.credit.plugins import short_name
from agents.training.settings import Settings


def method_name(settings: Settings) -> str:
    """As the setting `credit` writes it, as in "loop" or "gigpo+efca"; or else "imitation"."""
    if settings.method == "imitation":
        return settings.method
    estimator = "loop" if settings.advantage.method == "loo" else short_name(settings.advantage.method)
    efca = settings.efca
    return estimator + ("+efca" if efca.strength and (efca.alpha or efca.beta) else "")


def run_name(settings: Settings, detail: str = "") -> str:
    """As in "household-gigpo+efca-seed0". It is safe as a folder's name."""
    words = (settings.world.rpartition(":")[2][:30], method_name(settings)[-40:], detail[:50], f"seed{settings.seed}")
    return "-".join(re.sub(r"[^\w.+=]+", "-", word).strip("-") for word in words if word)

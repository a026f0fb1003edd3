"""What a run is called, from its settings."""

import re

from agents.credit.plugins import short_name
from agents.training.settings import Settings


def method_name(settings: Settings) -> str:
    """Return "imitation", or the method as the setting `credit` writes it, such as "loop" or "gigpo+efca"."""
    if settings.method == "imitation":
        return settings.method
    name = "loop" if settings.advantage.method == "loo" else short_name(settings.advantage.method)
    efca = settings.efca
    if efca.strength and (efca.alpha or efca.beta):
        name += "+efca"
    return name


def run_name(settings: Settings, detail: str = "") -> str:
    """Return a name that is safe for a folder, such as "household-gigpo+efca-seed0". `detail` goes before the seed."""
    world = settings.world.rpartition(":")[2]
    parts = (world[:30], method_name(settings)[-40:], detail[:50], f"seed{settings.seed}")
    safe_parts = [re.sub(r"[^\w.+=]+", "-", part).strip("-") for part in parts if part]
    return "-".join(safe_parts)

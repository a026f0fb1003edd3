"""Experiments on episodes. `__all__` is a public interface, which docs/microscope.md describes."""

from dataclasses import asdict

from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, Player, load, play_out
from agents.credit.efca import Efca, overlay
from agents.episode import AgentSettings, Device, Episode, Quantization
from agents.errors import UserError, unknown
from agents.evaluation.harness import Agent
from agents.microscope.agreement import agreement
from agents.microscope.comparison import compare
from agents.microscope.credit_check import check_credit
from agents.microscope.forks import fork
from agents.microscope.payoff import advice_gain, lesson_gain
from agents.microscope.transcripts import read_transcripts, write_transcripts
from agents.models.spec import resolve, usual_settings
from agents.validation import parse
from agents.worlds.protocol import World

__all__ = [
    "Agent",
    "AgentSettings",
    "Efca",
    "UserError",
    "advice_gain",
    "agreement",
    "check_credit",
    "compare",
    "fork",
    "lesson_gain",
    "load_player",
    "overlay",
    "play",
    "read_transcripts",
    "settings_for",
    "write_transcripts",
]


def load_player(
    policy: str = "model",
    *,
    model: str | None = None,
    adapter: str | None = None,
    quantization: Quantization | None = None,
    device: Device = "auto",
) -> Player:
    """`policy` is model, or one of the scripts: expert, noisy-expert and random."""
    if policy == "model":
        return load(resolve(model, adapter, quantization), device=device)
    if policy not in SCRIPTED:
        raise unknown("policy", policy, ["model", *SCRIPTED])
    if model or adapter or quantization:
        raise UserError(f"The policy {policy} is a script and uses no model.")
    return SCRIPTED[policy]


def settings_for(player: Player, **changes: object) -> AgentSettings:
    """With the briefing and the window that the player's model needs, unless you change those too."""
    return parse(AgentSettings, asdict(usual_settings(player.spec)) | changes)


def play(world: World, player: Player, settings: AgentSettings | None = None, *, seed: int = 0) -> Episode:
    """One episode, with no memory and with the world's expert as its adviser. `world` is left as it was."""
    executor = Executor.start(world.copy(), settings or usual_settings(player.spec), seed, player.spec)
    play_out([executor], player)
    return executor.episode

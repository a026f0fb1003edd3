"""Who takes the policy's turns, a model or a script, and the loop in which they play."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal, Protocol

from agents.agile.advisers import Adviser, ExpertAdviser, consult
from agents.agile.endpoint_player import EndpointPlayer, SomeTurnsFailed
from agents.agile.executor import Executor, NeedAdvice
from agents.agile.scripts import ChecksPlayer, ExpertPlayer, NearestPlayer, NoisyExpertPlayer, RandomPlayer
from agents.episode import Actor, Device, ModelSpec, Sample
from agents.models.loaded import LoadedModel
from agents.models.request import NeedTokens

if TYPE_CHECKING:
    from agents.models.model import LanguageModel

Turn = tuple[Executor, NeedTokens]
Script = Literal["expert", "noisy-expert", "random", "nearest", "checks"]
PlayerName = Script | ModelSpec
"""All that it takes to load a player."""
NOISY: Script = "noisy-expert"
NEAREST: Script = "nearest"
CHECKS: Script = "checks"
_STEPS_AT_ONCE = 32


class Player(Protocol):
    actor: Actor
    spec: ModelSpec | None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        """Return what the policy writes in each turn, or None where its context is full."""


class ModelPlayer:
    actor: Actor = "model"

    def __init__(self, model: "LanguageModel", interrupt: Callable[[], None] = lambda: None) -> None:
        """`interrupt` is called before every pass through the model, and may raise."""
        self.spec: ModelSpec | None = model.spec
        self._interrupt = interrupt
        self._model = model

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        from agents.models.sampler import sample

        return sample(self._model, [need for _, need in turns], self._interrupt)


class LoadedPlayer(LoadedModel):
    """A local model that loads itself."""

    actor: Actor = "model"

    def __init__(self, spec: ModelSpec, device: Device, report: Callable[[str], None]) -> None:
        super().__init__(spec, device, report)
        self.spec: ModelSpec | None = spec

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        return self.using(lambda model: ModelPlayer(model).respond(turns))


SCRIPTED: dict[str, Player] = {
    "expert": ExpertPlayer(),
    NOISY: NoisyExpertPlayer(),
    "random": RandomPlayer(),
    NEAREST: NearestPlayer(),
    CHECKS: ChecksPlayer(),
}


def load(spec: PlayerName, progress: Callable[[str], None] = lambda message: None, device: Device = "auto") -> Player:
    if isinstance(spec, str):
        return SCRIPTED[spec]
    if spec.endpoint:
        return EndpointPlayer(spec)
    player = LoadedPlayer(spec, device, progress)
    player.using(lambda model: None)
    return player


def play_out(
    executors: Sequence[Executor],
    player: Player,
    advisers: Sequence[Adviser] | None = None,
    enough: Callable[[], bool | None] = lambda: False,
) -> None:
    """Play episodes side by side, to their ends.

    Args:
        executors: One for each episode.
        player: Takes the policy's turns.
        advisers: Answer the requests. By default the world's expert does.
        enough: Is called between turns, and stops the play by returning True.
    """
    while needs := _needs(executors, player):
        if enough():
            return
        if needs[0][0].world.pace == "one game at a time":
            needs = needs[:1]
        turns = []
        for executor, need in needs:
            if isinstance(need, NeedAdvice):
                consult(executor, advisers or [ExpertAdviser(executor.episode.settings.advice_cost)])
            else:
                turns.append((executor, need))
        try:
            samples = player.respond(turns)
        except SomeTurnsFailed as failure:
            _accept(list(failure.taken), list(failure.taken.values()), player.actor)
            raise
        _accept([executor for executor, _ in turns], samples, player.actor)


def next_need(executor: Executor, player: Player, must_ask: bool = False) -> NeedTokens | NeedAdvice | None:
    """Return what an episode needs next. A model is not consulted on a turn that a rule settles."""
    if player.actor == "model":
        executor.settle_without_model()
    return executor.need(must_ask)


def _needs(executors: Sequence[Executor], player: Player) -> list[tuple[Executor, NeedTokens | NeedAdvice]]:
    """Return what the episodes need next. Those that have ended wait, so that all write their reflections together.

    A reflection has many more tokens than a command, and the other turns of its batch would wait for each of them.
    """
    needs = [(executor, need) for executor in executors if (need := next_need(executor, player))]
    playing = [(executor, need) for executor, need in needs if not executor.episode.ending]
    return playing if playing else needs


def _accept(executors: Sequence[Executor], samples: Sequence[Sample | None], actor: Actor) -> None:
    """Slow worlds take their steps side by side. Reflections write to a shared memory, so they keep their order."""
    with ThreadPoolExecutor(_STEPS_AT_ONCE) as pool:
        waiting = []
        for executor, sample in zip(executors, samples, strict=True):
            if executor.world.pace == "slow" and len(executors) > 1 and executor.phase != "reflect":
                waiting.append(pool.submit(executor.accept, sample, actor))
            else:
                executor.accept(sample, actor)
        for step in waiting:
            step.result()

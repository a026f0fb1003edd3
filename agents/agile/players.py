"""Who can take the policy's turns: a model, the scripted expert, or chance. Every step records which it was."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import TYPE_CHECKING, Literal, Protocol

from agents.agile import prompts
from agents.agile.advisers import Adviser, ExpertAdviser, consult
from agents.agile.endpoint_player import EndpointPlayer, SomeTurnsFailed
from agents.agile.executor import Executor, NeedAdvice
from agents.episode import ANSWER, Actor, Device, ModelSpec, Sample
from agents.models.loaded import LoadedModel
from agents.models.request import NeedTokens
from agents.worlds.abilities import Expert

if TYPE_CHECKING:
    from agents.models.model import LanguageModel

Turn = tuple[Executor, NeedTokens]
Script = Literal["expert", "noisy-expert", "random", "nearest"]
PlayerName = Script | ModelSpec
"""All that it takes to load a player."""
NOISY: Script = "noisy-expert"
NEAREST: Script = "nearest"
NEAREST_SIMILARITY = 0.75
NOISE = 0.15
_STEPS_AT_ONCE = 32


class Player(Protocol):
    actor: Actor
    spec: ModelSpec | None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]: ...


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


class ExpertPlayer:
    """Asks whenever it may and does not know; otherwise takes the most promising command."""

    actor: Actor = "expert"
    spec: ModelSpec | None = None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample]:
        return [Sample(need.prompt, prompts.line(self._line(executor))) for executor, need in turns]

    def _line(self, executor: Executor) -> str:
        expert = informed_expert(executor)
        if executor.phase == "reflect":
            return expert_lesson(executor, expert)
        if executor.may_ask and (question := expert.question()):
            return f"{prompts.ASK} {question}"
        options = expert.options(executor.world.admissible())
        return prompts.fenced_if_block(executor.world, max(options, key=options.__getitem__))


class RandomPlayer:
    """Takes any valid command, with equal chances. In a shop it searches for the instruction."""

    actor: Actor = "random"
    spec: ModelSpec | None = None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample]:
        return [Sample(need.prompt, prompts.line(self._line(executor, need))) for executor, need in turns]

    def _line(self, executor: Executor, need: NeedTokens) -> str:
        if action := executor.world.random_action(Random(need.seed)):
            return prompts.fenced_if_block(executor.world, action)
        command = Random(need.seed).choice(executor.world.admissible() or ("",))
        return f"{command}{executor.episode.task.goal}]" if command.endswith("[") else command


class NoisyExpertPlayer(RandomPlayer):
    """A quick stand-in for a model: the expert, drawing among its sensible commands, with slips. It never asks."""

    actor: Actor = "expert"

    def _line(self, executor: Executor, need: NeedTokens) -> str:
        expert, rng = informed_expert(executor), Random(f"noise/{need.seed}")
        if executor.phase == "reflect":
            return expert_lesson(executor, expert)
        if rng.random() < NOISE:
            return super()._line(executor, need)
        options = expert.options(executor.world.admissible())
        return prompts.fenced_if_block(executor.world, rng.choices(list(options), list(options.values()))[0])


class NearestPlayer:
    """A baseline for questions: the answer of the nearest advised question if it is near enough, or else a request."""

    actor: Actor = "nearest"
    spec: ModelSpec | None = None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample]:
        return [Sample(need.prompt, prompts.line(self._line(executor))) for executor, need in turns]

    def _line(self, executor: Executor) -> str:
        if executor.phase == "reflect":
            return prompts.NO_LESSON
        nearest = next((each for each in executor.episode.recalled if each.answer), None)
        if executor.may_ask and not (nearest and nearest.similarity >= NEAREST_SIMILARITY):
            return prompts.ASK
        return " ".join(f"{ANSWER} {nearest.answer if nearest else 'I do not know.'}".split())


SCRIPTED: dict[str, Player] = {
    "expert": ExpertPlayer(),
    NOISY: NoisyExpertPlayer(),
    "random": RandomPlayer(),
    NEAREST: NearestPlayer(),
}


def load(spec: PlayerName, progress: Callable[[str], None] = lambda message: None, device: Device = "auto") -> Player:
    if isinstance(spec, str):
        return SCRIPTED[spec]
    if spec.endpoint:
        return EndpointPlayer(spec)
    player = LoadedPlayer(spec, device, progress)
    player.using(lambda model: None)
    return player


def informed_expert(executor: Executor) -> Expert:
    """An expert that has been shown what the episode has shown so far, whoever played it."""
    expert = executor.world.expert()
    for entry in executor.episode.recalled:
        expert.hear(entry.text)
    for step in executor.episode.steps:
        if step.advice is None:
            expert.observe(step.action, step.observation)
        elif step.advice.answer:
            expert.hear(f"{step.advice.question or executor.world.usual_question}\n{step.advice.answer}")
    return expert


def expert_lesson(executor: Executor, expert: Expert) -> str:
    """What an informed expert writes in the reflection that is due."""
    if advice := executor.unreflected:
        lesson = expert.reflect(advice.question or executor.world.usual_question, advice.answer or "")
    else:
        lesson = expert.debrief()
    return lesson or prompts.NO_LESSON


def play_out(
    executors: Sequence[Executor],
    player: Player,
    advisers: Sequence[Adviser] | None = None,
    enough: Callable[[], bool | None] = lambda: False,
) -> None:
    """Play episodes side by side, to their ends or until `enough`, which is asked between turns, says so.

    Unless `advisers` are given, the world's expert answers requests.
    """
    while needs := _needs(executors, player):
        if enough():
            return
        turns = []
        for executor, need in needs[: 1 if needs[0][0].world.one_game_at_a_time else None]:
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


def _needs(executors: Sequence[Executor], player: Player) -> list[tuple[Executor, NeedTokens | NeedAdvice]]:
    """Return what each unfinished episode needs. A model is not consulted on an exact repeat."""
    if player.actor == "model":
        for executor in executors:
            executor.answer_exact_repeat()
    return [(executor, need) for executor in executors if (need := executor.need())]


def _accept(executors: Sequence[Executor], samples: Sequence[Sample | None], actor: Actor) -> None:
    """Slow worlds take their steps side by side. Reflections write to a shared memory, so they keep their order."""
    with ThreadPoolExecutor(_STEPS_AT_ONCE) as pool:
        waiting = []
        for executor, sample in zip(executors, samples, strict=True):
            if executor.world.steps_slowly and len(executors) > 1 and executor.phase != "reflect":
                waiting.append(pool.submit(executor.accept, sample, actor))
            else:
                executor.accept(sample, actor)
        for step in waiting:
            step.result()

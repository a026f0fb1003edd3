"""Who can take the policy's turns: a model, the scripted expert, or chance. Every step records which it was."""

from collections.abc import Callable, Sequence
from random import Random
from typing import TYPE_CHECKING, Protocol

from agents.agile import prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.episode import Actor, ModelSpec, Sample
from agents.policy.request import NeedTokens
from agents.worlds.protocol import Expert

if TYPE_CHECKING:
    from agents.policy.model import LanguageModel

Turn = tuple[Executor, NeedTokens]


class Player(Protocol):
    actor: Actor
    spec: ModelSpec | None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]: ...


class ModelPlayer:
    actor: Actor = "model"

    def __init__(self, model: "LanguageModel") -> None:
        self.spec: ModelSpec | None = model.spec
        self._model = model

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        from agents.policy.sampler import sample

        return sample(self._model, [need for _, need in turns])


class ExpertPlayer:
    """Asks whenever it may and does not know; otherwise takes the most promising command."""

    actor: Actor = "expert"
    spec: ModelSpec | None = None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample]:
        return [Sample(need.prompt, prompts.line(self._line(executor))) for executor, need in turns]

    def _line(self, executor: Executor) -> str:
        expert = informed_expert(executor)
        if advice := executor.unreflected:
            return expert.reflect(advice.question, advice.answer or "") or prompts.NO_LESSON
        if executor.may_ask and (question := expert.question()):
            return f"{prompts.ASK} {question}"
        options = expert.options(executor.world.admissible())
        return max(options, key=options.__getitem__)


class RandomPlayer:
    """Takes any valid command, with equal chances."""

    actor: Actor = "random"
    spec: ModelSpec | None = None

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample]:
        return [
            Sample(need.prompt, prompts.line(Random(need.seed).choice(executor.world.admissible())))
            for executor, need in turns
        ]


SCRIPTED: dict[str, Player] = {"expert": ExpertPlayer(), "random": RandomPlayer()}


def informed_expert(executor: Executor) -> Expert:
    """An expert that has been shown what the episode has shown so far, whoever played it."""
    expert = executor.world.expert()
    for entry in executor.episode.recalled:
        expert.hear(entry.text)
    for step in executor.episode.steps:
        if step.advice is None:
            expert.observe(step.action, step.observation)
        elif step.advice.answer:
            expert.hear(f"{step.advice.question}\n{step.advice.answer}")
    return expert


def expert_answer(executor: Executor) -> str:
    """What the world's expert, who knows where everything is, says to the waiting question."""
    episode, question = executor.episode, executor.unanswered.question if executor.unanswered else ""
    rng = Random(f"advice/{episode.task.id}/{episode.seed}/{len(episode.steps)}")
    return executor.world.advise(question, rng)


def play_out(executors: Sequence[Executor], player: Player, between_turns: Callable[[], None] = lambda: None) -> None:
    """Play episodes to their ends, side by side. The world's expert answers any request for advice."""
    while needs := [(executor, need) for executor in executors if (need := executor.need())]:
        between_turns()
        turns = []
        for executor, need in needs:
            if isinstance(need, NeedAdvice):
                executor.answer(expert_answer(executor), "expert")
            else:
                turns.append((executor, need))
        for (executor, _), sample in zip(turns, player.respond(turns), strict=True):
            executor.accept(sample, player.actor)

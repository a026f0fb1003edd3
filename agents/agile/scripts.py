"""Scripts that take the policy's turns: the world's expert, chance, and two baselines for questions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random

from agents.agile import prompts
from agents.agile.executor import Executor
from agents.episode import ANSWER, Actor, ModelSpec, Sample
from agents.models.request import NeedTokens
from agents.worlds.teaching import Expert

NEAREST_SIMILARITY = 0.75
NOISE = 0.15


class ScriptedPlayer(ABC):
    actor: Actor
    spec: ModelSpec | None = None

    def respond(self, turns: Sequence[tuple[Executor, NeedTokens]]) -> Sequence[Sample]:
        return [Sample(need.prompt, prompts.line(self.write(executor, need.seed))) for executor, need in turns]

    @abstractmethod
    def write(self, executor: Executor, seed: str) -> str:
        """Return the text of the script's next turn."""


class ExpertPlayer(ScriptedPlayer):
    """Asks whenever it may and does not know, and otherwise takes the most promising command."""

    actor: Actor = "expert"

    def write(self, executor: Executor, seed: str) -> str:
        expert = informed_expert(executor)
        if executor.phase == "reflect":
            return expert_lesson(executor, expert)
        if executor.may_ask and (question := expert.question()):
            return f"{prompts.ASK} {question}"
        options = expert.options(executor.world.admissible())
        return prompts.fenced_if_block(executor.world.wording, max(options, key=options.__getitem__))


class RandomPlayer(ScriptedPlayer):
    """Takes any valid command, with equal chances. In a shop it searches for the instruction."""

    actor: Actor = "random"

    def write(self, executor: Executor, seed: str) -> str:
        world = executor.world
        if action := world.teaching.random_action(Random(seed)):
            return prompts.fenced_if_block(world.wording, action)
        command = Random(seed).choice(world.admissible() or ("",))
        return f"{command}{world.task.goal}]" if command.endswith("[") else command


class NoisyExpertPlayer(RandomPlayer):
    """A quick stand-in for a model: the expert, drawing among its sensible commands, with slips. It never asks."""

    actor: Actor = "expert"

    def write(self, executor: Executor, seed: str) -> str:
        expert, rng = informed_expert(executor), Random(f"noise/{seed}")
        if executor.phase == "reflect":
            return expert_lesson(executor, expert)
        if rng.random() < NOISE:
            return super().write(executor, seed)
        options = expert.options(executor.world.admissible())
        (command,) = rng.choices(list(options), list(options.values()))
        return prompts.fenced_if_block(executor.world.wording, command)


class NearestPlayer(ScriptedPlayer):
    """A baseline for questions: gives the answer of the nearest advised question if that is near enough, or asks."""

    actor: Actor = "nearest"

    def write(self, executor: Executor, seed: str) -> str:
        if executor.phase == "reflect":
            return prompts.NO_LESSON
        nearest = next((entry for entry in executor.episode.recalled if entry.answer), None)
        if executor.may_ask and not (nearest and nearest.similarity >= NEAREST_SIMILARITY):
            return prompts.ASK
        answer = nearest.answer if nearest else "I do not know."
        return " ".join(f"{ANSWER} {answer}".split())


class ChecksPlayer(ScriptedPlayer):
    """A baseline for questions, with no language model: it takes the best checked command, or asks."""

    actor: Actor = "checks"

    def write(self, executor: Executor, seed: str) -> str:
        if executor.phase == "reflect":
            return prompts.NO_LESSON
        world = executor.world
        chances = {command: world.wording.checked_confidence(command) or 0.0 for command in world.admissible()}
        best = max(chances, key=chances.__getitem__)
        if executor.may_ask and chances[best] < executor.episode.settings.ask_below:
            return prompts.ASK
        return best if chances[best] else f"{ANSWER} I do not know."


def informed_expert(executor: Executor) -> Expert:
    """Return an expert that has been shown all that the episode has shown so far, whoever played it."""
    expert = executor.world.teaching.expert()
    for entry in executor.episode.recalled:
        expert.hear(entry.text)
    for step in executor.episode.steps:
        if step.advice is None:
            expert.observe(step.action, step.observation)
        elif step.advice.answer:
            question = step.advice.question or executor.world.advising.usual_question
            expert.hear(f"{question}\n{step.advice.answer}")
    return expert


def expert_lesson(executor: Executor, expert: Expert) -> str:
    """Return what an informed expert writes in the reflection that is due."""
    if advice := executor.unreflected:
        lesson = expert.reflect(advice.question or executor.world.advising.usual_question, advice.answer or "")
    else:
        lesson = expert.debrief()
    return lesson or prompts.NO_LESSON

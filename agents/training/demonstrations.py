"""Episodes for imitation, played through the executor so that they look exactly like the model's own.

Each turn is labelled with the expert's whole distribution, not with the one line that was played. The model thus
stays undecided where the expert cannot know better, which is what LOOP later needs, and the line that is played
can be a slip, which shows how to recover.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from agents.agile import prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.agile.players import Player, Turn, expert_lesson, informed_expert, play_out
from agents.episode import AgentSettings, Recalled, Sample
from agents.worlds.protocol import World

# The shares of turns or answers in which something is shown.
_ASK_PLAYED = 0.7
_VOLUNTEERED = 0.05
_SLIP = 0.05
_UNHELPFUL = 0.08


@dataclass(frozen=True)
class Demonstration:
    turns: list[Sample]
    labels: list[dict[str, float]]
    """For each turn, the lines that the expert would write, with their probabilities. Empty to teach nothing."""


def _begin(world: World, form: AgentSettings, rng: Random) -> Executor:
    plan = world.teaching_plan
    limit = plan.advice_limit if rng.random() < plan.with_advice else 0
    executor = Executor.start(world, replace(form, advice_limit=limit, reflection=True))
    if world.memory_plan and rng.random() < plan.with_memory:
        episode = executor.episode
        episode.recalled = tuple(Recalled(0, text, 1.0) for text in world.sample_memories(rng))
        episode.similar = rng.randint(0, 2 * len(episode.recalled))
        if episode.task.progress is not None:
            episode.task = replace(episode.task, progress=rng.random())
    return executor


def demonstrate(world: World, form: AgentSettings, rng: Random, ask_at_random: float | None = None) -> Demonstration:
    """`form` gives the step limit, the briefing and the window."""
    executor, labels = _begin(world, form, rng), []
    while need := executor.need():
        if isinstance(need, NeedAdvice):
            shrug = rng.choice(world.teaching_plan.unhelpful_advice)
            executor.answer(shrug if rng.random() < _UNHELPFUL else world.advise(need.question, rng), "expert")
        elif _lost(executor) and rng.random() < _VOLUNTEERED and (advice := world.advise(world.usual_question, rng)):
            executor.volunteer(advice, "expert")
        else:
            played, label = _turn(executor, rng, ask_at_random)
            labels.append(label)
            executor.accept(Sample(need.prompt, prompts.line(played)), "expert")
    return Demonstration(executor.episode.samples, labels)


def corrected(worlds: Sequence[World], form: AgentSettings, player: Player, seed: str) -> list[Demonstration]:
    """DAgger: the policy plays, and each of its turns is labelled with what the expert would have done there."""
    executors, labelling = [], _Labelling(player)
    for world in worlds:
        executors.append(_begin(world, form, rng := Random(f"{seed}/{world.task.id}")))
        executors[-1].episode.seed = rng.randrange(2**31)
    play_out(executors, labelling)
    return [Demonstration(executor.episode.samples, labelling.labels[executor]) for executor in executors]


class _Labelling:
    def __init__(self, player: Player) -> None:
        self.actor, self.spec, self._player = player.actor, player.spec, player
        self.labels: dict[Executor, list[dict[str, float]]] = defaultdict(list)

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        samples = self._player.respond(turns)
        for (executor, _), sample in zip(turns, samples, strict=True):
            if sample or executor.phase == "reflect":  # A full context leaves no turn, except an empty reflection.
                self.labels[executor].append(_turn(executor, Random(0))[1] if sample else {})
        return samples


def _lost(executor: Executor) -> bool:
    return executor.phase != "reflect" and informed_expert(executor).question() is not None


def _turn(executor: Executor, rng: Random, ask_at_random: float | None = None) -> tuple[str, dict[str, float]]:
    """The text to play, and the label."""
    expert, world = informed_expert(executor), executor.world
    if executor.phase == "reflect":
        lesson = expert_lesson(executor, expert)
        return lesson, {prompts.line(lesson): 1.0}
    label = expert.options(executor.world.admissible())
    played = rng.choices(list(label), list(label.values()))[0]
    if rng.random() < _SLIP:
        played = world.sample_mistake(played, [move.action for move in executor.episode.moves], rng)
    written = functools.partial(prompts.written, world, native=executor.calls_natively)
    played, label = written(played), {written(each): p for each, p in label.items()}
    question, rate, shown = expert.question(), world.teaching_plan.ask_rate, _ASK_PLAYED
    if ask_at_random is not None:
        question, rate, shown = "" if executor.episode.steps else world.usual_question, ask_at_random, ask_at_random
    if executor.may_ask and question:
        ask = executor.request_line(question)
        label = {command: share * (1 - rate) for command, share in label.items()} | {ask: rate}
        played = ask if rng.random() < shown else played
    return played, {prompts.line(text): share for text, share in label.items()}

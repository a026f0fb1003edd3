"""Episodes for imitation, played through the executor so that they look exactly like the model's own.

Each turn is labelled with the expert's whole distribution, not with the one line that was played. The model thus
stays undecided where the expert cannot know better, which is what LOOP later needs, and the line that is played
can be a slip, which shows how to recover.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from agents.agile import prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.agile.players import Player, Turn, expert_lesson, informed_expert, play_out
from agents.episode import ANSWER, AgentSettings, Recalled, Sample
from agents.worlds.protocol import World


@dataclass(frozen=True)
class _Habits:
    ask_rate: float
    """How often the taught agent asks when it does not know."""
    advice_limit: int
    with_advice: float
    with_memory: float


# In a game, looking costs less than asking, so the rate is that of AGILE's best start for RL. A guess at a question
# is right half of the time, which is worse than the price of advice.
_GAMES = _Habits(ask_rate=0.25, advice_limit=2, with_advice=0.45, with_memory=0.8)
_QUESTIONS = _Habits(ask_rate=0.9, advice_limit=1, with_advice=0.88, with_memory=0.92)
# The shares of turns or answers in which something is shown.
_ASK_PLAYED = 0.7
_VOLUNTEERED = 0.05
_SLIP = 0.05
_UNHELPFUL = 0.08
_SHRUGS = (
    "No idea, sorry.",
    "I don't know.",
    "just keep looking",
    "Good question! I haven't seen it for days.",
    "",
    "um, somewhere around here I guess",
    "Try harder :)",
    "Well, it is wherever you left it.",
    "not sure, ask someone else",
)


@dataclass(frozen=True)
class Demonstration:
    turns: list[Sample]
    labels: list[dict[str, float]]
    """For each turn, the lines that the expert would write, with their probabilities. Empty to teach nothing."""


def _habits(world: World) -> _Habits:
    return _QUESTIONS if world.relays else _GAMES


def _begin(world: World, form: AgentSettings, rng: Random) -> Executor:
    habits = _habits(world)
    limit = habits.advice_limit if rng.random() < habits.with_advice else 0
    executor = Executor.start(world, replace(form, advice_limit=limit, reflection=True))
    if world.memory_plan and rng.random() < habits.with_memory:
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
            shrug = "" if world.relays else rng.choice(_SHRUGS)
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
        played = _slip(executor, played, rng)
    played, label = prompts.written(world, played), {prompts.written(world, each): p for each, p in label.items()}
    question, rate, shown = expert.question(), _habits(world).ask_rate, _ASK_PLAYED
    if ask_at_random is not None:
        question, rate, shown = "" if executor.episode.steps else world.usual_question, ask_at_random, ask_at_random
    if executor.may_ask and question:
        ask = prompts.ASK if world.relays else f"{prompts.ASK} {question}"
        label = {command: share * (1 - rate) for command, share in label.items()} | {ask: rate}
        played = ask if rng.random() < shown else played
    return played, {prompts.line(text): share for text, share in label.items()}


def _slip(executor: Executor, played: str, rng: Random) -> str:
    """A query with a word missing, or in a game some other command, which may no longer be valid."""
    if executor.world.relays:
        words = played.split()
        if not played.startswith(ANSWER):
            del words[rng.randrange(1, len(words))]
        return " ".join(words)
    admissible = [command for command in executor.world.admissible() if not command.endswith((":", "["))]
    verb = rng.choice([*sorted({command.split()[0] for command in admissible}), "go", "go"])
    earlier = [move.action for move in executor.episode.moves]
    return rng.choice([command for command in (*admissible, *earlier) if command.split()[0] == verb] or [played])

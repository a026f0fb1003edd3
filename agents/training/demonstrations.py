"""Episodes for imitation, played through the executor so that they look exactly like the model's own.

Each turn is labelled with the expert's whole distribution, not with the one line that was played. The model thus
stays undecided where the expert cannot know better, which is what LOOP later needs, and the line that is played
can be a slip, which shows how to recover.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from agents.agile import asking, prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.agile.players import Player, Turn, play_out
from agents.agile.scripts import expert_lesson, informed_expert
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
    """Start an episode that may or may not have advice, and a made-up memory, as the world's plan says."""
    plan = world.teaching.plan
    limit = plan.advice_limit if rng.random() < plan.with_advice else 0
    executor = Executor.start(world, replace(form, advice_limit=limit, reflection=True))
    if world.advising.memory_plan and rng.random() < plan.with_memory:
        episode = executor.episode
        episode.recalled = tuple(Recalled(0, text, 1.0) for text in world.teaching.sample_memories(rng))
        episode.similar = rng.randint(0, 2 * len(episode.recalled))
        if episode.task.progress is not None:
            episode.task = replace(episode.task, progress=rng.random())
    return executor


def demonstrate(world: World, form: AgentSettings, rng: Random, ask_at_random: float | None = None) -> Demonstration:
    """Return an episode that the expert plays, with a few slips and some unhelpful or unasked advice.

    Args:
        world: A new game.
        form: Gives the step limit, the briefing and the window.
        rng: Makes every choice.
        ask_at_random: The share of first turns that are labelled as asking, whatever the expert knows.
    """
    executor, labels = _begin(world, form, rng), []
    while need := executor.need():
        if isinstance(need, NeedAdvice):
            answer = rng.choice(world.teaching.plan.unhelpful_advice)
            if rng.random() >= _UNHELPFUL:
                answer = world.advising.advise(need.question, rng)
            executor.answer(answer, "expert")
        elif tip := _unasked_advice(executor, rng):
            executor.volunteer(tip, "expert")
        else:
            played, label = _turn(executor, rng, ask_at_random)
            labels.append(label)
            executor.accept(Sample(need.prompt, prompts.line(played)), "expert")
    return Demonstration(executor.episode.samples, labels)


def corrected(worlds: Sequence[World], form: AgentSettings, player: Player, seed: str) -> list[Demonstration]:
    """DAgger: the policy plays, and each of its turns is labelled with what the expert would have done there."""
    executors, labelling = [], _Labelling(player)
    for world in worlds:
        rng = Random(f"{seed}/{world.task.id}")
        executor = _begin(world, replace(form, ask_below=0.0), rng)  # An overruled turn would leave nothing to label.
        executor.episode.seed = rng.randrange(2**31)
        executors.append(executor)
    play_out(executors, labelling)
    return [Demonstration(executor.episode.samples, labelling.labels[executor]) for executor in executors]


class _Labelling:
    def __init__(self, player: Player) -> None:
        self.actor, self.spec, self._player = player.actor, player.spec, player
        self.labels: dict[Executor, list[dict[str, float]]] = defaultdict(list)

    def respond(self, turns: Sequence[Turn]) -> Sequence[Sample | None]:
        samples = self._player.respond(turns)
        for (executor, _), sample in zip(turns, samples, strict=True):
            if sample:
                _, label = _turn(executor, Random(0))
                self.labels[executor].append(label)
            elif executor.phase == "reflect":  # A full context leaves no turn, except an empty reflection.
                self.labels[executor].append({})
        return samples


def _unasked_advice(executor: Executor, rng: Random) -> str:
    """Now and then, return a tip for an agent that does not know what to do."""
    is_lost = executor.phase != "reflect" and informed_expert(executor).question() is not None
    if not (is_lost and rng.random() < _VOLUNTEERED):
        return ""
    advising = executor.world.advising
    return advising.advise(advising.usual_question, rng)


def _turn(executor: Executor, rng: Random, ask_at_random: float | None = None) -> tuple[str, dict[str, float]]:
    """Return the text to play in the policy's next turn, and that turn's label."""
    expert, world = informed_expert(executor), executor.world
    if executor.phase == "reflect":
        lesson = expert_lesson(executor, expert)
        return lesson, {prompts.line(lesson): 1.0}

    options = expert.options(world.admissible())
    (command,) = rng.choices(list(options), list(options.values()))
    if rng.random() < _SLIP:
        earlier = [move.action for move in executor.episode.moves]
        command = world.teaching.sample_mistake(command, world.admissible(), earlier, rng)
    wording, native = world.wording, executor.calls_natively
    played = prompts.written(wording, command, native)
    label = {prompts.written(wording, option, native): share for option, share in options.items()}

    if ask_at_random is None:
        question, taught_rate, played_rate = expert.question(), world.teaching.plan.ask_rate, _ASK_PLAYED
    else:
        question = None if executor.episode.steps else world.advising.usual_question
        taught_rate = played_rate = ask_at_random
    if executor.may_ask and question:
        request = asking.request_line(world, question)
        label = {text: share * (1 - taught_rate) for text, share in label.items()} | {request: taught_rate}
        if rng.random() < played_rate:
            played = request
    return played, {prompts.line(text): share for text, share in label.items()}

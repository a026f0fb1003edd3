"""Episodes for imitation, played through the executor so that they look exactly like the model's own.

Each turn is labelled with the expert's whole distribution, not with the one line that was played. The model thus
stays undecided where the expert cannot know better, which is what LOOP later needs, and the line that is played
can be a slip, which shows how to recover.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from agents.agile import asking, prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.agile.players import Player, Turn, play_out
from agents.agile.scripts import expert_lesson, informed_expert
from agents.episode import AgentSettings, Recalled, Sample
from agents.models.request import NeedTokens
from agents.worlds.protocol import World

# The shares of turns or answers in which something is shown.
_ASK_PLAYED = 0.7
_VOLUNTEERED = 0.05
_SLIP = 0.05
_UNHELPFUL = 0.08
_STAYS_WITH_ADVICE = 0.85


@dataclass(frozen=True)
class Demonstration:
    turns: list[Sample]
    labels: list[dict[str, float]]
    """For each turn, the lines that the expert would write, with their probabilities. Empty to teach nothing."""
    whole_replies: bool = False
    """Whether the turns are replies to a user's agent, which nothing ends but the end of the turn."""


def _begin(world: World, form: AgentSettings, rng: Random) -> Executor:
    """Start an episode that may or may not have advice, and a made-up memory, as the world's plan says."""
    plan = world.teaching.plan
    if form.stays:
        plan = replace(plan, with_advice=_STAYS_WITH_ADVICE, with_memory=1.0)
    limit = plan.advice_limit if rng.random() < plan.with_advice else 0
    executor = Executor.start(world, replace(form, advice_limit=limit, reflection=True))
    if world.advising.memory_plan and rng.random() < plan.with_memory:
        episode = executor.episode
        episode.recalled = tuple(Recalled(0, text, 1.0) for text in world.teaching.sample_memories(rng))
        episode.similar = rng.randint(0, 2 * len(episode.recalled))
        if episode.task.progress is not None:
            episode.task = replace(episode.task, progress=rng.random())
    return executor


def demonstrate(
    world: World,
    form: AgentSettings,
    rng: Random,
    ask_at_random: float | None = None,
    other_costs: Sequence[float] = (),
) -> Demonstration:
    """Return an episode that the expert plays, with a few slips and some unhelpful or unasked advice.

    Args:
        world: A new game.
        form: Gives the step limit, the briefing and the window.
        rng: Makes every choice.
        ask_at_random: The share of first turns that are labelled as asking, whatever the expert knows.
        other_costs: Costs of advice at which the first turn is shown too.
    """
    executor, labels = _begin(world, form, rng), []
    contrasts = _first_turn_at(other_costs, executor)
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
    return Demonstration(executor.episode.samples + contrasts.turns, labels + contrasts.labels)


def _first_turn_at(costs: Sequence[float], begun: Executor) -> Demonstration:
    """Return the first turn of an expert who does not know what to do, in a context of its own for each cost.

    From whole episodes alone, a small model does not learn that the cost matters. These differ in nothing else, and
    add few tokens, since their common beginning is computed once.
    """
    shown = Demonstration([], [])
    if not (costs and begun.may_ask and informed_expert(begun).question()):
        return shown
    for cost in costs:
        executor = begun.copy()
        executor.episode.settings = replace(executor.episode.settings, advice_cost=cost)
        need = executor.need()
        assert isinstance(need, NeedTokens)
        _, label = _turn(executor, Random(0))
        shown.turns.append(Sample(need.prompt, max(label, key=label.__getitem__), fresh=True))
        shown.labels.append(label)
    return shown


def corrected(
    worlds: Sequence[World], form_for: Callable[[World], AgentSettings], player: Player, seed: str
) -> list[Demonstration]:
    """DAgger: the policy plays, and each of its turns is labelled with what the expert would have done there."""
    executors, labelling = [], _Labelling(player)
    for world in worlds:
        rng = Random(f"{seed}/{world.task.id}")
        form = replace(form_for(world), ask_below=0.0)  # An overruled turn would leave nothing to label.
        executor = _begin(world, form, rng)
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


def _ask_rate(executor: Executor) -> float:
    """Return how often the agent is taught to ask when it does not know.

    One that reads the cost asks less as that rises, which gives LOOP something to build on: 73% of the time at a cost
    of 0.1, 34% at 0.3, and 6% at 0.6. How many steps it has left plays no part.
    """
    settings = executor.episode.settings
    if settings.stays:
        return max(0.0, 1 - settings.advice_cost) ** 3
    return executor.world.teaching.plan.ask_rate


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
        question, taught_rate, played_rate = expert.question(), _ask_rate(executor), _ASK_PLAYED
    else:
        question = None if executor.episode.steps else world.advising.usual_question
        taught_rate = played_rate = ask_at_random
    if executor.may_ask and question and taught_rate:
        request = asking.request_line(world, question)
        label = {text: share * (1 - taught_rate) for text, share in label.items()} | {request: taught_rate}
        if rng.random() < played_rate:
            played = request
    return played, {prompts.line(text): share for text, share in label.items()}

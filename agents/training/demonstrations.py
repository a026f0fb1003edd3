"""Episodes for imitation, played through the executor so that they look exactly like the model's own.

Each turn is labelled with the expert's whole distribution, not with the one line that was played. The model thus
stays undecided where the expert cannot know better, which is what LOOP later needs, and the line that is played
can be a slip, which shows how to recover.
"""

from dataclasses import dataclass
from random import Random

from agents.agile import prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.agile.memory import as_remembered
from agents.agile.players import informed_expert
from agents.episode import AgentSettings, Recalled, Sample
from agents.worlds.protocol import World

ASK_RATE = 0.25
"""How often the taught agent asks when it is lost. AGILE's best start for RL asked this often."""
# The shares of episodes, turns or answers in which something is shown.
_WITH_ADVICE = 0.45
_WITH_MEMORY = 0.3
_ASK_PLAYED = 0.7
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
    """For each turn, the lines that the expert would write, with their probabilities."""


def demonstrate(world: World, max_steps: int, rng: Random) -> Demonstration:
    settings = AgentSettings(max_steps=max_steps, advice_limit=2 if rng.random() < _WITH_ADVICE else 0)
    executor = Executor.start(world, settings)
    if rng.random() < _WITH_MEMORY:
        executor.episode.recalled = _memories(world, rng)
    labels = []
    while need := executor.need():
        if isinstance(need, NeedAdvice):
            answer = rng.choice(_SHRUGS) if rng.random() < _UNHELPFUL else world.advise(need.question, rng)
            executor.answer(answer, "expert")
        else:
            played, label = _turn(executor, rng)
            labels.append({prompts.line(text): probability for text, probability in label.items()})
            executor.accept(Sample(need.prompt, prompts.line(played)), "expert")
    return Demonstration(executor.episode.samples, labels)


def _turn(executor: Executor, rng: Random) -> tuple[str, dict[str, float]]:
    expert, admissible = informed_expert(executor), executor.world.admissible()
    if advice := executor.unreflected:
        lesson = expert.reflect(advice.question, advice.answer or "") or prompts.NO_LESSON
        return lesson, {lesson: 1.0}
    label = expert.options(admissible)
    played = rng.choices(list(label), list(label.values()))[0]
    if rng.random() < _SLIP:
        verb = rng.choice([*sorted({command.split()[0] for command in admissible}), "go", "go"])
        earlier = [move.action for move in executor.episode.moves]  # Most of these are no longer valid.
        played = rng.choice([command for command in (*admissible, *earlier) if command.split()[0] == verb] or [played])
    if executor.may_ask and (question := expert.question()):
        ask = f"{prompts.ASK} {question}"
        label = {command: probability * (1 - ASK_RATE) for command, probability in label.items()} | {ask: ASK_RATE}
        played = ask if rng.random() < _ASK_PLAYED else played
    return played, label


def _memories(world: World, rng: Random) -> tuple[Recalled, ...]:
    """One or two entries as a memory bank would return them: some beside the point, a few out of date."""
    expert = world.expert()
    questions = [world.sample_question(rng) for _ in range(rng.randint(1, 2))]
    if rng.random() < 0.7:
        questions[0 if rng.random() < 0.75 else -1] = expert.question() or questions[0]
    entries = []
    for question in dict.fromkeys(questions):
        out_of_date = rng.random() < 0.12
        answer = world.advise(world.sample_question(rng) if out_of_date else question, rng)
        lesson = expert.reflect(question, answer) if out_of_date or rng.random() < 0.8 else None
        entries.append(Recalled(0, as_remembered(question, answer, lesson), 1.0))
    return tuple(entries)

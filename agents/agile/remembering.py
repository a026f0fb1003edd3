"""What an episode reads from memory and writes to it: AGILE's RetrieveMemory, Reflection and UpdateMemory."""

from typing import Protocol

from agents.agile.replies import parse_sentence
from agents.episode import Actor, Advice, Episode, Recalled, Reflection, Sample
from agents.errors import UserError
from agents.words import is_non_answer
from agents.worlds.advising import MemoryPlan
from agents.worlds.protocol import World


class Memory(Protocol):
    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        """Return the entries nearest to a text, and how many are similar to it."""

    def store_advice(self, scope: str, task: str, question: str, answer: str, adviser: Actor) -> int | None:
        """Keep a piece of advice word for word, and return its id."""

    def store_lesson(self, scope: str, task: str, key: str, lesson: str, advice: int | None) -> int | None:
        """Keep a lesson, and return its id. `advice` is the id of the advice that it was drawn from."""

    def is_off(self, entry: int) -> bool:
        """Return whether a person has switched an entry off."""


def store_advice(memory: Memory | None, world: World, question: str, answer: str, adviser: Actor) -> int | None:
    """Keep an answer for the later tasks of the game's stream, and return its id if it was kept."""
    plan = world.advising.memory_plan
    if not (memory and plan and answer.strip()):
        return None
    return memory.store_advice(plan.advice_scope, world.task.id, question, answer, adviser)


def store_lesson(memory: Memory | None, world: World, lesson: str, advice: int | None) -> int | None:
    """Keep a lesson for the later tasks of the game's stream, and return its id if it was kept."""
    advising = world.advising
    if not (memory and advising.memory_plan):
        return None
    key = advising.lesson_key(lesson)
    return memory.store_lesson(advising.memory_plan.lesson_scope, world.task.id, key, lesson, advice)


def store_episode(memory: Memory, world: World, episode: Episode) -> None:
    """Keep the answers and lessons of an episode that was played with a memory that it could not write to."""
    for advice in episode.requests:
        if advice.answer:
            entry = store_advice(memory, world, advice.question, advice.answer, advice.adviser)
            if advice.lesson:
                store_lesson(memory, world, advice.lesson, entry)
    for lesson in episode.debrief.lessons if episode.debrief else ():
        store_lesson(memory, world, lesson, None)


def reflects_on_advice(world: World, episode: Episode) -> bool:
    """Return whether a lesson could be of use: to later tasks through memory, or to this task's later moves."""
    has_memory = episode.similar is not None
    return episode.settings.reflection and (has_memory or not world.advising.advice_is_the_answer)


def debrief_is_due(world: World, episode: Episode) -> bool:
    """Return whether the policy is still to reflect on an episode that has ended."""
    if episode.debrief or episode.failure or episode.ending == "context full":
        return False
    if episode.settings.style == "reflexion":
        return not episode.success
    plan = world.advising.memory_plan
    return bool(plan and plan.debrief and episode.settings.reflection and episode.similar is not None)


def takes_notes(world: World, episode: Episode) -> bool:
    """Return whether the reflection on a whole episode is notes on several things, and not one lesson."""
    plan = world.advising.memory_plan
    return bool(plan and plan.notes and episode.settings.style == "agile")


def reflect(memory: Memory | None, world: World, episode: Episode, advice: Advice | None, sample: Sample) -> Reflection:
    """Check the lesson that the policy has written, and store it if it keeps the facts.

    Args:
        memory: Where the lesson goes.
        world: The episode's game.
        episode: What has been played.
        advice: What the lesson is about. With None, it is about the whole episode.
        sample: The policy's turn.
    """
    lesson = parse_sentence(sample.text)
    if advice is None and takes_notes(world, episode) and not sample.cut_off:
        notes, parts = world.advising.read_notes(lesson, [move.observation for move in episode.moves])
        switched_off = [_is_off(memory, store_lesson(memory, world, part, None)) for part in parts]
        if not parts:
            return Reflection(sample, lesson, kept=False)
        return Reflection(sample, notes, kept=True, switched_off=all(switched_off), parts=tuple(parts))
    if sample.cut_off or not _keeps_the_facts(world, episode, advice, lesson):
        return Reflection(sample, lesson, kept=False)
    entry = store_lesson(memory, world, lesson, advice.entry if advice else None)
    return Reflection(sample, lesson, kept=True, switched_off=_is_off(memory, entry))


def _is_off(memory: Memory | None, entry: int | None) -> bool:
    return memory is not None and entry is not None and memory.is_off(entry)


def _keeps_the_facts(world: World, episode: Episode, advice: Advice | None, lesson: str) -> bool:
    advising = world.advising
    if advice:
        question, answer = advice.question or advising.usual_question, advice.answer or ""
        return not is_non_answer(answer) and advising.supports(lesson, question, answer)
    if episode.settings.style == "reflexion":
        return bool(lesson)
    return advising.supports(lesson, advising.usual_question, _witnessed(world, episode))


def _witnessed(world: World, episode: Episode) -> str:
    """Return the fact that the episode's own observations show, against which its closing lesson is checked."""
    try:
        witness = world.teaching.expert()
    except UserError:  # The script cannot read this game's instruction.
        return ""
    for move in episode.moves:
        witness.observe(move.action, move.observation)
    return witness.debrief() or ""

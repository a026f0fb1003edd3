"""The household engine as a World: with rewards, EFCA patterns, an expert and an adviser."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from agents.credit.efca import Patterns
from agents.episode import AgentSettings, Recalled, Task
from agents.worlds.advising import Advising, MemoryPlan
from agents.worlds.household import notes, talk, text
from agents.worlds.household.catalogue import GROUP_OF
from agents.worlds.household.engine import Engine
from agents.worlds.household.expert import HouseholdExpert
from agents.worlds.household.scene import Dialect, Scene, type_of
from agents.worlds.protocol import Outcome, World
from agents.worlds.teaching import Teaching, TeachingPlan
from agents.worlds.wording import Wording

PATTERNS = Patterns(
    positive=("You pick up", "You (put|move)", "You open", "You (heat|cool|clean)", "You sliced", "You turn on"),
    negative=("Nothing happens", "You don't see any switch"),
)
BRIEFING = (
    "Carry out the task in this room. Commands: go to R, open R, take T from R, move T to R, clean T with R, heat T "
    "with R, cool T with R, use T. R is a receptacle such as shelf 1, and T is a thing such as mug 2. Go to a "
    "receptacle before you use it. You can hold one thing."
)


class Household(Engine, World):
    patterns = PATTERNS

    def __init__(self, scene: Scene, task: Task, unreliable: float = 0.0) -> None:
        """`unreliable` is the share of the expert's advice that is wrong or vague."""
        super().__init__(scene)
        self.unreliable = unreliable
        self.takes_notes = False
        self.task = task
        self.places = [receptacle.name for receptacle in scene.receptacles]
        self.types_present = sorted({thing.type for thing in scene.things})

    def prepare(self, settings: AgentSettings, recalled: Sequence[Recalled]) -> None:
        self.takes_notes = settings.stays

    def step(self, action: str) -> Outcome:
        observation = self.apply(action)
        return Outcome(observation, 1.0, "won") if self.won() else Outcome(observation)

    @functools.cached_property
    def wording(self) -> Wording:
        return _Wording(briefing=BRIEFING, dialect=self.scene.dialect)

    @property
    def advising(self) -> Advising:
        return _Advising(self)

    @property
    def teaching(self) -> Teaching:
        return _Teaching(self)


@dataclass(frozen=True, kw_only=True)
class _Wording(Wording):
    """The model puts things down in the same words in both of ALFWorld's grammars."""

    dialect: Dialect

    def compact(self, observation: str) -> str:
        return text.compact(observation)

    def compact_command(self, command: str) -> str:
        return _reword(command, self.dialect.put_command, Dialect.put_command)

    def expand_command(self, command: str) -> str:
        return _reword(command, Dialect.put_command, self.dialect.put_command)


def _reword(command: str, old_form: str, new_form: str) -> str:
    name = r"([a-z]+ \d+)"
    found = re.fullmatch(old_form.format(name, name), command)
    return new_form.format(*found.groups()) if found else command


class _Advising(Advising):
    """The adviser says where a thing is, and a lesson must name that thing and that place."""

    def __init__(self, game: Household) -> None:
        super().__init__(game.task)
        self._game = game
        self.usual_question = talk.question_about(game.scene.goal.thing)
        self.memory_plan = MemoryPlan(game.task.scope, game.task.scope, 2, min_similarity=0.3, debrief=True)
        if game.takes_notes:
            self.memory_plan = replace(self.memory_plan, count=1, query=self.usual_question, notes=True)

    def _things_in(self, words: str) -> list[str]:
        return talk.things_in(words, {*GROUP_OF, *self._game.types_present})

    def advise(self, question: str, rng: Random) -> str:
        game, goal = self._game, self._game.scene.goal
        wanted = next(iter(self._things_in(question)), goal.thing)
        things = [thing for thing in game.things.values() if thing.type == wanted and thing.name != game.held]
        places = [place for place in game.places if any(place in thing.inside for thing in things)]
        # What has been delivered already is of no use to the asker.
        place = min(places, key=lambda name: type_of(name) == goal.target, default=None)
        if place and game.unreliable and rng.random() < game.unreliable:
            if rng.random() < 0.5:
                return talk.tell_vaguely(wanted, place, rng)
            place = rng.choice([other for other in game.places if other not in places] or places)
        return talk.tell(wanted, place, game.places, rng)

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        places = set(talk.places_in(lesson, self._game.places))
        things = set(self._things_in(lesson))
        return (
            bool(places and things)
            and places <= set(talk.places_in(answer, self._game.places))
            and things <= set(self._things_in(f"{question} {answer}"))
        )

    def read_notes(self, written: str, observations: Sequence[str]) -> tuple[str, list[str]]:
        checked = notes.checked(written, notes.sightings(observations))
        return checked, notes.lessons_in(checked)

    def lesson_key(self, lesson: str) -> str:
        """Return the question that a lesson answers. Its own words would also match tasks that deliver to its place."""
        return talk.question_about(self._things_in(lesson)[0])


class _Teaching(Teaching):
    plan = TeachingPlan(common_verbs=("go", "go"))

    def __init__(self, game: Household) -> None:
        super().__init__(game.task)
        self._game = game

    def expert(self) -> HouseholdExpert:
        return HouseholdExpert(self._game.opening, self._game.takes_notes)

    def sample_memories(self, rng: Random) -> list[str]:
        if self._game.takes_notes:
            return self._nearest_memory(rng)
        if rng.random() < 0.7:
            return []
        questions = [self._any_question(rng) for _ in range(rng.randint(1, 2))]
        if rng.random() < 0.7:
            position = 0 if rng.random() < 0.75 else -1
            questions[position] = self._game.advising.usual_question
        return [self._memory_of(question, rng) for question in dict.fromkeys(questions)]

    def _nearest_memory(self, rng: Random) -> list[str]:
        """Return what a stay recalls: nothing at first, later the entry on the sought thing or else on another."""
        if rng.random() < 0.15:
            return []
        question = self._game.advising.usual_question if rng.random() < 0.55 else self._any_question(rng)
        return [self._memory_of(question, rng)]

    def _any_question(self, rng: Random) -> str:
        return talk.question_about(rng.choice(self._game.types_present))

    def _memory_of(self, question: str, rng: Random) -> str:
        """Return a lesson on the question, or its advice word for word. An outdated one names another thing's place."""
        outdated = rng.random() < 0.12
        answer = self._game.advising.advise(self._any_question(rng) if outdated else question, rng)
        lesson = None
        if outdated or rng.random() < 0.8:
            lesson = self.expert().reflect(question, answer)
        return lesson or f"{question} {answer}"

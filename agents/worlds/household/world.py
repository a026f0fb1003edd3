"""The household engine as a World: with rewards, EFCA patterns, an expert and an adviser."""

import re
from random import Random

from agents.credit.efca import Patterns
from agents.episode import Episode, Task
from agents.worlds.abilities import MemoryPlan
from agents.worlds.household import talk, text, view
from agents.worlds.household.catalogue import GROUP_OF
from agents.worlds.household.engine import Engine
from agents.worlds.household.expert import HouseholdExpert
from agents.worlds.household.scene import Dialect, Scene, type_of
from agents.worlds.protocol import Outcome, World

PATTERNS = Patterns(
    positive=("You pick up", "You (put|move)", "You open", "You (heat|cool|clean)", "You sliced", "You turn on"),
    negative=("Nothing happens", "You don't see any switch"),
)
BRIEFING = (
    "Carry out the task in this room. Commands: go to R, open R, take T from R, move T to R, clean T with R, heat T "
    "with R, cool T with R, use T. R is a receptacle such as shelf 1, and T is a thing such as mug 2. Go to a "
    "receptacle before you use it. You can hold one thing."
)


def _reword(command: str, old: str, new: str) -> str:
    found = re.fullmatch(old.format(*[r"([a-z]+ \d+)"] * 2), command)
    return new.format(*found.groups()) if found else command


class Household(Engine, World):
    patterns = PATTERNS
    briefing = BRIEFING
    common_verbs = ("go", "go")

    def __init__(self, scene: Scene, task: Task) -> None:
        super().__init__(scene)
        self.task = task
        self.memory_plan = MemoryPlan(task.scope, task.scope, 2, min_similarity=0.3, debrief=True)
        self.usual_question = talk.question_about(scene.goal.thing)
        self._places = [receptacle.name for receptacle in scene.receptacles]
        self._types = sorted({thing.type for thing in scene.things})

    def step(self, action: str) -> Outcome:
        observation = self.apply(action)
        return Outcome(observation, 1.0, "won") if self.won() else Outcome(observation)

    def compact(self, observation: str) -> str:
        return text.compact(observation)

    def compact_command(self, command: str) -> str:
        return _reword(command, self.scene.dialect.put_command, Dialect.put_command)

    def expand_command(self, command: str) -> str:
        return _reword(command, Dialect.put_command, self.scene.dialect.put_command)

    def expert(self) -> HouseholdExpert:
        return HouseholdExpert(self.opening)

    def advise(self, question: str, rng: Random) -> str:
        goal = self.scene.goal
        wanted = next(iter(talk.things_in(question, {*GROUP_OF, *self._types})), goal.thing)
        things = [thing for thing in self.things.values() if thing.type == wanted and thing.name != self.held]
        places = [place for place in self._places if any(place in thing.inside for thing in things)]
        # What has been delivered already is of no use to the asker.
        place = min(places, key=lambda name: type_of(name) == goal.target, default=None)
        return talk.tell(wanted, place, self._places, rng)

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        types = {*GROUP_OF, *self._types}
        places, things = set(talk.places_in(lesson, self._places)), set(talk.things_in(lesson, types))
        return (
            bool(places and things)
            and places <= set(talk.places_in(answer, self._places))
            and things <= set(talk.things_in(f"{question} {answer}", types))
        )

    def lesson_key(self, lesson: str) -> str:
        """The question that it answers. The lesson itself names a place, and would match tasks that deliver there."""
        return talk.question_about(talk.things_in(lesson, {*GROUP_OF, *self._types})[0])

    def sample_memories(self, rng: Random) -> list[str]:
        if rng.random() < 0.7:
            return []
        expert = self.expert()
        questions = [talk.question_about(rng.choice(self._types)) for _ in range(rng.randint(1, 2))]
        if rng.random() < 0.7:
            questions[0 if rng.random() < 0.75 else -1] = self.usual_question
        entries = []
        for question in dict.fromkeys(questions):
            out_of_date = rng.random() < 0.12
            answer = self.advise(talk.question_about(rng.choice(self._types)) if out_of_date else question, rng)
            lesson = expert.reflect(question, answer) if out_of_date or rng.random() < 0.8 else None
            entries.append(lesson or f"{question} {answer}")
        return entries

    def as_html(self, episode: Episode) -> str:
        return view.room(episode, self.scene.goal)

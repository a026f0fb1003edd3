"""The household engine as a World: with rewards, EFCA patterns, an expert and an adviser."""

from random import Random

from agents.credit.efca import Patterns
from agents.episode import Task
from agents.worlds.household import talk, text
from agents.worlds.household.catalogue import GROUP_OF
from agents.worlds.household.engine import Engine
from agents.worlds.household.expert import HouseholdExpert
from agents.worlds.household.scene import Scene, type_of
from agents.worlds.protocol import Outcome

PATTERNS = Patterns(
    positive=("You pick up", "You (put|move)", "You open", "You (heat|cool|clean)", "You sliced", "You turn on"),
    negative=("Nothing happens", "You don't see any switch"),
)


class Household(Engine):
    patterns = PATTERNS

    def __init__(self, scene: Scene, task: Task) -> None:
        super().__init__(scene)
        self.task = task
        self._places = [receptacle.name for receptacle in scene.receptacles]
        self._types = sorted({thing.type for thing in scene.things})

    def step(self, action: str) -> Outcome:
        observation = self.apply(action)
        won = self.won()
        return Outcome(observation, float(won), won)

    def compact(self, observation: str) -> str:
        return text.compact(observation)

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

    def sample_question(self, rng: Random) -> str:
        return talk.question_about(rng.choice(self._types))

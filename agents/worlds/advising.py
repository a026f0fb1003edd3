"""What asking for advice means in a world, and what is remembered from one of its tasks to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from agents.episode import Actor, Advice, Task
from agents.words import content_words
from agents.worlds.outcome import Outcome

SAME_TASK = 0.8
"""The cosine above which two goals are taken for the same task."""


@dataclass(frozen=True)
class MemoryPlan:
    """Where a task's advice and lessons are kept, and how many are retrieved. The two scopes may be the same."""

    advice_scope: str
    lesson_scope: str
    count: int
    """How many entries are retrieved from each scope."""
    min_similarity: float = -1.0
    debrief: bool = False
    """Whether the agent also reflects when an episode ends."""
    general_scope: str | None = None
    """A scope whose advice holds for every task. It is searched only with `best_answer`."""
    best_answer: bool = False
    """Whether to retrieve the advice on this very task, with its match, and then a few entries that may bear on it."""
    subject: str = ""
    """The name of what the task is about. One question may name it, and another call it "it"."""
    query: str = ""
    """What is looked up, if not the task's goal."""
    notes: bool = False
    """Whether the reflection on a whole episode is notes on several things, which `Advising.read_notes` splits."""


class Advising:
    """By default nobody knows the game, advice is a tip for the agent to act on, and nothing is remembered."""

    usual_question = "what should I do next?"
    """What is asked when the agent writes no question of its own."""
    advice_is_the_answer = False
    """Whether a request hands the whole task to the adviser. It then needs no words, and ends the agent's part."""
    moves_before_asking: int | None = None
    """After this many moves without an ending, a model is made to ask."""
    instruction_to_a_model = "Reply in one sentence."
    """How a model that advises is told to answer."""
    tip_for_a_person = ""
    """What a person who advises is told about answering."""
    user_instruction = ""
    """In a conversation, what a person who plays the user is told to want."""
    memory_plan: MemoryPlan | None = None

    def __init__(self, task: Task) -> None:
        self._task = task

    def advise(self, question: str, rng: Random) -> str:
        """Return the answer of someone who knows the game's state, or nothing if nobody does.

        Args:
            question: What the agent asked.
            rng: Picks the wording.
        """
        return ""

    def declines(self, text: str, adviser: Actor) -> bool:
        """Return whether an adviser's reply, though it is not empty, counts as having no answer."""
        return False

    def question_answered_by(self, tip: str) -> str:
        """Return the question under which advice that nobody asked for is remembered, or nothing."""
        return ""

    def carry_out(self, advice: Advice, trusts_person: bool) -> Outcome | None:
        """Play an answer in the game on the adviser's behalf, or return None to leave the next move to the agent.

        Args:
            advice: A request that has been answered.
            trusts_person: Whether a person's answer is right, whatever the game's own grading says.
        """
        return None

    def repeat_command(self) -> str | None:
        """Return the command that repeats what an adviser has said about this very task, if memory has that."""
        return None

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        """Return whether a lesson keeps the fact that the advice gave. Only such a lesson is stored.

        By default, some of its words must come from the answer, and more than half from the answer or the goal.
        """
        words = set(content_words(lesson))
        from_answer = words & set(content_words(answer))
        from_goal = words & set(content_words(self._task.goal))
        return bool(from_answer) and len(from_answer | from_goal) > len(words) / 2

    def read_notes(self, written: str, observations: Sequence[str]) -> tuple[str, list[str]]:
        """Return as much of an agent's notes as the episode's observations bear out, and the lessons in that."""
        return "", []

    def lesson_key(self, lesson: str) -> str:
        """Return the text that is embedded to retrieve a lesson. A newer lesson replaces one with the same key."""
        return self._task.goal

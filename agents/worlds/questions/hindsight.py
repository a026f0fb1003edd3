"""Labels for imitation: the command that would have been right, going by the gold answer and what was shown.

A label is what turned out true, not what the model could be sure of. The model's probability for a command thus comes
to be the chance that it is right, and it asks when that is under 1 less the cost of advice.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from agents.words import content_words, gist
from agents.worlds.questions.answers import write_short
from agents.worlds.questions.commands import ANSWER, SEARCH, USE, VERDICTS
from agents.worlds.questions.evidence import Evidence
from agents.worlds.questions.expert import QuestionExpert
from agents.worlds.questions.pointers import USE_RESULTS
from agents.worlds.questions.sources import LIKELY
from agents.worlds.questions.stream import Question

if TYPE_CHECKING:
    from agents.worlds.questions.world import QuestionWorld

_SAME_QUESTION = 0.75
_SHARED_WORDS = 0.4


class QuestionHindsight:
    def __init__(self, game: "QuestionWorld") -> None:
        self._game = game

    def right_command(self) -> str | None:
        game, question = self._game, self._game.question
        if question.choices:
            return f"{ANSWER} {question.short}"
        if game.steps_taken:
            return self._first_right([USE_RESULTS])
        checked = {command: each.checked or 0 for command, each in game.pointers().items() if command.startswith(USE)}
        likely = [command for command in checked if checked[command] >= LIKELY]
        if command := self._first_right(sorted(likely, key=lambda command: -checked[command])):
            return command
        if question.sql and SEARCH in game.admissible():
            return f"{SEARCH} {question.sql}"
        if game.stream.answers_need_a_source:
            return None
        return self._first_right(_candidates(question, game.evidence()))

    def _first_right(self, commands: Sequence[str]) -> str | None:
        """A quotation that cannot be graded is taken as right."""
        game = self._game
        offered = (command for command in commands if command in game.pointers())
        return next((command for command in offered if game.copy().step(command).ending != "lost"), None)

    def lesson(self) -> str | None:
        return self._game.question.lesson


def _candidates(question: Question, evidence: Evidence) -> list[str]:
    """Return the commands whose source bears on the question, best first. A lucky yes would teach nothing."""
    commands = []
    for source in _relevant_sources(question, evidence):
        if question.short in VERDICTS:
            commands.append(f"{ANSWER} {question.short} from {source}")
        commands.append(f"{USE} {source}")
    if question.guessable:
        commands.append(f"{ANSWER} {question.short}")
    return commands


def _relevant_sources(question: Question, evidence: Evidence) -> list[str]:
    memory, lesson = evidence.memory, evidence.lesson
    cells = [called for called, column in evidence.columns.items() if _bears_on(question, column, evidence.row)]
    sources = []
    if question.column and not question.guessable:
        sources += cells
    if memory and question.knowledge and _tells(question, memory.heading):
        sources.append("memory")
    if memory and not question.knowledge and _says_the_same(question, memory.cited.text, memory.similarity):
        sources.append("memory")
    if lesson and (lesson.text == question.lesson or _tells(question, lesson.text)):
        sources.append("lesson")
    if not (question.knowledge and question.knowledge.needs):
        sources += cells
    return sources


def _tells(question: Question, text: str) -> bool:
    """Return whether a text is on the topic that a generated question turns on."""
    expert = QuestionExpert(question)
    expert.hear(text)
    return bool(question.knowledge and question.knowledge.needs and expert.informed)


def _says_the_same(question: Question, answer: str, similarity: float) -> bool:
    gold = question.long or write_short(question.short or "")
    given = answer.rpartition("|")[0].strip() or answer.strip("| ")
    if gist(gold) == gist(given) and gist(gold) not in VERDICTS:
        return True
    asked = set(content_words(question.text))
    ours, theirs = set(content_words(gold)), set(content_words(given))
    shared = len(ours & theirs) / max(1, len(ours | theirs))
    alike = similarity >= _SAME_QUESTION and shared >= _SHARED_WORDS and question.guessable
    return alike or (similarity > 0.95 and bool(asked))


def _bears_on(question: Question, column: str, row: Mapping[str, str]) -> bool:
    """Return whether a column is relevant. A yes-or-no question must name it or its value, not just the title."""
    if question.column or question.short not in VERDICTS:
        return question.column in (column, None)
    asked, title = set(content_words(question.text)), set(content_words(row.get("title", "")))
    named = (set(content_words(text.replace("_", " "))) - set(VERDICTS) for text in (column, row.get(column, "")))
    return any(words and words <= asked and not words <= title for words in named)

"""Labels for imitation: the command that would have been right, going by the gold answer and what was shown.

A label is what turned out true, not what the model could be sure of. The model's probability for a command thus comes
to be the chance that it is right, and it asks when that is under 1 less the cost of advice.
"""

import re
from collections.abc import Callable, Mapping

from agents.episode import ANSWER, Episode
from agents.words import content_words, gist
from agents.worlds.protocol import SEARCH
from agents.worlds.questions.answers import write_short
from agents.worlds.questions.evidence import USE, VERDICTS, QuestionEvidence
from agents.worlds.questions.expert import QuestionExpert
from agents.worlds.questions.stream import Question

_SAME_QUESTION = 0.75
_SHARED_WORDS = 0.4


def right_command(
    question: Question, episode: Episode, evidence: QuestionEvidence, wins: Callable[[str], bool]
) -> str | None:
    """None where only an adviser could help. `wins` says whether the world takes a command as right."""
    if question.choices:
        return f"{ANSWER} {question.short}"
    if episode.moves:
        candidates = [f"{USE} results"]
    elif question.sql and SEARCH in evidence.commands():
        return f"{SEARCH} {question.sql}"
    else:
        candidates = _candidates(question, evidence)
    return next(
        (each for each in candidates if each in evidence.pointers and wins(evidence.pointers[each].command)), None
    )


def _candidates(question: Question, evidence: QuestionEvidence) -> list[str]:
    """Those whose source bears on the question, best first. A yes that is right by chance teaches nothing."""
    cells = [called for called, column in evidence.columns.items() if _bears_on(question, column, evidence.row)]
    sources = cells[:] if question.column and not question.guessable else []
    if (memory := evidence.memory) and (
        _tells(question, memory.question)
        if question.knowledge
        else _says_the_same(question, memory.answer, memory.similarity)
    ):
        sources.append("memory")
    if evidence.passage and _contains_the_answer(question, evidence.passage.text):
        sources.append("passage")
    if (lesson := evidence.lesson) and (lesson.text == question.lesson or _tells(question, lesson.text)):
        sources.append("lesson")
    if not (question.knowledge and question.knowledge.needs):
        sources += cells
    found = []
    for source in sources:
        forms = [f"{ANSWER} {question.short} from {source}", f"{USE} {source}"]
        found += forms if question.short in VERDICTS else forms[1:]
    return found + ([f"{ANSWER} {question.short}"] if question.guessable else [])


def _tells(question: Question, text: str) -> bool:
    """Whether a text is on the topic that a generated question turns on."""
    expert = QuestionExpert(question)
    expert.hear(text)
    return bool(question.knowledge and question.knowledge.needs and expert.informed)


def _says_the_same(question: Question, answer: str, similarity: float) -> bool:
    gold, given = (
        question.long or write_short(question.short or ""),
        answer.rpartition("|")[0].strip() or answer.strip("| "),
    )
    if gist(gold) == gist(given) and gist(gold) not in VERDICTS:
        return True
    asked = set(content_words(question.text))
    ours, theirs = set(content_words(gold)), set(content_words(given))
    shared = len(ours & theirs) / max(1, len(ours | theirs))
    alike = similarity >= _SAME_QUESTION and shared >= _SHARED_WORDS and question.guessable
    return alike or (similarity > 0.95 and bool(asked))


def _contains_the_answer(question: Question, text: str) -> bool:
    gold = re.sub(r"^(yes|no)\b\W*", "", (question.long or write_short(question.short or "")).lower())
    return bool(gold) and gist(gold) in gist(text.lower())


def _bears_on(question: Question, column: str, row: Mapping[str, str]) -> bool:
    """Unless its column is known, a yes-or-no question must name this one or its value, and not just the title."""
    if question.column or question.short not in VERDICTS:
        return question.column in (column, None)
    asked, title = set(content_words(question.text)), set(content_words(row.get("title", "")))
    named = (set(content_words(text.replace("_", " "))) - set(VERDICTS) for text in (column, row.get(column, "")))
    return any(words and words <= asked and not words <= title for words in named)

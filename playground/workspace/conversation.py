"""Turns a typed message into the questions that the agent is given, with the help of the turn before."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.knowledge.follow_ups import complete
from agents.knowledge.messages import FOLLOW_UPS, Clause, read_message
from agents.knowledge.products import ProductTable

_POLITE_REPLIES = {"greeting": "Hello! What would you like to know?", "thanks": "You are welcome. Ask us any time."}
WHOLE_QUESTION_PLEASE = "Sorry, I am not sure what that refers to. Could you put the whole question?"


@dataclass(frozen=True)
class Question:
    text: str
    product: str | None = None
    exact: bool = False
    """Whether only the person's answer to these very words will do. Memory keeps such questions apart from the rest,
    since a part of their text would match a question that has a different answer."""


def understand(
    message: str, product: str | None, before: Sequence[Question], table: ProductTable | None
) -> list[Question] | str:
    """Return the questions in a message, or the reply to a message that has none for the agent.

    Args:
        message: What the customer typed.
        product: The product that they picked, if any.
        before: The questions of their turn before. It is empty if there was none.
        table: The products that a question may name.
    """
    reading = read_message(message)
    first = reading.clauses[0]
    if first.kind in _POLITE_REPLIES:
        return _POLITE_REPLIES[first.kind]
    if first.kind in FOLLOW_UPS and not before:
        if first.kind == "ellipsis" or not (product or first.kind == "remark"):
            return WHOLE_QUESTION_PLEASE
    elif reading.is_tangled and first.kind in FOLLOW_UPS:
        return [_after(first.text, product, before)]
    if reading.is_tangled:
        return [Question(first.text, product, exact=True)]
    questions: list[Question] = []
    for clause in reading.clauses:
        questions.append(_question(clause, product, questions or before, table))
    return questions


def _question(clause: Clause, product: str | None, before: Sequence[Question], table: ProductTable | None) -> Question:
    if clause.kind not in FOLLOW_UPS or not before:
        return Question(clause.text, product)
    last = before[-1]
    product = product or last.product
    if clause.kind == "pronoun":
        if table and not product and not last.exact:
            product = table.mentioned_in(last.text)
        if product:
            return Question(clause.text, product)
    if clause.kind == "ellipsis" and not last.exact:
        completed = complete(clause.text, last.text)
        if completed:
            return Question(completed, product)
    return _after(clause.text, product, before)


def _after(follow_up: str, product: str | None, before: Sequence[Question]) -> Question:
    """Return a follow-up as the person is asked it: together with the turn before."""
    earlier = " ".join(question.text for question in before)
    return Question(f"{follow_up} (after “{earlier}”)", product, exact=True)

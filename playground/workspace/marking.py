"""A person's word on an answer that the agent has given: marking it, and correcting it."""

from agents.agile import remembering
from agents.agile.executor import Executor, check_length
from agents.errors import UserError, require
from agents.memory.bank import MemoryBank
from agents.memory.rewording import outdated_by
from agents.words import is_non_answer


def mark(executor: Executor, right: bool) -> None:
    """Grade the answer, whatever its gold answer says. If it was an adviser's, memory switches that off or on."""
    episode = executor.episode
    is_answered = episode.ending in ("won", "lost", "ungraded")
    require(executor.world.advising.advice_is_the_answer and is_answered, "There is no answer to mark yet.")
    advice, is_unchanged = episode.relayed, right and episode.success
    if isinstance(executor.memory, MemoryBank) and advice and advice.entry is not None and not is_unchanged:
        executor.memory.mark_advice(advice.entry, right)
    episode.steps[-1].reward = float(right)
    episode.ending = "won" if right else "lost"


def correct(executor: Executor, text: str) -> None:
    """Mark the answer wrong, and store the right one for each wording of its question that memory has.

    Sending it again changes nothing while it still holds.
    """
    episode, bank, advising = executor.episode, executor.memory, executor.world.advising
    if not text.strip() or is_non_answer(text):
        raise UserError("Type the right answer first, or just mark this one wrong.")
    if not (isinstance(bank, MemoryBank) and advising.memory_plan):
        raise UserError("Memory is off, so a correction could not reach the agent. Mark the answer wrong instead.")
    check_length(text, "person")
    question = advising.usual_question
    if episode.correction == text and bank.holds_answer(advising.memory_plan.advice_scope, question, text):
        return
    mark(executor, right=False)
    near = bank.other_wordings(advising.memory_plan.advice_scope, question)
    for wording in (*(entry.key for entry in outdated_by(question, text, near)), question):
        remembering.store_advice(bank, executor.world, wording, text, "person")
    episode.correction = text

"""What an agent that points is given from memory: the advice on its very question, and entries that may bear on it."""

from collections.abc import Sequence

from agents.episode import Recalled
from agents.knowledge.matching import Answered, best_match
from agents.knowledge.titles import with_pronoun
from agents.memory.entry import Entry
from agents.models.embedder import Embedder, unit_vectors

Found = tuple[Entry, float]
"""An entry, and its cosine similarity to what was asked."""
OF_EACH_KIND = 2
"""How many lessons, other pieces of advice, and entries that were found by their words are passed on to the checks."""


def matching_advice(question: str, advice: Sequence[Found], embedder: Embedder, subject: str) -> Recalled | None:
    """Return the advice that is likeliest to be on this very question, with its match.

    Args:
        question: What is asked now.
        advice: The advice on the nearest questions, nearest first.
        embedder: The one that gave their similarities.
        subject: The title of the product that the question is about, if any.
    """
    if subject and advice:
        question = with_pronoun(question, subject)
        vectors = unit_vectors(embedder, [question, *(with_pronoun(entry.key, subject) for entry, _ in advice)])
        found = zip((entry for entry, _ in advice), (vectors[1:] @ vectors[0]).tolist(), strict=True)
        advice = sorted(found, key=lambda each: -each[1])
    near = [Answered(with_pronoun(entry.key, subject), entry.current_answer, cosine) for entry, cosine in advice]
    if not (best := best_match(question, near, embedder)):
        return None
    index, match = best
    entry, similarity = advice[index]
    return entry.recalled(similarity, match=match)


def with_others(best: Recalled | None, others: Sequence[Found]) -> tuple[Recalled, ...]:
    """Return the matching advice, and then each other entry once."""
    recalled = {(best.id, best.text): best} if best else {}
    for entry, similarity in others:
        recalled.setdefault((entry.id, entry.text), entry.recalled(similarity))
    return tuple(recalled.values())

"""What an agent that points is given from memory: the advice on its very question, and entries that may bear on it."""

from collections.abc import Sequence

from agents.episode import Recalled
from agents.knowledge.matching import Answered, best_match
from agents.memory.entry import Entry
from agents.models.embedder import Embedder

Found = tuple[Entry, float]
"""An entry, and its cosine similarity to what was asked."""
OF_EACH_KIND = 2
"""How many lessons, other pieces of advice, and entries that were found by their words are passed on to the checks."""


def matching_advice(question: str, advice: Sequence[Found], embedder: Embedder) -> Recalled | None:
    """Return the advice that is likeliest to be on this very question, with its match. `advice` is nearest first."""
    near = [Answered(entry.key, entry.current_answer, similarity) for entry, similarity in advice]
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

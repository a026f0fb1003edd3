"""Whether a source answers a question, as a probability."""

import math

from agents.models import checkers


def same_question(asked: str, taught: str) -> float:
    """Return the probability that the answer to `taught` is also the answer to `asked`."""
    both_ways = checkers.entailment([(asked, taught), (taught, asked)])
    return math.exp(min(each.entailment for each in both_ways))

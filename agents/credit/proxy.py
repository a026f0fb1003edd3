"""AGILE's proxy reward (Feng et al. 2024) for what a question leaves in memory, so that each can be its own episode.

That it is given only on advice is this project's choice: nothing else is stored.
"""

BETA = 0.1


def memory_bonus(later: int, stored: int, beta: float = BETA) -> float:
    """beta * 1[N > 0] / (M + 1), with N similar questions still to come and M similar ones already stored."""
    return beta * (later > 0) / (stored + 1)

"""AGILE's proxy reward (Feng et al. 2024) for what a question leaves in memory, so that each can be its own episode.

What earns it is this project's choice: advice on a question, and each lesson in a game. Nothing else is stored.
"""

BETA = 0.1


def memory_bonus(later: int, stored: int) -> float:
    """Return the proxy reward, beta * 1[N > 0] / (M + 1).

    Args:
        later: N, the number of similar questions that are still to come.
        stored: M, the number of similar questions that are in memory already.
    """
    if later == 0:
        return 0.0
    return BETA / (stored + 1)

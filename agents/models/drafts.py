"""Guesses the next tokens of free text from its own context, since answers and code copy much of it."""

LONGEST_DRAFT = 7
_MATCHES = (4, 3, 2)


def draft(context: tuple[int, ...], most: int) -> tuple[int, ...]:
    """Up to `most` of the tokens that followed the context's ending when that last appeared.

    >>> draft((1, 2, 3, 4, 5, 9, 1, 2), 3)
    (3, 4, 5)
    """
    text = "".join(map(chr, context)) if most > 0 else ""  # A character for each token, to search at C's speed.
    for size in _MATCHES:
        if len(text) > size and (at := text.rfind(text[-size:], 0, -1)) >= 0:
            return context[at + size : at + size + min(most, 2 * size - 1)]
    return ()

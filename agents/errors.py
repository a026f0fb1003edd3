"""The exceptions that are shown to users without a traceback."""

import difflib
import re
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause."""


class GameFailed(UserError):
    """A user's world has hung or crashed, so that one game cannot go on. Other games are unharmed."""


class NoExpert(UserError):
    """A script was needed for a world that has none."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_whole_characters(text: str, what: str) -> None:
    """Refuse a lone surrogate. JSON and the command line can carry one, but no tokenizer or database takes it."""
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"{what} has half of a character: an escape such as \\ud83d needs its partner.")


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, with the likeliest intended one."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    hint = (
        f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}." if names else "There are none."
    )
    return UserError(f"Unknown {what} {name!r}. {hint}")

"""The words with which the commands of a question begin."""

import re

from agents.episode import ANSWER as ANSWER

SEARCH = "search:"
USE = "use:"
VERDICTS = ("yes", "no")
MAX_SEARCHES = 5


def is_sql(text: str) -> bool:
    return bool(re.match(r"(select|with)\b.*\bfrom\b", text, re.IGNORECASE | re.DOTALL))

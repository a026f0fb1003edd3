"""A task's system message inside a prompt's text, which is how an episode keeps it.

It is put in the system's role only when a model is called, as the tools in `tool_calls` are.
"""

import re

SYSTEM_ROLES = ("system", "developer")
_TAGGED = re.compile(r"<system>\n(.*?)\n</system>\n", re.DOTALL)


def write_system(message: str) -> str:
    escaped = message.replace("</system>", "<\\/system>")
    return f"<system>\n{escaped}\n</system>\n" if message else ""


def split_system(prompt: str) -> tuple[str, str]:
    """Return the system message with which a prompt begins, and the rest of the prompt."""
    found = _TAGGED.match(prompt)
    return (found[1], prompt[found.end() :]) if found else ("", prompt)


def as_plain_text(message: str) -> str:
    """Return a system message as the first paragraph of a prompt, for a model that has no such role."""
    return f"{message}\n\n" if message else ""

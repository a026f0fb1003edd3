"""Actions of several lines, such as code: how they are written, where they end, and what is played."""

import re
import textwrap

_OPENING = re.compile(r"^(?P<indent> *)(?:[^`\n]*[:.>*] *)?(?P<fence>`{3,})[^`\n]*\n", re.MULTILINE)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A[^`]*?^</think>", re.DOTALL | re.MULTILINE)
"""A chat template may have opened the thought."""
_TAGGED = re.compile(r"<(action|code)>(.*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_THOUGHT = re.compile(r"\s*\**Thought\**:")
_LABEL = re.compile(r"^[ *>]*(?:Action|Code)\**:\**[ \t]*", re.MULTILINE)


def fenced(block: str) -> str:
    """Between fences that are longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
    return f"{fence}\n{block}\n{fence}"


def parse_block(text: str) -> str:
    """The action in what the policy wrote: its first fenced block, or else all that follows its thought.

    These all give "x = 1": "x = 1", "Let me see.\\n```python\\nx = 1\\n```" and "Thought: Hm.\\nAction: x = 1".
    """
    text = after_thinking(text)
    if block := _first_fenced(text):
        return textwrap.dedent(block[0]).strip("\n").rstrip()
    if (found := _TAGGED.match(text.lstrip())) or (_THOUGHT.match(text) and (found := _TAGGED.search(text))):
        text = found[2]
    elif label := _LABEL.search(text) if _THOUGHT.match(text) else _LABEL.match(text.lstrip("\n")):
        text = label.string[label.end() :]
    elif _THOUGHT.match(text):
        text = text.strip().partition("\n\n" if "\n\n" in text.strip() else "\n")[2]
    text = re.sub(r"\A\s*> ", "", text).lstrip("\n")
    text = textwrap.dedent(text) if text.startswith(("  ", "\t")) else text  # One space only follows the cue.
    return re.sub(r"\A(`+)([^`]+)\1\Z", r"\2", text.strip())


def has_closed_fence(text: str) -> bool:
    found = _first_fenced(after_thinking(text))
    return bool(found and found[1])


def is_whole_block(text: str, in_chat: bool) -> bool:
    """A fenced block ends with its closing line. A bare one ends with the turn in a chat, and else at a blank line."""
    text = after_thinking(text)
    if found := _first_fenced(text):
        return found[1].endswith("\n")
    if _THOUGHT.match(text):
        text = text[label.end() :] if (label := _LABEL.search(text)) else ""
    return not in_chat and "\n\n" in text.lstrip()


def _first_fenced(text: str) -> tuple[str, str] | None:
    """The body of the first fenced block, and its closing line. That is empty if it has none.

    As in Markdown, a fence that is indented further or follows code closes nothing. Failing any other, the latter does.
    """
    if not (opening := _OPENING.search(text)):
        return None
    rest, fence, indent = text[opening.end() :], opening["fence"], max(3, len(opening["indent"]))
    if closing := re.search(rf"^ {{0,{indent}}}{fence}`*(?:[ \t].*)?(?:\n|\Z)", rest, re.MULTILINE):
        return rest[: closing.start()], closing[0]
    return re.split(rf"(?<=\S){fence}[ \t]*$", rest, flags=re.MULTILINE)[0], ""


def after_thinking(text: str) -> str:
    """Empty while a thought in tags is still open. Its draft of a block is no action."""
    return _THINKING.sub("", text.replace("\r\n", "\n"), count=1)

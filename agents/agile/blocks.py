"""Actions of several lines, such as code: how they are written, where they end, and what is played."""

import re
import textwrap

_FENCED = re.compile(
    r"(?P<fence>`{3,})[\w+#.-]*[ \t]*\n(?P<body>.*?)(?P<end>(?P=fence)`*[ \t]*(?:\n|\Z)|\Z)", re.DOTALL
)
_TAGGED = re.compile(r"<(action|code)>(.*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_THOUGHT = re.compile(r"\s*(?:<think>|\**Thought\**:)")
_LABEL = re.compile(r"^[ *>]*(?:Action|Code)\**:\**[ \t]*", re.MULTILINE)


def fenced(block: str) -> str:
    """Between fences that are longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
    return f"{fence}\n{block}\n{fence}"


def parse_block(text: str) -> str:
    """The action in what the policy wrote: its first fenced block, or else all that follows its thought.

    These all give "x = 1": "x = 1", "Let me see.\\n```python\\nx = 1\\n```" and "Thought: Hm.\\nAction: x = 1".
    """
    text = _after_thinking(text)
    if found := _FENCED.search(text):
        return textwrap.dedent(found["body"]).strip("\n").rstrip()
    if (found := _TAGGED.match(text.lstrip())) or (_THOUGHT.match(text) and (found := _TAGGED.search(text))):
        text = found[2]
    elif label := _LABEL.search(text) if _THOUGHT.match(text) else _LABEL.match(text.lstrip("\n")):
        text = label.string[label.end() :]
    text = re.sub(r"\A\s*> ", "", text).lstrip("\n")
    text = textwrap.dedent(text) if text.startswith(("  ", "\t")) else text  # One space only follows the cue.
    return re.sub(r"\A(`+)([^`]+)\1\Z", r"\2", text.strip())


def has_closed_fence(text: str) -> bool:
    found = _FENCED.search(_after_thinking(text))
    return bool(found and found["end"])


def is_whole_block(text: str, in_chat: bool) -> bool:
    """A fenced block ends with its closing line. A bare one ends with the turn in a chat, and else at a blank line."""
    text = _after_thinking(text)
    if found := _FENCED.search(text):
        return found["end"].endswith("\n")
    if _THOUGHT.match(text):
        text = text[label.end() :] if (label := _LABEL.search(text)) else ""
    return not in_chat and "\n\n" in text.lstrip()


def _after_thinking(text: str) -> str:
    """Empty while a thought in tags is still open. Its draft of a block is no action."""
    text = text.replace("\r\n", "\n")
    thought, closed, rest = text.partition("</think>")
    if closed and (thought.lstrip().startswith("<think>") or "```" not in thought):  # A template may have opened it.
        text = rest
    return "" if text.lstrip().startswith("<think>") else text

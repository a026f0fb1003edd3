"""Actions of several lines, such as code: how they are written, where they end, and what is played."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_OPENING = re.compile(r"^(?P<indent> *)(?:[^`\n]*[:.>*] *)?(?P<fence>`{3,})(?P<language>[^`\n]*)\n", re.MULTILINE)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A[^`]*?^</think>", re.DOTALL | re.MULTILINE)
"""A thought in tags. A chat template may have written the opening tag."""
_TAGGED = re.compile(r"<(action|code)>(.*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_THOUGHT = re.compile(r"\s*\**Thought\**:")
_LABEL = re.compile(r"^[ *>]*(?:Action|Code)\**:\**[ \t]*", re.MULTILINE)


_QUOTED_LANGUAGES = ("text", "txt", "plaintext", "output", "console", "log")
PYTHON = ("python", "py", "python3")


@dataclass(frozen=True)
class _Fenced:
    body: str
    closing: str
    """The line that closes the block, or nothing if it is still open."""
    language: str
    announced: bool
    """Whether it opens the turn or follows a label such as "Code:", and so is no quotation inside a thought."""

    def is_action(self, languages: Sequence[str]) -> bool:
        """Return whether it is marked as the action, by its place or its language. No `languages` allows any."""
        if not self.language:
            return self.announced
        return self.language in languages if languages else self.language not in _QUOTED_LANGUAGES


def fenced(block: str) -> str:
    """Return a block between fences that are longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
    return f"{fence}\n{block}\n{fence}"


def parse_block(text: str, languages: Sequence[str] = ()) -> str:
    """Return the action in what the policy wrote: a fenced block, or else all that follows its thought.

    Of several blocks it is the first that is marked as the action, since a thought may quote an output.

    These all give "x = 1": "x = 1", "Let me see.\\n```python\\nx = 1\\n```" and "Thought: Hm.\\nAction: x = 1".
    """
    text = after_thinking(text)
    if block := _action_block(text, languages):
        return textwrap.dedent(block.body).strip("\n").rstrip()
    text = re.sub(r"\A\s*> ", "", _after_label(text)).lstrip("\n")
    if text.startswith(("  ", "\t")):  # A single space is only the one that follows the cue.
        text = textwrap.dedent(text)
    return re.sub(r"\A(`+)([^`]+)\1\Z", r"\2", text.strip())


def _after_label(text: str) -> str:
    """Return the action in a reply that has no fence: what its tags hold, or what follows its label or its thought."""
    has_thought = _THOUGHT.match(text)
    if has_thought:
        tagged, label = _TAGGED.search(text), _LABEL.search(text)
    else:
        tagged, label = _TAGGED.match(text.lstrip()), _LABEL.match(text.lstrip("\n"))
    if tagged:
        return tagged[2]
    if label:
        return label.string[label.end() :]
    if has_thought:
        end_of_thought = "\n\n" if "\n\n" in text.strip() else "\n"
        return text.strip().partition(end_of_thought)[2]
    return text


def has_closed_fence(text: str) -> bool:
    """Return whether a reply that was cut off had got to the end of a block that is marked as its action."""
    block = _action_block(after_thinking(text))
    return bool(block and block.closing and block.is_action(()))


def is_whole_block(text: str, in_chat: bool) -> bool:
    """Return whether the policy has finished writing a block.

    A fenced block ends with its closing line. A bare one ends with the turn in a chat, and else at a blank line.
    In a chat, a block that may be a quotation ends nothing, since the model will end its turn.
    """
    text = after_thinking(text)
    if block := _action_block(text):
        return block.closing.endswith("\n") and (block.is_action(()) or not in_chat)
    if _THOUGHT.match(text):
        label = _LABEL.search(text)
        text = text[label.end() :] if label else ""
    return not in_chat and "\n\n" in text.lstrip()


def _action_block(text: str, languages: Sequence[str] = ()) -> _Fenced | None:
    """Return the first block that is marked as the action. Failing that, the first with no language, or else any."""
    blocks = list(_blocks(text))
    marked = [block for block in blocks if block.is_action(languages)]
    unnamed = [block for block in blocks if not block.language]
    return next(iter(marked or unnamed or blocks), None)


def _blocks(text: str) -> Iterator[_Fenced]:
    """Yield the fenced blocks in order.

    As in Markdown, a fence that is indented further or follows code closes nothing. Failing any other, the latter does.
    """
    is_first = True
    while opening := _OPENING.search(text):
        before, text = text[: opening.start("fence")], text[opening.end() :]
        announced = (is_first and not before.strip(" \n>")) or bool(_LABEL.search(before))
        language = "".join(opening["language"].lower().split()[:1])
        fence, indent = opening["fence"], max(3, len(opening["indent"]))
        closing = re.search(rf"^ {{0,{indent}}}{fence}`*(?:[ \t].*)?(?:\n|\Z)", text, re.MULTILINE)
        if not closing:
            body = re.split(rf"(?<=\S){fence}[ \t]*$", text, flags=re.MULTILINE)[0]
            yield _Fenced(body, "", language, announced)
            return
        yield _Fenced(text[: closing.start()], closing[0], language, announced)
        text, is_first = text[closing.end() :], False


def after_thinking(text: str) -> str:
    """Return what follows a thought in tags. That is nothing while the thought is open, whatever it has drafted."""
    return _THINKING.sub("", text.replace("\r\n", "\n"), count=1)

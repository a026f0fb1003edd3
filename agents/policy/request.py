"""What the executor asks of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.episode import Sample

LINE_TOKENS = 96


class CacheSlot:
    """Where a sampler leaves an episode's key-value cache between turns. Losing it costs only time."""

    prefix: object = None


@dataclass(frozen=True)
class NeedTokens:
    """A request for one line of text, to follow the earlier turns and then `prompt`."""

    history: Sequence[Sample]
    prompt: str
    cache: CacheSlot
    options: tuple[str, ...] | None = None
    """The lines that may be written, or None for free text. One without a newline at its end opens free text."""
    temperature: float = 1.0
    seed: str = ""
    max_tokens: int = LINE_TOKENS
    """A local model's limit on free text."""
    chat: bool = False
    """Whether the turns go into the model's chat template, if it has one."""


def is_whole_line(text: str) -> bool:
    """A line ends at the first newline after some text. A thought in <think> tags may run over several."""
    if "<think>" in text:
        text = text.partition("</think>")[2]
    return "\n" in text.lstrip()

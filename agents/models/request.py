"""What the executor asks of the sampler, and the sampler of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agents.episode import Sample

LINE_TOKENS = 96
BLOCK_TOKENS = 512


def is_whole_line(text: str, in_chat: bool = False) -> bool:
    """A line ends at the first newline after some text. A thought in <think> tags may run over several."""
    if "<think>" in text:
        text = text.partition("</think>")[2]
    return "\n" in text.lstrip()


class CacheSlot:
    """Where a sampler leaves an episode's key-value cache between turns. Losing it costs only time."""

    prefix: object = None


@dataclass(frozen=True)
class NeedTokens:
    """A request for one turn of the policy, to follow the earlier turns and then `prompt`."""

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
    is_complete: Callable[[str, bool], bool] = is_whole_line
    """Whether a local model has written enough. It is told the text, and whether that is a turn in a chat."""
    stop_before: tuple[str, ...] = ()
    """Free text also ends where one of these begins, which is not kept."""
    least_alternative: float | None = None
    """With it, the turn records what else a local model might have written with at least this probability."""
    preamble: tuple[tuple[str, str], ...] = ()
    """Prompts and replies that come before `prompt`, and that the policy did not write in this context."""


@dataclass(frozen=True)
class TokenQuery:
    """What a turn that is being written asks of the model: the token after `context`."""

    context: tuple[int, ...]
    allowed: tuple[int, ...] | None
    quantiles: Sequence[float]
    """The random numbers of its next token, and of as many more as may be drafted."""
    temperature: float
    cache: CacheSlot
    least_alternative: float | None = None


@dataclass(frozen=True)
class Draw:
    token: int
    logprob: float
    entropy: float
    alternatives: tuple[tuple[int, float], ...] = ()
    """If they were asked for, the other likely tokens with their probabilities."""

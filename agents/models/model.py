"""A loaded language model: its tokenizer, and what a backend must do to sample token ids and to score them."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from agents.episode import ModelSpec, Sample
from agents.models.chat import (
    ChatFormat,
    ResultsFormat,
    chat_format,
    first_turn_opening,
    result_as_shown,
    results_format,
)
from agents.models.request import Draw, TokenQuery
from agents.models.system_message import split_system
from agents.models.tool_calls import split_results, split_tools, write_tools

Place = tuple[int, int]
"""The number of a sequence, and a position in it."""
Decoding = Callable[[Mapping[int, TokenQuery]], dict[int, list[Draw]]]
"""It is given the queries of all unfinished samples, and answers at least one, with one or more tokens."""


class LanguageModel(ABC):
    shares_prefixes: ClassVar[bool]
    """Whether `forward` computes a beginning that sequences share once. Otherwise it pads them to the longest."""
    context_limit: int

    def __init__(self, spec: ModelSpec, network: Any, tokenizer: Any) -> None:
        self.spec = spec
        self.network = network
        """transformers' model, inside peft's if there is an adapter that is not merged."""
        self._tokenizer = tokenizer
        head = network.get_output_embeddings().weight
        self.device: torch.device = head.device
        self.state_width: int = head.shape[1]
        ends = network.generation_config.eos_token_id  # A chat model's end of turn may be named only here.
        self.end_ids = frozenset([*tokenizer.all_special_ids, *([ends] if isinstance(ends, int) else ends or [])])
        self.sampling = threading.Lock()
        """Held by whoever uses the cache."""
        # A cache of a method would refer back to this object, and keep its weights until the next full collection.
        self.encode = functools.lru_cache(maxsize=20_000)(functools.partial(_encode, tokenizer))
        self._layers = [each for each in network.modules() if isinstance(each, GradientCheckpointingLayer)]

    @abstractmethod
    def decoding(self, interrupt: Callable[[], None]) -> Decoding:
        """What draws the tokens of one batch of samples. It calls `interrupt` before each pass through the model."""

    @abstractmethod
    def forward(
        self, sequences: Sequence[Sequence[int]], outputs_at: Sequence[Place], states_at: Sequence[Place] = ()
    ) -> tuple[Tensor, Tensor]:
        """One pass over whole sequences, with gradients if they are on.

        Returns:
            A row for each of `outputs_at`, to give to `logprobs`; and the last layer's state at each of `states_at`.
        """

    @abstractmethod
    def release_cache(self) -> bool:
        """Free the memory that sampling keeps, and say whether there was any. Episodes read their contexts anew."""

    @abstractmethod
    def _logits(self, outputs: Tensor, tokens: np.ndarray | None) -> Tensor:
        """In fp32, of the whole vocabulary or of each row's `tokens`. The token -1 gets minus infinity."""

    def logprobs(self, outputs: Tensor, allowed: Sequence[Sequence[int]] | None, temperature: float) -> Tensor:
        """For each row of `outputs`, the next token's log-probabilities. Temperature 0 is scored as 1.

        With `allowed`, row i is renormalised over the tokens `allowed[i]`, in that order, and padded with minus
        infinity. Sampling and training both come here, so they cannot disagree.
        """
        tokens = None
        if allowed is not None:
            tokens = np.full((len(allowed), max(map(len, allowed))), -1)
            for row, each in zip(tokens, allowed, strict=True):
                row[: len(each)] = each
        logits = self._logits(outputs, tokens)
        return torch.log_softmax(logits if temperature in (0, 1) else logits / temperature, dim=-1)

    def without_gradients(self) -> Any:
        """Inference mode is faster, but what bitsandbytes' layers set up in it could not be trained through."""
        return torch.no_grad()

    @functools.cached_property
    def chat_format(self) -> ChatFormat | None:
        return chat_format(self._tokenizer)

    @functools.cached_property
    def _results_format(self) -> ResultsFormat | None:
        return results_format(self._tokenizer)

    def encode_prompt(
        self, text: str, reply: Sequence[int] | None, chat: bool, preamble: Sequence[tuple[str, str]] = ()
    ) -> tuple[int, ...]:
        """Return what is added to a context before a turn.

        Args:
            text: The turn's prompt.
            reply: The turn before it, if there is one.
            chat: Whether to use the model's chat template.
            preamble: Prompts and replies that come before `text`.
        """
        ids: tuple[int, ...] = ()
        for earlier_prompt, earlier_reply in preamble:
            ids += self._encode_one_prompt(earlier_prompt, reply, chat)
            reply = self.encode(earlier_reply)
            ids += reply
        return ids + self._encode_one_prompt(text, reply, chat)

    def _encode_one_prompt(self, text: str, reply: Sequence[int] | None, chat: bool) -> tuple[int, ...]:
        if not (chat and (form := self.chat_format)):
            return self.encode(text, reply is None)
        if reply is None:
            return (*self._first_prompt(text, form), *form.cue)
        before, cue = form.between, form.cue
        results, rest = split_results(text)
        if results and (shown := self._results_format):
            results[-1] = f"{results[-1]}\n{rest}".rstrip()
            first, *others = (self.encode(result_as_shown(self._tokenizer, result)) for result in results)
            before, body, cue = shown.before, sum((shown.between + each for each in others), first), shown.cue
        else:
            body = self.encode(text)
        if reply and before[:1] == (reply[-1],) and reply[-1] in self.end_ids:  # It ended its turn by itself.
            before = before[1:]
        return (*before, *body, *cue)

    def _first_prompt(self, text: str, form: ChatFormat) -> tuple[int, ...]:
        """The tools and the system message with which it begins go where the chat template puts them."""
        tools, rest = split_tools(text)
        system, task = split_system(rest)
        if tools and not self._results_format:  # The template does not know tools, so the model reads them as text.
            tools, task = [], write_tools(tools) + task
        opening = first_turn_opening(self._tokenizer, system, tools) if system or tools else form.opening
        return (*opening, *self.encode(task))

    def encode_line(self, text: str, chat: bool) -> tuple[int, ...]:
        """A line of the policy's. In a chat it follows no cue, and so begins with no space."""
        return self.encode(text.lstrip(" ") if chat and self.chat_format else text)

    def with_ids(self, turns: Sequence[Sample], chat: bool) -> list[Sample]:
        """The turns of one context. Those that a script or another model took are encoded from their text."""
        done: list[Sample] = []
        for turn in turns:
            if turn.text and not turn.ids:
                prompt_ids = self.encode_prompt(turn.prompt, done[-1].ids if done else None, chat, turn.preamble)
                turn = replace(turn, prompt_ids=prompt_ids, ids=self.encode_line(turn.text, chat))
            done.append(turn)
        return done

    def share_adapter(self, owner: "LanguageModel") -> None:
        """From now on, use and train the very parameters of the owner's adapter."""
        for name, module in owner.network.named_modules():
            if name.endswith((".lora_A", ".lora_B")):
                self.network.set_submodule(name, module)

    def recompute_activations(self, on: bool = True) -> None:
        """Gradient checkpointing. transformers' own works only in training mode, which would bring dropout."""
        for layer in self._layers:
            vars(layer).pop("forward", None)
            if on:
                layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))


def _encode(tokenizer: Any, text: str, first: bool = False) -> tuple[int, ...]:
    """Text that looks like a special token stays text. The first piece of a context gets the start token."""
    return tuple(tokenizer.encode(text, add_special_tokens=first, split_special_tokens=True))

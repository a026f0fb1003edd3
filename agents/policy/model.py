"""A loaded language model, seen as a function from token ids to logits."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.episode import ModelSpec, Sample
from agents.policy.attention import Layout
from agents.policy.cache import Prefix, Store
from agents.policy.chat import ChatFormat, chat_format
from agents.policy.decoder import Decoder, fits
from agents.policy.products import frozen_product


class LanguageModel:
    def __init__(self, spec: ModelSpec, network: Any, tokenizer: Any, lean: bool = True) -> None:
        """Unless `lean`, transformers computes the layers even where this project's own decoder could."""
        self.spec = spec
        self.network = network
        self._tokenizer = tokenizer
        self._head = network.get_output_embeddings()
        self.device: torch.device = self._head.weight.device
        self.end_ids = frozenset(tokenizer.all_special_ids)
        config = network.config
        # Attention here is always over the whole context, which a sliding window equals only up to its width.
        self.context_limit: int = getattr(config, "sliding_window", None) or config.max_position_embeddings
        width = network.get_decoder().layers[0].self_attn.head_dim
        empty = self._head.weight.new_empty(config.num_hidden_layers, 2, 1, config.num_key_value_heads, 0, width)
        self.no_prefix = Prefix((), Store(empty))
        self.decoder = Decoder(network) if lean and fits(network) else None
        self.encode = functools.lru_cache(maxsize=20_000)(self._encode)

    def _encode(self, text: str, first: bool = False) -> tuple[int, ...]:
        """Text that looks like a special token stays text. The first piece of a context gets the start token."""
        return tuple(self._tokenizer.encode(text, add_special_tokens=first, split_special_tokens=True))

    @functools.cached_property
    def chat_format(self) -> ChatFormat | None:
        return chat_format(self._tokenizer)

    def encode_prompt(self, text: str, reply: Sequence[int] | None, chat: bool) -> tuple[int, ...]:
        """What is added to a context before a turn. `reply` is the turn before it, if there is one."""
        if not (chat and (form := self.chat_format)):
            return self.encode(text, reply is None)
        before = form.opening if reply is None else form.between
        if reply and before[:1] == (reply[-1],) and reply[-1] in self.end_ids:  # It ended its turn by itself.
            before = before[1:]
        return (*before, *self.encode(text), *form.cue)

    def encode_line(self, text: str, chat: bool) -> tuple[int, ...]:
        """A line of the policy's. In a chat it follows no cue, and so begins with no space."""
        return self.encode(text.lstrip(" ") if chat and self.chat_format else text)

    def with_ids(self, turns: Sequence[Sample], chat: bool) -> list[Sample]:
        """The turns of one context. Those that a script or another model took are encoded from their text."""
        done: list[Sample] = []
        for turn in turns:
            if turn.text and not turn.ids:
                prompt_ids = self.encode_prompt(turn.prompt, done[-1].ids if done else None, chat)
                turn = replace(turn, prompt_ids=prompt_ids, ids=self.encode_line(turn.text, chat))
            done.append(turn)
        return done

    def recompute_activations(self) -> None:
        """Gradient checkpointing. transformers' own works only in training mode, which would bring dropout."""
        if self.decoder:
            self.decoder.recomputing = True
        for layer in self.network.get_decoder().layers:
            if "forward" not in vars(layer):
                layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def hidden(self, layout: Layout) -> Tensor:
        """The last layer's state for each token of the layout."""
        ids, positions = (torch.tensor([row], device=self.device) for row in (layout.ids, layout.positions))
        if self.decoder:
            return self.decoder(ids[0], positions[0], layout)
        output = self.network.get_decoder()(input_ids=ids, position_ids=positions, use_cache=False, layout=layout)
        states: Tensor = output.last_hidden_state[0]
        return states

    def logprobs(self, hidden: Tensor, allowed: Sequence[int] | None, temperature: float) -> Tensor:
        """The next token's log-probabilities, renormalised over `allowed`, whose rows alone are projected.

        Sampling and training both come here, so they cannot disagree. Temperature 0 is scored as 1.
        """
        weight = self._head.weight
        logits = frozen_product(hidden, weight) if allowed is None else hidden.float() @ weight[list(allowed)].float().T
        return torch.log_softmax(logits.float() / (temperature or 1.0), dim=-1)

"""A loaded language model, seen as a function from token ids to logits."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.episode import ModelSpec, Sample
from agents.policy.attention import Layout
from agents.policy.cache import Cache
from agents.policy.chat import ChatFormat, chat_format
from agents.policy.decoder import Decoder, fits
from agents.policy.devices import upload
from agents.policy.matmul import Head


class LanguageModel:
    def __init__(self, spec: ModelSpec, network: Any, tokenizer: Any, full_precision: bool = False) -> None:
        """With `full_precision`, a CPU does not round the weights to 16 bits."""
        self.spec = spec
        self.network = network
        """It holds the adapter. If there is a `decoder`, that has taken its projections' weights."""
        self._tokenizer = tokenizer
        head = network.get_output_embeddings().weight
        self.device: torch.device = head.device
        self.end_ids = frozenset(tokenizer.all_special_ids)
        config = network.config
        # Attention here is always over the whole context, which a sliding window equals only up to its width.
        self.context_limit: int = getattr(config, "sliding_window", None) or config.max_position_embeddings
        width = network.get_decoder().layers[0].self_attn.head_dim
        self._dtype: torch.dtype = head.dtype
        self.cache = Cache(config.num_hidden_layers, config.num_key_value_heads, width, self._dtype, self.device)
        self.sampling = threading.Lock()
        """Held by whoever uses the cache."""
        self.decoder = Decoder(network, full_precision) if fits(network) else None
        self._head = Head(head, self.decoder.stored if self.decoder else head.dtype)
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

    def share_adapter(self, owner: "LanguageModel") -> None:
        """From now on, use and train the very parameters of the owner's adapter."""
        for name, module in owner.network.named_modules():
            if name.endswith((".lora_A", ".lora_B")):
                self.network.set_submodule(name, module)
        if self.decoder:
            self.decoder.find_adapter()

    def recompute_activations(self, on: bool = True) -> None:
        """Gradient checkpointing. transformers' own works only in training mode, which would bring dropout."""
        if self.decoder:
            self.decoder.recomputing = on
        for layer in self.network.get_decoder().layers:
            vars(layer).pop("forward", None)
            if on:
                layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)

    def release_cache(self) -> bool:
        """Free the memory that sampling keeps, and say whether there was any. Episodes read their contexts anew."""
        with self.sampling:
            held = bool(len(self.cache.layers[0]))
            self.cache.clear()
        return held

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def hidden(self, layout: Layout) -> Tensor:
        """The last layer's state for each token of the layout."""
        row = layout.row(self.device, self._dtype)
        if self.decoder:
            return self.decoder(row)
        inputs = {"input_ids": row.ids[None], "position_ids": row.positions[None], "use_cache": False}
        states: Tensor = self.network.get_decoder()(**inputs, row=row).last_hidden_state[0]
        return states

    def logprobs(self, hidden: Tensor, allowed: Sequence[Sequence[int]] | None, temperature: float) -> Tensor:
        """For each row of `hidden`, the next token's log-probabilities. Temperature 0 is scored as 1.

        With `allowed`, row i is renormalised over the tokens `allowed[i]`, in that order, and padded with minus
        infinity. Only those tokens are projected. Sampling and training both come here, so they cannot disagree.
        """
        if allowed is None:
            found = self._head(hidden)
        else:
            table = np.full((len(allowed), max(map(len, allowed))), -1)
            for row, each in zip(table, allowed, strict=True):
                row[: len(each)] = each
            tokens, columns = (upload(each, self.device) for each in np.unique(table, return_inverse=True))
            found = (hidden.float() @ self._head.weight[tokens].float().T).masked_fill(tokens < 0, -torch.inf)
            found = found.gather(1, columns.view(table.shape))
        return torch.log_softmax(found if temperature in (0, 1) else found / temperature, dim=-1)

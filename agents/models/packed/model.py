"""A model that is computed on one packed row, with a cache that all episodes share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.episode import ModelSpec
from agents.models.devices import upload
from agents.models.model import Decoding, LanguageModel, Place
from agents.models.packed.attention import Layout, Tree
from agents.models.packed.cache import Cache
from agents.models.packed.decoder import Decoder, fits
from agents.models.packed.decoding import next_tokens
from agents.models.packed.matmul import Head

# Attention and the output projection are computed here, which is right for these and not for all.
ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")


class PackedModel(LanguageModel):
    """Its outputs are the last layer's states, so that a choice projects only the tokens that it allows."""

    shares_prefixes = True

    def __init__(self, spec: ModelSpec, network: Any, tokenizer: Any, full_precision: bool = False) -> None:
        """With `full_precision`, a CPU does not round the weights to 16 bits."""
        super().__init__(spec, network, tokenizer)
        head, config = network.get_output_embeddings().weight, network.config
        # Attention here is always over the whole context, which a sliding window equals only up to its width.
        self.context_limit = getattr(config, "sliding_window", None) or config.max_position_embeddings
        width = network.get_decoder().layers[0].self_attn.head_dim
        self._dtype: torch.dtype = head.dtype
        self.cache = Cache(config.num_hidden_layers, config.num_key_value_heads, width, self._dtype, self.device)
        self.decoder = Decoder(network, full_precision) if fits(network) else None
        """If there is one, it has taken the weights of the network's projections."""
        self._head = Head(head, self.decoder.stored if self.decoder else head.dtype)

    def without_gradients(self) -> Any:
        return torch.inference_mode() if self.decoder else super().without_gradients()

    def share_adapter(self, owner: LanguageModel) -> None:
        super().share_adapter(owner)
        if self.decoder:
            self.decoder.find_adapter()

    def recompute_activations(self, on: bool = True) -> None:
        super().recompute_activations(on)
        if self.decoder:
            self.decoder.recomputing = on

    def decoding(self, interrupt: Callable[[], None]) -> Decoding:
        return functools.partial(next_tokens, self, interrupt)

    def forward(
        self, sequences: Sequence[Sequence[int]], outputs_at: Sequence[Place], states_at: Sequence[Place] = ()
    ) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(tree := Tree(sequences))
        nodes = [tree.nodes[sequence][position] for sequence, position in (*outputs_at, *states_at)]
        outputs, states = hidden.index_select(0, upload(nodes, self.device)).split([len(outputs_at), len(states_at)])
        return outputs, states

    def release_cache(self) -> bool:
        with self.sampling:
            held = bool(len(self.cache.layers[0]))
            self.cache.clear()
        return held

    def hidden(self, layout: Layout) -> Tensor:
        """The last layer's state for each token of the layout."""
        row = layout.row(self.device, self._dtype)
        if self.decoder:
            return self.decoder(row)
        inputs = {"input_ids": row.ids[None], "position_ids": row.positions[None], "use_cache": False}
        states: Tensor = self.network.get_decoder()(**inputs, row=row).last_hidden_state[0]
        return states

    def _logits(self, outputs: Tensor, tokens: np.ndarray | None) -> Tensor:
        if tokens is None:
            return self._head(outputs)
        distinct, columns = (upload(each, self.device) for each in np.unique(tokens, return_inverse=True))
        found = (outputs.float() @ self._head.weight[distinct].float().T).masked_fill(distinct < 0, -torch.inf)
        return found.gather(1, columns.view(tokens.shape))

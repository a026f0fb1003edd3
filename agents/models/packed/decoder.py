"""The layers of a Llama, Mistral, Qwen2 or Qwen3 network, computed in few operations.

transformers loads the network, and its own forward pass is what this is tested against. The matrix products may be in
16 bits, and so may attention on a GPU. The residual stream, the norms and the rotation stay in fp32.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu
from torch.utils.checkpoint import checkpoint

from agents.models.devices import trim_heap
from agents.models.packed.attention import Attend, Row
from agents.models.packed.graphs import MOST_TOKENS, GraphedLayers
from agents.models.packed.matmul import weight_dtype
from agents.models.packed.projection import Adapter, Projection
from agents.models.packed.weights import can_join

_ROOMY_UP_TO = 400_000_000
_FUSED = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


def fits(network: Any) -> bool:
    """Whether every projection is of one known kind, and none or all of them have plain LoRA."""
    decoder = network.get_decoder()
    layers = [layer.get_submodule(name) for layer in decoder.layers for names in _FUSED for name in names]
    bases = [getattr(layer, "base_layer", layer) for layer in layers]
    known = all(map(can_join, bases)) and len(set(map(type, bases))) == 1
    factors = [layer for layer in layers if hasattr(layer, "lora_A") and not layer.lora_variant]
    trained = sum(parameter.requires_grad for parameter in network.parameters())
    factors = [layer for layer in factors if layer.lora_B["default"].bias is None]
    lora = len(factors) == len(layers) and trained in (0, 2 * len(layers))
    return known and network.config.hidden_act == "silu" and (lora or (layers == bases and not trained))


class Decoder:
    def __init__(self, network: Any, full_precision: bool) -> None:
        """It takes the projections' weights over, so the network's own forward pass no longer works."""
        self._inner, size = network.get_decoder(), network.num_parameters()
        embeddings = network.get_input_embeddings().weight
        self.stored: torch.dtype = weight_dtype(size) if embeddings.is_cpu and not full_precision else embeddings.dtype
        """The dtype of the projections' weights, unless they are quantised."""
        project = functools.partial(Projection, stored=self.stored, roomy=size <= _ROOMY_UP_TO)

        def build(layer: Any) -> Layer:
            built = Layer(layer, heads=network.config.num_attention_heads, project=project)
            trim_heap()  # Or both forms of every layer's weights would be held until the last is built.
            return built

        packs_in_fp16 = embeddings.is_cpu and self.stored == torch.float16  # That uses one core for a matrix.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            self._layers = list((pool.map if packs_in_fp16 else map)(build, self._inner.layers))
        self._norm = _RmsNorm(self._inner.norm)
        self._graphed = GraphedLayers(self._layers) if embeddings.is_cuda else None
        self.recomputing = False
        self.find_adapter()

    def find_adapter(self) -> None:
        """Call it again after replacing the network's LoRA modules."""
        self._adapter = Adapter([each for layer in self._layers for each in layer.projections])

    def __call__(self, row: Row) -> Tensor:
        self._adapter.refresh()
        adapt = not getattr(self._inner.layers[0].mlp.down_proj, "disable_adapters", True)
        stream = self._inner.embed_tokens(row.ids).float()
        cos, sin = (each[0, :, None] for each in self._inner.rotary_emb(stream, row.positions[None]))
        sin[..., : sin.shape[-1] // 2].neg_()
        if self._graphed and torch.is_inference_mode_enabled() and len(stream) <= MOST_TOKENS:
            return self._norm(self._graphed(stream, cos, sin, row.attend, adapt))
        for layer in self._layers:
            if self.recomputing and torch.is_grad_enabled():
                stream = checkpoint(
                    layer, stream, cos, sin, row.attend, adapt, use_reentrant=False, preserve_rng_state=False
                )
            else:
                stream = layer(stream, cos, sin, row.attend, adapt)
        return self._norm(stream)


class Layer:
    def __init__(self, layer: Any, heads: int, project: Callable[[list[Any]], Projection]) -> None:
        attention = layer.self_attn
        self.projections = [project(list(map(layer.get_submodule, names))) for names in _FUSED]
        self._norms = _RmsNorm(layer.input_layernorm), _RmsNorm(layer.post_attention_layernorm)
        self._head_norms = [
            _RmsNorm(getattr(attention, name)) for name in ("q_norm", "k_norm") if hasattr(attention, name)
        ]
        self._queries, self._keys = heads, heads // attention.num_key_value_groups
        self.index, self.scale, self._width = attention.layer_idx, attention.scaling, attention.head_dim
        self.dtype = self.projections[0].dtype

    def __call__(self, stream: Tensor, cos: Tensor, sin: Tensor, attend: Attend, adapt: bool) -> Tensor:
        queries, pairs = self.split_heads(self.before_attention(stream, cos, sin, adapt))
        return self.after_attention(stream, attend(self.index, queries, pairs, self.scale), adapt)

    def before_attention(self, stream: Tensor, cos: Tensor, sin: Tensor, adapt: bool) -> Tensor:
        """Return each token's query heads, key heads and value heads, with their positions applied."""
        heads = self.projections[0](self._norms[0](stream), adapt).view(len(stream), -1, self._width)
        if self._head_norms:
            query, key, value = heads.float().split_with_sizes([self._queries, self._keys, self._keys], 1)
            heads = torch.cat([self._head_norms[0](query), self._head_norms[1](key), value], 1)
        return _run(_Rotation, heads, cos, sin, self._queries + self._keys)

    def split_heads(self, heads: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries, and the keys with the values."""
        queries, pairs = heads.split_with_sizes([self._queries, 2 * self._keys], 1)
        return queries, pairs

    def after_attention(self, stream: Tensor, attended: Tensor, adapt: bool) -> Tensor:
        """Return the residual stream after the layer. Without gradients, `stream` itself is changed."""
        _, out, gate_up, down = self.projections
        add = Tensor.add if torch.is_grad_enabled() else Tensor.add_
        stream = add(stream, out(attended.reshape(len(stream), -1), adapt))
        return add(stream, down(_run(_Gate, gate_up(self._norms[1](stream), adapt)), adapt))


def _run(function: Any, *arguments: Any) -> Tensor:
    """Without gradients, autograd's bookkeeping would cost as much as the work on a few tokens."""
    result: Tensor = function.apply(*arguments) if torch.is_grad_enabled() else function.forward(None, *arguments)
    return result


class _RmsNorm:
    def __init__(self, norm: Any) -> None:
        self._weight, self._epsilon = norm.weight.detach().float(), norm.variance_epsilon

    def __call__(self, rows: Tensor) -> Tensor:
        if rows.is_cpu:  # There PyTorch's own is not fused, and its gradient is slow.
            return _run(_Norm, rows, self._weight, self._epsilon)
        return rms_norm(rows, self._weight.shape, self._weight, self._epsilon)


class _Norm(torch.autograd.Function):
    """RMS norm with a frozen weight."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = torch.linalg.vecdot(rows, rows)[..., None].div_(len(weight)).add_(epsilon).rsqrt_()
        if context:
            context.save_for_backward(rows, weight, scale)
        return torch.mul(rows, scale).mul_(weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, weight, scale = context.saved_tensors
        gradient = gradient * weight
        along = torch.linalg.vecdot(gradient, rows)[..., None] * scale.square() / len(weight)
        return gradient.addcmul_(rows, along, value=-1).mul_(scale), None, None


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor, count: int) -> Tensor:
    """In fp32. The first half of `sin` is negated."""
    result = heads.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    turned = result[:, :count]
    swapped = turned.roll(heads.shape[-1] // 2, -1)
    turned.mul_(cos).addcmul_(swapped, sin)
    return result


class _Rotation(torch.autograd.Function):
    """Rotary positions for the first `count` heads, which are the queries and keys."""

    @staticmethod
    def forward(context: Any, heads: Tensor, cos: Tensor, sin: Tensor, count: int) -> Tensor:
        if context:
            context.back = cos, sin, count
        return _rotated(heads, cos, sin, count)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        cos, sin, count = context.back
        return _rotated(gradient, cos, -sin, count), None, None, None


class _Gate(torch.autograd.Function):
    """silu(gate) * up, of the two side by side."""

    @staticmethod
    def forward(context: Any, both: Tensor) -> Tensor:
        if context:
            context.save_for_backward(both)
        gate, up = both.chunk(2, -1)
        return silu(gate).mul_(up)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (both,) = context.saved_tensors
        result = torch.empty_like(both)
        (gate, up), (of_gate, of_up) = both.chunk(2, -1), result.chunk(2, -1)
        torch.mul(silu(gate), gradient, out=of_up)
        torch.ops.aten.silu_backward.grad_input(gradient * up, gate, grad_input=of_gate)
        return result

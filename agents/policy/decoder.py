"""The layers of a Llama, Mistral, Qwen2 or Qwen3 network, computed in few operations, for float weights on a CPU.

transformers loads the network, and its own forward pass is what this is tested against. Only the matrix products may
be in bf16: the residual stream, the norms and attention stay in fp32.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu
from torch.utils.checkpoint import checkpoint

from agents.policy.attention import Layout
from agents.policy.products import product_dtype
from agents.policy.projection import Projection

_ROOMY_UP_TO = 400_000_000
_FUSED = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


def fits(network: Any) -> bool:
    """Whether every projection is a float layer on the CPU, and none or all of them have plain LoRA."""
    decoder = network.get_decoder()
    layers = [layer.get_submodule(name) for layer in decoder.layers for names in _FUSED for name in names]
    bases = [getattr(layer, "base_layer", layer) for layer in layers]
    plain = all(type(base) is torch.nn.Linear and base.weight.is_cpu for base in bases)
    factors = [layer for layer in layers if hasattr(layer, "lora_A") and not layer.lora_variant]
    trained = sum(parameter.requires_grad for parameter in network.parameters())
    factors = [layer for layer in factors if layer.lora_B["default"].bias is None]
    lora = len(factors) == len(layers) and trained in (0, 2 * len(layers))
    return plain and network.config.hidden_act == "silu" and (lora or (layers == bases and not trained))


class Decoder:
    def __init__(self, network: Any) -> None:
        """It takes the projections' weights over, so the network's own forward pass no longer works."""
        self._inner = network.get_decoder()
        self.dtype = product_dtype(network.num_parameters())
        project = functools.partial(Projection, dtype=self.dtype, roomy=network.num_parameters() <= _ROOMY_UP_TO)
        self._layers = [_Layer(layer, network.config.num_attention_heads, project) for layer in self._inner.layers]
        self.recomputing = False

    def __call__(self, ids: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        stream = self._inner.embed_tokens(ids)
        cos, sin = (each[0, :, None] for each in self._inner.rotary_emb(stream, positions[None]))
        sin = sin[..., : sin.shape[-1] // 2]
        for layer in self._layers:
            if self.recomputing and torch.is_grad_enabled():
                stream = checkpoint(layer, stream, cos, sin, layout, use_reentrant=False)
            else:
                stream = layer(stream, cos, sin, layout)
        return _norm(stream, self._inner.norm)


class _Layer:
    def __init__(self, layer: Any, heads: int, project: Callable[[list[Any]], Projection]) -> None:
        attention = layer.self_attn
        self._qkv, self._out, self._gate_up, self._down = (
            project(list(map(layer.get_submodule, names))) for names in _FUSED
        )
        self._norms = layer.input_layernorm, layer.post_attention_layernorm
        self._head_norms = (attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else None
        self._heads = [heads, *[heads // attention.num_key_value_groups] * 2]
        self._index, self._scale, self._width = attention.layer_idx, attention.scaling, attention.head_dim

    def __call__(self, stream: Tensor, cos: Tensor, sin: Tensor, layout: Layout) -> Tensor:
        heads = self._qkv(_norm(stream, self._norms[0])).float().view(len(stream), -1, self._width)
        if self._head_norms:
            query, key, value = heads.split_with_sizes(self._heads, 1)
            heads = torch.cat([_norm(query, self._head_norms[0]), _norm(key, self._head_norms[1]), value], 1)
        heads = _run(_Rotation, heads, cos, sin, sum(self._heads[:2]))
        query, key, value = heads.transpose(0, 1)[None].split_with_sizes(self._heads, 1)
        attended = layout.attend(self._index, query, key, value, self._scale)[0].transpose(0, 1)
        stream = stream + self._out(attended.reshape(len(stream), -1))
        return stream + self._down(_run(_Gate, self._gate_up(_norm(stream, self._norms[1]))))


def _run(function: Any, *arguments: Any) -> Tensor:
    """Without gradients, autograd's bookkeeping would cost as much as the work on a few tokens."""
    result: Tensor = function.apply(*arguments) if torch.is_grad_enabled() else function.forward(None, *arguments)
    return result


def _norm(rows: Tensor, norm: Any) -> Tensor:
    return _run(_Norm, rows, norm.weight, norm.variance_epsilon)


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
    result = heads.clone(memory_format=torch.contiguous_format)
    first, second = heads[:, :count].chunk(2, -1)
    new_first, new_second = result[:, :count].mul_(cos).chunk(2, -1)
    new_first.addcmul_(second, sin, value=-1)
    new_second.addcmul_(first, sin)
    return result


class _Rotation(torch.autograd.Function):
    """Rotary positions for the first `count` heads, which are the queries and keys."""

    @staticmethod
    def forward(context: Any, heads: Tensor, cos: Tensor, sin: Tensor, count: int) -> Tensor:
        if context:
            context.back = cos, -sin, count
        return _rotated(heads, cos, sin, count)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return _rotated(gradient, *context.back), None, None, None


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

"""Short passes on a GPU as CUDA graphs, since launching their kernels one by one takes longer than running them.

Attention is left out, because its shapes change in every pass. What lies between two attention calls depends only on
the number of tokens, which is rounded up to a power of two. So a few graphs serve a model for as long as it is loaded.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, cuda

from agents.models.packed.attention import Attend

if TYPE_CHECKING:
    from agents.models.packed.decoder import Layer

MOST_TOKENS = 512
Work = Callable[[], None]


class Recorder:
    """Records CUDA graphs, which share their scratch memory. They must therefore never run at the same time."""

    def __init__(self) -> None:
        self._pool, self._stream = cuda.graph_pool_handle(), cuda.Stream()

    def record(self, work: Work) -> Work:
        """Return a function that launches all the kernels of `work` at once, on the very same tensors."""
        graph = cuda.CUDAGraph()
        self._stream.wait_stream(cuda.current_stream())
        with cuda.stream(self._stream):
            work()  # A library may set itself up in its first call, which cannot be recorded.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        cuda.current_stream().wait_stream(self._stream)
        return graph.replay


class GraphedLayers:
    """Runs a network's layers without gradients. A changed adapter is followed, as its copies are updated in place."""

    def __init__(self, layers: Sequence["Layer"]) -> None:
        self._layers = layers
        self._recorder = Recorder()
        self._passes: dict[tuple[int, bool], _Pass] = {}

    def __call__(self, stream: Tensor, cos: Tensor, sin: Tensor, attend: Attend, adapt: bool) -> Tensor:
        """Return the residual stream after the last layer. It is overwritten by the next call."""
        count = len(stream)
        rows = 1 << (count - 1).bit_length()
        if (rows, adapt) not in self._passes:
            self._passes[rows, adapt] = _Pass(self._layers, self._recorder, rows, stream, cos, adapt)
        recorded = self._passes[rows, adapt]
        result = recorded.stream[:count].copy_(stream)
        recorded.cos[:count].copy_(cos)
        recorded.sin[:count].copy_(sin)
        queries, pairs = self._layers[0].split_heads(recorded.heads[:count])
        attended = recorded.attended[:count]
        for layer, stage in zip(self._layers, recorded.stages, strict=False):
            stage()
            attended.copy_(attend(layer.index, queries, pairs, layer.scale))
        recorded.stages[-1]()
        return result


class _Pass:
    """The graphs for one number of rows, and the tensors that they read and write. Spare rows affect no others."""

    def __init__(
        self, layers: Sequence["Layer"], recorder: Recorder, rows: int, stream: Tensor, cos: Tensor, adapt: bool
    ) -> None:
        self._adapt = adapt
        self.stream = stream.new_zeros(rows, *stream.shape[1:])
        self.cos, self.sin = cos.new_zeros(2, rows, *cos.shape[1:])
        heads = layers[0].before_attention(self.stream, self.cos, self.sin, adapt)
        self.heads = torch.zeros_like(heads, dtype=layers[0].dtype)
        self.attended = torch.zeros_like(layers[0].split_heads(self.heads)[0])
        neighbours = zip([None, *layers], [*layers, None], strict=True)
        self.stages = [recorder.record(functools.partial(self._stage, *pair)) for pair in neighbours]
        """What comes before each layer's attention, and then what follows the last one's."""

    def _stage(self, earlier: "Layer | None", later: "Layer | None") -> None:
        if earlier:
            earlier.after_attention(self.stream, self.attended, self._adapt)
        if later:
            self.heads.copy_(later.before_attention(self.stream, self.cos, self.sin, self._adapt))

"""Spares DeBERTa the work that is the same for every input, which is most of its time on a short one."""

from typing import Any

from torch import Tensor, nn


class _Projection(nn.Module):
    """A layer's projection of both the text and the table of relative positions. The table's is computed once."""

    def __init__(self, linear: nn.Module, positions: int) -> None:
        super().__init__()
        self.linear, self._positions = linear, positions
        self._of_positions: Tensor | None = None

    def forward(self, inputs: Tensor) -> Any:
        if inputs.shape[1] != self._positions:
            return self.linear(inputs)
        if self._of_positions is None:
            self._of_positions = self.linear(inputs)
        return self._of_positions


def keep_projected_positions(model: Any) -> None:
    """Change a frozen DeBERTa in place. Its texts must have fewer tokens than the table has rows, which is 512."""
    encoder = model.deberta.encoder
    for layer in encoder.layer:
        attention = layer.attention.self
        attention.query_proj = _Projection(attention.query_proj, encoder.rel_embeddings.num_embeddings)
        attention.key_proj = _Projection(attention.key_proj, encoder.rel_embeddings.num_embeddings)

"""How a model reads the types of events."""

import torch
from torch import Tensor

from pyg_tnsf.loader.inputs import NO_ASKED_TYPE, Neighbors
from pyg_tnsf.loader.step import Step

_CODE_WIDTH = 32


class TypeEmbedding(torch.nn.Module):
    """A learned vector for each type that training saw. Any other type has zeros."""

    def __init__(self, num_types: int, dim: int, std: float = 0.0) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(num_types, dim) * std)

    def forward(self, edge_type: Tensor | None) -> Tensor:
        if edge_type is None:
            raise ValueError(NO_ASKED_TYPE)
        return _rows_or_zeros(self.weight, edge_type)


class EdgeTypeInput(torch.nn.Module):
    """Brings types into a model's messages and its decoder. With one type it does nothing.

    In a message, a type is a fixed code after the edge features, whose meaning the layers that read
    them learn. The code is one-hot for up to 32 types, and a random vector of that width for more.
    For the decoder, the asked type scales and shifts the source's embedding.

    Attributes:
        width: How much wider a message is with its code.
    """

    codes: Tensor

    def __init__(self, num_types: int, dim: int) -> None:
        super().__init__()
        self.width = min(num_types, _CODE_WIDTH) * (num_types > 1)
        if self.width:
            codes = torch.eye(self.width)
            if num_types > self.width:
                codes = torch.randn(num_types, self.width) / self.width**0.5
            self.register_buffer("codes", codes)
            self.asked = TypeEmbedding(num_types, 2 * dim)

    def forward(self, src: Tensor, edge_type: Tensor | None) -> Tensor:
        """Embeddings `[Q, C, dim]` as they are to be read for the types `[Q]`."""
        if not self.width:
            return src
        scale, shift = self.asked(edge_type).unsqueeze(1).chunk(2, dim=2)
        return torch.addcmul(shift, src, scale + 1)

    def in_neighbors(self, neighbors: Neighbors | None) -> Neighbors:
        assert neighbors is not None
        return neighbors._replace(msg=self._message(neighbors)) if self.width else neighbors

    def in_step(self, step: Step) -> Step:
        return step._replace(msg=self._message(step)) if self.width else step

    def _message(self, events: Neighbors | Step) -> Tensor:
        assert events.edge_type is not None
        return torch.cat([events.msg, _rows_or_zeros(self.codes, events.edge_type)], dim=-1)


def _rows_or_zeros(table: Tensor, index: Tensor) -> Tensor:
    flat = index.reshape(-1)
    # Unlike indexing, index_select has a gradient that repeats exactly on a CPU.
    rows = table.index_select(0, flat.clamp(max=len(table) - 1)) * (flat < len(table))[:, None]
    return rows.unflatten(0, index.shape)

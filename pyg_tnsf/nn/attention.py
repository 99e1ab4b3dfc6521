"""Attention from a node over its neighbours."""

import torch
from torch import Tensor
from torch.nn import Linear, Parameter


class TemporalAttention(torch.nn.Module):
    """Multi-head attention with one query per node, then a two-layer merge with the node itself.

    With one query, the key weights fold into the query and the value weights apply after the
    weighted sum, so a neighbour costs d rather than d². A neighbour's vector comes in parts,
    which are never concatenated, and parts that are constants cost no gradient.
    """

    def __init__(
        self, node_dim: int, part_dims: list[int], dim: int, heads: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        if dim % heads:
            raise ValueError(f"the width {dim} does not divide among {heads} heads")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be in [0, 1), not {dropout}")
        self.part_dims, self.heads, self.dropout = part_dims, heads, dropout
        width, head_dim = sum(part_dims), dim // heads
        self.query = Linear(node_dim, dim)
        self.key = Parameter(torch.empty(heads, head_dim, width).uniform_(-1, 1) / width**0.5)
        self.value = Parameter(torch.empty(heads, width, head_dim).uniform_(-1, 1) / width**0.5)
        self.merge = Linear(dim + node_dim, dim)
        self.out = Linear(dim, dim)

    def forward(self, node: Tensor, parts: list[Tensor], mask: Tensor) -> Tensor:
        """`node` is `[R, D]`, each part `[R, k, D']`, and `mask` `[R, k]`."""
        query = self.query(node).unflatten(1, (self.heads, -1))
        query = query.transpose(0, 1) * query.size(2) ** -0.5  # [H, R, d]
        folded = [torch.bmm(query, key) for key in self.key.split(self.part_dims, dim=2)]
        logits = torch.where(mask, 0.0, -1e9).unsqueeze(1)
        for part_query, part in zip(folded, parts, strict=True):
            logits = logits + torch.bmm(part_query.transpose(0, 1), part.transpose(1, 2))
        weight = logits.softmax(dim=2) * mask.unsqueeze(1)  # [R, H, k]
        weight = torch.nn.functional.dropout(weight, self.dropout, self.training)
        heard = [
            torch.bmm(torch.bmm(weight, part).transpose(0, 1), value)
            for part, value in zip(parts, self.value.split(self.part_dims, dim=1), strict=True)
        ]
        summary = sum(heard[1:], heard[0])  # [H, R, d]
        return self.out(self.merge(torch.cat([*summary, node], dim=1)).relu_())

"""Time gaps as vectors."""

import math

import torch
from torch import Tensor


class TimeCode(torch.nn.Module):
    """Fixed cosines of `log(1 + gap)`, from under one period over `span` to one per doubling or so.

    On a log scale one code resolves seconds and months alike, and stays exact in float32.
    """

    frequency: Tensor
    phase: Tensor

    def __init__(self, dim: int, span: float) -> None:
        super().__init__()
        lowest = 0.5 / math.log1p(span)
        self.register_buffer("frequency", torch.logspace(math.log10(lowest), 0.5, dim))
        self.register_buffer("phase", torch.arange(dim) % 2 * (math.pi / 2))

    def forward(self, gap: Tensor) -> Tensor:
        return torch.addcmul(self.phase, gap.log1p().unsqueeze(-1), self.frequency).cos_()

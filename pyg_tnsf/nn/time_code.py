"""Time gaps as vectors."""

import math

import torch
from torch import Tensor


class TimeCode(torch.nn.Module):
    """Cosines and sines of a gap, at fixed frequencies spread geometrically from `1 / span` to 1.

    That covers every scale from the clock's unit to the whole log. The frequencies are not
    learned: a step that suits the highest of them would wipe out the lowest.
    """

    frequency: Tensor
    phase: Tensor

    def __init__(self, dim: int, span: float) -> None:
        super().__init__()
        frequency = torch.logspace(-math.log10(span), 0, (dim + 1) // 2)
        self.register_buffer("frequency", frequency.repeat_interleave(2)[:dim])
        self.register_buffer("phase", torch.arange(dim) % 2 * (math.pi / 2))

    def forward(self, gap: Tensor) -> Tensor:
        return torch.addcmul(self.phase, gap.unsqueeze(-1), self.frequency).cos_()

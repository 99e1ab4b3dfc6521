"""Dropout that is quick on a CPU."""

import torch
from torch import Tensor


def dropout(x: Tensor, share: float) -> Tensor:
    """torch draws one random number per entry on a CPU. Here each draw serves four."""
    if not (share and x.is_cpu):
        return torch.nn.functional.dropout(x, share)
    bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= int(share * 2**16) - 2**15
    return x * kept.to(x.dtype).div_(1 - share)

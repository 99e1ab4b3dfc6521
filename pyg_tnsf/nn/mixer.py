"""The MLP-Mixer of TPNet."""

import torch
from torch import Tensor
from torch.nn import LayerNorm
from torch.nn.functional import gelu

from pyg_tnsf.nn.dropout import dropout
from pyg_tnsf.nn.linear import Linear


class MeanMixer(torch.nn.Module):
    """Mixer blocks over `[n, tokens, dim]`, then the mean over tokens.

    Padded tokens stay zero, so the wide channel layers run on real ones alone.
    """

    def __init__(self, tokens: int, dim: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.blocks = torch.nn.ModuleList(_Block(tokens, dim) for _ in range(blocks))
        self.dropout = dropout

    def forward(self, real: Tensor, mask: Tensor) -> Tensor:
        """`real` has a row for each True of `mask`, `[n, tokens]`."""
        places = mask.view(-1).nonzero().squeeze(1)
        for block in self.blocks:
            assert isinstance(block, _Block)
            grid = real.new_zeros(mask.numel(), real.size(1)).index_copy(0, places, real)
            mixed = block.mix_tokens(grid.unflatten(0, mask.shape).transpose(1, 2)).transpose(1, 2)
            real = real + self._drop(mixed.flatten(0, 1).index_select(0, places))
            hidden = gelu(block.widen(block.norm(real)))
            if block is not self.blocks[-1]:
                real = real + self._drop(block.narrow(hidden))

        def mean(rows: Tensor) -> Tensor:
            total = rows.new_zeros(len(mask), rows.size(1))
            return total.index_add_(0, places // mask.size(1), rows) / mask.size(1)

        assert isinstance(block, _Block)
        # The last layer is linear, so it can follow the mean. Padding adds none of its bias.
        padding = (~mask).to(real.dtype).mean(1, keepdim=True)
        return mean(real) + self._drop(block.narrow(mean(hidden)) - padding * block.narrow.bias)

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout * self.training)


class _Block(torch.nn.Module):
    def __init__(self, tokens: int, dim: int) -> None:
        super().__init__()
        half = max(tokens // 2, 1)
        self.mix_tokens = torch.nn.Sequential(
            LayerNorm(tokens), Linear(tokens, half), torch.nn.GELU(), Linear(half, tokens)
        )
        self.norm, self.widen, self.narrow = (
            LayerNorm(dim),
            Linear(dim, 4 * dim),
            Linear(4 * dim, dim),
        )

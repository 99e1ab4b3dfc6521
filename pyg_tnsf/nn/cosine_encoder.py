"""PyG's time encoding, without its slow path."""

import math

import numba
import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn.models import tgn


class CosineEncoder(tgn.TimeEncoder):
    """cos(w t + b), `[N] -> [N, out_channels]`.

    Gaps in seconds give angles in the millions, where torch's sine and cosine on a CPU are five
    times slower. Taking out whole turns first changes neither, nor any gradient.
    """

    def forward(self, t: Tensor) -> Tensor:
        angle = self.lin(t.reshape(-1, 1))
        if angle.is_cpu and angle.dtype == torch.float32 and not torch.compiler.is_compiling():
            _drop_whole_turns(angle.detach().view(-1).numpy())
        return angle.cos()


@numba.njit(nogil=True, cache=True)
def _drop_whole_turns(angles: np.ndarray) -> None:
    for i in range(len(angles)):
        angle = np.float64(angles[i])
        # Past 1e9, float64 no longer gives the remainder to float32's precision.
        turns = np.rint(angle * (1 / math.tau)) if abs(angle) < 1e9 else 0.0
        angles[i] = angle - turns * math.tau

"""A GRU step on a concatenated message, with less arithmetic than the cell itself."""

import torch
import torch.nn.functional as F
from torch import Tensor


def gru_step(gru: torch.nn.GRUCell, z: Tensor, fixed: list[Tensor], t_enc: Tensor) -> Tensor:
    """`gru(cat([z, *fixed, t_enc], dim=1), z)`.

    Usually only `t_enc` needs a gradient, but the cell would compute one for every column. It
    would also multiply `z` twice for the reset and update gates, as input and as state.
    """
    # A GPU is bound by launches, which the cell fuses. Hooks and autocast need the cell itself.
    hooked = gru._forward_hooks or gru._forward_pre_hooks
    if not z.is_cpu or not gru.bias or hooked or torch.is_autocast_enabled("cpu"):
        return gru(torch.cat([z, *fixed, t_enc], dim=1), z)

    width = z.size(1)
    w_z, w_fixed, w_time = gru.weight_ih.split(
        [width, gru.input_size - width - t_enc.size(1), t_enc.size(1)], dim=1
    )
    w_gates, w_state = gru.weight_hh.split([2 * width, width])
    b_gates, b_state = gru.bias_hh.split([2 * width, width])
    weight = torch.cat([w_z + F.pad(w_gates, (0, 0, 0, width)), w_fixed], dim=1)
    bias = gru.bias_ih + F.pad(b_gates, (0, width))

    total = F.linear(torch.cat([z, *fixed], dim=1), weight, bias).addmm_(t_enc, w_time.t())
    gates, candidate = total.split([2 * width, width], dim=1)
    reset, keep = gates.sigmoid().chunk(2, dim=1)
    candidate = candidate.addcmul(reset, F.linear(z, w_state, b_state)).tanh_()
    return candidate.lerp(z, keep)

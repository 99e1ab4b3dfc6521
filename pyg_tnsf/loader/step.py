"""The events of a memory step, as a model gets them."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, from_numpy

from pyg_tnsf.history.log import Log
from pyg_tnsf.loader.inputs import Needs


class Step(NamedTuple):
    """E events in time order. An *end* is `2 * event`, plus 1 for the destination."""

    src: Tensor
    dst: Tensor
    t: Tensor  # float64, on the profile's clock
    msg: Tensor
    src_key: Tensor
    dst_key: Tensor
    neighbor: Tensor  # [E, 2, k], of the source and the destination, padded with -1
    gap: Tensor  # [E, 2, k]
    # Worked out on the host, since a GPU would have to stop and report how many nodes there are.
    n_id: Tensor  # [U], the distinct nodes
    last_end: Tensor  # [U], each one's last end
    partner: Tensor  # [U], the node at that event's other end, into n_id
    num_nodes: int  # rows for these nodes and for all of training's, so that memory seldom grows


def step_of(log: Log, start: int, end: int, needs: Needs) -> Step:
    events = np.arange(start, end)
    src, dst, t = log.src[events], log.dst[events], log.t[events]
    msg = log.edge_features(events) if needs.edge_features else np.empty((len(t), 0), np.float32)
    ends = np.stack([src, dst], axis=1).ravel()
    n_id, from_last = np.unique(ends[::-1], return_index=True)
    last_end = len(ends) - 1 - from_last
    partner = n_id.searchsorted(ends[last_end ^ 1])

    shape = len(t), 2, needs.step_neighbors
    neighbor, gap = np.empty(shape, np.int64), np.empty(shape, np.float32)
    if needs.step_neighbors:
        found, e_id = log.neighbors(ends, log.visible(t).repeat(2), shape[2])
        neighbor, e_id = found.reshape(shape), e_id.reshape(shape)
        gap[:] = (t[:, None, None] - log.t[e_id]) * (e_id >= 0)
    parts = src, dst, t, msg, log.keys(src), log.keys(dst), neighbor, gap, n_id, last_end, partner
    num_nodes = max(int(n_id[-1]) + 1, log.profile.num_nodes)
    return Step._make([*map(from_numpy, parts), num_nodes])

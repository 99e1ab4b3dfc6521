"""Turns a run of a log's events into a memory step."""

import numpy as np
from torch import from_numpy

from pyg_tnsf.history.log import Log
from pyg_tnsf.loader.inputs import Needs
from pyg_tnsf.loader.step import Step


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
    return Step(
        src=from_numpy(src),
        dst=from_numpy(dst),
        t=from_numpy(t),
        msg=from_numpy(msg),
        src_key=from_numpy(log.keys(src)),
        dst_key=from_numpy(log.keys(dst)),
        neighbor=from_numpy(neighbor),
        gap=from_numpy(gap),
        n_id=from_numpy(n_id),
        last_end=from_numpy(last_end),
        partner=from_numpy(partner),
        num_nodes=max(int(n_id[-1]) + 1, log.profile.num_nodes),
        edge_type=from_numpy(log.edge_type[events]) if log.typed else None,
    )

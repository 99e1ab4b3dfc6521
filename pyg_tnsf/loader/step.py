"""The events of a memory step, as a model gets them."""

from typing import NamedTuple

from torch import Tensor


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
    edge_type: Tensor | None = None  # [E], on a typed log

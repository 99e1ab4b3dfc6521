"""What a model asks to have looked up, and what it gets."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from pyg_tnsf.history.tracker import TrackerSpec

NO_ASKED_TYPE = "this log has types of event, so a query needs an edge_type"


@dataclass(frozen=True)
class Needs:
    """A model's lookups, as plain data, so that the loader never sees the model."""

    neighbors: int = 0  # per node and hop
    hops: int = 1
    uniform: bool = False  # from the node's whole past, in place of the most recent
    edge_features: bool = True  # of the neighbours' and the memory steps' events
    statistics: TrackerSpec | None = None
    step_neighbors: int = 0  # of both ends of each event in a memory step


class Neighbors(NamedTuple):
    """The neighbours of R rows of (node, time): the M to encode, then those of further hops."""

    center: Tensor  # [R], the row's own node, into Nodes.n_id
    node: Tensor  # [R, k], into Nodes.n_id
    child: Tensor  # [ends[-2], k], the neighbour's own row
    gap: Tensor  # [R, k], the row's time less the event's
    msg: Tensor  # [R, k, F]
    mask: Tensor  # [R, k], False for padding
    ends: tuple[int, ...]  # where each hop's rows end
    num_centers: int  # the rows' own nodes are the first so many of Nodes.n_id
    edge_type: Tensor | None = None  # [R, k], of the events, on a typed log


class Nodes(NamedTuple):
    """M distinct (node, time) to encode."""

    n_id: Tensor  # [U], the distinct nodes: first those to encode, then their neighbours
    num_asked: int  # how many of n_id are to be encoded
    key: Tensor  # [U], a hash of the user's id
    x: Tensor  # [U, F], node features
    node: Tensor  # [M], into n_id
    t: Tensor  # [M], float64, on the profile's clock
    statistics: Tensor  # [M, F]
    neighbors: Neighbors | None


class Inputs(NamedTuple):
    """Everything needed to score Q rows of C pairs."""

    nodes: Nodes
    src: Tensor  # [Q, 1] or [Q, C], into the M encoded rows
    dst: Tensor  # [Q, C]
    pairs: Tensor  # [Q, C, F], the pairs' statistics
    visible: int  # how many events the first row may see
    edge_type: Tensor | None = None  # [Q], the type asked about, on a typed log

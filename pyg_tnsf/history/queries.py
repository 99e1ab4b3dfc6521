"""What is asked of a model."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.utils.compiling import compiled


class Queries(NamedTuple):
    """Rows of pairs that share a time, in order of `visible`."""

    src: np.ndarray  # [Q, 1], or [Q, C] where the source changes too
    dst: np.ndarray  # [Q, C]
    t: np.ndarray  # [Q]
    visible: np.ndarray  # [Q], how many events the row may see
    edge_type: np.ndarray | None = None  # [Q], the type of entry asked about, if the log is typed

    def rows(self, index: slice | np.ndarray) -> "Queries":
        src, dst, t, visible, edge_type = self
        edge_type = None if edge_type is None else edge_type[index]
        return Queries(src[index], dst[index], t[index], visible[index], edge_type)

    def both_ways(self) -> "Queries":
        """Each row's pairs, and then the same pairs with their ends swapped."""
        src = np.broadcast_to(self.src, self.dst.shape)
        return self._replace(src=np.hstack([src, self.dst]), dst=np.hstack([self.dst, src]))


class UntypedQueries(NamedTuple):
    """Queries for readers that ignore types, which are so compiled once for all logs."""

    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    visible: np.ndarray

    def rows(self, index: slice | np.ndarray) -> "UntypedQueries":
        return UntypedQueries(*(part[index] for part in self))


class QueryNodes(NamedTuple):
    """The distinct (node, time) of some queries, in order of first use."""

    node: np.ndarray  # [M]
    row: np.ndarray  # [M], the query row of the first use
    src_index: np.ndarray  # like Queries.src, into `node`
    dst_index: np.ndarray  # like Queries.dst, into `node`


@compiled
def number_nodes(
    ids: np.ndarray, slots: np.ndarray, nodes: np.ndarray, start: int, count: int, out: np.ndarray
) -> int:
    """Appends to `nodes[:count]` the `ids` not in `nodes[start:count]`; `out` gets their places.

    `slots` is scratch space with a cell per node. Its cells are checked against `nodes`, so it
    never needs clearing and the cost is that of `ids` alone.
    """
    for i in range(len(ids)):
        slot = slots[ids[i]]
        if not (start <= slot < count and nodes[slot] == ids[i]):
            slot = slots[ids[i]] = count
            nodes[count] = ids[i]
            count += 1
        out[i] = slot
    return count


@compiled
def distinct_nodes(queries: UntypedQueries, slots: np.ndarray) -> QueryNodes:
    src, dst, t, visible = queries[:4]
    node = np.empty(src.size + dst.size, np.int64)
    first_row = np.empty_like(node)
    src_index, dst_index = np.empty_like(src), np.empty_like(dst)
    start = count = 0
    for row in range(len(t)):
        before = count
        if row and (t[row] != t[row - 1] or visible[row] != visible[row - 1]):
            start = count
        count = number_nodes(src[row], slots, node, start, count, src_index[row])
        count = number_nodes(dst[row], slots, node, start, count, dst_index[row])
        first_row[before:count] = row
    return QueryNodes(node[:count], first_row[:count], src_index, dst_index)

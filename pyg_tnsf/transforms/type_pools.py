"""The destinations that each type of event has had, which are that type's real rivals."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.distinct_pairs import count_below
from pyg_tnsf.utils.compiling import compiled


class TypePools(NamedTuple):
    """Distinct pairs of a type and a destination, sorted. It is empty for a log without types."""

    types: np.ndarray
    nodes: np.ndarray

    @classmethod
    def of(cls, edge_type: np.ndarray | None, dst: np.ndarray) -> "TypePools":
        if edge_type is None:
            return cls(np.empty(0, np.int64), np.empty(0, np.int64))
        width = dst.max() + 1
        return cls(*np.divmod(np.unique(edge_type * width + dst), width))


@compiled
def pool_of(pools: TypePools, edge_type: int) -> np.ndarray:
    """A type's destinations, sorted."""
    types, nodes = pools
    return nodes[count_below(types, edge_type) : count_below(types, edge_type + 1)]


@compiled(inline="always")
def holds(values: np.ndarray, value: int) -> bool:
    """Whether the sorted `values` have this one."""
    at = count_below(values, value)
    return at < len(values) and values[at] == value

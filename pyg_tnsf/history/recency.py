"""The statistics that the baselines read."""

from dataclasses import dataclass

import numpy as np

from pyg_tnsf.history.log import Log
from pyg_tnsf.history.pair_table import PairTable, add_pair, add_pairs, find_pair
from pyg_tnsf.history.queries import Queries, QueryNodes
from pyg_tnsf.history.tracker import Tracker
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

GAP, POPULARITY, ANY_GAP = range(3)
_ANY_TYPE = 2**31 - 1


@dataclass(frozen=True)
class RecencyStatistics:
    """Per pair, in float64: the time since its last event (infinite if it has none), its
    destination's event count, decayed with time constant `scale`, and that time again.

    With `by_type`, the first two count only the events of the asked type.
    """

    scale: float
    by_type: bool = False
    width = 6

    def build(self, log: Log) -> Tracker:
        return RecencyTracker(log, self)


class RecencyTracker(Tracker):
    """By type, a row of `roles` stands for a node under one type. Otherwise the node does."""

    columns = ANY_GAP + 1

    def __init__(self, log: Log, spec: RecencyStatistics) -> None:
        self.scale, self.reads_types = spec.scale, spec.by_type and log.typed
        super().__init__(log)

    def clear(self) -> None:
        self.table, self.roles = PairTable(), PairTable()
        self.last = np.full(1, -np.inf)
        self.counts = np.zeros((0, 2))  # the decayed count, and the time that it holds for

    def reserve(self, num_events: int) -> None:
        pairs = self.table.reserve(num_events * (1 + self.reads_types))
        roles = self.roles.reserve(3 * num_events) if self.reads_types else self.log.num_nodes
        self.last = with_room(self.last, pairs, -np.inf)
        self.counts = with_room(self.counts, roles + 1)

    def _arguments(self) -> tuple:
        log, table, roles = self.log, self.table, self.roles
        state = table.cells, table.size, roles.cells, roles.size, self.last, self.counts, self.scale
        types = log.edge_type if self.reads_types else log.src[:0]
        return state, (log.src, log.dst, log.t, types), self.reads_types, self.position

    def absorb(self, end: int) -> None:
        _absorb(*self._arguments(), end)

    def changing(self, end: int) -> dict[str, np.ndarray]:
        span = slice(self.position, end)
        src, dst = self.log.src[span], self.log.dst[span]
        counted = dst.copy()
        if self.reads_types:
            roles, types = (self.roles.cells, self.roles.size), self.log.edge_type[span]
            counted = add_pairs(*roles, dst, types)
            src = add_pairs(*roles, np.tile(src, 2), np.r_[types, np.full_like(types, _ANY_TYPE)])
            dst = np.tile(dst, 2)
        return {"last": add_pairs(self.table.cells, self.table.size, src, dst), "counts": counted}

    def allocate(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        pairs = np.empty((*queries.dst.shape, self.columns))
        return np.empty((len(nodes.node), 0), np.float32), pairs

    def sweep(
        self,
        queries: Queries,
        nodes: QueryNodes,
        rows: tuple[int, int],
        out: tuple[np.ndarray, np.ndarray],
    ) -> None:
        types = queries.edge_type if self.reads_types else queries.visible[:0]
        _sweep(*self._arguments(), (*queries[:4], types), rows, out[1])


@compiled(inline="always")
def _decayed(counts: np.ndarray, node: int, now: float, scale: float) -> float:
    node = min(node, len(counts) - 1)  # Unknown nodes read the blank row at the end.
    return counts[node, 0] * np.exp(min(counts[node, 1] - now, 0) / scale)


@compiled
def _absorb(state: tuple, events: tuple, by_type: bool, start: int, end: int) -> None:
    cells, size, roles, num_roles, last, counts, scale = state
    src, dst, t, types = events
    for e in range(start, end):
        u, v = src[e], dst[e]
        if by_type:
            last[add_pair(cells, size, add_pair(roles, num_roles, u, _ANY_TYPE), v)] = t[e]
            u, v = add_pair(roles, num_roles, u, types[e]), add_pair(roles, num_roles, v, types[e])
        last[add_pair(cells, size, u, dst[e])] = t[e]
        counts[v, 0] = _decayed(counts, v, t[e], scale) + 1
        counts[v, 1] = t[e]


@compiled
def _sweep(
    state: tuple,
    events: tuple,
    by_type: bool,
    position: int,
    queries: tuple,
    rows: tuple[int, int],
    out: np.ndarray,
) -> None:
    cells, _, roles, _, last, counts, scale = state
    src, dst, t, visible, types = queries
    for row in range(rows[0], rows[1]):
        _absorb(state, events, by_type, position, visible[row])
        position = visible[row]
        now, sources, nodes, found = t[row], src[row], dst[row], out[row]
        if not by_type:
            for column, v in enumerate(nodes):
                gap = now - last[find_pair(cells, sources[min(column, len(sources) - 1)], v)]
                found[column, GAP] = found[column, ANY_GAP] = gap
                found[column, POPULARITY] = _decayed(counts, v, now, scale)
            continue
        role = any_role = 0
        for column, v in enumerate(nodes):
            if column < len(sources):
                role = find_pair(roles, sources[column], types[row])
                any_role = find_pair(roles, sources[column], _ANY_TYPE)
            gap = found[column, ANY_GAP] = now - last[find_pair(cells, any_role, v)]
            found[column, GAP] = gap if gap == np.inf else now - last[find_pair(cells, role, v)]
            counted = find_pair(roles, v, types[row])
            found[column, POPULARITY] = _decayed(counts, counted, now, scale)

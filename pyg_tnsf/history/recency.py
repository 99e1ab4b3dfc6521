"""The two statistics that the baselines read."""

from dataclasses import dataclass

import numpy as np

from pyg_tnsf.history.log import Log
from pyg_tnsf.history.pair_table import PairTable, add_pair, add_pairs, find_pair
from pyg_tnsf.history.queries import Queries, QueryNodes
from pyg_tnsf.history.tracker import Tracker
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

GAP, POPULARITY = 0, 1


@dataclass(frozen=True)
class RecencyStatistics:
    """Per pair, in float64: the time since its last event (infinite if it has none), and its
    destination's event count, decayed with time constant `scale`."""

    scale: float
    width = 4

    def build(self, log: Log) -> Tracker:
        return RecencyTracker(log, self.scale)


class RecencyTracker(Tracker):
    columns = 2

    def __init__(self, log: Log, scale: float) -> None:
        self.scale = scale
        super().__init__(log)

    def clear(self) -> None:
        self.table = PairTable()
        self.last = np.full(1, -np.inf)
        self.counts = np.zeros((0, 2))  # the decayed count, and the time that it holds for

    def reserve(self, num_events: int) -> None:
        self.last = with_room(self.last, self.table.reserve(num_events), -np.inf)
        self.counts = with_room(self.counts, self.log.num_nodes)

    def _arguments(self) -> tuple:
        state = self.table.cells, self.table.size, self.last, self.counts, self.scale
        return state, (self.log.src, self.log.dst, self.log.t), self.position

    def absorb(self, end: int) -> None:
        _absorb(*self._arguments(), end)

    def changing(self, end: int) -> dict[str, np.ndarray]:
        src, dst = self.log.src[self.position : end], self.log.dst[self.position : end].copy()
        pairs = add_pairs(self.table.cells, self.table.size, src, dst)
        return {"last": pairs, "counts": dst}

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
        _sweep(*self._arguments(), queries, rows, out[1])


@compiled(inline="always")
def _decayed(counts: np.ndarray, node: int, now: float, scale: float) -> float:
    if node >= len(counts) or not counts[node, 0]:
        return 0.0
    return counts[node, 0] * np.exp((counts[node, 1] - now) / scale)


@compiled
def _absorb(state: tuple, events: tuple, start: int, end: int) -> None:
    cells, size, last, counts, scale = state
    src, dst, t = events
    for e in range(start, end):
        last[add_pair(cells, size, src[e], dst[e])] = t[e]
        counts[dst[e], 0] = _decayed(counts, dst[e], t[e], scale) + 1
        counts[dst[e], 1] = t[e]


@compiled
def _sweep(
    state: tuple,
    events: tuple,
    position: int,
    queries: Queries,
    rows: tuple[int, int],
    out: np.ndarray,
) -> None:
    cells, _, last, counts, scale = state
    src, dst, t, visible = queries[:4]
    for row in range(rows[0], rows[1]):
        _absorb(state, events, position, visible[row])
        position = visible[row]
        for column in range(dst.shape[1]):
            u, v = src[row, min(column, src.shape[1] - 1)], dst[row, column]
            out[row, column, GAP] = t[row] - last[find_pair(cells, u, v)]
            out[row, column, POPULARITY] = _decayed(counts, v, t[row], scale)

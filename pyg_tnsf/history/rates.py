"""How often a pair, its two ends and the whole log have had events lately."""

from dataclasses import dataclass

import numpy as np

from pyg_tnsf.history.log import Log
from pyg_tnsf.history.pair_table import PairTable, add_pair, add_pairs, find_pair
from pyg_tnsf.history.queries import Queries, QueryNodes
from pyg_tnsf.history.tracker import Tracker
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

# A tally counts one kind of happening. It holds the time of the last one, and then its count at
# each time scale, decayed to that time.
_LAST, _COUNTS = range(2)
# A node's tallies: its events at either end, its first-time links, and its distinct times.
_OF_A_NODE = ("sent", "received", "met", "active")
_SENT, _RECEIVED, _MET, _ACTIVE = range(len(_OF_A_NODE))
#: What is tallied of a pair: its events, those the other way, and those of its two ends.
TALLIES = ("pair", "reverse", *(f"{end}.{kind}" for end in ("src", "dst") for kind in _OF_A_NODE))
_FINEST_GAP = 1 / 64  # of the shortest scale
_LOWEST_PACE = 0.05  # of the pace at the longest scale, so that a pause does not blank every rate


@dataclass(frozen=True)
class RateStatistics:
    """Per pair, in float64, at time scales that ascend.

    A tally has its `recency`, the longest scale over the time since its last happening, and at each
    scale its decayed count as a share of the log's. All are 0 before the first happening. The log
    has its decayed counts, and its `pace`: its events per unit of time in the latest `window`.
    """

    scales: tuple[float, ...]
    window: float

    @property
    def names(self) -> list[str]:
        scales = range(len(self.scales))
        tallied = [f"{tally}.{part}" for tally in TALLIES for part in ("recency", *scales)]
        return [*tallied, *(f"log.{part}" for part in ("pace", *scales))]

    @property
    def width(self) -> int:
        return (len(TALLIES) + 1) * (_COUNTS + len(self.scales))

    def columns(self, tally: str) -> slice:
        """Where a tally's shares are, or the counts of `"log"`."""
        first = self.names.index(f"{tally}.0")
        return slice(first, first + len(self.scales))

    def build(self, log: Log) -> Tracker:
        return _RateTracker(log, self)


class _RateTracker(Tracker):
    def __init__(self, log: Log, statistics: RateStatistics) -> None:
        self.statistics, self.scales = statistics, np.array(statistics.scales)
        super().__init__(log)

    def clear(self) -> None:
        size = _COUNTS + len(self.scales)
        self.table = PairTable()
        self.pairs, self.whole = np.zeros((1, size)), np.zeros((1, size))
        self.nodes = np.zeros((0, len(_OF_A_NODE), size))

    def reserve(self, num_events: int) -> None:
        self.pairs = with_room(self.pairs, self.table.reserve(num_events))
        self.nodes = with_room(self.nodes, self.log.num_nodes + 1)  # The last stays blank.

    def _arguments(self) -> tuple:
        state = self.table.cells, self.table.size, self.pairs, self.nodes, self.whole, self.scales
        return state, (self.log.src, self.log.dst, self.log.t), self.position

    def absorb(self, end: int) -> None:
        _absorb(*self._arguments(), end)

    def changing(self, end: int) -> dict[str, np.ndarray]:
        src, dst = self.log.src[self.position : end], self.log.dst[self.position : end]
        pairs = add_pairs(self.table.cells, self.table.size, src, dst)
        return {"pairs": pairs, "nodes": np.concatenate([src, dst]), "whole": np.zeros(1, np.int64)}

    def allocate(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        pairs = np.empty((*queries.dst.shape, self.statistics.width))
        return np.empty((len(nodes.node), 0), np.float32), pairs

    def sweep(
        self,
        queries: Queries,
        nodes: QueryNodes,
        rows: tuple[int, int],
        out: tuple[np.ndarray, np.ndarray],
    ) -> None:
        _sweep(*self._arguments(), self.statistics.window, queries, rows, out[1])


@compiled
def _count(tally: np.ndarray, now: float, scales: np.ndarray) -> None:
    if not tally[_COUNTS]:
        tally[_LAST] = now
    for k in range(len(scales)):
        tally[_COUNTS + k] = tally[_COUNTS + k] * np.exp((tally[_LAST] - now) / scales[k]) + 1
    tally[_LAST] = now


@compiled
def _read(
    tally: np.ndarray, whole: np.ndarray, now: float, scales: np.ndarray, out: np.ndarray
) -> None:
    if not tally[_COUNTS]:
        out[:] = 0
        return
    out[_LAST] = scales[-1] / (now - tally[_LAST] + scales[0] * _FINEST_GAP)
    for k in range(len(scales)):
        decay = np.exp((tally[_LAST] - whole[_LAST]) / scales[k])
        out[_COUNTS + k] = tally[_COUNTS + k] * decay / whole[_COUNTS + k]


@compiled
def _absorb(state: tuple, events: tuple, start: int, end: int) -> None:
    cells, size, pairs, nodes, whole, scales = state
    src, dst, t = events
    for e in range(start, end):
        pair = pairs[add_pair(cells, size, src[e], dst[e])]
        for node, role in ((src[e], _SENT), (dst[e], _RECEIVED)):
            _count(nodes[node, role], t[e], scales)
            if not pair[_COUNTS]:
                _count(nodes[node, _MET], t[e], scales)
            if not nodes[node, _ACTIVE, _COUNTS] or nodes[node, _ACTIVE, _LAST] < t[e]:
                _count(nodes[node, _ACTIVE], t[e], scales)
        _count(pair, t[e], scales)
        _count(whole[0], t[e], scales)


@compiled
def _sweep(
    state: tuple,
    events: tuple,
    position: int,
    window: float,
    queries: Queries,
    rows: tuple[int, int],
    out: np.ndarray,
) -> None:
    cells, _, pairs, nodes, wholes, scales = state
    src, dst, t, visible = queries[:4]
    whole, of_log = wholes[0], np.zeros(wholes.shape[1])
    for row in range(rows[0], rows[1]):
        _absorb(state, events, position, visible[row])
        position, now = visible[row], t[row]
        if position and (row == rows[0] or now != t[row - 1]):
            recent = position - np.searchsorted(events[2], now - window)
            of_log[_LAST] = max(recent / window, _LOWEST_PACE * whole[-1] / scales[-1])
            for k in range(len(scales)):
                of_log[_COUNTS + k] = whole[_COUNTS + k] * np.exp((whole[_LAST] - now) / scales[k])
        for column in range(dst.shape[1]):
            u, v = src[row, min(column, src.shape[1] - 1)], dst[row, column]
            found = out[row, column].reshape(-1, len(whole))
            _read(pairs[find_pair(cells, u, v)], whole, now, scales, found[0])
            _read(pairs[find_pair(cells, v, u)], whole, now, scales, found[1])
            for end, node in enumerate((u, v)):
                tallies = nodes[min(node, len(nodes) - 1)]
                for kind in range(len(tallies)):
                    _read(tallies[kind], whole, now, scales, found[2 + end * len(tallies) + kind])
            for k in range(len(whole)):
                found[-1, k] = of_log[k]

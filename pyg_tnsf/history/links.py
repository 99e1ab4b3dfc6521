"""The distinct pairs of a log as a graph, which can be walked as it was at any point."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.pair_table import PairTable, add_pair, find_pair
from pyg_tnsf.history.runs import CAPACITY, SIZE, START, move_run
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

OUT, IN = 0, 1
_WAITING = 3  # A run's last column counts the links that are about to join it.
_STRIDE = 1 << 20  # events at a time, so that the table's room follows the distinct pairs
#: A link, as one of its ends lists it.
LINK = np.dtype(
    [
        ("node", np.int32),  # the other end
        ("index", np.int32),  # in the source's list
        ("place", np.int32),  # how many links the source had made at earlier times
        ("when", np.int32),  # how many events the log has at earlier times
    ]
)


class Links(NamedTuple):
    """Row `2 * node + OUT` of `runs` lists a node's links as a source, oldest first."""

    runs: np.ndarray
    entries: np.ndarray
    events: np.ndarray  # each link's own, in order


class LinkGraph:
    """A *link* is the first event of a directed pair. Walks read it, and change nothing."""

    def __init__(self) -> None:
        self._position = self._count = self._used = 0
        self._table, self._is_linked = PairTable(), np.zeros(0, bool)
        self._runs, self._entries = np.zeros((0, 4), np.int64), np.empty(0, LINK)
        self._events = np.empty(0, np.int64)

    @property
    def links(self) -> Links:
        return Links(self._runs, self._entries, self._events[: self._count])

    def catch_up(self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, num_nodes: int) -> None:
        if self._position == len(t):
            return
        self._runs, first, table = with_room(self._runs, 2 * num_nodes), self._count, self._table
        for start in range(self._position, len(t), _STRIDE):
            end = min(start + _STRIDE, len(t))
            self._is_linked = with_room(self._is_linked, table.reserve(end - start))
            self._events = with_room(self._events, self._count + end - start)
            pairs = table.cells, table.size, self._is_linked
            self._count = _find(*pairs, self.links, self._events, src, dst, start, end)
        self._entries, self._used = _file(self.links, self._used, src, dst, t, first)
        self._position = len(t)

    def truncate(self, src: np.ndarray, dst: np.ndarray, length: int) -> None:
        """Forgets the events from `length` on, which `src` and `dst` must still have."""
        if length < self._position:
            self._count = _unfile(self._table.cells, self._is_linked, self.links, src, dst, length)
            self._position = length


@compiled(inline="always")
def span(runs: np.ndarray, entries: np.ndarray, row: int, visible: int) -> tuple[int, int]:
    """Where the visible links of one row of `runs` start and end among the entries."""
    if row >= len(runs):
        return 0, 0
    start = low = runs[row, START]
    high = start + runs[row, SIZE]
    if high == start or entries[high - 1].when < visible:
        return start, high
    while low < high:
        middle = (low + high) >> 1
        if entries[middle].when < visible:
            low = middle + 1
        else:
            high = middle
    return start, low


@compiled
def _find(
    cells: np.ndarray,
    size: np.ndarray,
    is_linked: np.ndarray,
    links: Links,
    events: np.ndarray,
    src: np.ndarray,
    dst: np.ndarray,
    start: int,
    end: int,
) -> int:
    """Adds to `events` those that are links, and returns how many there now are."""
    count, runs = len(links.events), links.runs
    for event in range(start, end):
        pair = add_pair(cells, size, src[event], dst[event])
        if not is_linked[pair]:
            is_linked[pair], events[count] = True, event
            runs[2 * src[event] + OUT, _WAITING] += 1
            runs[2 * dst[event] + IN, _WAITING] += 1
            count += 1
    return count


@compiled
def _file(
    links: Links, used: int, src: np.ndarray, dst: np.ndarray, t: np.ndarray, first: int
) -> tuple[np.ndarray, int]:
    runs, entries, events = links
    when = -1
    for event in events[first:]:
        if when < 0 or t[when] != t[event]:
            when = event
            while when and t[when - 1] == t[event]:
                when -= 1
        u, v = src[event], dst[event]
        index = place = runs[2 * u + OUT, SIZE]
        if index and entries[runs[2 * u + OUT, START] + index - 1].when == when:
            place = entries[runs[2 * u + OUT, START] + index - 1].place
        for row, other in ((2 * u + OUT, v), (2 * v + IN, u)):
            size = runs[row, SIZE]
            if size == runs[row, CAPACITY]:
                capacity = size + max(size, runs[row, _WAITING])
                entries, used = move_run(runs[row], entries, used, capacity)
            entry = entries[runs[row, START] + size]
            entry.node, entry.index, entry.place, entry.when = other, index, place, when
            runs[row, SIZE] += 1
            runs[row, _WAITING] -= 1
    return entries, used


@compiled
def _unfile(
    cells: np.ndarray,
    is_linked: np.ndarray,
    links: Links,
    src: np.ndarray,
    dst: np.ndarray,
    length: int,
) -> int:
    runs, count = links.runs, len(links.events)
    while count and links.events[count - 1] >= length:
        count -= 1
        u, v = src[links.events[count]], dst[links.events[count]]
        is_linked[find_pair(cells, u, v)] = False
        runs[2 * u + OUT, SIZE] -= 1
        runs[2 * v + IN, SIZE] -= 1
    return count

"""The time-sorted history of a stream."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyg_tnsf.history.feature_rows import FeatureRows
from pyg_tnsf.history.links import LinkGraph
from pyg_tnsf.history.runs import CAPACITY, SIZE, START, count_visible, move_run
from pyg_tnsf.utils.arrays import spread, with_room
from pyg_tnsf.utils.compiling import compiled
from pyg_tnsf.utils.hashing import scramble
from pyg_tnsf.utils.ids import rows_needed
from pyg_tnsf.utils.limits import MAX_EVENTS


class NeighborEvents(NamedTuple):
    """Rows of (node, time), each with its neighbours, padded with -1.

    The asked rows come first, then the distinct rows of each further hop. A neighbour is
    expanded at the time of the event that links it.
    """

    node: np.ndarray  # [R]
    t: np.ndarray  # [R]
    neighbor: np.ndarray  # [R, size]
    e_id: np.ndarray  # [R, size]
    child: np.ndarray  # [ends[-2], size], the neighbour's own row; the last hop has none
    ends: tuple[int, ...]  # where each hop's rows end


class HistoryIndex:
    """Events in time order, with each node's events at hand. It can be appended to.

    Lookups take `visible`, the number of events that they may see; `visible(t)` gives the count
    that is strictly before a time. Times are held in float64.
    """

    def __init__(self, msg_dim: int = 0) -> None:
        self.num_nodes = 0
        self._length = 0
        self._src = np.empty(0, np.int64)
        self._dst = np.empty(0, np.int64)
        self._t = np.empty(0, np.float64)
        self._msg = FeatureRows(msg_dim)
        # A node's events are one run of `_entries`, each 2 * e_id + (1 if it is the destination).
        self._runs = np.zeros((0, 3), np.int64)
        self._entries = np.empty(0, np.uint32)
        self._entries_used = 0
        self._indexed = 0
        self._links = LinkGraph()

    def __len__(self) -> int:
        return self._length

    @property
    def src(self) -> np.ndarray:
        return self._src[: self._length]

    @property
    def dst(self) -> np.ndarray:
        return self._dst[: self._length]

    @property
    def t(self) -> np.ndarray:
        return self._t[: self._length]

    @property
    def msg(self) -> np.ndarray:
        return self._msg.whole()

    def append(
        self, src: ArrayLike, dst: ArrayLike, t: ArrayLike, msg: ArrayLike | None = None
    ) -> None:
        """Adds events, which are in time order and no older than the last one held."""
        src, dst = np.asarray(src, np.int64), np.asarray(dst, np.int64)
        t = np.asarray(t, np.float64)
        msg = np.empty((t.size, 0), np.float32) if msg is None else np.asarray(msg, np.float32)
        if not src.shape == dst.shape == t.shape == (t.size,):
            raise ValueError("src, dst and t must be one-dimensional and of one length")
        if msg.shape != (len(t), self._msg.width):
            raise ValueError(f"msg has shape {msg.shape}, not {(len(t), self._msg.width)}")
        self._append_events(src, dst, t)
        self._msg.append(msg)

    def _append_events(self, src: np.ndarray, dst: np.ndarray, t: np.ndarray) -> None:
        if len(t) == 0:
            return
        start, end = self._length, self._length + len(t)
        num_nodes = rows_needed(src=src, dst=dst)
        if not _in_order(t, self._t[start - 1] if start else -np.inf):
            raise ValueError("times must be finite, in order, and no older than the history")
        if end > MAX_EVENTS:
            raise ValueError(f"{end:,} events are past the limit of {MAX_EVENTS:,}")

        self._src, self._dst = with_room(self._src, end), with_room(self._dst, end)
        self._t = with_room(self._t, end)
        self._src[start:end], self._dst[start:end], self._t[start:end] = src, dst, t
        self.num_nodes = max(self.num_nodes, num_nodes)
        self._length = end

    def truncate(self, length: int) -> None:
        """Keeps only the first `length` events."""
        self._links.truncate(self.src, self.dst, length)
        if length < self._indexed:
            span = slice(length, self._indexed)
            src, dst = self._src[span], self._dst[span]
            np.subtract.at(self._runs[:, SIZE], np.concatenate([src, dst[src != dst]]), 1)
            self._indexed = length
        self._length = min(self._length, length)
        self._msg.truncate(length)

    def times(self, e_id: np.ndarray) -> np.ndarray:
        """These events' times, with any finite value for -1."""
        return self.t[e_id] if self._length else np.zeros(e_id.shape)

    def visible(self, t: ArrayLike) -> np.ndarray:
        """How many events are strictly before each time."""
        return self.t.searchsorted(t)

    def neighbors(
        self, node: np.ndarray, visible: np.ndarray, size: int, uniform: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each node's partners and their events, `[len(node), size]`, padded with -1.

        They are the most recent, newest first, or with `uniform` evenly spaced over the node's past
        from a random start. That draw is a function of the node's visible events alone.
        """
        self.index_pending()
        return _neighbors(
            self._runs, self._entries, self._src, self._dst, node, visible, size, uniform
        )

    def event_counts(self, node: np.ndarray) -> np.ndarray:
        """How many events each node has in all, at either end."""
        self.index_pending()
        counts, known = np.zeros(len(node), np.int64), node < len(self._runs)
        counts[known] = self._runs[node[known], SIZE]
        return counts

    def events_of(
        self, node: np.ndarray, visible: np.ndarray, as_dst: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every visible event with one of these nodes as its source, or else as its destination.

        Returns each one's row in `node` and its `e_id`, row by row and oldest first.
        """
        row, place = spread(self.event_counts(node))
        owner = node[row]
        e_id = (self._entries[self._runs[owner, START] + place] >> 1).astype(np.int64)
        fits = (e_id < visible[row]) & ((self._dst if as_dst else self._src)[e_id] == owner)
        return row[fits], e_id[fits]

    def neighborhood(
        self,
        node: ArrayLike,
        t: ArrayLike,
        size: int,
        hops: int = 1,
        uniform: bool = False,
        visible: np.ndarray | None = None,
    ) -> NeighborEvents:
        """The neighbours of each node strictly before its time, and theirs, over `hops` hops."""
        nodes, times = [np.asarray(node, np.int64)], [np.asarray(t, np.float64)]
        if nodes[0].shape != times[0].shape or size < 1 or hops < 1:
            raise ValueError("node and t must be of one length, and size and hops at least 1")
        visible = self.visible(times[0]) if visible is None else visible
        found = [self.neighbors(nodes[0], visible, size, uniform)]
        children, ends = [np.empty((0, size), np.int64)], [len(nodes[0])]
        for _ in range(hops - 1):
            neighbor, e_id = found[-1]
            real = e_id >= 0
            events = e_id[real]
            entries, row = np.unique(
                2 * events + (neighbor[real] != self._src[events]), return_inverse=True
            )
            children.append(np.full_like(e_id, -1))
            children[-1][real] = ends[-1] + row
            events = entries >> 1
            nodes.append(np.where(entries & 1, self._dst[events], self._src[events]))
            times.append(self._t[events])
            found.append(self.neighbors(nodes[-1], self.visible(times[-1]), size, uniform))
            ends.append(ends[-1] + len(events))
        neighbor, e_id = (np.concatenate(parts) for parts in zip(*found, strict=True))
        child = np.concatenate(children)
        return NeighborEvents(
            np.concatenate(nodes), np.concatenate(times), neighbor, e_id, child, tuple(ends)
        )

    def node_lists(self) -> tuple[np.ndarray, np.ndarray]:
        """For compiled walks: each node's run, and the entries that the runs point into."""
        self.index_pending()
        return self._runs, self._entries

    def link_graph(self) -> LinkGraph:
        """The distinct pairs, as a graph to walk. It takes no memory until it is asked for."""
        self._links.catch_up(self.src, self.dst, self.t, self.num_nodes)
        return self._links

    def index_pending(self) -> None:
        """Files new events under their nodes. Lookups do so on demand; threads do it first."""
        if self._indexed < self._length:
            self._runs = with_room(self._runs, self.num_nodes)
            self._entries, self._entries_used = _file_events(
                self._runs, self._entries, self._entries_used, self.src, self.dst, self._indexed
            )
            self._indexed = self._length


@compiled
def _in_order(t: np.ndarray, last: float) -> bool:
    in_order = True
    for i in range(len(t)):
        in_order &= t[i] >= last and abs(t[i]) < np.inf
        last = t[i]
    return in_order


@compiled
def _file_events(
    runs: np.ndarray, entries: np.ndarray, used: int, src: np.ndarray, dst: np.ndarray, first: int
) -> tuple[np.ndarray, int]:
    for entry in range(2 * first, 2 * len(src)):
        event = entry >> 1
        if entry & 1 and src[event] == dst[event]:
            continue  # A self-loop is one event of its node.
        run = runs[dst[event] if entry & 1 else src[event]]
        if run[SIZE] == run[CAPACITY]:
            entries, used = move_run(run, entries, used, max(2 * run[CAPACITY], 2))
        entries[run[START] + run[SIZE]] = entry
        run[SIZE] += 1
    return entries, used


@compiled
def _neighbors(
    runs: np.ndarray,
    entries: np.ndarray,
    src: np.ndarray,
    dst: np.ndarray,
    node: np.ndarray,
    visible: np.ndarray,
    size: int,
    uniform: bool,
) -> tuple[np.ndarray, np.ndarray]:
    neighbor = np.full((len(node), size), -1, np.int64)
    e_id = np.full((len(node), size), -1, np.int64)
    for row in range(len(node)):
        count = count_visible(runs, entries, node[row], visible[row])
        start = runs[node[row], START] if count else 0
        for slot in range(min(size, count)):
            back = slot
            if uniform and count > size:
                noise = np.uint64(scramble(np.int64(entries[start + count - 1]) + 1))
                back = (slot * count + int(np.int64(noise >> np.uint64(1))) % count) // size
            entry = np.int64(entries[start + count - 1 - back])
            e_id[row, slot] = entry >> 1
            neighbor[row, slot] = src[entry >> 1] if entry & 1 else dst[entry >> 1]
    return neighbor, e_id

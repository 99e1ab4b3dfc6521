"""The destinations that `top_k` chooses from, and a shortlist of them."""

from functools import partial
from typing import Any

import numpy as np

from pyg_tnsf.history import shortlist
from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.history.nomination import Past, blank_tallies
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled
from pyg_tnsf.utils.threads import Scratch, run_together, shares

#: With more destinations than this, lists and ranks come from a shortlist, unless asked not to.
EXACT_LIMIT = 2000
_PLACES = 400
_ROWS_PER_THREAD = 16
_NEVER = 2**62


def shortlist_size(k: int) -> int:
    """How many destinations to score, to find a source's best `k`."""
    return max(_PLACES, 10 * k)


class Catalogue:
    """A log's distinct destinations at any point. Following it costs what its new events touch."""

    def __init__(self, log: HistoryIndex) -> None:
        self.log = log
        self._count = self._position = 0
        self._first_loop, self._tallies = _NEVER, Scratch(blank_tallies)
        # The destinations in order of their first event as one, and those events.
        self._nodes, self._debuts = np.zeros((2, 0), np.int64)
        # Per node, that event; and twice its first event of all, plus 1 if it is the destination.
        self._debut_of, self._first_end = np.zeros((2, 0), np.int64)

    def count(self, visible: Any) -> Any:
        """How many distinct destinations the first `visible` events have."""
        return self._debuts[: self._count].searchsorted(visible)

    def destinations(self, visible: int) -> np.ndarray:
        """Those destinations, in order of their first event as one."""
        return self._nodes[: self.count(visible)]

    def is_known(self, nodes: np.ndarray, visible: Any) -> np.ndarray:
        return self._debut_of.take(nodes, mode="clip") < visible

    def has_loops(self, visible: Any) -> Any:
        """Whether a node links to itself in the first `visible` events."""
        return self._first_loop < visible

    def ages(self, nodes: np.ndarray, visible: int) -> np.ndarray:
        """Numbers that put nodes in order of appearance, and unseen ones last as they are given."""
        first = self._first_end.take(nodes, mode="clip")
        return np.where(first < 2 * visible, first, 2 * visible + np.arange(len(nodes)))

    def catch_up(self) -> None:
        log, room = self.log, self.log.num_nodes + 1  # Unknown nodes read the blank at the end.
        self._nodes, self._debuts = with_room(self._nodes, room), with_room(self._debuts, room)
        self._debut_of = with_room(self._debut_of, room, _NEVER)
        self._first_end = with_room(self._first_end, room, _NEVER)
        lists = self._nodes, self._debuts, self._debut_of, self._first_end
        self._count, loop = _enlist(log.src, log.dst, self._position, *lists, self._count)
        self._first_loop, self._position = min(self._first_loop, loop), len(log)

    def rewind(self, position: int) -> None:
        """Forgets the events from `position` on, which the log must still have."""
        if position >= self._position:
            return
        count, span = self.count(position), slice(position, self._position)
        self._debut_of[self._nodes[count : self._count]] = _NEVER
        ends = np.concatenate([self.log.src[span], self.log.dst[span]])
        self._first_end[ends[self._first_end[ends] >= 2 * position]] = _NEVER
        self._first_loop = self._first_loop if self._first_loop < position else _NEVER
        self._count, self._position = count, position

    def shortlists(
        self, src: np.ndarray, visible: np.ndarray, size: int, new_only: bool = False
    ) -> np.ndarray:
        """Each source's likeliest destinations, `[Q, size]`, in no order and padded with -1.

        A list is read off the row's `visible` events at a bounded cost. With `new_only`, it has no
        destination that the source has had, and costs a step for each of those.
        """
        lists, past = np.full((len(src), size), -1, np.int64), Past.of(self.log)
        src, visible = (np.array(part, np.int64) for part in (src, visible))
        known, oldest = self.count(visible), self.destinations(len(self.log))

        def fill(rows: slice) -> None:
            asked = src[rows], visible[rows], known[rows], bool(new_only)
            with self._tallies(self.log.num_nodes) as room:
                shortlist.fill_shortlists(past, oldest, shortlist.SCOPE, room, *asked, lists[rows])

        run_together([partial(fill, slice(*rows)) for rows in shares(len(src), _ROWS_PER_THREAD)])
        return lists


@compiled
def _enlist(
    src: np.ndarray,
    dst: np.ndarray,
    start: int,
    nodes: np.ndarray,
    debuts: np.ndarray,
    debut_of: np.ndarray,
    first_end: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Returns the new count of destinations, and the first of these events that is a self-loop."""
    loop = _NEVER
    for event in range(start, len(dst)):
        u, v = src[event], dst[event]
        first_end[u] = min(first_end[u], 2 * event)
        first_end[v] = min(first_end[v], 2 * event + 1)
        if u == v:
            loop = min(loop, event)
        if debut_of[v] == _NEVER:
            debut_of[v], debuts[count], nodes[count] = event, event, v
            count += 1
    return count, loop

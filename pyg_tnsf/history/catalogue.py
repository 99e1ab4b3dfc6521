"""The destinations that `top_k` chooses from, and a shortlist of them."""

from typing import Any

import numpy as np

from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

#: With more destinations than this, `top_k` scores a shortlist unless it is told not to.
EXACT_LIMIT = 25_000

# Each of three ways to nominate a destination reads this many events at most,
_OWN_EVENTS = 2000
_WALKED_NODES, _WALKED_EVENTS = 128, 64
_LATEST_EVENTS, _SPREAD_EVENTS = 8000, 16_000
# and has this many places on the list, or `k` if that is more.
_PLACES = 1000, 1000, 1500
_NEVER = 2**62


def shortlist_size(k: int) -> int:
    """How many destinations to score, to find a source's best `k`."""
    return max(sum(_PLACES), 2 * k)


class Catalogue:
    """A log's distinct destinations at any point. Following it costs what its new events touch."""

    def __init__(self, log: HistoryIndex) -> None:
        self.log = log
        self._count = self._position = 0
        self._first_loop = _NEVER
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

        With `new_only`, none is a destination that the source has had.
        """
        lists = np.full((len(src), size), -1, np.int64)
        for row, (source, seen) in enumerate(zip(src.tolist(), visible.tolist(), strict=True)):
            had = self.log.destinations_of(source, seen).tolist() if new_only else []
            found = self.shortlist(source, seen, 1, had)[:size]
            lists[row, : len(found)] = found
        return lists

    def shortlist(self, source: int, visible: int, k: int, excluded: list[int]) -> np.ndarray:
        """Likely destinations of `source`, sorted, none of them `excluded`.

        They are its own latest partners, the nodes two and three steps from it, and those that are
        busy now or have long been popular. The list is read off the first `visible` events at a
        bounded cost, and keeps no state. The oldest destinations fill it up to `k`.
        """
        own = self._hop(np.array([source]), np.ones(1), visible, _OWN_EVENTS)
        second = self._hop(*self._leaders(*own, _WALKED_NODES), visible, _WALKED_EVENTS)
        third = self._hop(*self._leaders(*second, _WALKED_NODES), visible, _WALKED_EVENTS)
        near = np.concatenate([second[0], third[0]]), np.concatenate([second[1], third[1]])
        chosen = np.empty(0, np.int64)
        for (nodes, votes), places in zip((own, near, self._busy(visible)), _PLACES, strict=True):
            fit = self.is_known(nodes, visible) & ~np.isin(nodes, excluded)
            chosen = np.union1d(chosen, self._leaders(nodes[fit], votes[fit], max(places, k))[0])
        if len(chosen) < k:
            taken = [*chosen, *excluded]
            oldest = self.destinations(visible)[: k + len(taken)]
            chosen = np.union1d(chosen, oldest[~np.isin(oldest, taken)][: k - len(chosen)])
        return chosen

    def _hop(
        self, nodes: np.ndarray, votes: np.ndarray, visible: int, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Passes the nodes' votes on to the partners of their latest events, most to the newest."""
        partner, _ = self.log.neighbors(nodes, np.full(len(nodes), visible), size)
        votes = np.sqrt(votes)[:, None] / np.sqrt(np.arange(1, size + 1))
        return partner[partner >= 0], votes[partner >= 0]

    def _busy(self, visible: int) -> tuple[np.ndarray, np.ndarray]:
        """Votes from the latest events, and from a sample that thins out towards the first one."""
        latest = min(visible, _LATEST_EVENTS)
        rest = visible - latest
        steps = np.arange(min(rest, _SPREAD_EVENTS))
        older = latest + steps + steps**2 * (rest - len(steps)) // _SPREAD_EVENTS**2
        age = np.concatenate([np.arange(latest), older])
        return self.log.dst[visible - 1 - age], 1 / (100 + np.arange(len(age)))

    def _leaders(
        self, nodes: np.ndarray, votes: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `count` distinct nodes with the most votes, and their totals."""
        nodes, inverse = np.unique(nodes, return_inverse=True)
        totals = np.bincount(inverse, votes)
        places = best(self._first_end[nodes], totals, count)
        return nodes[places], totals[places]


def best(ages: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """The places of the `k` highest scores, highest first; ties go to the lower age."""
    floor = np.partition(scores, -k)[-k] if len(scores) > k else -np.inf
    places = np.flatnonzero(scores >= floor)
    return places[np.lexsort((ages[places], -scores[places]))[:k]]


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

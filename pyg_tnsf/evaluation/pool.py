"""The destinations among which a source's true ones are ranked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.history.catalogue import EXACT_LIMIT, shortlist_size
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.typed_catalogue import TypedCatalogue
from pyg_tnsf.utils.compiling import compiled

#: A cell's marks: `top_k` may offer it, may offer it with `new_only`, and it is a true answer.
OFFERED, UNSEEN, ANSWER = 1, 2, 4
MIN_QUERIES = 100
_CELLS_AT_ONCE = 1 << 19


class RankingPlan(NamedTuple):
    """How to rank a split.

    Attributes:
        budget: Without `queries`, as many are ranked as make this many pairs.
        candidates: With `exact`, the most destinations. Past that, a sample stands for them.
        exact: True for every destination up to the split's end, as in published tables. Otherwise
            those that `top_k` would score, given this `exact`.
        k: The length of a list.
        shortlist: The size of a shortlist, and the most destinations that are scored without one.
            By default they are those of `top_k`.
        unseen: Whether to rank among the unseen destinations too.
        by_type: Whether shortlists gain the asked type's own destinations, as those of `top_k` do.
    """

    budget: int
    queries: int | None = None
    candidates: int | None = None
    exact: bool | None = True
    k: int = 10
    shortlist: int | None = None
    unseen: bool = True
    by_type: bool = True

    @property
    def size(self) -> int:
        return self.shortlist or shortlist_size(self.k)

    @property
    def limit(self) -> int:
        return self.shortlist or (EXACT_LIMIT if self.exact is None else 0)

    def width(self, destinations: int) -> int:
        """About how many of so many destinations a query scores."""
        if self.exact:
            return min(destinations, self.candidates or destinations)
        return destinations if destinations <= self.limit else min(self.size, destinations)

    def count(self, destinations: int) -> int:
        """How many queries to rank at most."""
        return self.queries or max(self.budget // self.width(destinations), MIN_QUERIES)


class Sets(NamedTuple):
    """A set of nodes for each query, as a range of one array."""

    nodes: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def rows(self, index: slice | np.ndarray) -> "Sets":
        return Sets(self.nodes, self.start[index], self.end[index])


class Partners:
    """The destinations of some queries' sources under the asked types, over time.

    Args:
        e_id: An entry for each query, which has its source and its type.
    """

    def __init__(self, log: Log, e_id: np.ndarray, end: int) -> None:
        askers = log.src[:end] << 32 | log.edge_type[:end] if log.typed else log.src[:end]
        distinct, asker = np.unique(askers[e_id], return_inverse=True)
        own = np.flatnonzero(np.isin(askers, distinct))
        # An entry's key is its asker and then its place, so that any span of time is a range.
        self._keys = np.sort(distinct.searchsorted(askers[own]) << 32 | own)
        self._asker, self._dst = asker << 32, log.dst[self._keys & 2**32 - 1]
        self._pairs, firsts = np.unique(self._keys >> 32 << 32 | self._dst, return_index=True)
        self._first = self._keys[firsts] & 2**32 - 1
        self._firsts = np.sort(firsts)

    def first(self, dst: np.ndarray, query: Any = slice(None)) -> np.ndarray:
        """The first entry that links each query's source to one of its own destinations."""
        return self._first[self._pairs.searchsorted(self._asker[query] | dst)]

    def before(self, visible: np.ndarray) -> Sets:
        """The distinct destinations among the first `visible` entries."""
        find = self._keys[self._firsts].searchsorted
        return Sets(self._dst[self._firsts], find(self._asker), find(self._asker | visible))

    def between(self, start: np.ndarray, end: np.ndarray) -> Sets:
        find = self._keys.searchsorted
        return Sets(self._dst, find(self._asker | start), find(self._asker | end))


class Asked(NamedTuple):
    """Queries in stream order."""

    src: np.ndarray
    visible: np.ndarray
    edge_type: np.ndarray | None
    had: Sets
    answers: Sets
    wants_unseen: np.ndarray  # whether any true destination is one that the source has not had


class Pool:
    """Gives queries their candidates, as the protocol or as `top_k` would."""

    def __init__(self, log: Log, end: int, plan: RankingPlan, seed: int) -> None:
        self.log, self.plan, self.catalogue = log, plan, TypedCatalogue(log)
        self.catalogue.catch_up()
        self.num_destinations = int(self.catalogue.count(end))
        self.width = plan.width(self.num_destinations)
        self.size = plan._replace(k=min(plan.k, self.num_destinations)).size
        self.candidates = self.catalogue.destinations(end)
        if plan.exact:
            chosen = sample(self.num_destinations, self.width, seed)
            self.candidates = np.sort(self.candidates)[chosen]
        self._notes = np.zeros(log.num_nodes, np.uint8)

    def first_shortlisted(self, visible: np.ndarray) -> int:
        """The first of these queries to get a shortlist. All later ones do too."""
        if self.plan.exact:
            return len(visible)
        return int(self.catalogue.count(visible).searchsorted(self.plan.limit, "right"))

    def describe(self, visible: np.ndarray) -> dict[str, Any]:
        is_shortlisted = self.first_shortlisted(visible) < len(visible)
        return {
            "candidates": len(self.candidates),
            "sampled_candidates": len(self.candidates) < self.num_destinations,
            "exact": bool(self.plan.exact),
            "shortlist": self.size if is_shortlisted else None,
            "k": self.plan.k,
        }

    def grids(self, asked: Asked) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """A run of rows at a time, with their candidates `[Q, C]` and those cells' marks."""
        cut, count = self.first_shortlisted(asked.visible), len(asked.src)
        for first, end, choose, width in (
            (0, cut, self._all, self.width),
            (cut, count, self._shortlists, self.size),
        ):
            height = max(_CELLS_AT_ONCE // width, 1)
            for start in range(first, end, height):
                rows = np.arange(start, min(start + height, end))
                dst, marks = choose(asked, rows)
                itself = np.full(len(rows), -1)
                if not self.plan.exact:
                    itself = np.where(
                        self.catalogue.has_loops(asked.visible[rows]), -1, asked.src[rows]
                    )
                sets = asked.had.rows(rows), asked.answers.rows(rows)
                _mark(dst, marks, itself, *sets, self._notes)
                yield rows, dst, marks

    def _all(self, asked: Asked, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known = np.full(len(rows), len(self.candidates))
        if not self.plan.exact:
            known = self.catalogue.count(asked.visible[rows])
        marks = (np.arange(known[-1]) < known[:, None]) * np.uint8(OFFERED | UNSEEN)
        return np.tile(self.candidates[: known[-1]], (len(rows), 1)), marks

    def _shortlists(self, asked: Asked, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def lists(rows: np.ndarray, new_only: bool) -> np.ndarray:
            types = asked.edge_type
            types = types[rows] if types is not None and self.plan.by_type else None
            queries = asked.src[rows], asked.visible[rows], types
            return self.catalogue.shortlists_for(*queries, self.size, new_only)

        offered = unseen = lists(rows, False)
        if (wanted := asked.wants_unseen[rows]).any():
            found = lists(rows[wanted], True)
            unseen = np.full((len(rows), found.shape[1]), -1)
            unseen[wanted] = found
        return _joined(offered, unseen, self._notes)


def sample(total: int, count: int, seed: int) -> np.ndarray:
    # A prefix of one permutation, so that a smaller sample lies inside a larger one.
    return np.sort(np.random.default_rng(seed).permutation(total)[:count])


def trimmed(dst: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the last columns, where they hold no candidate."""
    width = np.flatnonzero(marks.any(axis=0)).max(initial=0) + 1
    return dst[:, :width], marks[:, :width]


@compiled
def _joined(
    offered: np.ndarray, unseen: np.ndarray, notes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's two lists as one, in which the marks say where a node came from."""
    dst = np.zeros((len(offered), offered.shape[1] + unseen.shape[1]), np.int64)
    marks = np.zeros(dst.shape, np.uint8)
    for row in range(len(dst)):
        count = 0
        for nodes, mark in ((offered[row], OFFERED), (unseen[row], UNSEEN)):
            for node in nodes:
                if node >= 0:
                    if not notes[node]:
                        dst[row, count] = node
                        count += 1
                    notes[node] |= mark
        for column in range(count):
            marks[row, column], notes[dst[row, column]] = notes[dst[row, column]], 0
    return dst, marks


@compiled
def _mark(
    dst: np.ndarray,
    marks: np.ndarray,
    itself: np.ndarray,
    had: Sets,
    answers: Sets,
    notes: np.ndarray,
) -> None:
    """Takes `UNSEEN` from past partners and both lists from `itself`, and marks the answers."""
    for row in range(len(dst)):
        past = had.nodes[had.start[row] : had.end[row]]
        true = answers.nodes[answers.start[row] : answers.end[row]]
        for node in past:
            notes[node] = UNSEEN
        for node in true:
            notes[node] |= ANSWER
        for column in range(dst.shape[1]):
            node = dst[row, column]
            note = np.int64(notes[node])
            mark = 0 if node == itself[row] else np.int64(marks[row, column]) & ~note
            marks[row, column] = mark | (note & ANSWER) if mark else 0
        for nodes in (past, true):
            for node in nodes:
                notes[node] = 0

"""The best destinations of some sources, or the reverse, a bounded batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.catalogue import EXACT_LIMIT, shortlist_size
from pyg_tnsf.serving.choice import Choice
from pyg_tnsf.serving.live import LiveStream
from pyg_tnsf.utils.limits import memory_bytes

SCORES_AT_ONCE = 1 << 20
_ROW_BYTES = 120  # that a row of the answer takes at the peak, as a DataFrame is made of it


class Lists(NamedTuple):
    """Entries of lists, each with the row of the question that it answers."""

    row: np.ndarray
    node: np.ndarray
    score: np.ndarray

    def take(self, index: np.ndarray) -> "Lists":
        return Lists(self.row[index], self.node[index], self.score[index])

    def ranks(self) -> np.ndarray:
        """Each entry's place in its list, from 1."""
        return _ranks(self.row)

    @staticmethod
    def joined(parts: Iterable["Lists"]) -> "Lists":
        """Whole lists, in the order of their rows."""
        lists, *others = list(parts) or [_NO_LISTS]
        if others:
            lists = Lists(*map(np.concatenate, zip(lists, *others, strict=True)))
        return lists.take(lists.row.argsort(kind="stable"))


_NO_LISTS = Lists(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Asked(NamedTuple):
    """The nodes that get lists, in time order, so that no history has to go back."""

    row: np.ndarray
    node: np.ndarray
    t: np.ndarray
    edge_type: np.ndarray  # of entry
    visible: np.ndarray

    @classmethod
    def of(
        cls, live: LiveStream, node: np.ndarray, t: np.ndarray, edge_type: np.ndarray
    ) -> "Asked":
        order = np.lexsort((edge_type, t))
        return cls(order, node[order], t[order], edge_type[order], live.log.visible(t[order]))

    def take(self, index: slice | np.ndarray) -> "Asked":
        return Asked(*[column[index] for column in self])


def top_k(
    live: LiveStream, src: np.ndarray, t: np.ndarray, edge_type: np.ndarray, choice: Choice
) -> Lists:
    """Each source's best destinations, for its type of entry."""
    asked, catalogue = Asked.of(live, src, t, edge_type), live.catalogue
    ranker = _Ranker(live, choice)
    if choice.candidates is not None:
        return Lists.joined(ranker.among(asked, choice.candidates))
    everyone, known = catalogue.destinations(len(live.log)), catalogue.count(asked.visible)
    limit = EXACT_LIMIT if choice.exact is None else len(everyone) if choice.exact else 0
    check_size(len(src), min(choice.k, len(everyone)))
    parts: list[Lists] = []
    size = shortlist_size(min(choice.k, len(everyone)))
    while True:
        few = known.searchsorted(limit, "right")
        if few:
            parts += ranker.among(asked.take(slice(few)), everyone, known[:few])
        if few == len(known):
            return Lists.joined(parts)
        found, asked = ranker.shortlisted(asked.take(slice(few, None)), size)
        # Those whose shortlist was too short get a longer one, and in the end every destination.
        parts, known = parts + found, catalogue.count(asked.visible)
        limit = size = 4 * size


def top_sources(
    live: LiveStream, dst: np.ndarray, t: np.ndarray, edge_type: np.ndarray, choice: Choice
) -> Lists:
    """Each destination's best sources, for its type of entry."""
    if (log := live.log).entries_per_event == 2:  # The model has learned the question itself.
        inverse = log.entry_type(log.event_type(edge_type), inverse=True)
        return top_k(live, dst, t, inverse, choice._replace(exact=True))
    asked, ranker = Asked.of(live, dst, t, edge_type), _Ranker(live, choice, of_sources=True)
    if choice.candidates is not None:
        return Lists.joined(ranker.among(asked, choice.candidates))
    everyone, debuts = live.known(as_dst=False)
    return Lists.joined(ranker.among(asked, everyone, debuts.searchsorted(asked.visible)))


def best(live: LiveStream, asked: Asked, entries: Lists, k: int) -> np.ndarray:
    """The places of each row's `k` best entries, best first. Ties go to the older node."""
    ages = live.catalogue.ages(entries.node, asked.visible[entries.row])
    order = np.lexsort((ages, -entries.score, entries.row))
    return order[_ranks(entries.row[order]) <= k]


def batches(costs: np.ndarray) -> Iterator[slice]:
    """Runs of rows that cost about `SCORES_AT_ONCE` together."""
    batch = (costs.cumsum() - costs) // SCORES_AT_ONCE
    starts = (batch[1:] != batch[:-1]).nonzero()[0] + 1
    for first, end in pairwise([0, *starts.tolist(), len(costs)] if len(costs) else []):
        yield slice(first, end)


def has_pairs(
    row: np.ndarray, node: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Whether each row and node are among the pairs of rows and nodes."""
    keys, among = row << 32 | node, np.sort(pairs[0] << 32 | pairs[1])
    if not len(among):
        return np.zeros(keys.shape, bool)
    return among.take(among.searchsorted(keys), mode="clip") == keys  # Quicker than np.isin.


def check_size(num_lists: int, length: int) -> None:
    if (needed := num_lists * length * _ROW_BYTES) > memory_bytes():
        raise ValueError(
            f"{num_lists:,} lists of {length:,} need about {needed / 1e9:.0f} GB, which is more "
            "than this machine has. Lower k, or ask for fewer lists in one call"
        )


def _ranks(row: np.ndarray) -> np.ndarray:
    return np.arange(1, len(row) + 1) - row.searchsorted(row)


class _Ranker:
    """Scores grids with a row for each asked node, and keeps the best that each may have."""

    def __init__(self, live: LiveStream, choice: Choice, of_sources: bool = False) -> None:
        self.live, self.choice, self.of_sources = live, choice, of_sources

    def among(
        self, asked: Asked, pool: np.ndarray, known: np.ndarray | None = None
    ) -> Iterator[Lists]:
        """Lists from all of one pool, or for each row from as many of its first as are `known`."""
        widths = np.full(len(asked.row), len(pool)) if known is None else known
        widest = int(widths[-1]) if len(widths) else 0
        check_size(len(widths), min(self.choice.k, widest))
        for rows in self._batches(asked, widest):
            part, width = asked.take(rows), widths[rows.stop - 1]
            grid = pool[None, :width].repeat(len(part.row), axis=0)
            allowed = self._allowed(part, grid, self.choice.new_only)
            if widths[rows.start] < width:
                allowed &= np.arange(width) < widths[rows, None]
            yield self._best(part, grid, allowed)

    def shortlisted(self, asked: Asked, size: int) -> tuple[list[Lists], Asked]:
        """Lists from shortlists, and the rows for which too little of theirs was left."""
        choice, found, is_short = self.choice, [], np.zeros(len(asked.row), bool)
        shortlists, typed = self.live.catalogue.shortlists_for, self.live.log.typed
        for rows in self._batches(asked, size):
            part = asked.take(rows)
            types = part.edge_type if typed else None
            grid = shortlists(part.node, part.visible, types, size, choice.new_only)
            real, grid = grid >= 0, np.maximum(grid, 0)
            allowed = real & self._allowed(part, grid, new_only=False)
            left = allowed.sum(axis=1)
            is_short[rows] = (left < choice.k) | (2 * left < real.sum(axis=1))
            if (enough := ~is_short[rows]).any():
                found.append(self._best(part.take(enough), grid[enough], allowed[enough]))
        return found, asked.take(is_short)

    def _batches(self, asked: Asked, width: int) -> Iterator[slice]:
        if len(asked.row) == 1:  # A server's usual call, where microseconds count.
            return iter([slice(0, 1)])
        costs = self.choice.excluded.counts(asked.node) + width
        if self.choice.new_only:
            costs += self.live.log.event_counts(asked.node)
        return batches(costs)

    def _allowed(self, asked: Asked, grid: np.ndarray, new_only: bool) -> np.ndarray:
        log, excluded, rows = self.live.log, self.choice.excluded, np.arange(len(grid))[:, None]
        itself = np.where(self.live.catalogue.has_loops(asked.visible), -1, asked.node)
        allowed = grid != itself[:, None]
        if len(excluded.nodes):
            allowed &= ~np.isin(grid, excluded.nodes)
        if len(excluded.asker):
            allowed &= ~has_pairs(rows, grid, excluded.of(asked.node))
        if new_only:
            row, e_id = log.events_of(asked.node, asked.visible, as_dst=self.of_sources)
            if log.typed:
                is_alike = log.edge_type[e_id] == asked.edge_type[row]
                row, e_id = row[is_alike], e_id[is_alike]
            partner = (log.src if self.of_sources else log.dst)[e_id]
            allowed &= ~has_pairs(rows, grid, (row, partner))
        return allowed

    def _best(self, asked: Asked, grid: np.ndarray, allowed: np.ndarray) -> Lists:
        if not (is_whole := allowed.all()):
            wanted = allowed.any(axis=0)
            grid, allowed = grid[:, wanted], allowed[:, wanted]
        if not allowed.size:
            return _NO_LISTS
        k, scores = self.choice.k, self._scores(asked, grid)
        if not is_whole:
            scores[~allowed] = -np.inf
        if k < grid.shape[1]:
            allowed &= scores >= np.partition(scores, -k, axis=1)[:, -k, None]
        row, column = allowed.nonzero()
        node, score = grid[row, column], scores[row, column]
        chosen = best(self.live, asked, Lists(row, node, score), k)
        return Lists(asked.row[row[chosen]], node[chosen], score[chosen])

    def _scores(self, asked: Asked, grid: np.ndarray) -> np.ndarray:
        score, keys = self.live.score, self.choice.fresh_keys
        if not self.of_sources:
            return score(asked.node, grid, asked.t, asked.edge_type, keys)
        # Most of a lookup's work is for the source, so each meets all destinations of one time.
        scores, src = np.empty(grid.shape), grid[0]
        changes = np.flatnonzero((np.diff(asked.t) != 0) | (np.diff(asked.edge_type) != 0)) + 1
        for first, end in pairwise([0, *changes, len(grid)]):
            dst = np.broadcast_to(asked.node[first:end], (len(src), end - first))
            t, edge_type = (np.full(len(src), each[first]) for each in (asked.t, asked.edge_type))
            scores[first:end] = score(src, dst, t, edge_type, keys).T
        return scores

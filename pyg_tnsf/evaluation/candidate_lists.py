"""The true destination against a given list of candidates, as in TGB."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyg_tnsf.data.cells import as_array
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.engine.scorer import row_ranges
from pyg_tnsf.evaluation.metrics import rank_measures, summarise
from pyg_tnsf.evaluation.task import Split, groups_of, visible_events
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries

_LISTS_AT_ONCE, _IDS_AT_ONCE = 4096, 1 << 22


class _Chunk(NamedTuple):
    """Some lists of node indices, end to end."""

    nodes: np.ndarray
    lengths: np.ndarray


class CandidateLists:
    """Lists of the user's ids, as node indices. Ids that `index` does not know are added to it.

    Args:
        read: Gives the lists.
        room: The most ids to hold. Past that, the lists are checked now and read again when used.
    """

    def __init__(
        self, read: Callable[[], Iterable[Any]], index: NodeIndex, room: float = math.inf
    ) -> None:
        self._read, self._index = read, index
        self.count = self.size = 0  # of lists, and of ids
        self._held: list[_Chunk] = []
        for chunk in self._chunks():
            self.count, self.size = self.count + len(chunk.lengths), self.size + len(chunk.nodes)
            self._held.append(chunk)
            if self.size > room:
                self._held.clear()

    def __iter__(self) -> Iterator[_Chunk]:
        return iter(self._held) if self._held else self._chunks()

    def _chunks(self) -> Iterator[_Chunk]:
        lists, size = [], 0
        for ids in map(as_array, self._read()):
            if ids.ndim != 1:
                raise ValueError("each event's candidates must be a flat list of ids")
            lists.append(ids)
            if (size := size + len(ids)) >= _IDS_AT_ONCE or len(lists) == _LISTS_AT_ONCE:
                yield self._chunk(lists)
                lists, size = [], 0
        if lists:
            yield self._chunk(lists)

    def _chunk(self, lists: list[np.ndarray]) -> _Chunk:
        nodes = np.empty(0, np.int32)
        if filled := [ids for ids in lists if len(ids)]:  # An empty list would make floats.
            mixed = object if len({ids.dtype for ids in filled}) > 1 else None
            ids = np.concatenate(filled, dtype=mixed)
            codes, distinct = pd.factorize(ids, use_na_sentinel=False)
            _, found, fresh = self._index.lookup([], distinct)
            self._index.add(fresh)
            nodes = found.astype(np.int32)[codes]
        return _Chunk(nodes, np.array([len(ids) for ids in lists], np.int64))


class _Note(NamedTuple):
    query: np.ndarray  # [Q]
    places: np.ndarray  # [Q, C], in the lists
    real: np.ndarray  # [Q, C], False for padding
    is_first: np.ndarray  # [Q], whether the row is the first of its query


class ListTask:
    """Ranks events among their own candidates, which are taken as they are.

    Lists are folded into rows of one width, so a few long ones do not make the rest costly.

    Args:
        split: Rows of the ledger, whose windows decide what an event sees.
        rows: Those of them that have a list, in ascending order.
        kept: The scorer, if any, whose scores `scores` will give.
    """

    def __init__(
        self,
        log: Log,
        ledger: Ledger,
        split: Split,
        rows: np.ndarray,
        lists: CandidateLists,
        visibility: str,
        kept: str | None,
    ) -> None:
        self.lists, self.kept = lists, kept
        self.src, self.dst = ledger.src[rows], ledger.dst[rows]
        self.types = None if ledger.edge_type is None else ledger.edge_type[rows]
        kinds = np.zeros_like(rows) if self.types is None else self.types
        self.asked_types = log.entry_type(kinds) if log.typed else None
        # The log has its own order of tied events, so these entries give only the times.
        e_id, chosen = np.arange(split.start, split.end) * log.entries_per_event, rows - split.start
        self.t, self.visible = log.t[e_id[chosen]], visible_events(log, e_id, visibility)[chosen]
        self.ahead: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(rows)))
        self.pos, self.neg = (np.zeros(size if kept else 0) for size in (len(rows), lists.size))

    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, _Note]]:
        first_query = first_place = 0
        for nodes, lengths in self.lists:
            width, counts = _folding(lengths, max_pairs)
            owner, ends = np.arange(len(lengths)).repeat(counts), lengths.cumsum()
            folds = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
            starts, queries = (ends - lengths)[owner] + folds * width, first_query + owner
            for rows in row_ranges(self.visible[queries], max_pairs // (1 + width), step_size):
                query, places = queries[rows], starts[rows, None] + np.arange(width)
                real = places < ends[owner[rows], None]
                dst = self.dst[query, None].repeat(1 + width, axis=1)
                dst[:, 1:][real] = nodes[places[real]]
                types = None if self.asked_types is None else self.asked_types[query]
                when = self.t[query], self.visible[query]
                asked = Queries(self.src[query, None], dst, *when, types)
                yield asked, _Note(query, first_place + places, real, folds[rows] == 0)
            first_query, first_place = first_query + len(lengths), first_place + len(nodes)

    def record(self, scorer: str, note: _Note, scores: np.ndarray) -> None:
        query, places, real, is_first = note
        pos, neg = scores[:, :1], scores[:, 1:]
        halves = ((neg > pos) & real).sum(axis=1) + ((neg >= pos) & real).sum(axis=1)
        np.add.at(self.ahead[scorer], query, halves / 2)
        if scorer == self.kept:
            self.pos[query[is_first]], self.neg[places[real]] = pos[is_first, 0], neg[real]

    def tallies(self, scorer: str) -> list[np.ndarray]:
        return [self.ahead[scorer], *([self.pos, self.neg] if scorer == self.kept else [])]

    def results(self, scorer: str, split: Split) -> dict[str, Any]:
        measures = rank_measures(1 + self.ahead[scorer])
        figures = summarise(measures, self.src) or {}
        figures["candidates"] = self.lists.size / self.lists.count
        if self.types is not None:
            groups = groups_of(self.types).items()
            figures["types"] = {kind: summarise(measures, self.src, rows) for kind, rows in groups}
        return figures

    def scores(self) -> dict[str, Any]:
        ends = np.concatenate([chunk.lengths for chunk in self.lists]).cumsum()
        return {"pos": self.pos, "neg": np.split(self.neg, ends[:-1])}


def _folding(lengths: np.ndarray, max_pairs: int) -> tuple[int, np.ndarray]:
    """The width that wastes least on padding, and how many rows each list then takes."""

    def rows_at(width: int) -> np.ndarray:
        return (-(-lengths // width)).clip(1)

    widths = np.quantile(lengths, [0.5, 0.9, 1]).astype(int).clip(1, max(max_pairs - 1, 1))
    width = min(widths.tolist(), key=lambda width: rows_at(width).sum() * (1 + width))
    return width, rows_at(width)

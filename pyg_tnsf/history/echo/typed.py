"""Echo's statistics by type of event. What they cost does not depend on how many types there are.

A *kind* is a type as one of its ends sees it: `2 * type` for the source, and `2 * type + 1` for the
destination. So a log that is asked in both directions has kinds for its entries' types.
"""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.echo.records import (
    COUNT,
    DECAYED,
    LAST,
    NUM_READINGS,
    NUM_SCALES,
    RECORD_READINGS,
    RECORD_WIDTH,
    add_event,
    decay,
    read_record,
)
from pyg_tnsf.history.echo.scaling import Scaling
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.pair_table import PairTable, add_pair, find_pair
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

NUM_SLOTS = 16  # the latest distinct kinds of event between two nodes
_SLOT_SCALE = NUM_SCALES // 2
# A record's one further column: a pair's kind, or a node's number of partners in that kind.
_KIND = _DEGREE = RECORD_WIDTH

_OF_END = RECORD_READINGS | {"degree": Scaling.COUNT}
#: Of the asked type alone: the pair's events, those that the source sent, and the destination got.
ASKED_READINGS = {
    **{f"pair_asked_{name}": scaling for name, scaling in RECORD_READINGS.items()},
    **{f"{end}_asked_{name}": _OF_END[name] for end in ("out", "in") for name in _OF_END},
}
#: What follows the kind in each slot. The kind is written plus 1, so that an empty slot is zeros.
SLOT_READINGS = {"count": Scaling.COUNT, "gap": Scaling.DURATION, "decayed": Scaling.DECAYED_COUNT}
TYPED_READINGS = ASKED_READINGS | {
    f"pair_slot_{i}_{name}": scaling
    for i in range(NUM_SLOTS)
    for name, scaling in ({"kind": Scaling.SIGNED} | SLOT_READINGS).items()
}
_OUT, _IN, _SLOTS = map(
    list(TYPED_READINGS).index, ("out_asked_seen", "in_asked_seen", "pair_slot_0_kind")
)
_SLOT_WIDTH = 1 + len(SLOT_READINGS)


class _Tables(NamedTuple):
    """Row 0 of each array is blank. A pair has its lower node first, and its kinds as that sees."""

    rates: np.ndarray
    slots: np.ndarray  # by pair, the rows of its latest kinds in `pair_records`
    pair_records: np.ndarray  # by pair and kind
    node_records: np.ndarray  # by node and kind
    cells: tuple[np.ndarray, np.ndarray, np.ndarray]  # the three arrays' hash tables
    sizes: tuple[np.ndarray, np.ndarray, np.ndarray]


class _Events(NamedTuple):
    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    kind: np.ndarray  # odd for an inverse entry, which adds nothing to the event's own


class _Asked(NamedTuple):
    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    visible: np.ndarray  # counted from the first of the events that are still to be taken in
    kind: np.ndarray


class TypedRecords:
    """The part of Echo's tracker that keeps `TYPED_READINGS`. Its methods serve the tracker's."""

    def __init__(self, log: Log, rates: np.ndarray) -> None:
        self.log, self._rates, self._index = log, rates, (PairTable(), PairTable(), PairTable())
        self.arrays: dict[str, np.ndarray] = {
            "slots": np.zeros((1, NUM_SLOTS), np.int32),
            "pair_records": np.zeros((1, RECORD_WIDTH + 1)),
            "node_records": np.zeros((1, RECORD_WIDTH + 1)),
        }

    def reserve(self, num_events: int) -> None:
        for name, table, per_event in zip(self.arrays, self._index, (1, 1, 2), strict=True):
            self.arrays[name] = with_room(self.arrays[name], table.reserve(per_event * num_events))

    def absorb(self, start: int, end: int) -> None:
        _absorb(self._tables(), self._events(start, end), 0, end - start)

    def changing(self, start: int, end: int) -> dict[str, np.ndarray]:
        rows = _rows_of_events(self._tables(), self._events(start, end))
        return {
            "slots": rows[:, 0],
            "pair_records": rows[:, 1],
            "node_records": rows[:, 2:].ravel(),
        }

    def sweep(
        self, start: int, queries: Queries, rows: tuple[int, int], out: np.ndarray, at: int
    ) -> None:
        """Writes from column `at` of `out`, taking in the events from `start` as rows see them."""
        events = self._events(start, int(queries.visible[rows[1] - 1]))
        src, dst, t, visible, edge_type = queries.rows(slice(*rows))
        assert edge_type is not None
        asked = _Asked(src, dst, t, visible - start, self._kinds(edge_type))
        _sweep(self._tables(), events, asked, out[slice(*rows)], at)

    def _tables(self) -> _Tables:
        first, second, third = self._index
        cells, sizes = (
            (first.cells, second.cells, third.cells),
            (first.size, second.size, third.size),
        )
        return _Tables(self._rates, **self.arrays, cells=cells, sizes=sizes)

    def _events(self, start: int, end: int) -> _Events:
        log, span = self.log, slice(start, end)
        return _Events(log.src[span], log.dst[span], log.t[span], self._kinds(log.edge_type[span]))

    def _kinds(self, entry_type: np.ndarray) -> np.ndarray:
        return entry_type if self.log.profile.both_directions else 2 * entry_type


@compiled(inline="always")
def _rows(tables: _Tables, u: int, v: int, kind: int) -> tuple[int, int, int, int]:
    """An event's rows, new if need be: its pair's, its pair's record, and its ends' records."""
    cells, sizes = tables.cells, tables.sizes
    pair = add_pair(cells[0], sizes[0], min(u, v), max(u, v))
    return (
        pair,
        add_pair(cells[1], sizes[1], pair, kind ^ (u > v)),
        add_pair(cells[2], sizes[2], u, kind),
        add_pair(cells[2], sizes[2], v, kind ^ 1),
    )


@compiled
def _rows_of_events(tables: _Tables, events: _Events) -> np.ndarray:
    rows = np.zeros((len(events.t), 4), np.int64)
    for e in range(len(rows)):
        if not events.kind[e] & 1:
            found = _rows(tables, events.src[e], events.dst[e], events.kind[e])
            rows[e, 0], rows[e, 1], rows[e, 2], rows[e, 3] = found
    return rows


@compiled
def _absorb(tables: _Tables, events: _Events, start: int, end: int) -> None:
    rates, slots, of_pairs, of_nodes = tables[:4]
    for e in range(start, end):
        u, v, now, kind = events.src[e], events.dst[e], events.t[e], events.kind[e]
        if kind & 1:
            continue
        pair, record, sent, got = _rows(tables, u, v, kind)
        add_event(of_pairs, record, now, rates)
        of_pairs[record, _KIND] = kind ^ (u > v)
        for row in (sent, got):
            add_event(of_nodes, row, now, rates)
            of_nodes[row, _DEGREE] += of_pairs[record, COUNT] == 1
        moving = record
        for i in range(NUM_SLOTS):
            moving, slots[pair, i] = slots[pair, i], moving
            if moving in (record, 0):
                break


@compiled
def _read_end(
    records: np.ndarray, row: int, now: float, rates: np.ndarray, out: np.ndarray, at: int
) -> None:
    read_record(records, row, now, rates, out, at)
    out[at + NUM_READINGS] = records[row, _DEGREE]


@compiled
def _sweep(tables: _Tables, events: _Events, asked: _Asked, out: np.ndarray, first: int) -> None:
    rates, slots, of_pairs, of_nodes, (pair_cells, record_cells, node_cells), _ = tables
    src, dst, t, visible, kinds = asked
    flat, width, absorbed = out.reshape(-1), out.shape[2], 0
    of_source = np.zeros(_IN - _OUT, np.float32)
    for row in range(len(t)):
        _absorb(tables, events, absorbed, visible[row])
        absorbed, now, kind = visible[row], t[row], kinds[row]
        for column in range(dst.shape[1]):
            u, v = src[row, min(column, src.shape[1] - 1)], dst[row, column]
            at = (row * dst.shape[1] + column) * width + first
            if column == 0 or u != src[row, min(column, src.shape[1]) - 1]:
                of_source[:], sent = 0, find_pair(node_cells, u, kind)
                if of_nodes[sent, COUNT]:
                    _read_end(of_nodes, sent, now, rates, of_source, 0)
            for i in range(_IN - _OUT):
                flat[at + _OUT + i] = of_source[i]
            got = find_pair(node_cells, v, kind ^ 1)
            if of_nodes[got, COUNT]:
                _read_end(of_nodes, got, now, rates, flat, at + _IN)

            pair = find_pair(pair_cells, min(u, v), max(u, v))
            if not slots[pair, 0]:
                continue
            record = find_pair(record_cells, pair, kind & ~1 if u == v else kind ^ (u > v))
            if of_pairs[record, COUNT]:
                read_record(of_pairs, record, now, rates, flat, at)
            for i in range(NUM_SLOTS):
                record, slot = slots[pair, i], at + _SLOTS + i * _SLOT_WIDTH
                if not record:
                    break
                gap = now - of_pairs[record, LAST]
                flat[slot] = 1 + (np.int64(of_pairs[record, _KIND]) ^ (u > v))
                flat[slot + 1], flat[slot + 2] = of_pairs[record, COUNT], gap
                fade = decay(gap * rates[_SLOT_SCALE])
                flat[slot + 3] = of_pairs[record, DECAYED + _SLOT_SCALE] * fade

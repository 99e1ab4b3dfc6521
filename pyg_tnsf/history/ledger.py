"""The events as they were given, from which all other history is derived."""

from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.history.feature_rows import FeatureRows
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.limits import MAX_EVENTS, check_node_count


class EventRows(NamedTuple):
    """Events between node indices, at the log's own times, with encoded features."""

    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    msg: np.ndarray
    edge_type: np.ndarray | None = None  # indices into the schema's types, if it has any

    def take(self, index: slice | np.ndarray) -> "EventRows":
        types = None if self.edge_type is None else self.edge_type[index]
        return EventRows(self.src[index], self.dst[index], self.t[index], self.msg[index], types)

    def followed_by(self, later: "EventRows") -> "EventRows":
        columns: Any = zip(self, later, strict=True)
        return EventRows(*(np.concatenate(both) for both in columns if both[0] is not None))

    def in_time_order(self) -> "EventRows":
        """Events of one time keep their order."""
        return self if len(self.t) < 2 else self.take(np.argsort(self.t, kind="stable"))


class Ledger:
    """Events in time order, those of one time in order of arrival, and what is known of each node.

    Every edit replaces a tail. An edit that was cut short can be run again, or undone by another.

    Attributes:
        x: Node features, with NaN for gaps. Nodes past its end have none.
        undirected: Whether each event links its two nodes both ways.
        changed_from: The first row that has changed since the ledger was last followed, if any.
        keys_changed_from: The first node whose key may have changed since then.
    """

    def __init__(
        self, events: EventRows, keys: np.ndarray, x: np.ndarray, undirected: bool = False
    ) -> None:
        self.x = self._x = x
        self.undirected = undirected
        self.features = FeatureRows(events.msg.shape[1])
        self._src = self._dst = self._keys = np.empty(0, np.int64)
        self._t = np.empty(0, events.t.dtype)
        self._edge_type = None if events.edge_type is None else np.empty(0, np.int64)
        self._length = self._num_nodes = self.keys_changed_from = 0
        self.changed_from: int | None = None
        self.replace_keys(0, keys)
        self.replace_tail(0, events)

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
    def edge_type(self) -> np.ndarray | None:
        """Each event's type, or None for a log without types."""
        return None if self._edge_type is None else self._edge_type[: self._length]

    @property
    def keys(self) -> np.ndarray:
        """Per node, a hash of the user's id. It names a node whatever the order of arrival."""
        return self._keys[: self._num_nodes]

    def rows(self, index: np.ndarray) -> EventRows:
        """A copy of these rows, given in ascending order."""
        msg, types = self.features.rows(index), self.edge_type
        types = None if types is None else types[index]
        return EventRows(self.src[index], self.dst[index], self.t[index], msg, types)

    def whole(self) -> EventRows:
        """Every row, to read and not to keep."""
        return EventRows(self.src, self.dst, self.t, self.features.whole(), self.edge_type)

    def replace_tail(self, start: int, events: EventRows) -> None:
        """Puts these events, which are in time order, in the place of all from row `start` on."""
        end = start + len(events.t)
        if end > MAX_EVENTS:
            raise ValueError(f"{end:,} events are past the limit of {MAX_EVENTS:,}")
        if (events.edge_type is None) != (self._edge_type is None):
            raise ValueError("either all events of a log have an edge_type, or none has")
        self.hold_times_as(np.promote_types(self._t.dtype, events.t.dtype))
        self._note_change(start)
        self._src, self._dst = with_room(self._src, end), with_room(self._dst, end)
        self._t = with_room(self._t, end)
        self._src[start:end], self._dst[start:end] = events.src, events.dst
        self._t[start:end] = events.t
        if self._edge_type is not None and events.edge_type is not None:
            self._edge_type = with_room(self._edge_type, end)
            self._edge_type[start:end] = events.edge_type
        self.features.truncate(start)
        self.features.append(events.msg)
        self._length = end

    def hold_times_as(self, dtype: np.dtype) -> None:
        """Times are whole numbers until one is not."""
        if dtype != self._t.dtype:
            if len(self) and max(-self.t[0], self.t[-1]) > 2**53:
                raise ValueError(
                    "this log's times are whole numbers, too large to go with fractions"
                )
            self._t = self.t.astype(dtype)

    def replace_keys(self, start: int, keys: np.ndarray) -> None:
        """Puts these nodes in the place of all from index `start` on."""
        check_node_count(end := start + len(keys))
        self._note_change(self._length)
        self.keys_changed_from = min(self.keys_changed_from, start)
        self._keys = with_room(self._keys, end)
        self._keys[start:end], self._num_nodes = keys, end

    def mark_followed(self) -> None:
        self.changed_from, self.keys_changed_from = None, self._num_nodes

    def _note_change(self, row: int) -> None:
        self.changed_from = row if self.changed_from is None else min(self.changed_from, row)

    def replace_features(self, nodes: np.ndarray, rows: np.ndarray, length: int) -> None:
        """Gives these nodes these features, in an `x` of `length` rows."""
        if self.changed_from is None:
            self.changed_from = len(self)
        self._x = with_room(self._x, max(length, nodes.max(initial=-1) + 1), np.nan)
        self._x[nodes] = rows
        self.x = self._x[:length]

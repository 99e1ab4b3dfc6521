"""A history with everything else that a lookup may read."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.ties import tie_order
from pyg_tnsf.utils.arrays import with_room


class Log(HistoryIndex):
    """Events on the profile's clock, with their nodes' features and keys.

    A key is a hash of the user's id. It names a node whatever the order of arrival.

    With the profile's `both_directions`, an event of type k has two entries: itself, of type 2k,
    and its inverse, with the ends swapped, of type 2k + 1.

    Attributes:
        undirected: Whether each event is entered twice, once each way, with the same type.
        typed: Whether entries may differ in type, so that a query must say which it asks about.
        unsettled: Events from this one on may yet change, so readers keep a way back over them.
    """

    def __init__(self, profile: Profile, x: np.ndarray, keys: np.ndarray) -> None:
        super().__init__(profile.msg_scaler.stored_width)
        self.profile = profile
        self.x = x
        self.undirected, self.unsettled = False, sys.maxsize
        self.typed = profile.num_types > 1
        self._edge_type = np.zeros(0, np.int64)
        self._keys, self._num_keys = keys.copy(), len(keys)

    @classmethod
    def of(cls, ledger: Ledger, profile: Profile) -> "Log":
        """A ledger's events in an order that does not depend on how they arrived."""
        log = cls(profile, ledger.x, ledger.keys)
        log.undirected = ledger.undirected
        log.typed = ledger.edge_type is not None or profile.both_directions
        log.follow(ledger, 0)
        log.x = ledger.x.copy()  # A log that follows no more must not see later edits.
        return log

    @property
    def entries_per_event(self) -> int:
        return 2 if self.undirected or self.profile.both_directions else 1

    @property
    def edge_type(self) -> np.ndarray:
        """Each entry's type. All are 0 in a log that is not typed."""
        self._edge_type = with_room(self._edge_type, len(self))
        return self._edge_type[: len(self)]

    def entry_type(self, event_type: Any, inverse: Any = False) -> np.ndarray:
        """The type of the entry that stands for an event of this type, or for its inverse."""
        event_type = np.asarray(event_type, np.int64)
        return 2 * event_type + inverse if self.profile.both_directions else event_type

    def event_type(self, entry_type: np.ndarray) -> np.ndarray:
        """The type of the event behind an entry of this type, as the schema numbers it."""
        return entry_type >> self.profile.both_directions

    def asked_types(self, e_id: np.ndarray | slice) -> np.ndarray | None:
        """The `edge_type` of queries that ask about these entries."""
        return self.edge_type[e_id] if self.typed else None

    def targets(self, start: int = 0, end: int | None = None) -> np.ndarray:
        """The entries in a range that are to be trained on or measured."""
        e_id, target = np.arange(start, len(self) if end is None else end), self.profile.target
        if target is None:
            return e_id
        return e_id[np.isin(self.event_type(self.edge_type[start:end]), target)]

    def append(
        self,
        src: ArrayLike,
        dst: ArrayLike,
        t: ArrayLike,
        msg: ArrayLike | None = None,
        edge_type: ArrayLike | None = None,
    ) -> None:
        """Adds entries as they are. Those without a type have type 0."""
        start = len(self)
        super().append(src, dst, t, msg)
        self.typed |= edge_type is not None
        if self.typed:
            self.edge_type[start:] = 0 if edge_type is None else edge_type

    def follow(self, ledger: Ledger, start: int) -> None:
        """Enters anew the ledger's events from row `start`, which is the first of its time."""
        keys, rows = ledger.keys, np.arange(start, len(ledger))
        src, dst, t = ledger.src[start:], ledger.dst[start:], ledger.t[start:]
        types = None if ledger.edge_type is None else ledger.edge_type[start:]
        if self.entries_per_event == 2:
            if self.typed:
                of_events = np.zeros_like(src) if types is None else types
                types = self.entry_type(of_events.repeat(2), np.arange(2 * len(t)) & 1)
            src, dst = np.column_stack([src, dst]).ravel(), np.column_stack([dst, src]).ravel()
            rows, t = rows.repeat(2), t.repeat(2)
        if len(t) > 1:
            ends = keys[src], keys[dst]
            order = tie_order(t, *ends, lambda e: ledger.features.rows(rows[e]), types)
            src, dst, rows = src[order], dst[order], rows[order]
            types = None if types is None else types[order]
        self.truncate(first := start * self.entries_per_event)
        self.follow_nodes(ledger)
        self._append_events(src, dst, self.profile.model_time(t))
        if types is not None:
            self.edge_type[first:] = types
        if start:
            self._msg.append(ledger.features.rows(rows))
        else:
            self._msg = ledger.features.select(rows)

    def follow_nodes(self, ledger: Ledger) -> None:
        """Takes the ledger's keys and node features, and leaves the events as they are."""
        self._num_keys = min(self._num_keys, ledger.keys_changed_from)
        if self._num_keys < len(ledger.keys):
            self.add_keys(ledger.keys[self._num_keys :])
        self.x = ledger.x

    def add_keys(self, keys: np.ndarray) -> None:
        end = self._num_keys + len(keys)
        self._keys = with_room(self._keys, end)
        self._keys[self._num_keys : end] = keys
        self._num_keys = end

    def keys(self, n_id: np.ndarray, fresh_keys: np.ndarray | None = None) -> np.ndarray:
        """The nodes' keys. `fresh_keys` are those of the ids that follow the known nodes."""
        keys = self._keys.take(n_id, mode="clip")
        if fresh_keys is not None:
            fresh = n_id >= self._num_keys
            keys[fresh] = fresh_keys[n_id[fresh] - self._num_keys]
        return keys

    def edge_features(self, e_id: np.ndarray) -> np.ndarray:
        """Scaled features, `[*e_id.shape, F]`, with zeros for -1."""
        return self._msg.scaled(e_id, self.profile.msg_scaler)

    def node_features(self, n_id: np.ndarray) -> np.ndarray:
        """Scaled features, `[*n_id.shape, F]`. A node past the end of `x` has only gaps."""
        scaler = self.profile.x_scaler
        return scaler(self.x, n_id.ravel()).reshape(*n_id.shape, scaler.width)

    def select(self, e_id: np.ndarray) -> "Log":
        """A log of only these events, given in ascending order. It shares their features."""
        log = Log(self.profile, self.x, self._keys[: self._num_keys])
        log.undirected, log.typed = self.undirected, self.typed
        log._append_events(self.src[e_id], self.dst[e_id], self.t[e_id])
        if self.typed:
            log._edge_type = self.edge_type[e_id]
        log._msg = self._msg.select(e_id)
        return log

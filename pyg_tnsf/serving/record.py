"""All that a predictor knows beside its weights: its events, and the ids of their nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.data.nodes import Id, Node
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.serving.incoming import own_ids, refuse_indices
from pyg_tnsf.serving.learned import Learned

ERASED = 0  # the key of a node that was forgotten by name, and that no id can reach again


class Ends(NamedTuple):
    """Node indices. Ids that are new have the indices that adding them would give."""

    src: np.ndarray
    dst: np.ndarray
    fresh: list[Node]
    fresh_keys: np.ndarray
    fresh_types: Sequence[Id] = ()  # of the events between them


class _OldFeatures(NamedTuple):
    nodes: np.ndarray
    rows: np.ndarray
    length: int
    num_listed: int


class _Undo(NamedTuple):
    start: int
    tail: EventRows
    num_nodes: int
    num_types: int
    features: _OldFeatures | None = None


class Record:
    """An addition holds only once it is committed: until then, `recover` takes it back.

    So an error or an interrupt at any point of one leaves nothing of it.

    A node to which weights may belong keeps its index for good. If it loses its last event, its id
    is not saved, and only its key can lead back to it.

    Attributes:
        trained: Per node, whether the weights learned from it. Those past its end are new.
        learned: How far along the events the weights have learned.
    """

    def __init__(
        self, schema: Schema, ledger: Ledger, trained: np.ndarray, learned: Learned
    ) -> None:
        self.schema, self.ledger, self.trained, self.learned = schema, ledger, trained, learned
        self._undo: _Undo | None = None
        self._listed: set[int] | None = None
        nameless = [i for i, name in enumerate(schema.nodes.to_dict()["ids"]) if name is None]
        self._by_key = dict(zip(ledger.keys[nameless].tolist(), nameless, strict=True))
        self._by_key.pop(ERASED, None)

    @property
    def num_fixed(self) -> int:
        """How many nodes, from the first, must keep their index."""
        return self.learned.pinned

    def ends(self, src: Any, dst: Any) -> Ends:
        nodes, src, dst = self.schema.nodes, own_ids(src), own_ids(dst)
        src_index, dst_index, fresh = nodes.lookup(src, dst)
        if fresh and self.schema.origin.layout != "tensors":
            refuse_indices(src, src_index, nodes, 0)
            refuse_indices(dst, dst_index, nodes, int(nodes.bipartite))
        keys = nodes.keys(fresh) if fresh else self.ledger.keys[:0]
        if self._by_key and not self._by_key.keys().isdisjoint(keys.tolist()):
            for (_, name), key in zip(fresh, keys.tolist(), strict=True):
                if key in self._by_key:
                    nodes.restore(self._by_key[key], name)
            return self.ends(src, dst)
        return Ends(src_index, dst_index, fresh, keys)

    def asked_ends(self, src: Any, dst: Any) -> Ends:
        """The same for a question, in which some new ids can only be mistakes."""
        ends, nodes = self.ends(src, dst), self.schema.nodes
        names = [(space, name) for space, name in ends.fresh if isinstance(name, str)]
        for space, role, other in ((0, "source", "destination"), (1, "destination", "source")):
            own = [name for side, name in names if side == space and not name.isdecimal()]
            if own and nodes.bipartite:
                across = nodes.lookup(own, [])[0] if space else nodes.lookup([], own)[1]
                if (known := across < len(nodes)).any():
                    raise ValueError(
                        f"{own[known.argmax()]!r} is given as a {role}, but the log has it only as "
                        f"a {other}"
                    )
        return ends

    def add(self, events: EventRows, ends: Ends) -> None:
        """Puts events, which are in time order, after the held ones of their times."""
        ledger, nodes, num_nodes = self.ledger, self.schema.nodes, len(self.ledger.keys)
        start = int(ledger.t.searchsorted(events.t[0], "right"))
        tail = ledger.rows(np.arange(start, len(ledger)))
        self._undo = _Undo(start, tail, num_nodes, len(self.schema.types))
        self.schema.types.add(ends.fresh_types)
        if ends.fresh:
            nodes.add(ends.fresh)
            ledger.replace_keys(num_nodes, ends.fresh_keys)
        if len(tail.t):
            events = tail.followed_by(events).in_time_order()
        ledger.replace_tail(start, events)

    def set_features(self, ends: Ends, places: np.ndarray, values: np.ndarray) -> None:
        """Puts a row of `values` in these places of the features of each of the ends."""
        ledger, listed, nodes = self.ledger, self.schema.listed_nodes, np.r_[ends.src, ends.dst]
        old = np.full((len(nodes), ledger.x.shape[1]), np.nan, np.float32)
        old[nodes < len(ledger.x)] = ledger.x[nodes[nodes < len(ledger.x)]]
        rows, length = old.copy(), max(len(ledger.x), nodes.max(initial=-1) + 1)
        rows[:, places] = values
        before = _OldFeatures(nodes, old, len(ledger.x), len(listed))
        sizes = len(ledger.keys), len(self.schema.types)
        self._undo = _Undo(len(ledger), ledger.rows(nodes[:0]), *sizes, before)
        self.schema.nodes.add(ends.fresh)
        ledger.replace_keys(len(ledger.keys), ends.fresh_keys)
        ledger.replace_features(nodes, rows, length)
        known, self._listed = self._listed or set(listed), None
        listed += [node for node in nodes.tolist() if node not in known]
        known.update(nodes.tolist())
        self._listed = known

    def commit(self) -> None:
        self._undo = None

    def recover(self) -> None:
        if undo := self._undo:
            if features := undo.features:
                self.ledger.replace_features(features.nodes, features.rows, features.length)
                del self.schema.listed_nodes[features.num_listed :]
                self._listed = None
            self.ledger.replace_tail(undo.start, undo.tail)
            self.ledger.hold_times_as(undo.tail.t.dtype)
            self.ledger.replace_keys(undo.num_nodes, self.ledger.keys[:0])
            self.schema.nodes.truncate(undo.num_nodes)
            self.schema.types.truncate(undo.num_types)
            self._undo = None

    def has_events(self) -> np.ndarray:
        """Per node, whether it has an event."""
        active = np.zeros(len(self.ledger.keys), bool)
        active[self.ledger.src] = active[self.ledger.dst] = True
        return active

    def describe_schema(self) -> dict[str, Any]:
        """The schema as plain data, naming only the nodes that have events or features."""
        described, named = self.schema.to_dict(), self.has_events()
        named[self.schema.listed_nodes] = True
        for node in np.flatnonzero(~named):
            described["nodes"]["ids"][node] = None
        return described

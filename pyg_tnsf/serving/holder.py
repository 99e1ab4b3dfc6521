"""What every method of a predictor stands on: its record, its lock and its live stream."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from pyg_tnsf.data.schema import Schema
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.history.log import Log
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.serving.arrivals import read_arrivals
from pyg_tnsf.serving.edge_types import asked_types, own_types, warn_of_other_targets
from pyg_tnsf.serving.incoming import own_times, pair_columns, same_length
from pyg_tnsf.serving.live import LiveStream, Types
from pyg_tnsf.serving.probability.head import Head
from pyg_tnsf.serving.record import Ends, Record

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Owner = TypeVar("Owner", bound="Holder")
Side = Literal["src", "dst"]


class Pairs(NamedTuple):
    """A question's links, in node indices, on the model's clock and with types of entry."""

    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    edge_type: np.ndarray
    ends: Ends


def exclusive(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """One call at a time, and each finds nothing of an earlier one that did not finish."""

    @functools.wraps(method)
    def locked(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with self._lock:
            self._record.recover()
            return method(self, *args, **kwargs)

    return locked


class Holder:
    """Holds a record and a model, and puts the user's ids and times in their terms."""

    def __init__(
        self, record: Record, stream: Stream, metrics: dict[str, Any], head: Head | None = None
    ) -> None:
        self.metrics, self._head = metrics, head
        self._record, self._stream = record, stream
        self._lock = threading.RLock()
        stream.model.is_trained = bool(list(stream.model.parameters()))
        self._live: LiveStream | None = LiveStream(record.ledger, stream)
        self._ask(LiveStream.settle)

    @property
    def model(self) -> LinkModel:
        """The torch module."""
        return self._stream.model

    @property
    @exclusive
    def schema(self) -> Schema:
        """How the log was read: its ids, clock and features."""
        return self._record.schema

    @property
    @exclusive
    def ledger(self) -> Ledger:
        """The observed events in node indices, to read and not to change."""
        return self._record.ledger

    @property
    @exclusive
    def num_events(self) -> int:
        """How many events it holds."""
        return len(self._record.ledger)

    @property
    @exclusive
    def num_learned(self) -> int:
        """How many events, from the first, the weights may have learned. The rest are held out."""
        return self._record.learned.first_held_out(self._record.ledger.t)

    @property
    @exclusive
    def last_time(self) -> Any:
        """The time of the latest observed event, or None if all have been forgotten."""
        return next(iter(self.schema.decode_times(self.ledger.t[-1:]).tolist()), None)

    def _ask(
        self,
        question: Callable[[LiveStream], Result],
        t: np.ndarray | None = None,
        on_trial: int = 0,
    ) -> Result:
        """Answers from what is derived from the record, which is kept only if all goes well."""
        live, self._live, ledger = self._live, None, self._record.ledger
        if live is None or live.ledger is not ledger or live.stream is not self._stream:
            self._stream = self._stream.on(Log.of(ledger, self._stream.log.profile))
            live = LiveStream(ledger, self._stream)
        live.follow(t, on_trial)
        answer = question(live)
        self._live = live
        return answer

    def _arrivals(self, *columns: Any) -> tuple[EventRows, Ends]:
        return read_arrivals(self._record, self._stream.log.profile, *columns)

    def _pairs(self, src: Any, dst: Any, t: Any, edge_type: Any, default: Any = None) -> Pairs:
        """A question's links. `default` is their type if neither the call nor a table gives one."""
        src, dst, t, edge_type = pair_columns(self._record.schema, src, dst, t, edge_type)
        ends = self._record.asked_ends(src, dst)
        types = self._entry_types(default if edge_type is None else edge_type)
        src, dst, t, types = same_length(
            src=ends.src, dst=ends.dst, t=self._clock(t), edge_type=types
        )
        return Pairs(src, dst, t, types, ends)

    def _entry_types(self, edge_type: Any) -> np.ndarray:
        """The types of entry that a question asks the model about."""
        log = self._stream.log
        return self._as_entries(asked_types(self._record.schema.types, log.profile, edge_type))

    def _as_entries(self, event_types: np.ndarray) -> np.ndarray:
        if self.model.is_trained:
            warn_of_other_targets(self._record.schema.types, self._stream.log.profile, event_types)
        return self._stream.log.entry_type(event_types)

    def _some_types(self, edge_type: Any) -> Types:
        """The types that select events, or None for all."""
        if edge_type is None:
            return None
        return tuple(np.unique(self._record.schema.types.encode(own_types(edge_type))).tolist())

    def _nodes(self, ids: Any, side: Side) -> tuple[np.ndarray, Ends]:
        ends = self._record.asked_ends(*(([], ids) if end_of(side) else (ids, [])))
        return getattr(ends, side), ends

    def _one_time(self, value: Any, name: str) -> Any:
        return self._record.schema.one_time(own_times(value), name)

    def _clock(self, t: Any) -> np.ndarray:
        """A question's times on the model's clock."""
        clock, held = self._stream.log.profile.model_time, self._record.ledger.t
        if t is not None:
            return clock(self._record.schema.encode_times(own_times(t)))
        # One typical gap after the last event, which is the clock's unit.
        return clock(held[-1:]) + 1 if len(held) else np.zeros(1)

    def _table(self, events: EventRows) -> pd.DataFrame:
        schema = self._record.schema
        src, dst = schema.nodes.decode(events.src), schema.nodes.decode(events.dst)
        columns = {"src": src, "dst": dst, "t": schema.decode_times(events.t)}
        if events.edge_type is not None:
            columns["edge_type"] = schema.types.decode(events.edge_type)
        return pd.DataFrame(columns)


def end_of(side: Side) -> int:
    if side not in ("src", "dst"):
        raise ValueError(f"side must be 'src' or 'dst', not {side!r}")
    return int(side == "dst")

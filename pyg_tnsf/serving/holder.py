"""What every method of a predictor stands on: its record, its lock and its live stream."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from pyg_tnsf.data.schema import Schema
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.history.log import Log
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.serving.incoming import own_times, pair_columns, same_length
from pyg_tnsf.serving.live import LiveStream
from pyg_tnsf.serving.probability.head import Head
from pyg_tnsf.serving.record import Ends, Record

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Owner = TypeVar("Owner", bound="Holder")
Side = Literal["src", "dst"]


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

    def _pairs(self, src: Any, dst: Any, t: Any) -> tuple[np.ndarray, ...]:
        """A question's sources, destinations and times, and the keys of its new nodes."""
        src, dst, t = pair_columns(self._record.schema, src, dst, t)
        ends = self._record.asked_ends(src, dst)
        return *same_length(src=ends.src, dst=ends.dst, t=self._clock(t)), ends.fresh_keys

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
        return pd.DataFrame({"src": src, "dst": dst, "t": schema.decode_times(events.t)})


def end_of(side: Side) -> int:
    if side not in ("src", "dst"):
        raise ValueError(f"side must be 'src' or 'dst', not {side!r}")
    return int(side == "dst")

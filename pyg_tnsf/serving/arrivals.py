"""Which of some arriving events a predictor takes in."""

import warnings
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from pyg_tnsf.data.clock import refuse_far_future
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.serving.edge_types import arriving_types
from pyg_tnsf.serving.incoming import event_columns, own_times, same_length
from pyg_tnsf.serving.record import Ends, Record

Late = Literal["raise", "insert", "drop"]
Repeats = Literal["keep", "skip", "raise"]
_CHOICES = {"late": get_args(Late), "repeats": get_args(Repeats)}


class LateEventError(ValueError):
    """An event is older than the latest one observed, and the caller did not say what to do."""


class Observed(NamedTuple):
    """What one call of `observe` did with its events.

    Attributes:
        taken: How many were taken in.
        late: How many were older than the latest observed one, and so were inserted or dropped.
        dropped: How many were left because they were late.
        skipped: How many were left because they had been observed already.
    """

    taken: int
    late: int = 0
    dropped: int = 0
    skipped: int = 0


def read_arrivals(
    record: Record, profile: Profile, src: Any, dst: Any, t: Any, msg: Any, edge_type: Any
) -> tuple[EventRows, Ends]:
    """The caller's events, between the record's nodes and any new ones."""
    schema = record.schema
    src, dst, t, msg, edge_type = event_columns(schema, src, dst, t, msg, edge_type)
    ends = record.ends(src, dst)
    src, dst, t = same_length(src=ends.src, dst=ends.dst, t=schema.encode_times(own_times(t)))
    types, fresh_types = arriving_types(schema.types, profile, edge_type, len(t))
    if types is not None:
        src, dst, t, types = same_length(src=src, dst=dst, t=t, edge_type=types)
    msg = schema.encode_features(msg if len(t) else None, len(t))
    if fresh_types and len(t):
        ends = ends._replace(fresh_types=fresh_types)
        warnings.warn(
            f"{fresh_types[0]!r} is a new type of event, beside {schema.types.listing()}",
            stacklevel=5,
        )
    if ends.fresh and len(t) > 1 and min(src.min(), dst.min()) >= len(record.ledger.keys):
        warnings.warn(
            f"none of the ids in these {len(t):,} events is known, such as {ends.fresh[0][1]!r}; "
            "check that they are written as in the log",
            stacklevel=5,
        )
    return EventRows(src, dst, t, msg, types), ends


def admit(
    record: Record, events: EventRows, ends: Ends, late: Late, repeats: Repeats, far_future: bool
) -> Observed:
    """Adds the events that these rules let in to the record, for the caller to commit."""
    for name, value in (("late", late), ("repeats", repeats)):
        if value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(_CHOICES[name])}, not {value!r}")
    events = events.in_time_order()
    held, describe, total = record.ledger.t, record.schema.format_time, len(events.t)
    num_late = dropped = skipped = 0
    if total and len(held):
        if not far_future:
            refuse_far_future(events.t, held[0], held[-1], record.schema.clock)
        if repeats != "keep" and (is_repeat := _repeats(record.ledger, events)).any():
            skipped = int(is_repeat.sum())
            if repeats == "raise":
                raise ValueError(
                    f"{skipped:,} of these {total:,} events have been observed already, the first "
                    f"at {describe(events.t[is_repeat][0])}. Give repeats='skip' (--repeats skip) "
                    "to leave them, or repeats='keep' to count them again"
                )
            events = events.take(~is_repeat)
        num_late = int(events.t.searchsorted(held[-1]))
        if num_late and late == "raise":
            raise LateEventError(
                f"time {describe(events.t[0])} is before the latest observed event, at "
                f"{describe(held[-1])}, so {num_late:,} event(s) are late. Give late='insert' "
                "(--late insert) to put them at their own times, or late='drop' to leave them"
            )
        if late == "drop":
            events, dropped = events.take(slice(num_late, None)), num_late
    if len(events.t):
        if dropped and ends.fresh:
            events, ends = _without_unused_nodes(events, ends, len(record.ledger.keys))
        if dropped and ends.fresh_types:
            events, ends = _without_unused_types(events, ends, len(record.schema.types))
        record.add(events, ends)
    return Observed(len(events.t), num_late, dropped, skipped)


def _repeats(ledger: Ledger, events: EventRows) -> np.ndarray:
    """Which events are held already. Of three equal ones where two are held, the third is new."""
    first, end = ledger.t.searchsorted(events.t[0]), ledger.t.searchsorted(events.t[-1], "right")
    rows = first + np.flatnonzero(np.isin(ledger.t[first:end], events.t))
    if len(rows) == 0:
        return np.zeros(len(events.t), bool)
    src, dst, t, msg, types = ledger.rows(rows).followed_by(events)
    if ledger.undirected:
        src, dst = np.minimum(src, dst), np.maximum(src, dst)
    parts = [part[:, None] for part in (src, dst, t, types) if part is not None]
    columns = (part + 0 for part in (*parts, msg))  # No -0.
    cells = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in columns])
    _, kind = np.unique(cells.view(f"V{cells.shape[1]}").ravel(), return_inverse=True)
    held, kind = np.bincount(kind[: len(rows)], minlength=len(kind)), kind[len(rows) :]
    order = np.argsort(kind, kind="stable")
    earlier = np.empty_like(order)
    earlier[order] = np.arange(len(order)) - kind[order].searchsorted(kind[order])
    return earlier < held[kind]


def _without_unused_nodes(events: EventRows, ends: Ends, known: int) -> tuple[EventRows, Ends]:
    (src, dst), used = _renumbered(np.stack([events.src, events.dst]), known)
    fresh, keys = [ends.fresh[place] for place in used], ends.fresh_keys[used]
    return events._replace(src=src, dst=dst), Ends(src, dst, fresh, keys, ends.fresh_types)


def _without_unused_types(events: EventRows, ends: Ends, known: int) -> tuple[EventRows, Ends]:
    types, used = _renumbered(np.asarray(events.edge_type), known)
    fresh = [ends.fresh_types[place] for place in used]
    return events._replace(edge_type=types), ends._replace(fresh_types=fresh)


def _renumbered(index: np.ndarray, known: int) -> tuple[np.ndarray, np.ndarray]:
    """Closes the gaps among the indices from `known` on, and says which of those new ones occur."""
    used = np.unique(index[index >= known])
    return np.where(index < known, index, known + used.searchsorted(index)), used - known

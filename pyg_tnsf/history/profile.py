"""The sizes and scales that a model takes from its training events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pyg_tnsf.history.scaler import Scaler, feature_sample
from pyg_tnsf.history.screening import useful_of_events, useful_of_nodes
from pyg_tnsf.utils.sorting import order_by_id

RARE_REPEATS = 0.05  # of the events
_MAX_AXES, _FEW_AXES = 16, 4
_MAX_GROUPS = 6
_STRAY_SHARE = 0.05  # of the events, at most, at each end of the log


@dataclass(frozen=True)
class Profile:
    """Facts about the training events, as plain data.

    Models see time as a clock that starts at the first event and counts in `unit`, the median gap
    between two distinct times. So the log's own unit and origin change no result. Strays, the few
    events that lie further from the others than those are spread, set no scale.
    """

    num_nodes: int
    num_events: int
    origin: int | float
    unit: int | float
    ticks_per_second: int
    span: float  # on the clock
    node_gap: float  # the median time between two events of one node, on the clock
    msg_scaler: Scaler
    # The leading principal axes of the scaled features: those of the useful ones, then the others'.
    msg_axes: list[list[float]]
    num_useful_axes: int
    x_scaler: Scaler
    x_useful: list[int]  # the scaled columns that have anything to do with the links
    x_groups: list[list[int]]  # the scaled columns that describe one thing, such as a film's genres
    repeat_share: float = 1.0  # of the events, those whose link had happened before
    num_distinct: int | None = None  # of the events to train on, with copies counted once
    # The statistics that saved weights read, in order. A new model chooses its own.
    statistics: list[str] | None = None
    # The types of entry that training saw, inverse ones included. They are the first so many.
    num_types: int = 1
    undirected: bool = False
    both_directions: bool = False  # whether each event is entered again, as its inverse
    target: list[int] | None = None  # the types of event to train on and measure, if not all

    @classmethod
    def measure(
        cls,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        msg: np.ndarray,
        x: np.ndarray,
        ticks_per_second: int = 1,
        x_widths: Sequence[int] = (),
    ) -> Self:
        """`msg` has the events' features, or their `feature_sample`, and `x` every node's.

        `x_widths` says how many places of `x` each of the user's columns has.
        """
        body = _without_strays(t)
        times, ends = t[body], np.stack([src[body], dst[body]], axis=1).ravel()
        unit, order = _median_positive(np.diff(times)), order_by_id(ends)
        node_gaps = np.diff(times[order >> 1])[np.diff(ends[order]) == 0]
        msg_scaler = Scaler.measure(msg := feature_sample(msg))
        msg = msg_scaler(msg, np.arange(len(msg)))
        useful = useful_of_events(src, dst, t, msg)
        axes = _principal_axes(msg, useful, _MAX_AXES)
        x_scaler, x_useful = _measure_nodes(src, dst, t, x)
        return cls(
            num_nodes=int(max(src.max(), dst.max())) + 1,
            num_events=len(t),
            origin=times[0].item(),
            unit=unit,
            ticks_per_second=ticks_per_second,
            span=max(float(times[-1] - times[0]) / unit, 1.0),
            node_gap=float(_median_positive(node_gaps, default=unit)) / unit,
            msg_scaler=msg_scaler,
            msg_axes=axes + _principal_axes(msg, ~useful, max(_MAX_AXES - len(axes), _FEW_AXES)),
            num_useful_axes=len(axes),
            x_scaler=x_scaler,
            x_useful=x_useful,
            x_groups=_groups(x_widths or [1] * x.shape[1]),
        )

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        scalers: dict[str, Any] = {
            name: Scaler(**stored[name]) for name in ("msg_scaler", "x_scaler")
        }
        return cls(**stored | scalers)

    @property
    def repeats_are_rare(self) -> bool:
        return self.repeat_share < RARE_REPEATS

    @property
    def msg_dim(self) -> int:
        return self.msg_scaler.width

    @property
    def x_dim(self) -> int:
        return self.x_scaler.width

    def model_time(self, t: np.ndarray) -> np.ndarray:
        """The log's times on the clock: subtracted in their own type, and only then scaled.

        All that is more than a span before the origin is squeezed, in order, into one more span.
        A stray then gives no gap that a model has not learned to read.
        """
        clock = (t - self.origin) / self.unit
        if np.minimum.reduce(clock, axis=None, initial=0) < -self.span:
            squeezed = -self.span * (2 + self.span / np.minimum(clock, -self.span))
            return np.where(clock < -self.span, squeezed, clock)
        return clock

    def rate(self, per_second: float) -> float:
        """A rate per second (per time unit, for a log with plain numbers) on the clock."""
        return per_second * self.unit / self.ticks_per_second


def _without_strays(t: np.ndarray) -> slice:
    """Cuts a few events from an end, where a pause longer than the rest of the log parts them."""
    few = max(int(len(t) * _STRAY_SHARE), 1)
    if len(t) < 10 or t[few] == t[-1 - few]:
        return slice(None)
    head, tail = t[: few + 1], t[-1 - few :]
    early = np.flatnonzero(np.diff(head) > tail[0] - head[1:])
    start = early[-1] + 1 if len(early) else 0
    late = np.flatnonzero(np.diff(tail) > tail[:-1] - t[start])
    return slice(start, len(t) - few + late[0] if len(late) else None)


def _median_positive(gaps: np.ndarray, default: int | float = 1) -> int | float:
    # One of the gaps itself, never a mean of two, so that it scales exactly with the log's unit.
    gaps = gaps[gaps > 0]
    return np.partition(gaps, len(gaps) // 2)[len(gaps) // 2].item() if len(gaps) else default


def _measure_nodes(
    src: np.ndarray, dst: np.ndarray, t: np.ndarray, x: np.ndarray
) -> tuple[Scaler, list[int]]:
    if not x.shape[1]:
        return Scaler(), []
    # In order of appearance, so that nothing depends on how the nodes are numbered.
    ends, nodes = pd.factorize(np.column_stack([src, dst]).ravel())
    scaler = Scaler.measure(x[nodes])
    return scaler, np.flatnonzero(
        useful_of_nodes(ends[::2], ends[1::2], t, scaler(x, nodes))
    ).tolist()


def _groups(widths: Sequence[int]) -> list[list[int]]:
    """The places of each column. Of too many, the numbers are one group, as are the last."""
    groups = [part.tolist() for part in np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])]
    if len(groups) > _MAX_GROUPS:
        numbers = [group[0] for group in groups if len(group) == 1]
        groups = [numbers, *(group for group in groups if len(group) > 1)]
        groups[_MAX_GROUPS - 1 :] = [
            [place for group in groups[_MAX_GROUPS - 1 :] for place in group]
        ]
    return [group for group in groups if group]


def _principal_axes(rows: np.ndarray, chosen: np.ndarray, count: int) -> list[list[float]]:
    """Those of the chosen columns, which are their own axes if they are few."""
    found = np.eye(int(chosen.sum()))
    if len(found) > count:
        variance, axes = np.linalg.eigh((rows.T @ rows)[np.ix_(chosen, chosen)] / len(rows))
        found = (axes / np.sqrt(variance.clip(1))).T[: -count - 1 : -1]
    axes = np.zeros((len(found), len(chosen)))
    axes[:, chosen] = found
    return axes.tolist()

"""The event container, and its split in time."""

import copy
import math
from fractions import Fraction
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
import torch_geometric.data
from torch import Tensor
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.data.temporal import prepare_idx

from pyg_tnsf import migrations
from pyg_tnsf.data.feature_matrix import EXACT_KEYS
from pyg_tnsf.data.provenance import note_exact, note_schema
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.utils.storage import FORMAT_VERSION

_IN_SCHEMA_TERMS = frozenset({"src", "dst", "t", "edge_type", "neg_src", "neg_dst", "n_id"})
_NODE_KEYS = frozenset({"x", "pos", "n_id"})


def split_points(t: Tensor | np.ndarray, val_ratio: float, test_ratio: float) -> tuple[int, int]:
    """How many events precede validation, and how many precede the test.

    The cuts are quantiles of the sorted times `t` by NumPy's default rule, and a cut time belongs
    to the earlier part. No event lies between such a quantile and the time just below it, so that
    time stands in for it and no arithmetic touches the clock.
    """
    if not (val_ratio >= 0 and test_ratio >= 0 and val_ratio + test_ratio < 1):
        raise ValueError(
            "val_ratio and test_ratio must be at least 0 and sum to less than 1, "
            f"got {val_ratio} and {test_ratio}"
        )
    times = t.detach().cpu().numpy() if isinstance(t, Tensor) else np.asarray(t)
    if (times != times).any():
        raise ValueError("cannot split events whose times include NaN")
    if (times[1:] < times[:-1]).any():
        raise ValueError("cannot split events that are not sorted by time; call sort_by_time()")
    if len(times) == 0:
        return 0, 0

    def events_up_to(quantile: Fraction) -> int:
        below = max(math.floor(quantile * (len(times) - 1)), 0)
        return int(np.searchsorted(times, times[below], side="right"))

    # In floats, 1 - 0.15 - 0.15 times a count can land a hair under a whole number.
    val, test = (Fraction(float(r)).limit_denominator(10**9) for r in (val_ratio, test_ratio))
    return events_up_to(1 - val - test), events_up_to(1 - test)


class TemporalData(torch_geometric.data.TemporalData):
    """Events `(src, dst, t)`, with an optional `edge_type` and `msg` per event and `x` per node.

    Indexing selects from every tensor, array and list that has one row per event. Everything else
    is shared with the result, as are `x`, `pos`, `n_id` and `node_*` whatever their length.
    """

    @property
    def msg(self) -> Any:
        """Event features, `[num_events, F]`, or None."""
        note_exact(self._store.get("msg"), self._store.get(EXACT_KEYS["msg"]))
        return self._column("msg") if "msg" in self._store else None

    @property
    def x(self) -> Any:
        """Node features, `[num_nodes, F]`, or None."""
        return self._store.get("x")

    @property
    def num_nodes(self) -> int:
        """The `num_nodes` given, else enough for every id and every row of `x`."""
        if (given := self._store.get("num_nodes")) is not None:
            return int(given)
        by_id = super().num_nodes if self.num_events else 0
        return by_id if self.x is None else max(by_id, len(self.x))

    def event_keys(self) -> list[str]:
        """The attributes that hold one entry per event."""
        count = self.num_events
        return [key for key, value in self._store.items() if _event_count(key, value) == count]

    def index_select(self, idx: Any) -> Self:
        idx = _event_index(idx, self.num_events)
        out = copy.copy(self)
        for key in self.event_keys():
            value = self[key]
            if isinstance(value, Tensor):
                out[key] = value[:, idx] if key == "edge_index" else value[idx]
            elif isinstance(idx, slice):
                out[key] = value[idx]
            elif isinstance(value, np.ndarray):
                out[key] = value[idx.cpu().numpy()]
            else:
                out[key] = [value[i] for i in np.arange(len(value))[idx.cpu().numpy()]]
        return out

    def concat(self, data: torch_geometric.data.TemporalData) -> Self:
        """These events, then those of `data`. What is not per event comes from `self`."""
        keys = self.event_keys()
        if unshared := {*keys} ^ {*TemporalData.from_dict(data.to_dict()).event_keys()}:
            raise ValueError(f"only one of the two logs has {sorted(unshared)} for each event")
        out = copy.copy(self)
        for key in keys:
            first, second = self[key], data[key]
            if isinstance(first, Tensor):
                out[key] = torch.cat([first, second], dim=1 if key == "edge_index" else 0)
            elif isinstance(first, np.ndarray):
                out[key] = np.concatenate([first, second])
            else:
                out[key] = first + second
        return out

    def train_val_test_split(
        self, val_ratio: float = 0.15, test_ratio: float = 0.15
    ) -> tuple[Self, Self, Self]:
        """Three consecutive parts, cut by `split_points`. No cut divides a timestamp."""
        val_start, test_start = split_points(self.t, val_ratio, test_ratio)
        return self[:val_start], self[val_start:test_start], self[test_start:]

    def is_sorted_by_time(self) -> bool:
        return bool((self.t[:-1] <= self.t[1:]).all())

    def sort_by_time(self) -> Self:
        """A copy in time order, in which ties keep their order."""
        return self[:] if self.is_sorted_by_time() else self[self.t.argsort(stable=True)]

    def snapshot(self, start_time: float, end_time: float, attr: str = "t") -> Self:
        """The events from `start_time` to `end_time`, both included."""
        if attr not in self.event_keys():
            raise ValueError(f"{attr!r} is not an attribute with one value per event")
        t = self[attr]
        return self[(_widened(t, start_time) >= start_time) & (_widened(t, end_time) <= end_time)]

    def up_to(self, end_time: float) -> Self:
        """The events up to and including `end_time`."""
        return self.snapshot(-math.inf, end_time)

    def __getstate__(self) -> dict[str, Any]:
        # A schema is saved as plain data, which is all that `torch.load` accepts by default.
        if not isinstance(self._store.get("schema"), Schema):
            return self.__dict__
        store = copy.copy(self._store)
        schema = store.pop("schema").to_dict()
        return {**self.__dict__, "_store": store, "_schema": schema, "_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_schema" in state:
            saved = {"schema": self.__dict__.pop("_schema"), "x": self.x}
            saved = migrations.upgrade("log", self.__dict__.pop("_version", 1), saved)
            self.schema = Schema.from_dict(saved["schema"])

    def __getattr__(self, key: str) -> Any:
        # Unpicklers probe an object that has no store yet, and expect an AttributeError.
        if "_store" not in self.__dict__:
            raise AttributeError(key)
        return self._column(key) if key in _IN_SCHEMA_TERMS else getattr(self._store, key)

    def _column(self, key: str) -> Any:
        note_schema(column := getattr(self._store, key), self._store.get("schema"))
        return column


def _event_count(key: str, value: Any) -> int | None:
    """How many events `value` could describe, or None if it does not describe events."""
    if key in _NODE_KEYS or key.startswith("node_"):
        return None
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        return value.shape[-1 if key == "edge_index" else 0]
    return len(value) if isinstance(value, list) else None


def _event_index(idx: Any, num_events: int) -> slice | Tensor:
    if isinstance(idx, list | tuple | np.ndarray):
        idx = torch.tensor(np.ascontiguousarray(idx), dtype=None if len(idx) else torch.long)
    if isinstance(idx, Tensor) and idx.dtype == torch.int32:
        idx = idx.long()
    if isinstance(idx, Tensor) and idx.dtype == torch.long and idx.dim() == 0:
        idx = int(idx)
    if isinstance(idx, Integral):
        if not -num_events <= int(idx) < num_events:
            raise IndexError(f"event {idx} is out of range for {num_events} events")
        idx = int(idx) % num_events
    return prepare_idx(idx)


def _widened(t: Tensor, bound: Any) -> Tensor:
    """`t` in a type that holds `bound`: torch compares integers with a float in float32."""
    exact = not t.is_floating_point() and not torch.as_tensor(bound).is_floating_point()
    return t.long() if exact else t.double()


torch.serialization.add_safe_globals([TemporalData, GlobalStorage])

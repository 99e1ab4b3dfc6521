"""What a log remembers of the user's terms: ids, times, types, features and columns."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyg_tnsf.data.clock import Clock
from pyg_tnsf.data.edge_types import EdgeTypes
from pyg_tnsf.data.feature_matrix import FeatureMatrix
from pyg_tnsf.data.features import Features
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.data.origin import Origin


class NodeColumns(NamedTuple):
    """One table's run of the node features."""

    space: int | None  # of the ids in its rows; None for an array, which has both
    num_columns: int


@dataclass(repr=False)
class Schema:
    nodes: NodeIndex
    clock: Clock = field(default_factory=Clock)
    features: Features = field(default_factory=Features)
    origin: Origin = field(default_factory=Origin)
    # The nodes that a node-feature table lists, in its order. Every slice of the log has them.
    listed_nodes: list[int] = field(default_factory=list)
    node_features: Features = field(default_factory=Features)
    node_tables: list[NodeColumns] = field(default_factory=list)
    types: EdgeTypes = field(default_factory=EdgeTypes)

    def __repr__(self) -> str:
        times = "datetimes" if self.clock.datetimes else "numbers"
        types = f", types={len(self.types)}" if self.types else ""
        return f"Schema({self.nodes}, times={times}, features={self.features.width}{types})"

    @property
    def ticks_per_second(self) -> int:
        return 10**6 if self.clock.datetimes else 1

    def encode_times(self, values: Any) -> np.ndarray:
        """The user's times on the clock of `t`: a 1-D array, int64 if all are whole."""
        return self.clock.encode(values)

    def format_time(self, value: Any) -> str:
        """One value of `t`, as the user would write it."""
        return self.clock.describe(value)

    def one_time(self, value: Any, name: str) -> Any:
        """The value of `t` for the option called `name`."""
        try:
            t = self.encode_times(value)
        except ValueError as error:
            raise ValueError(f"{name}={value!r} is not a time of this log: {error}") from None
        if len(t) != 1:
            raise ValueError(f"{name} must be one time, not {len(t):,}")
        return t[0]

    def decode_times(self, t: np.ndarray) -> Any:
        """Values of `t` in the user's terms: numbers, or datetimes in UTC."""
        return pd.to_datetime(t, unit="us", utc=True) if self.clock.datetimes else t

    def plain_time(self, value: Any) -> int | float | str:
        """One value of `t` for a JSON file: a number, or a datetime as ISO 8601 text."""
        return self.format_time(value) if self.clock.datetimes else np.asarray(value).item()

    def encode_features(self, msg: Any, count: int) -> np.ndarray:
        """Raw edge features, by column name or as rows, as float32 [count, F]."""
        if isinstance(msg, FeatureMatrix):  # Those of a read log, whose encoding may be another.
            if len(msg) != count:
                raise ValueError(f"msg has {len(msg):,} rows for {count:,} event(s)")
            return msg.encoded(self.features)
        return self.features.encode(msg, count)

    def to_dict(self) -> dict[str, Any]:
        return {
            "nodes": self.nodes.to_dict(),
            "clock": asdict(self.clock),
            "features": self.features.to_dict(),
            "origin": asdict(self.origin),
            "listed_nodes": list(self.listed_nodes),
            "node_features": self.node_features.to_dict(),
            "node_tables": list(map(list, self.node_tables)),
            "types": asdict(self.types),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        try:
            return cls(
                NodeIndex(**stored["nodes"]),
                Clock(**stored["clock"]),
                Features.from_dict(stored["features"]),
                Origin(**stored["origin"]),
                list(stored["listed_nodes"]),
                Features.from_dict(stored["node_features"]),
                [NodeColumns(*table) for table in stored["node_tables"]],
                EdgeTypes(**deepcopy(stored.get("types", {}))),
            )
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"the stored schema is damaged: {error!r}") from error

"""From the forms in which a caller gives ids, times and events, to plain columns."""

import glob
import os
import reprlib
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch_geometric.data

from pyg_tnsf.data.cells import as_array
from pyg_tnsf.data.edge_types import EdgeTypes
from pyg_tnsf.data.feature_matrix import FeatureMatrix
from pyg_tnsf.data.features import checked_matrix
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.data.provenance import exact_of, schema_of
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.io.later import read_like, read_pairs

_FEWEST_TO_JUDGE = 8


def event_columns(
    schema: Schema, src: Any, dst: Any, t: Any, msg: Any, edge_type: Any
) -> tuple[Any, ...]:
    """Sources, destinations, times, features and types, given as such or as one table in `src`.

    Types that are given beside a table take the place of its own.
    """
    if dst is not None:
        if t is None:
            raise ValueError("t is missing: give each event's time")
        return src, dst, t, _own_features(msg), edge_type
    if t is not None or msg is not None:
        raise ValueError("give the events as one table or as columns, not as both")
    if (table := _as_table(src)) is None:
        return [], [], [], None, edge_type
    if edge_type is None and schema.types:
        return read_like(table, schema, sort=False)
    is_file = not isinstance(table, pd.DataFrame | torch_geometric.data.TemporalData)
    if is_file and _may_name_a_column(edge_type, schema):
        return read_like(table, schema, sort=False, edge_type=edge_type)
    edge_type = _types_beside(table, edge_type, schema)
    return *read_like(table, replace(schema, types=EdgeTypes()), sort=False), edge_type


def pair_columns(schema: Schema, src: Any, dst: Any, t: Any, edge_type: Any) -> tuple[Any, ...]:
    """Sources, destinations, times and types, given as such or as one table, in its order."""
    if dst is not None:
        return src, dst, t, edge_type
    if (table := _as_table(src)) is None:
        return [], [], t, edge_type
    if isinstance(table, torch_geometric.data.TemporalData):
        src, dst, own_t = table.src, table.dst, table.t
        own_type = getattr(table, "edge_type", None) if schema.types else None
    else:
        src, dst, own_t, own_type = (*read_pairs(table, schema), None)[:4]
    edge_type = own_type if edge_type is None else _types_beside(table, edge_type, schema)
    return src, dst, own_t if t is None else t, edge_type


def own_ids(ids: Any) -> Any:
    """A read log's `src` and `dst` hold node indices, which stand for the user's ids."""
    if isinstance(ids, Set):  # A set's own order changes from run to run.
        return sorted(ids, key=str)
    log = schema_of(ids)
    return ids if log is None else log.nodes.decode(ids)


def listed_ids(ids: Any) -> np.ndarray:
    """One id or several, as an array."""
    return np.atleast_1d(as_array(own_ids(ids)))


def refuse_indices(given: Any, index: np.ndarray, nodes: NodeIndex, space: int) -> None:
    """Refuses what can only be a copy of a read log's column, which has lost all trace of its log.

    `index` is what `given` has been looked up as.
    """
    is_tensor = isinstance(given, torch.Tensor)
    if len(index) < _FEWEST_TO_JUDGE or not (is_tensor or nodes.text[space]):
        return
    values, unknown = pd.Series(as_array(given)).infer_objects(), np.unique(index) >= len(nodes)
    if (
        values.dtype.kind == "i"
        and unknown.mean() > 0.5
        and 0 <= values.min() <= values.max() < 2 * len(nodes)
    ):
        raise ValueError(
            "these ids are mostly unknown, and look like the node indices of a read log. Select "
            "from the log and not from its columns, as in events[mask], or turn indices into ids "
            "with events.schema.nodes.decode. If they are ids, give them as a list of strings"
        )


def own_times(t: Any) -> Any:
    """A read log's `t` holds datetimes as microseconds."""
    log = schema_of(t)
    return t if log is None else log.decode_times(np.atleast_1d(as_array(t)))


def same_length(**arrays: np.ndarray) -> list[np.ndarray]:
    """An array of one entry goes with each entry of the others."""
    lengths = {len(array) for array in arrays.values()} - {1}
    if len(lengths) > 1:
        found = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"the arguments differ in length: {found}")
    length = lengths.pop() if lengths else 1
    return [array if len(array) == length else array.repeat(length) for array in arrays.values()]


def _types_beside(table: Any, edge_type: Any, schema: Schema) -> Any:
    """As for `read_events`, the name of a DataFrame's column stands for that column."""
    is_name = _may_name_a_column(edge_type, schema)
    is_column = is_name and isinstance(table, pd.DataFrame) and edge_type in table
    return table[edge_type] if is_column else edge_type


def _may_name_a_column(edge_type: Any, schema: Schema) -> bool:
    return isinstance(edge_type, str) and bool(schema.types.lookup(edge_type)[1])


def _own_features(msg: Any) -> Any:
    # By name, since a log that was read apart may number its categories differently.
    log = schema_of(msg)
    if log is None or not log.features.names:
        return msg
    rows = as_array(msg)
    if rows.shape[-1:] != (log.features.width,) or rows.dtype != np.float32:
        return msg
    return FeatureMatrix.of_edited(
        log.features, checked_matrix(np.atleast_2d(rows), "msg"), exact_of(rows)
    )


def _as_table(events: Any) -> Any:
    """What the readers take, or None if there are no events."""
    if isinstance(events, pd.Series):  # a row
        events = events.to_dict()
    if isinstance(events, Mapping):
        events = pd.DataFrame(
            [events] if all(map(pd.api.types.is_scalar, events.values())) else events
        )
    elif isinstance(events, list) and all(isinstance(row, Mapping) for row in events):
        events = pd.DataFrame(events)
    if isinstance(events, pd.DataFrame | torch_geometric.data.TemporalData):
        return events if len(events) else None
    paths = events if isinstance(events, list | tuple) else [events]
    if all(map(_is_path, paths)):
        return events
    raise ValueError(
        f"dst is missing, and {reprlib.repr(events)} is neither a table nor a file that exists"
    )


def _is_path(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    return os.path.exists(path := os.path.expanduser(value)) or bool(glob.glob(path))

"""The one form of a log: sorted by time, with nodes numbered as they appear."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from pyg_tnsf.data.cells import as_array, as_column, refuse
from pyg_tnsf.data.clock import Clock
from pyg_tnsf.data.edge_types import EdgeTypes, distinct_names
from pyg_tnsf.data.feature_matrix import EXACT_KEYS, FeatureMatrix
from pyg_tnsf.data.features import Features, checked_matrix
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.data.schema import NodeColumns, Schema
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.utils.limits import check_node_count


def time_order(t: np.ndarray) -> np.ndarray | slice:
    """An index that sorts stably by time, and copies nothing if `t` is sorted."""
    return slice(None) if (t[1:] >= t[:-1]).all() else np.argsort(t, kind="stable")


def assemble(
    schema: Schema,
    src: np.ndarray,
    dst: np.ndarray,
    t: np.ndarray,
    *,
    msg: FeatureMatrix | None = None,
    y: np.ndarray | None = None,
    x: FeatureMatrix | None = None,
    edge_type: np.ndarray | None = None,
) -> TemporalData:
    """A log with a schema of its own, from events in any order that are in `schema`'s terms."""
    order = time_order(t)
    ends = 2 * len(t)
    stream = np.empty(ends + len(schema.listed_nodes), np.int64)
    stream[0:ends:2], stream[1:ends:2], stream[ends:] = src[order], dst[order], schema.listed_nodes
    index, kept = pd.factorize(stream)
    check_node_count(len(kept))
    arrays = {"src": index[0:ends:2], "dst": index[1:ends:2], "t": t[order]}
    types = EdgeTypes()
    if edge_type is not None:
        names, text = schema.types.names, schema.types.text
        types, arrays["edge_type"] = EdgeTypes.of(names, edge_type[order], text)
    if msg is not None:
        arrays |= msg[order].arrays("msg")
    if y is not None:
        arrays["y"] = y[order].copy()
    if x is not None:
        arrays |= x[kept].arrays("x")
    edge_features, node_features = (m.features if m else Features.numbered(0) for m in (msg, x))
    tables, num_columns = list(schema.node_tables), len(node_features.columns)
    if sum(table.num_columns for table in tables) != num_columns:
        tables = [NodeColumns(None, num_columns)] if num_columns else []
    own = Schema(
        schema.nodes.select(kept),
        schema.clock,
        edge_features,
        deepcopy(schema.origin),
        index[ends:].tolist(),
        node_features,
        tables,
        types,
    )
    tensors = {key: torch.from_numpy(np.ascontiguousarray(a)) for key, a in arrays.items()}
    return TemporalData(**tensors, schema=own)


def from_tensors(data: Any, bipartite: bool | None = None) -> TemporalData:
    """A log from any PyG `TemporalData`, which is left as it was."""
    given = data.to_dict()
    for key in ("src", "dst", "t"):
        if given.get(key) is None:
            raise ValueError(f"the TemporalData has no {key}")
    src, dst = _indices(given["src"], "src"), _indices(given["dst"], "dst")
    if not len(src):
        raise ValueError("the TemporalData has no events")
    t = Clock().encode(as_column(given["t"], "t"))
    schema = given.get("schema")
    known = schema if isinstance(schema, Schema) else Schema(NodeIndex())
    msg, x = _matrix(given, "msg", known.features), _matrix(given, "x", known.node_features)
    y = None if given.get("y") is None else np.atleast_1d(as_array(given["y"]))
    types, edge_type = _types(given.get("edge_type"), known.types)
    for key, values in {"dst": dst, "t": t, "msg": msg, "y": y, "edge_type": edge_type}.items():
        if values is not None and len(values) != len(src):
            raise ValueError(f"{key} has {len(values):,} rows, but src has {len(src):,}")
    highest = max(src.max(), dst.max())
    if x is not None and highest >= len(x):
        raise ValueError(f"x has {len(x):,} rows, so it has none for node {highest:,}")

    if isinstance(schema, Schema):
        _check_against(schema.nodes, src, dst, bipartite)
        if x is None or len(x) <= max(schema.listed_nodes, default=0):
            schema = replace(schema, listed_nodes=[])
        if as_array(given["t"]).dtype.kind == "f":
            # Datetimes are read as integers, so the user has put these on a clock of their own.
            schema = replace(schema, clock=Clock())
    else:
        schema, src, dst, x = _index_integers(src, dst, x, bool(bipartite))
    if (msg.features.names if msg else []) != schema.features.names:
        schema = replace(schema, origin=replace(schema.origin, features_beside=False))
    column = schema.origin.edge_type if types is known.types else None
    schema = replace(schema, types=types, origin=replace(schema.origin, edge_type=column))
    return assemble(schema, src, dst, t, msg=msg, y=y, x=x, edge_type=edge_type)


def _types(given: Any, known: EdgeTypes) -> tuple[EdgeTypes, np.ndarray | None]:
    """Integers are indices into the types that a log was read with, and otherwise names."""
    if given is None:
        return EdgeTypes(), None
    try:
        codes, names = distinct_names(given)
    except ValueError as error:
        raise ValueError(f"{error}; read_events(..., edge_type=False) leaves types out") from None
    text = any(isinstance(name, str) for name in names)
    if text or not known:
        return EdgeTypes.of(names, codes, text)
    index = np.array(names, np.int64)
    if len(strays := index[(index < 0) | (index >= len(known))]):
        raise ValueError(
            f"edge_type {strays[0]:,} is not among the events' {len(known):,} types; delete their "
            "schema attribute to use the integers as types"
        )
    return known, index[codes]


def _indices(values: Any, name: str) -> np.ndarray:
    column = as_column(values, name)
    if len(column) and column.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {column.dtype}")
    indices = column.to_numpy(np.int64)
    refuse(column, indices < 0, "is a negative node id")
    return indices


def _matrix(given: dict[str, Any], key: str, features: Features) -> FeatureMatrix | None:
    if given.get(key) is None:
        return None
    array, exact = as_array(given[key]), given.get(EXACT_KEYS[key])
    array = checked_matrix(array[:, None] if array.ndim == 1 else array, key)
    return FeatureMatrix.of_edited(features, array, None if exact is None else as_array(exact))


def _check_against(
    nodes: NodeIndex, src: np.ndarray, dst: np.ndarray, bipartite: bool | None
) -> None:
    if bipartite not in (None, nodes.bipartite):
        raise ValueError(f"these events were read with bipartite={nodes.bipartite}")
    remedy = "delete their schema attribute to use the integers as ids"
    if (highest := max(src.max(), dst.max())) >= len(nodes):
        raise ValueError(
            f"node {highest:,} is not among the events' {len(nodes):,} nodes; {remedy}"
        )
    if nodes.bipartite and (nodes.spaces[src].any() or not nodes.spaces[dst].all()):
        raise ValueError(f"the events are bipartite, but a node is on the wrong side; {remedy}")


def _index_integers(
    src: np.ndarray, dst: np.ndarray, x: FeatureMatrix | None, bipartite: bool
) -> tuple[Schema, np.ndarray, np.ndarray, FeatureMatrix | None]:
    # Rows of x that no event uses are nodes too, unless their side would be a guess.
    listed = np.arange(0 if x is None or bipartite else len(x))
    # The lowest bit holds the space; unsigned, so that the largest ids have room for it.
    tagged = np.concatenate([src, dst, listed]).astype(np.uint64) << 1
    tagged[len(src) : 2 * len(src)] |= int(bipartite)
    index, distinct = pd.factorize(tagged)
    src, dst, listed = np.split(index, [len(src), 2 * len(src)])
    ids = distinct >> 1
    nodes = NodeIndex(ids.tolist(), (distinct & 1).tolist(), bipartite=bipartite)
    return Schema(nodes, listed_nodes=listed.tolist()), src, dst, None if x is None else x[ids]

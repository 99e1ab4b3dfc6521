"""Reading a user's events: a whole log, later events of the same log, or pairs to score."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch_geometric.data

from pyg_tnsf.data.assemble import assemble, from_tensors
from pyg_tnsf.data.clock import YEAR, Clock, refuse_far_future, unix_unit
from pyg_tnsf.data.edge_types import EdgeTypes
from pyg_tnsf.data.features import fits_float32
from pyg_tnsf.data.origin import Origin
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.io.arrays import edge_features
from pyg_tnsf.io.edge_features import read_edge_features
from pyg_tnsf.io.id_columns import IdColumn, index_nodes
from pyg_tnsf.io.labels import encode_labels
from pyg_tnsf.io.layout import Columns, Layout, as_list, choose_extras, find_layout
from pyg_tnsf.io.node_features import read_node_features
from pyg_tnsf.io.roles import check_time_is_last, names_columns
from pyg_tnsf.io.sources import locate, open_table, reject_options
from pyg_tnsf.io.table import TEXT_OPTIONS, Column, Options, Table
from pyg_tnsf.io.type_column import read_types, type_position


def read_events(
    source: Any,
    *,
    src: Column | None = None,
    dst: Column | None = None,
    time: Column | None = None,
    edge_type: Column | Literal[False] | None = None,
    bipartite: bool | None = None,
    undirected: bool | None = None,
    features: Columns | None = None,
    categorical: Columns | None = None,
    label: Column | Literal[False] | None = None,
    node_features: Any = None,
    node_columns: Columns | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    drop_incomplete: bool | None = None,
    far_future: bool = False,
) -> TemporalData:
    """Read a log of events, sorted by time and with nodes numbered as they first appear.

    The result has `src`, `dst` and `t`; `edge_type`, `msg`, `y` and `x` where there are types,
    edge features, labels and node features; and a `schema` that maps to and from the user's own
    ids, times and types.

    Args:
        source: A file of delimited text, Parquet or JSON lines; a folder, pattern or list of
            such files; a DataFrame; a PyG `TemporalData`; or one of the names "demo",
            "wikipedia", "reddit", "mooc" and "lastfm".
        src, dst, time: Columns, by name or by position from 0. Usual names need not be given.
        edge_type: The column that gives each event's type, such as "view" or "buy". A
            `TemporalData` keeps its own `edge_type`, unless this is False.
        bipartite: Whether source 1 and destination 1 are different nodes.
        undirected: Whether an event links its two nodes both ways.
        features: Edge-feature columns, "*" for all that have no other part, or [] for none.
        categorical: Feature columns whose numbers are codes, to be encoded one-hot as text is.
        label: The column of labels, or False for none.
        node_features: A table with a row for each id, a list of such tables, or a .npy file.
        node_columns: The columns of the node tables to use. By default all but the ids.
        time_format: The strftime format of datetimes that are not ISO 8601, or "number".
        timezone: The zone of datetimes that name none. UTC by default.
        header, delimiter, decimal, encoding, quotes: How a text file is written.
        drop_incomplete: Leave out rows that lack an id or a time, instead of refusing them.
        far_future: Keep an event that is absurdly much later than the others.
    """
    options = {name: value for name, value in locals().items() if value is not None}
    if isinstance(located := locate(options.pop("source")), torch_geometric.data.TemporalData):
        return _read_tensors(located, options, "demo" if isinstance(source, str) else None)

    asked = (src, dst, time)
    with open_table(located, options, lambda row: names_columns(row, *asked, edge_type)) as table:
        if table.delimiter is None:
            reject_options(options.keys() & {"header", "delimiter", "quotes"}, "typed columns")
        layout = find_layout(table, asked)
        required = list(layout.ends)
        if edge_type is not None and edge_type is not False:
            layout.edge_type = type_position(table, edge_type, layout.ends)
            required.append(layout.edge_type)
        choose_extras(table, layout, features, label)
        coded = {str(name): table.find(name) for name in as_list(categorical)}
        extras = [i for i in (layout.label, layout.idx, *layout.features) if i is not None]
        columns = table.load(required, extras, set(layout.features) - set(coded.values()))
        if (times := columns[layout.ends[2]]).empty:
            raise ValueError("there are no events")

        clock = Clock.of(times, time_format, timezone)
        t = clock.encode(times, table.decimal)
        ends = [IdColumn.of(columns[i], table) for i in layout.ends[:2]]
        if layout.name == "SNAP" and time is None and not clock.datetimes:
            check_time_is_last(table, ends, t)
        _check_times(t, times.index, clock, far_future, table)
        if undirected is None:
            undirected = layout.undirected and not bipartite
        if bipartite is None:
            bipartite = bool(layout.bipartite) if undirected else _two_spaces(table, layout, ends)
        _check_direction(undirected, bipartite)
        nodes, src_index, dst_index = index_nodes(ends[0], ends[1], bool(bipartite))

        cells = _feature_cells(columns, layout, len(t), bool(coded))
        origin = _origin(table, layout, source, bool(undirected))
        codes = [table.key(i) for i in layout.features if i in coded.values()]
        encoder, msg = read_edge_features(cells, t, codes, table.decimal, origin.notes)
        types, type_index = EdgeTypes(), None
        if layout.edge_type is not None:
            types, type_index = read_types(columns[layout.edge_type], table)
        y = None
        if layout.label is not None:
            y, classes = encode_labels(columns[layout.label], table.decimal)
            origin = replace(origin, classes=classes)
    del columns, times, cells, ends

    schema = Schema(nodes, clock, encoder, origin, types=types)
    node_features = layout.node_array if node_features is None else node_features
    chosen = None if node_columns is None else as_list(node_columns)
    x, used = read_node_features(node_features, schema, coded, chosen)
    for name, position in coded.items():
        if position not in layout.features and name not in used:
            raise ValueError(f"categorical names {name!r}, which is not among the features")
    return assemble(schema, src_index, dst_index, t, msg=msg, y=y, x=x, edge_type=type_index)


def _read_tensors(data: Any, options: Options, name: str | None) -> TemporalData:
    if "features" in options and not as_list(options["features"]):
        data = copy.copy(data)
        del data["msg"], options["features"]
    if options.get("edge_type") is False:
        data = copy.copy(data)
        del data["edge_type"], options["edge_type"]
    allowed = {"bipartite", "undirected", "far_future"}
    reject_options(options.keys() - allowed, "a TemporalData or the demo log")
    events = from_tensors(data, options.get("bipartite"))
    schema, t = events.schema, events.t.numpy()
    # A log that has a schema was checked, or kept as it is, when it was read.
    if "schema" not in data and not options["far_future"]:
        _refuse_late_strays(t, t, schema.clock)
    undirected = bool(options.get("undirected", schema.origin.undirected))
    _check_direction(undirected, schema.nodes.bipartite)
    schema.origin = replace(schema.origin, undirected=undirected, name=name or schema.origin.name)
    return events


def _feature_cells(
    columns: dict[int, pd.Series], layout: Layout, count: int, coded: bool
) -> pd.DataFrame | np.ndarray:
    """A matrix where the features are plain float32 numbers without names, and else their cells."""
    if layout.edge_array is not None:
        idx = None if layout.idx is None else columns[layout.idx]
        return edge_features(layout.edge_array, count, idx)
    cells = {columns[i].name: columns[i] for i in layout.features}
    arrays = [c.to_numpy() for i, c in enumerate(cells.values()) if c.name == f"feature_{i}"]
    if coded or len(cells) > sum(a.dtype == np.float32 and fits_float32(a) for a in arrays):
        return pd.DataFrame(cells, copy=False)
    rows = np.empty((count, len(cells)), np.float32)
    # In runs of rows that fit the cache, since strided writes are several times slower.
    for start in range(0, count if cells else 0, 2048):
        rows[start : start + 2048] = np.array([a[start : start + 2048] for a in arrays]).T
    return rows


def _origin(table: Table, layout: Layout, source: Any, undirected: bool) -> Origin:
    used = {*layout.ends, *layout.features, layout.label, layout.idx, layout.edge_type}
    if unused := [table.key(i) for i, name in enumerate(table.names) if name and i not in used]:
        table.notes.append(f"columns not used: {', '.join(unused[:20])}")
    first = source[0] if isinstance(source, list | tuple) else source
    src, dst, time = map(table.key, layout.ends)
    return Origin(
        layout.name, src, dst, time,
        label=None if layout.label is None else table.key(layout.label),
        edge_type=None if layout.edge_type is None else table.key(layout.edge_type),
        features_beside=layout.edge_array is not None,
        undirected=undirected,
        name=None if table.path is None else Path(first).absolute().name,
        header=table.header,
        delimiter=table.delimiter,
        text_options={k: v for k, v in table.options.items() if k in TEXT_OPTIONS},
        notes=table.notes,
    )  # fmt: skip


def _check_direction(undirected: bool, bipartite: bool) -> None:
    if undirected and bipartite:
        raise ValueError(
            "undirected needs one id space, and this log is bipartite; if sources and "
            "destinations are the same nodes, set bipartite=False (--no-bipartite)"
        )


def _two_spaces(table: Table, layout: Layout, ends: list[IdColumn]) -> bool:
    if layout.bipartite:
        return True
    sides = [set(end.distinct) for end in ends]
    # Sides that are numbered apart each count up from 0 or 1, and have no gaps.
    counted = len(sides[0]) != len(sides[1]) and all(
        any(side == set(range(start, start + len(side))) for start in (0, 1)) for side in sides
    )
    doubted = layout.bipartite is None or (layout.name in ("SNAP", "DGB") and counted)
    if doubted and (shared := sides[0] & sides[1]):
        src, dst, _ = map(table.key, layout.ends)
        table.warn(
            f"{len(shared):,} ids occur in both column {src!r} and column {dst!r}, which are read "
            "as one id space. Set bipartite=True (--bipartite) if they are different nodes, or "
            "bipartite=False (--no-bipartite) if this is right"
        )
    return False


def _refuse_late_strays(ticks: np.ndarray, t: np.ndarray, clock: Clock, rows: Any = None) -> None:
    """`t` is `ticks` in order. Ties count once, since many logs begin with a snapshot at 0."""
    earlier = t[:-1][t[:-1] < t[1:]]
    middle = earlier[len(earlier) // 2] if len(earlier) else t[0]
    # A few plain numbers give no scale by which to call one absurd.
    if len(earlier) > 8 or clock.datetimes or unix_unit(middle):
        refuse_far_future(ticks, t[0], middle, clock, rows)


def _check_times(t: np.ndarray, rows: Any, clock: Clock, far_future: bool, table: Table) -> None:
    ticks = t
    if (t[1:] < t[:-1]).any():
        t = np.sort(t)
        table.notes.append("rows were not in time order, and were sorted")
    if not far_future:
        _refuse_late_strays(ticks, t, clock, rows)
    if second := 10**6 if clock.datetimes else unix_unit(t[len(t) // 2]):
        early = t[: 2 + len(t) // 100].astype(np.float64)
        strays = np.flatnonzero(np.diff(early) > np.maximum(t[-1] - early[1:], 5 * YEAR * second))
        if len(strays) and len(t) > 3:
            first, rest = clock.describe(t[0]), clock.describe(t[strays[-1] + 1])
            table.warn(
                f"{strays[-1] + 1:,} event(s), from {first}, are kept though far earlier than "
                f"the rest, which start at {rest}"
            )

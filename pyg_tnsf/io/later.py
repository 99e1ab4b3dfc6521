"""Files that follow a log, read as it was: newer events, and pairs to score."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch_geometric.data

from pyg_tnsf.data.assemble import from_tensors, time_order
from pyg_tnsf.data.clock import Clock
from pyg_tnsf.data.feature_matrix import FeatureMatrix
from pyg_tnsf.data.origin import Origin
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.io.arrays import beside, edge_features
from pyg_tnsf.io.id_columns import IdColumn
from pyg_tnsf.io.layout import find_layout
from pyg_tnsf.io.roles import ROLES, TIMES, candidates, names_columns
from pyg_tnsf.io.sources import locate, open_table, reject_options
from pyg_tnsf.io.table import TEXT_OPTIONS, Table, plain_name
from pyg_tnsf.io.type_column import read_types, type_position

# Numbers, or datetimes in UTC.
Times: TypeAlias = np.ndarray | pd.DatetimeIndex
# Sources, destinations, times and features, and then types if the log has them.
Events: TypeAlias = tuple[Any, ...]
_ANSWERS = ("rank", "score", "probability")  # the other columns of a predictor's own lists
_NO_TYPES = "the log has types of event, and these events have none"


def read_like(
    source: Any, schema: Schema, *, need_features: bool = True, sort: bool = True, **options: Any
) -> Events:
    """Later events of the log that `schema` describes, sorted by time and ready to be observed.

    Returns the sources, destinations, times and edge features in the user's own terms, and for a
    log with types the events' types too. `options` are those of `read_events` that name the columns
    of ids, times and types, or say how a file and its times are written. Where they are not given,
    they are the first file's. Without `sort`, a table's rows keep their order.
    """
    known = {*ROLES, "edge_type", "time_format", "timezone", *TEXT_OPTIONS}
    reject_options(options.keys() - known, "later events")
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(source := locate(source), torch_geometric.data.TemporalData):
        reject_options(options, "a TemporalData or the demo log")
        return _from_log(from_tensors(source), schema, need_features)

    if not schema.types:
        reject_options(options.keys() & {"edge_type"}, "a log without types")
    origin = schema.origin
    clock = schema.clock.updated(options.get("time_format"), options.get("timezone"))
    asked = [options.get(role) for role in ROLES]
    names = (*asked, origin.src, origin.dst, origin.time, options.get("edge_type"))
    options = origin.options() | options | {"time_format": clock.format}
    with open_table(source, options, lambda row: names_columns(row, *names)) as table:
        keys = [
            _remembered(table, origin, r) if c is None else c
            for r, c in zip(ROLES, asked, strict=True)
        ]
        ends = find_layout(table, keys).ends
        typed = []
        if schema.types:
            if (key := options.get("edge_type", _type_key(table, origin))) is None:
                raise ValueError(f"{_NO_TYPES}: set edge_type (--edge-type); {table.describe()}")
            typed = [type_position(table, key, ends)]
        beside_it = need_features and origin.features_beside
        array = beside(table.path, ".npy") if beside_it else None
        if beside_it and not array and table.find("feature_0") is None:
            raise ValueError("the log's features came from a .npy file, and none is beside this")
        idx = table.called(["idx"])[:1] if array else []
        wanted = schema.features.names if need_features and not array else []
        places = {name: table.position(name) for name in wanted}
        numbers = {i for name, i in places.items() if name in schema.features.numeric}
        columns = table.load(ends + typed, [*idx, *places.values()], numbers)

        src, dst, ticks = _ends(table, [columns[i] for i in ends], schema, clock)
        order, msg = time_order(ticks) if sort else slice(None), None
        if array:
            msg = edge_features(array, len(src), columns[idx[0]] if idx else None)[order]
            schema.encode_features(msg, len(src))  # A wrong width is an error of this file.
        elif wanted:
            cells = pd.DataFrame({name: columns[i] for name, i in places.items()}, copy=False)
            msg = schema.features.parsed(cells, table.decimal).iloc[order].reset_index(drop=True)
        types = [_type_names(columns[i], table)[order] for i in typed]
    return src[order], dst[order], schema.decode_times(ticks[order]), msg, *types


def read_pairs(source: Any, schema: Schema, ends_only: bool = False) -> tuple[Any, ...]:
    """Sources, destinations and times, in the file's order, and for a log with types the types.

    Times and types are None if there is no column of them, and with `ends_only`.
    """
    origin, clock = schema.origin, schema.clock

    def is_header(row: list[str]) -> bool | None:
        cells = [cell for cell in row if cell]
        known = np.concatenate(schema.nodes.lookup(cells[:1], cells[1:2])[:2]) < len(schema.nodes)
        unsure = None if origin.header else False
        return not known.any() and (names_columns(row, origin.src, origin.dst, usual=2) or unsure)

    # Every pair gets its answer, so none is dropped.
    options = origin.options("header", "drop_incomplete") | {"time_format": clock.format}
    with open_table(source, options, is_header, min_width=2) as table:
        key = _type_key(table, origin) if schema.types and not ends_only else None
        ends = _pair_columns(table, origin, key is not None, ends_only)
        typed = [] if key is None else [type_position(table, key, ends)]
        columns = table.load(ends + typed)
        src, dst, *ticks = _ends(table, [columns[i] for i in ends], schema, clock)
        types = _type_names(columns[typed[0]], table) if typed else None
    pairs = src, dst, schema.decode_times(ticks[0]) if ticks else None
    return (*pairs, types) if schema.types else pairs


def _type_key(table: Table, origin: Origin) -> str | None:
    """The key of this table's column of types: the first file's, or one called "edge_type"."""
    own = [origin.edge_type] if origin.edge_type and origin.header == table.header else []
    return next((key for key in (*own, "edge_type") if table.find(key) is not None), None)


def _type_names(column: pd.Series, table: Table) -> np.ndarray:
    types, index = read_types(column, table)
    return types.decode(index)


def _remembered(table: Table, origin: Origin, role: str) -> str | None:
    """The key of the column that played `role` in the first file, if this table has it."""
    key = getattr(origin, role)
    if key is None or table.find(key) is None:
        return None
    # A name in this table says more than a position in that one.
    return None if table.header and not origin.header and len(candidates(table, role)) == 1 else key


def _pair_columns(table: Table, origin: Origin, typed: bool, ends_only: bool) -> list[int]:
    keys = [_remembered(table, origin, role) for role in ROLES]
    if not table.header and None in keys and len(table.names) in (2, 3):
        return list(range(2 if ends_only else len(table.names)))
    src, dst, time = (
        [table.position(key)] if key and origin.header == table.header else candidates(table, role)
        for role, key in zip(ROLES, keys, strict=True)
    )
    if len(src) != 1 or len(dst) != 1 or src == dst:
        raise ValueError(f"call the pairs' columns 'src' and 'dst'; {table.describe()}")
    if ends_only:
        return src + dst
    # Any other column of dates may be something else, such as when a customer signed up.
    named = [i for i in time if i in table.called({*TIMES, "at", plain_name(origin.time)})]
    if len(time := [i for i in named if i not in src + dst]) == 1:
        return src + dst + time
    if len(table.names) > 2 + typed + len(table.called(_ANSWERS)):
        table.warn(f"no column of the pairs is read as a time; {table.describe()}")
    return src + dst


def _ends(table: Table, columns: list[pd.Series], schema: Schema, clock: Clock) -> list[np.ndarray]:
    """The ids in two columns, and the ticks in any third."""
    ids = [IdColumn.of(column, table, schema.nodes).values() for column in columns[:2]]
    return ids + [clock.settled(times).encode(times, table.decimal) for times in columns[2:]]


def _from_log(log: Any, schema: Schema, need_features: bool) -> Events:
    own = log.schema
    msg = None
    if need_features and schema.features.names:
        # By name, since this log may number its categories differently.
        given, wanted = FeatureMatrix.of_log(log, "msg"), schema.features
        msg = given.encoded(wanted)
        if given.exact is not None and set(own.features.names) == set(wanted.names):
            msg = own.features.frame(given.values())
        elif not (wanted.plain and (wanted.read_as or wanted).plain):
            msg = wanted.decode(msg)
    times = own.decode_times(log.t.numpy())
    events = own.nodes.decode(log.src), own.nodes.decode(log.dst), times, msg
    if schema.types and not own.types:
        raise ValueError(f"{_NO_TYPES}: give them an edge_type")
    if own.types and not schema.types:
        raise ValueError(
            "these events have types, and the log has none; leave them out with "
            "read_events(events, edge_type=False)"
        )
    return (*events, own.types.decode(log.edge_type)) if own.types else events

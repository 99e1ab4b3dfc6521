"""The column that says of which type each event is."""

import numpy as np
import pandas as pd

from pyg_tnsf.data.edge_types import EdgeTypes, distinct_names
from pyg_tnsf.io.id_columns import IdColumn
from pyg_tnsf.io.table import Column, Table


def type_position(table: Table, column: Column, ends: list[int]) -> int:
    if (position := table.position(column)) in ends:
        raise ValueError(
            f"column {table.key(position)!r} holds ids or times, so it cannot be edge_type too"
        )
    return position


def read_types(column: pd.Series, table: Table) -> tuple[EdgeTypes, np.ndarray]:
    """The types in a column, which are spelled as ids are, and each row's index among them."""
    if table.untyped and column.dtype.kind != "b" and table.find(column.name) in table.untyped:
        found = IdColumn.of(column, table, of_nodes=False)
        codes, names, text = found.codes, found.distinct, found.text
    else:
        codes, names = distinct_names(column, column.name)
        text = any(isinstance(name, str) for name in names)
    types, index = EdgeTypes.of(names, codes, text)
    if twins := types.twins():
        table.warn(
            f"column {column.name!r} has both {twins[0]!r} and {twins[1]!r}, which are kept as two "
            "types. If they are one, spell them alike"
        )
    return types, index

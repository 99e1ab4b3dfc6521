"""The column that says of which type each event is."""

import numpy as np
import pandas as pd

from pyg_tnsf.data.edge_types import EdgeTypes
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
    found = IdColumn.of(column.astype(str) if column.dtype.kind == "b" else column, table)
    return EdgeTypes.of(found.distinct, found.codes, found.text)

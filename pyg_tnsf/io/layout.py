"""The part that each column of a log's table plays, and the layouts of well-known collections."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pyg_tnsf.io import roles
from pyg_tnsf.io.arrays import beside, load_matrix
from pyg_tnsf.io.table import Column, Table, is_row_number

Columns = Column | Sequence[Column]


@dataclass
class Layout:
    """Columns by position. `bipartite` is None where the table does not say."""

    name: str
    # Sources, destinations and times.
    ends: list[int]
    bipartite: bool | None = None
    undirected: bool = False
    label: int | None = None
    edge_type: int | None = None
    features: list[int] = field(default_factory=list)
    # Features in .npy files beside the table, and the column that gives each event's row.
    edge_array: Path | None = None
    node_array: Path | None = None
    idx: int | None = None


def find_layout(table: Table, asked: Sequence[Column | None]) -> Layout:
    """The layout with the source, destination and time that are asked for, or else evident."""
    given = [None if column is None else table.position(column) for column in asked]
    layout, problems = _by_position(table), []
    if layout.name == "SNAP" and given[2] is not None:
        layout.ends.sort(key=lambda i: i == given[2])
    for number, (role, position) in enumerate(zip(roles.ROLES, given, strict=True)):
        found = [position] if position is not None else layout.ends[number : number + 1]
        if len(found := found or roles.candidates(table, role, given)) == 1:
            given[number] = found[0]
        else:
            rivals = " or ".join(repr(table.key(i)) for i in found)
            problems.append(f"{role} (--{role}){f' to {rivals}' * bool(found)}")
    if problems:
        raise ValueError(
            f"cannot tell which column is which: set {', '.join(problems)}; {table.describe()}"
        )
    layout.ends = ends = [i for i in given if i is not None]
    if len(set(ends)) < 3:
        shown = ", ".join(repr(table.key(i)) for i in ends)
        raise ValueError(f"src, dst and time must be three different columns, not {shown}")
    if layout.name == "SNAP" and ends != [0, 1, 2]:
        return Layout("table", ends)
    return _by_name(table, ends) if layout.name == "table" else layout


def choose_extras(
    table: Table, layout: Layout, features: Columns | None, label: Column | Literal[False] | None
) -> None:
    """Puts the features and the label that the user asks for in place of the layout's own."""
    if label is not None:
        layout.label = None if label is False else table.position(label)
    taken = [*layout.ends, layout.label, layout.edge_type]
    if features is None:
        layout.features = [i for i in layout.features if i not in taken]
        return
    layout.edge_array = layout.idx = None
    if as_list(features) == ["*"]:
        names = enumerate(table.names)
        layout.features = [i for i, name in names if i not in taken and not is_row_number(name)]
        return
    layout.features = list(dict.fromkeys(map(table.position, as_list(features))))
    if layout.label in layout.features:
        if label is not None:
            raise ValueError("the label cannot also be a feature: the model would see the answer")
        layout.label = None


def as_list(columns: Columns | None) -> list[Column]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]


def _by_position(table: Table) -> Layout:
    width, file = len(table.names), table.path.name if table.path else ""
    if table.header:
        tgb = re.match(r"(tgb[ln]|t[kh]gl)-.*edgelist", file) and width > 2
        if tgb and roles.TIMELY.search(table.plain_names[0]):
            return Layout("TGB", [1, 2, 0], False)
    elif konect := re.match(r"% ?(bip|a?sym)\b", table.comment):
        # The third column is a weight, and many of these networks have no fourth.
        ends = [0, 1, 3] if width > 3 else [0, 1]
        return Layout("KONECT", ends, konect[1] == "bip", konect[1] == "sym")
    elif width == 4 and (table.delimiter == "::" or re.fullmatch(r"u\w?\.(data|base|test)", file)):
        return Layout("MovieLens", [0, 1, 3], True)
    elif width == 4:
        rated = all(map(roles.RATING.fullmatch, table.sample(2)))
        if rated + roles.holds_dates(table, 3, numbers=True) + (".edges" in file) > 1:
            return Layout("rated edges", [0, 1, 3])
    elif width == 3:
        return Layout("SNAP", [0, 1, 2], False)
    return Layout("table", [])


def _by_name(table: Table, ends: list[int]) -> Layout:
    names = src, dst, _ = [table.plain_names[i] for i in ends]
    if names == ["userid", "itemid", "timestamp"] and (label := table.called(["statelabel"])):
        features = [i for i, name in enumerate(table.names) if re.fullmatch(r"feature_\d+", name)]
        return Layout("JODIE", ends, True, label=label[0], features=features)
    if names == ["u", "i", "ts"]:
        layout = Layout("DGB", ends, False, label=table.find("label"))
        if edges := beside(table.path, ".npy"):
            layout.edge_array, layout.idx = edges, table.find("idx")
        # DGB ships a matrix of zeros for a log that has no node features.
        if (nodes := beside(table.path, "_node.npy")) and load_matrix(nodes).any():
            layout.node_array = nodes
        return layout
    name = "RecBole" if table.names[ends[0]].endswith(":token") else "table"
    if src in roles.USERS and dst in roles.ITEMS:
        return Layout(name, ends, True)
    return Layout(name, ends, False if src in roles.SOURCES and dst in roles.DESTINATIONS else None)

"""Columns of ids as node indices."""

import re
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from pyg_tnsf.data.cells import factorize, refuse
from pyg_tnsf.data.nodes import Id, NodeIndex, canonical_id, id_array
from pyg_tnsf.io.table import Table

# 1.000 may be a thousand. The second form is that of `numpy.savetxt`.
_WHOLE = re.compile(r"-?[0-9]+(\.(?!000$)0+)?|-?[0-9]\.[0-9]{18}e\+[0-9]{2}")
_TOTALS = re.compile(r"(?i)(grand )?totals?:?|(?-i:Sum|SUM)")


@dataclass
class IdColumn:
    """Checked ids: row r holds `distinct[codes[r]]`."""

    codes: np.ndarray
    distinct: list[Id]
    # Whether the user thinks of these ids as strings.
    text: bool

    @classmethod
    def of(
        cls, column: pd.Series, table: Table, known: NodeIndex | None = None, of_nodes: bool = True
    ) -> Self:
        """`known` has the nodes of an earlier file, whose spelling this one must keep to."""
        codes, values = factorize(column)
        cells = list(np.asarray(values)) if values.dtype.kind == "f" else values.tolist()
        untyped = (
            values.dtype.kind == "O"
            and bool(table.untyped)
            and table.find(column.name) in table.untyped
        )
        if untyped:
            cells = [cell.strip() for cell in cells]
            if "\n" in "".join(cells):
                broken = np.array(["\n" in cell for cell in cells])[codes]
                refuse(column, broken, "runs over several lines; a quote may be left open")
            # One blank makes pandas write a column of integers as floats.
            if all(map(_WHOLE.fullmatch, cells)):
                cells = [
                    c if known and known.knows(c) else float(c) if "e" in c else c.partition(".")[0]
                    for c in cells
                ]
            elif doubt := _doubt(cells):
                table.warn(f"column {column.name!r} {doubt}. Ids are kept as typed")
        totals = of_nodes and len(codes) > 1 and _TOTALS.fullmatch(last := str(cells[codes[-1]]))
        if totals and codes[-1] not in codes[:-1] and not (known and known.knows(last)):
            refuse(column.iloc[-1:], [True], "is no node; remove the row of totals")
        if known and values.dtype.kind == "O":
            cells = [known.spelling(cell) if isinstance(cell, str) else cell for cell in cells]
        distinct = []
        for code, cell in enumerate(cells):
            try:
                distinct.append(canonical_id(cell))
            except ValueError:
                refuse(column, codes == code, "is not an id: ids are exact integers or strings")
        return cls(codes, distinct, str in set(map(type, distinct if untyped else cells)))

    def values(self) -> np.ndarray:
        return id_array([canonical_id(name, self.text) for name in self.distinct])[self.codes]


def index_nodes(
    src: IdColumn, dst: IdColumn, bipartite: bool
) -> tuple[NodeIndex, np.ndarray, np.ndarray]:
    text = (src.text, dst.text) if bipartite else (src.text or dst.text,) * 2
    first: dict[Id, int] = {}
    second: dict[Id, int] = {} if bipartite else first
    indices = []
    for end, known, as_text in zip((src, dst), (first, second), text, strict=True):
        start = 0 if known is first else len(first)
        names = map(str, end.distinct) if as_text else end.distinct
        indices.append(start + np.array([known.setdefault(name, len(known)) for name in names]))
    ids = [*first, *(second if bipartite else ())]
    spaces = [0] * len(first) + [1] * (len(ids) - len(first))
    nodes = NodeIndex(ids, spaces, bipartite=bipartite, text=text)
    return nodes, indices[0][src.codes], indices[1][dst.codes]


def _doubt(ids: list[str]) -> str | None:
    """A sign that distinct ids are not the distinct nodes that the user has in mind."""
    lines = "\n".join(ids)
    if floats := re.search(r"(?m)^-?([0-9]+[.,][0-9]+|[0-9]([.,][0-9]+)?[eE]\+[0-9]+)$", lines):
        return f"has ids such as {floats[0]!r}, which look like amounts or ids saved as floats"
    words = [name for name in ids if not (name.isascii() and name.lstrip("-").isdigit())]
    if 0 < len(words) < 0.3 * len(ids):
        return f"holds integers, but also ids such as {words[0]!r}"
    accented = {name for name in words if not name.isascii()}
    if twins := accented & {normalize("NFC", n) for n in accented if normalize("NFC", n) != n}:
        return f"spells {min(twins)!r} with two different sequences of Unicode characters"
    return None

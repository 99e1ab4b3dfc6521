"""The map between a user's names for the types of event and small integers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pyg_tnsf.data.cells import as_array, as_column, factorize, refuse
from pyg_tnsf.data.nodes import Id, canonical_id, id_array
from pyg_tnsf.utils.limits import check_type_count

_LISTED = 20


@dataclass
class EdgeTypes:
    """Numbers the types from 0. It is empty, and so false, for a log without types.

    Attributes:
        names: Each type's name or number, as the user gave it.
        text: Whether the names are given back as strings.
    """

    names: list[Id] = field(default_factory=list)
    text: bool = False

    @classmethod
    def of(cls, names: Sequence[Id], codes: np.ndarray, text: bool) -> tuple[Self, np.ndarray]:
        """The types among `names[codes]`, in sorted order, and the codes in their terms."""
        used = np.flatnonzero(np.bincount(codes))
        spelled = [canonical_id(names[code], text) for code in used.tolist()]
        check_type_count(len(spelled))
        types, index = cls(sorted(set(spelled)), text), np.zeros(len(names), np.int64)
        index[used] = types.lookup(spelled)[0]
        return types, index[codes]

    def __len__(self) -> int:
        return len(self.names)

    def lookup(self, values: Any) -> tuple[np.ndarray, list[Id]]:
        """The index of each value, or of one, and the names among them that are new.

        Nothing changes. New names get the indices that `add(fresh)` would give them.
        """
        codes, distinct = distinct_names(values)
        index = {name: i for i, name in enumerate(self.names)}
        found = [index.setdefault(canonical_id(name, self.text), len(index)) for name in distinct]
        check_type_count(len(index))
        return np.array(found, np.int64)[codes], list(index)[len(self) :]

    def encode(self, values: Any, option: str = "edge_type") -> np.ndarray:
        """The index of each value, or of one. A name that is not known is refused."""
        if not self:
            raise ValueError(
                f"{option} needs a log with types, and this one has none. Name their column when "
                "you read it: read_events(..., edge_type=...) or --edge-type"
            )
        codes, fresh = self.lookup(values)
        if fresh:
            raise ValueError(f"{option} names {fresh[0]!r}, but the types are {self.listing()}")
        return codes

    def decode(self, index: Any, fresh: Sequence[Id] = ()) -> np.ndarray:
        """The names of these types, which may be among `fresh`, in the shape of `index`."""
        index, names = as_array(index).astype(np.int64, copy=False), [*self.names, *fresh]
        if index.size and not 0 <= index.min() <= index.max() < len(names):
            raise ValueError(f"type indices must be from 0 to {len(names) - 1}")
        return id_array(names)[index]

    def add(self, fresh: Iterable[Id]) -> None:
        """Makes the new names of the latest `lookup` permanent."""
        self.names += fresh

    def truncate(self, count: int) -> None:
        del self.names[count:]

    def select(self, index: np.ndarray) -> Self:
        """An independent map of just these types, numbered in this order."""
        return type(self)([self.names[i] for i in index], self.text)

    def listing(self) -> str:
        """The names, for a message."""
        more = f" and {len(self) - _LISTED:,} more" * (len(self) > _LISTED)
        return ", ".join(map(repr, self.names[:_LISTED])) + more


def distinct_names(values: Any) -> tuple[np.ndarray, list[Id]]:
    """A code for each of some types' names, and the distinct ones. A flag is named as text."""
    column = as_column(values, "edge_type")
    codes, distinct = factorize(column)
    refuse(column, codes < 0, "")
    names: list[Id] = []
    for code, value in enumerate(distinct.tolist()):
        try:
            is_flag = isinstance(value, bool | np.bool_)
            names.append(str(value) if is_flag else canonical_id(value, isinstance(value, str)))
        except ValueError:
            refuse(column, codes == code, "is not a type: types are integers or non-empty strings")
    return codes, names

"""The map between a user's names for the types of event and small integers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from pyg_tnsf.data.cells import as_array, as_column, factorize, refuse
from pyg_tnsf.data.nodes import Id, canonical_id, id_array
from pyg_tnsf.utils.limits import check_type_count

_LISTED = 20
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0")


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

        Nothing changes. New names get the indices that `add(fresh)` would give them. A name that
        another file format would write as a known one stands for that one.
        """
        codes, distinct = distinct_names(values)
        index = {name: i for i, name in enumerate(self.names)}
        names = [canonical_id(name, self.text) for name in distinct]
        if not all(name in index for name in names):
            known = {_in_any_format(name): name for name in reversed(self.names)}
            names = [n if n in index else known.setdefault(_in_any_format(n), n) for n in names]
        found = [index.setdefault(name, len(index)) for name in names]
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

    def twins(self) -> tuple[Id, Id] | None:
        """Two names that differ only in letter case or in how they are written, if any do."""
        first: dict[str, Id] = {}
        for name in self.names:
            if (twin := first.setdefault(_in_any_format(name).casefold(), name)) != name:
                return twin, name
        return None

    def listing(self) -> str:
        """The names, for a message."""
        more = f" and {len(self) - _LISTED:,} more" * (len(self) > _LISTED)
        return ", ".join(map(repr, self.names[:_LISTED])) + more


def distinct_names(values: Any, name: str = "edge_type") -> tuple[np.ndarray, list[Id]]:
    """A code for each of some types' names, and the name of each code.

    A flag is named as text, and spaces around a name are dropped, as they are in a file.
    """
    column = as_column(values, name)
    codes, distinct = factorize(column)
    refuse(column, codes < 0, "")
    names: list[Id] = []
    for code, value in enumerate(distinct.tolist()):
        try:
            is_text = isinstance(value, str | bool | np.bool_)
            names.append(canonical_id(str(value).strip() if is_text else value, is_text))
        except ValueError:
            refuse(column, codes == code, "is not a type: types are integers or non-empty strings")
    return codes, names


def _in_any_format(name: Id) -> str:
    """One spelling for 4 and "4.0", for True and "true", and for an accent however composed."""
    text = normalize("NFC", str(name))
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.partition(".")[0] if _WHOLE_FLOAT.fullmatch(text) else text

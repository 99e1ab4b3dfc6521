"""What a list is chosen from: the caller's candidates, less what the caller excludes."""

import os
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch_geometric.data

from pyg_tnsf.data.schema import Schema
from pyg_tnsf.io.later import read_pairs
from pyg_tnsf.serving.incoming import listed_ids, same_length
from pyg_tnsf.serving.record import Ends, Record
from pyg_tnsf.utils.arrays import spread

_NOTHING = np.empty(0, np.int64)
_SEVERAL = list | tuple | Set | range | np.ndarray | pd.Series | pd.Index
_ENTRIES = list | tuple | Set | Iterator | ValuesView


class Exclusions(NamedTuple):
    """Nodes that no list may have, and pairs of an asked node and one that its list may not."""

    nodes: np.ndarray = _NOTHING
    asker: np.ndarray = _NOTHING  # ascending
    partner: np.ndarray = _NOTHING

    def counts(self, asker: np.ndarray) -> np.ndarray:
        return self.asker.searchsorted(asker, "right") - self.asker.searchsorted(asker)

    def of(self, asker: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of these askers, as rows of `asker` and partners."""
        row, place = spread(self.counts(asker))
        return row, self.partner[self.asker.searchsorted(asker)[row] + place]


class Choice(NamedTuple):
    """The options of a question that gives a list, in node indices."""

    k: int
    candidates: np.ndarray | None
    excluded: Exclusions
    fresh_keys: np.ndarray
    new_only: bool = False
    exact: bool | None = None


def read_exclusions(
    record: Record, exclude: Any, ends: Ends, asker_end: int, listed_end: int
) -> Exclusions:
    """The caller's `exclude`, with new nodes numbered as in `ends`.

    Args:
        asker_end: 0 if the lists belong to sources, and 1 if to destinations.
        listed_end: The same for the nodes in the lists. Where the two ends differ, a pair is a
            source and then a destination. Otherwise the asker comes first.
    """
    if exclude is None:
        return Exclusions()
    ids, asker, partner = _ids_and_pairs(exclude, record.schema)
    if asker_end > listed_end:
        asker, partner = partner, asker
    asker, partner = (
        _look_up(record, asker, asker_end, ends),
        _look_up(record, partner, listed_end, ends),
    )
    if record.ledger.undirected:
        asker, partner = np.r_[asker, partner], np.r_[partner, asker]
    order = np.flatnonzero((asker >= 0) & (partner >= 0))
    order = order[asker[order].argsort()]
    nodes = _look_up(record, ids, listed_end, ends)
    return Exclusions(nodes[nodes >= 0], asker[order], partner[order])


def _look_up(record: Record, ids: Any, end: int, ends: Ends) -> np.ndarray:
    """Node indices, with -1 for an id that neither the log nor the question has."""
    own, known = record.asked_ends(*(([], ids) if end else (ids, []))), len(record.schema.nodes)
    index = own.dst if end else own.src
    numbers = {node: known + i for i, node in enumerate(ends.fresh)}
    fresh = np.array([numbers.get(node, -1) for node in own.fresh], np.int64)
    index[index >= known] = fresh[index[index >= known] - known]
    return index


def _ids_and_pairs(exclude: Any, schema: Schema) -> tuple[Any, ...]:
    """The single ids, and the two columns of the pairs."""
    if isinstance(exclude, torch_geometric.data.TemporalData):
        return [], exclude.src, exclude.dst
    if isinstance(exclude, pd.DataFrame | Mapping) and "src" in exclude and "dst" in exclude:
        return [], *same_length(**{end: listed_ids(exclude[end]) for end in ("src", "dst")})
    if isinstance(exclude, pd.DataFrame | os.PathLike):
        is_empty = isinstance(exclude, pd.DataFrame) and exclude.empty
        return [], *(([], []) if is_empty else read_pairs(exclude, schema, ends_only=True)[:2])
    if isinstance(exclude, Mapping) or (
        isinstance(exclude, pd.Series) and any(isinstance(ids, _SEVERAL) for ids in exclude[:1])
    ):
        entries = [(key, value) for key, ids in exclude.items() for value in listed_ids(ids)]
    elif isinstance(exclude, _ENTRIES) or getattr(exclude, "ndim", 1) > 1:
        entries = list(exclude)
    else:
        return exclude, [], []
    pairs = [entry for entry in entries if isinstance(entry, tuple) and len(entry) == 2]
    ids = [entry for entry in entries if not (isinstance(entry, tuple) and len(entry) == 2)]
    # An inner list could be a pair, a column of pairs, or the ids for one source.
    if any(isinstance(entry, _SEVERAL) or getattr(entry, "ndim", 0) for entry in ids):
        raise ValueError(
            "exclude takes ids, (src, dst) tuples, a table of pairs or a mapping from each source "
            "to its ids, but not rows of ids"
        )
    return ids, [pair[0] for pair in pairs], [pair[1] for pair in pairs]

"""Shortlists that suit the type of event that is asked about."""

from itertools import pairwise

import numpy as np
import pandas as pd

from pyg_tnsf.history.catalogue import Catalogue
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.shortlist import SCOPE
from pyg_tnsf.utils.arrays import with_room

_EVENTS_PER_PLACE = 20  # of the asked type, that are read for its latest destinations
_NONE = np.empty(0, np.int64)


class TypedCatalogue(Catalogue):
    """The votes behind a shortlist know nothing of types, so a rare type would get no places."""

    log: Log

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._filed = 0
        # By type, its entries with room to spare, and how many they are.
        self._entries: dict[int, tuple[np.ndarray, int]] = {}

    def rewind(self, position: int) -> None:
        super().rewind(position)
        for kind in np.unique(self.log.edge_type[position : self._filed]).tolist():
            self._entries[kind] = self._entries[kind][0], len(self._of_type(kind, position))
        self._filed = min(self._filed, position)

    def shortlists_for(
        self,
        src: np.ndarray,
        visible: np.ndarray,
        edge_type: np.ndarray | None,
        size: int,
        new_only: bool = False,
    ) -> np.ndarray:
        """`shortlists`, which for a type of entry also have that type's likely destinations.

        Those are up to `size // 2` of the type's latest, and as many of the source's own. With
        `new_only`, the lists have up to `size` that the source has never had, and no past partner
        of the asked type.
        """
        lists = self.shortlists(src, visible, size, new_only)
        if edge_type is None or not len(src):
            return lists
        parts = [lists, self._latest(visible, edge_type, size // 2)]
        if new_only:  # A partner under another type is new to this one, and often the likeliest.
            parts.append(self.shortlists(src, visible, size, False))
        else:
            parts.append(self._own(src, visible, edge_type, size // 2))
        lists = np.hstack(parts)
        return _distinct(lists, self._had(src, visible, edge_type) if new_only else _NONE)

    def _latest(self, visible: np.ndarray, edge_type: np.ndarray, count: int) -> np.ndarray:
        self._file()
        lists = np.full((len(visible), count), -1)
        changes = np.flatnonzero((np.diff(visible) != 0) | (np.diff(edge_type) != 0)) + 1
        for first, end in pairwise([0, *changes.tolist(), len(visible)]):
            entries = self._of_type(int(edge_type[first]), int(visible[first]))[::-1]
            latest = pd.unique(self.log.dst[entries[: _EVENTS_PER_PLACE * count]])[:count]
            lists[first:end, : len(latest)] = latest
        return lists

    def _own(
        self, src: np.ndarray, visible: np.ndarray, edge_type: np.ndarray, count: int
    ) -> np.ndarray:
        log = self.log
        depth = int(np.clip(log.event_counts(src).max(), 1, SCOPE.own))
        partner, e_id = log.neighbors(src, visible, depth)
        fits = (log.src[e_id] == src[:, None]) & (log.edge_type[e_id] == edge_type[:, None])
        return _distinct(np.where(fits, partner, -1))[:, :count]

    def _had(self, src: np.ndarray, visible: np.ndarray, edge_type: np.ndarray) -> np.ndarray:
        row, e_id = self.log.events_of(src, visible)
        return (row << 32 | self.log.dst[e_id])[self.log.edge_type[e_id] == edge_type[row]]

    def _of_type(self, kind: int, visible: int) -> np.ndarray:
        entries, count = self._entries.get(kind, (_NONE, 0))
        return entries[: entries[:count].searchsorted(visible)]

    def _file(self) -> None:
        if self._filed == len(self.log):
            return
        types = pd.Series(self.log.edge_type[self._filed :], copy=False)
        for kind, places in types.groupby(types).indices.items():
            entries, count = self._entries.get(kind, (_NONE, 0))
            entries = with_room(entries, end := count + len(places))
            entries[count:end] = self._filed + places
            self._entries[kind] = entries, end
        self._filed = len(self.log)


def _distinct(lists: np.ndarray, barred: np.ndarray = _NONE) -> np.ndarray:
    """Each row's distinct nodes in their order, less the keys `row << 32 | node` in `barred`."""
    keys = (np.arange(len(lists))[:, None] << 32 | lists)[lists >= 0]
    barred = pd.unique(barred)
    row, node = np.divmod(pd.unique(np.r_[barred, keys])[len(barred) :], 2**32)
    column = np.arange(len(row)) - row.searchsorted(row)
    out = np.full((len(lists), column.max(initial=0) + 1), -1)
    out[row, column] = node
    return out

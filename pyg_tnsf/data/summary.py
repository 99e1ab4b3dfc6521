"""What a log holds, in the figures that decide how hard it is to predict."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pyg_tnsf.data.temporal import TemporalData


@dataclass(frozen=True)
class Summary:
    t: np.ndarray
    # For each event, whether its (src, dst) occurred at a strictly earlier time.
    repeats: np.ndarray
    # For each node that has events, the position of its first and how many it has.
    arrivals: np.ndarray
    degrees: np.ndarray
    sources: int
    destinations: int
    pairs: int
    self_loops: int
    # Rows with the source, destination and time of an earlier row.
    duplicates: int
    # How many events each distinct time has.
    events_per_time: np.ndarray

    @classmethod
    def of(cls, events: TemporalData) -> Self:
        """The summary of a log as `read_events` returns it."""
        src, dst, t = events.src.numpy(), events.dst.numpy(), events.t.numpy()
        ends = np.column_stack([src, dst]).ravel()
        pair = pd.factorize(src * len(events.schema.nodes) + dst)[0]
        moment = pd.factorize(t)[0]
        pair_starts = _first_positions(pair)
        return cls(
            t=t,
            repeats=t[pair_starts][pair] < t,
            arrivals=_first_positions(ends) // 2,
            degrees=np.bincount(ends),
            sources=len(pd.unique(src)),
            destinations=len(pd.unique(dst)),
            pairs=len(pair_starts),
            self_loops=int((src == dst).sum()),
            duplicates=len(t) - len(pd.unique(pair * len(t) + moment)),
            events_per_time=np.bincount(moment),
        )

    @property
    def tied(self) -> int:
        """How many events share their time with another."""
        return int(self.events_per_time[self.events_per_time > 1].sum())

    def arrivals_by_part(self, parts: int) -> np.ndarray:
        """How many nodes first appear in each of `parts` equal runs of events."""
        return np.bincount(self.arrivals * parts // len(self.t), minlength=parts)


def _first_positions(codes: np.ndarray) -> np.ndarray:
    """Where each code first occurs, for codes that are numbered as they appear."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))

"""Statistics that follow a stream."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries, QueryNodes

# Room is made for this many events at a time, so that memory follows the distinct pairs.
_STRIDE = 1 << 16


class Tracker(ABC):
    """Holds statistics of the first `position` events of a log, and moves forward on demand.

    Its answers are a function of the visible events alone: asked for an earlier point, it starts
    again from the first event.
    """

    def __init__(self, log: Log) -> None:
        self.log = log
        self.position = 0
        self.clear()

    @abstractmethod
    def clear(self) -> None:
        """Forgets every event."""

    @abstractmethod
    def reserve(self, num_events: int) -> None:
        """Makes room for the log's nodes and for this many more events."""

    @abstractmethod
    def absorb(self, end: int) -> None:
        """Takes in the events from `position` to `end`."""

    @abstractmethod
    def allocate(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        """Room for the statistics of the nodes, `[M, F]`, and of the pairs, `[Q, C, F']`."""

    @abstractmethod
    def sweep(
        self,
        queries: Queries,
        nodes: QueryNodes,
        rows: tuple[int, int],
        out: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Answers a range of rows, taking in from `position` the events that each may see."""

    def advance(self, visible: int) -> None:
        if visible < self.position:
            self.position = 0
            self.clear()
        while self.position < visible:
            end = min(visible, self.position + _STRIDE)
            self.reserve(end - self.position)
            self.absorb(end)
            self.position = end

    def __call__(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        out, start = self.allocate(queries, nodes), 0
        while start < len(queries.t):
            self.advance(int(queries.visible[start]))
            end = int(queries.visible.searchsorted(self.position + _STRIDE))
            reached = int(queries.visible[end - 1])
            self.reserve(reached - self.position)
            self.sweep(queries, nodes, (start, end), out)
            start, self.position = end, reached
        return out


class TrackerSpec(Protocol):
    """Plain, hashable settings from which a loader builds its own tracker."""

    @property
    def width(self) -> int:
        """About how many floats one pair's statistics take."""

    def build(self, log: Log) -> Tracker: ...

"""Statistics that follow a stream."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from pyg_tnsf.history.journal import BLOCK, Block, Journal
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries, QueryNodes

# Room is made for this many events at a time, so that memory follows the distinct pairs.
_STRIDE = 1 << 16


class Tracker(ABC):
    """Holds statistics of the first `position` events of a log, and moves forward on demand.

    Its answers are a function of the visible events alone: asked for an earlier point, it starts
    again from the first event. One that has `changing` goes back over the latest events at once.
    """

    #: Whether its queries come with `edge_type`, which is then all 0 on a log that is not typed.
    reads_types = False

    def __init__(self, log: Log) -> None:
        self.log = log
        self.position = 0
        self._journal = Journal()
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

    def changing(self, end: int) -> dict[str, np.ndarray]:
        """Optional. By the name of each array, the rows that `absorb(end)` will write to."""
        return {}

    def array(self, name: str) -> np.ndarray:
        """The array that `changing` calls by this name."""
        return getattr(self, name)

    @property
    def earliest(self) -> int:
        """The fewest events that it can go back to without starting again."""
        return self._journal.blocks[0].position if self._journal.blocks else self.position

    def rewind(self, position: int) -> None:
        """Forgets the events from `position` on, and perhaps earlier ones."""
        if position >= self.position:
            return
        if block := self._journal.take_back(position):
            for name, (rows, values) in block.saved.items():
                self.array(name)[rows] = values
            self.position = block.position
        else:
            self.position = 0
            self.clear()

    def advance(self, visible: int) -> None:
        self.rewind(visible)
        while self.position < visible:
            self._prepare(end := min(visible, self._next_stop()))
            self.absorb(end)
            self.position = end

    def __call__(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        return self.fill(queries, nodes, self.allocate(queries, nodes))

    def for_embeddings(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        """The answers for a model's `embed`, which may say more of a node than a score needs."""
        return self(queries, nodes)

    def fill(self, queries: Queries, nodes: QueryNodes, out: Any) -> Any:
        """Has `sweep` answer every row into `out`."""
        start = 0
        while start < len(queries.t):
            if not self.position <= (first := int(queries.visible[start])) < self._next_stop():
                self.advance(first)
            end = int(queries.visible.searchsorted(self._next_stop()))
            self._prepare(reached := int(queries.visible[end - 1]))
            self.sweep(queries, nodes, (start, end), out)
            start, self.position = end, reached
        return out

    def _next_stop(self) -> int:
        if self.position < self.log.unsettled:
            return min(self.position + _STRIDE, self.log.unsettled)
        return self.position + BLOCK

    def _prepare(self, end: int) -> None:
        """Makes room for the events up to `end`, and notes what they will overwrite."""
        self.reserve(end - self.position)
        if end == self.position:
            return
        if self.position >= self.log.unsettled and (changing := self.changing(end)):
            saved = {
                name: (rows, self.array(name).take(rows, 0)) for name, rows in changing.items()
            }
            self._journal.keep(Block(self.position, saved), self.log.unsettled)
        else:
            self._journal.blocks.clear()


class TrackerSpec(Protocol):
    """Plain, hashable settings from which a loader builds its own tracker."""

    @property
    def width(self) -> int:
        """About how many floats one pair's statistics take."""

    def build(self, log: Log) -> Tracker: ...

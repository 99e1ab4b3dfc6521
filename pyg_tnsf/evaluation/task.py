"""What the evaluator's kinds of question share."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyg_tnsf.evaluation.negatives import WINDOW
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.utils.sorting import order_by_id

VISIBILITIES = ("event", "window")
# Fixed, so that every model and every run meets the same negatives and ranking queries.
SEED = 0


class Split(NamedTuple):
    """A range of a log's events."""

    name: str
    start: int
    end: int


class Task(Protocol):
    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, Any]]:
        """Queries in stream order, none across a memory step, each with a note for `record`."""

    def record(self, scorer: str, note: Any, scores: np.ndarray) -> None: ...

    def tallies(self, scorer: str) -> list[np.ndarray]:
        """All that `record` writes to. They start at zero, so several processes' add up."""

    def results(self, scorer: str, split: Split) -> dict[str, Any]: ...


def visible_events(log: Log, e_id: np.ndarray, visibility: str) -> np.ndarray:
    """How many events each of these may see. They are cut into windows from the first."""
    if visibility == "window":
        e_id = e_id[np.arange(len(e_id)) // WINDOW * WINDOW]
    return log.visible(log.t[e_id])


def groups_of(values: np.ndarray) -> dict[int, np.ndarray]:
    """The places of each distinct value."""
    order = order_by_id(values)
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def by_type(log: Log, e_id: np.ndarray) -> dict[int, np.ndarray]:
    """The places of each type of event among these entries. A log without types has none."""
    return groups_of(log.event_type(log.edge_type[e_id])) if log.typed else {}

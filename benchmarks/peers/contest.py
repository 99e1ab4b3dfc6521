"""One log, its splits and its ranking queries, the same for every contestant."""

import hashlib
from collections.abc import Callable

import numpy as np
import pandas as pd
from logs import prepared
from ranks import exact_task

from pyg_tnsf import TemporalData
from pyg_tnsf.evaluation.task import Split

# From sources [Q] and how many events each may see [Q], to a score for every item [Q, items].
Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]
_PAIRS_AT_ONCE = 2**20
_POPULARITY_SCALE = 0.01  # of the training span, as in the rule `popularity`


class Contest:
    """The splits, the sample of queries and the counting of ranks are the evaluator's own.

    Peers know a destination as an *item*, its place among the log's destinations.
    """

    def __init__(self, events: TemporalData) -> None:
        run = prepared(events, "popularity")
        self.events, self.log = events, run.stream.log
        self.val, self.test = run.measured
        self.destinations, item = np.unique(self.log.dst, return_inverse=True)
        self.num_items = len(self.destinations)
        src, t = self.log.src, self.log.t
        # Tied events stand in the order of their ids' hashes, which a sequence model would learn.
        order = np.lexsort((np.random.default_rng(0).random(len(t)), t))
        self.table = pd.DataFrame({"src": src[order], "item": item[order], "t": t[order]})
        self._item, self._rows = item[order], self.table.groupby("src").indices
        self.checksum = hashlib.sha256(np.stack([src, item, t]).tobytes()).hexdigest()[:16]

    def histories(self, src: np.ndarray, visible: np.ndarray) -> list[np.ndarray]:
        """Each source's items among the first `visible` events, oldest first."""
        own = (self._rows[source] for source in src)
        return [self._item[r[: r.searchsorted(end)]] for r, end in zip(own, visible, strict=True)]

    def popularity(self, visible: np.ndarray) -> np.ndarray:
        """The items' decayed counts among the first `visible` events, which must ascend."""
        t = self.log.t
        scale = _POPULARITY_SCALE * (t[self.val.start - 1] - t[0])
        out, counts, done = np.empty((len(visible), self.num_items)), np.zeros(self.num_items), 0
        for row, end in enumerate(visible):
            if end > done:
                counts *= np.exp((t[max(done - 1, 0)] - t[end - 1]) / scale)
                np.add.at(counts, self._item[done:end], np.exp((t[done:end] - t[end - 1]) / scale))
                done = end
            out[row] = counts
        return out

    def repeat_share(self) -> float:
        """The share of the training events whose pair has come before."""
        return float(self.table[: self.val.start].duplicated(["src", "item"]).mean())

    def stretches(self, split: Split, count: int) -> np.ndarray:
        """Where about `count` equal stretches of a split begin, never inside a timestamp."""
        starts = np.linspace(split.start, split.end, count, endpoint=False).astype(int)
        return np.unique(self.log.visible(self.log.t[starts]))

    def queries(self, split: Split, count: int) -> np.ndarray:
        """The events that the evaluator ranks. A smaller sample lies inside a larger one."""
        return exact_task(self.log, split, count).parts[split].e_id

    def rank(self, split: Split, count: int, scores: Scores) -> np.ndarray:
        """The filtered rank of each query. `scores` is called in order of time."""
        task = exact_task(self.log, split, count)
        for queries, note in task.blocks(max(_PAIRS_AT_ONCE, self.num_items), None):
            items = self.destinations.searchsorted(queries.dst)
            every = scores(queries.src[:, 0], queries.visible)
            if not np.isfinite(every).all():
                raise FloatingPointError("a peer gave a score that is not finite")
            task.record("peer", note, np.take_along_axis(every, items, axis=1))
        return task.parts[split].ranks("peer")

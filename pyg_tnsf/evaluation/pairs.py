"""Each positive against one negative of each kind."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pyg_tnsf.engine.scorer import row_ranges
from pyg_tnsf.evaluation.metrics import ap_and_auc
from pyg_tnsf.evaluation.negatives import KINDS, WINDOW, draw_negatives
from pyg_tnsf.evaluation.task import SEED, Split, visible_events
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries


class PairTask:
    """AP and AUC per window, on all events and, given `is_new`, on those with a new node."""

    def __init__(
        self, log: Log, splits: list[Split], visibility: str, is_new: np.ndarray | None
    ) -> None:
        parts, masks, count = [], [], 0
        self.subsets: dict[Split, dict[str, slice]] = defaultdict(dict)
        for split in splits:
            # A subset is the events that its negatives come from, and where its own begin.
            subsets = {"transductive": (np.arange(split.end), split.start)}
            if is_new is not None:
                subsets["inductive"] = (
                    split.start + np.flatnonzero(is_new[split.start : split.end]),
                    0,
                )
            for name, (pool, start) in subsets.items():
                e_id = pool[start:]
                self.subsets[split][name] = slice(count, count := count + len(e_id))
                if len(e_id):
                    rng = np.random.default_rng(SEED)
                    src, dst, mask = draw_negatives(
                        log.src[pool], log.dst[pool], log.t[pool], start, rng
                    )
                    asked = src, dst, log.t[e_id], visible_events(log, e_id, visibility)
                    parts.append((*asked, log.edge_type[e_id]) if log.typed else asked)
                    masks.append(mask)
        queries = Queries(*map(np.concatenate, zip(*parts, strict=True)))
        self.order = np.lexsort((queries.t, queries.visible))
        self.queries, self.mask = queries.rows(self.order), np.concatenate(masks)
        self.scores: dict[str, np.ndarray] = defaultdict(partial(np.empty, self.mask.shape))

    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, slice]]:
        for rows in row_ranges(self.queries.visible, max_pairs // self.mask.shape[1], step_size):
            yield self.queries.rows(rows), rows

    def record(self, scorer: str, note: slice, scores: np.ndarray) -> None:
        self.scores[scorer][self.order[note]] = scores

    def tallies(self, scorer: str) -> list[np.ndarray]:
        return [self.scores[scorer]]

    def results(self, scorer: str, split: Split) -> dict[str, Any]:
        return {
            name: _by_kind(self.scores[scorer][rows], self.mask[rows])
            for name, rows in self.subsets[split].items()
        }


def _by_kind(scores: np.ndarray, mask: np.ndarray) -> dict[str, Any] | None:
    if len(scores) == 0:
        return None
    results: dict[str, Any] = {}
    for column, kind in enumerate(KINDS, start=1):
        figures = []
        for start in range(0, len(scores), WINDOW):
            window, real = scores[start : start + WINDOW], mask[start : start + WINDOW, column]
            if real.any():
                figures.append(ap_and_auc(window[:, 0], window[real, column]))
        means = np.mean(figures, axis=0).tolist() if figures else [None, None]
        results[kind] = dict(zip(("ap", "auc"), means, strict=True))
    return results

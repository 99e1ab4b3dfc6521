"""Each positive against one negative of each kind."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pyg_tnsf.engine.scorer import row_ranges
from pyg_tnsf.evaluation.metrics import ap_and_auc, with_errors
from pyg_tnsf.evaluation.negatives import KINDS, WINDOW, Negatives, draw_negatives
from pyg_tnsf.evaluation.task import SEED, Split, by_type, groups_of, visible_events
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries


class PairTask:
    """AP and AUC per window, on all events and, given `is_new`, on those with a new node.

    With `only_random`, the other two kinds of negative are neither scored nor reported.
    """

    def __init__(
        self,
        log: Log,
        splits: list[Split],
        visibility: str,
        is_new: np.ndarray | None,
        only_random: bool = False,
    ) -> None:
        self.log = log
        parts, count = [], 0
        self.subsets: dict[Split, dict[str, np.ndarray]] = defaultdict(dict)
        for split in splits:
            # A subset is the events that its negatives come from. Its own are those of the split.
            subsets = {"transductive": log.targets(0, split.end)}
            if is_new is not None:
                measured = log.targets(split.start, split.end)
                subsets["inductive"] = measured[is_new[measured]]
            for name, pool in subsets.items():
                e_id = pool[pool >= split.start]
                self.subsets[split][name] = np.arange(count, count := count + len(e_id))
                if len(e_id):
                    visible = visible_events(log, e_id, visibility)
                    parts.append((e_id, visible, *_draw_by_type(log, pool, split.start)))
        self.e_id, visible, src, dst, self.mask, self.past_share = map(
            np.concatenate, zip(*parts, strict=True)
        )
        if only_random:
            src, dst, self.mask = src[:, :1], dst[:, :2], self.mask[:, :2]
        queries = Queries(src, dst, log.t[self.e_id], visible, log.asked_types(self.e_id))
        self.order = np.lexsort((queries.t, queries.visible))
        self.queries = queries.rows(self.order)
        self.scores: dict[str, np.ndarray] = defaultdict(partial(np.empty, self.mask.shape))

    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, slice]]:
        for rows in row_ranges(self.queries.visible, max_pairs // self.mask.shape[1], step_size):
            yield self.queries.rows(rows), rows

    def record(self, scorer: str, note: slice, scores: np.ndarray) -> None:
        self.scores[scorer][self.order[note]] = scores

    def tallies(self, scorer: str) -> list[np.ndarray]:
        return [self.scores[scorer]]

    def results(self, scorer: str, split: Split) -> dict[str, Any]:
        subsets, size = self.subsets[split], self.log.entries_per_event
        every = subsets["transductive"]
        types = {
            kind: {"events": len(rows) // size, "transductive": self._by_kind(scorer, every[rows])}
            for kind, rows in by_type(self.log, self.e_id[every]).items()
        }
        figures = {name: self._by_kind(scorer, rows) for name, rows in subsets.items()}
        return figures | {"types": types}

    def _by_kind(self, scorer: str, rows: np.ndarray) -> dict[str, Any] | None:
        if len(rows) == 0:
            return None
        mask, results = self.mask[rows], dict[str, Any]()
        scores = self.scores[scorer][rows] if scorer in self.scores else mask[:0]
        for column, kind in enumerate(KINDS[: mask.shape[1] - 1], start=1):
            figures = []
            for start in range(0, len(scores), WINDOW):
                window, real = scores[start : start + WINDOW], mask[start : start + WINDOW, column]
                if real.any():
                    figures.append(ap_and_auc(window[:, 0], window[real, column]))
            results[kind] = dict.fromkeys(("ap", "ap_error", "auc", "auc_error"))
            if figures:
                measures = dict(zip(("ap", "auc"), np.transpose(figures), strict=True))
                results[kind] = with_errors(measures, np.arange(len(figures)))
            # Where past pairs seldom come back, calling each of them false is all that it takes.
            is_test = not self.log.profile.repeats_are_rare
            is_test &= bool(self.past_share[rows, column].mean() >= 0.5)
            results[kind]["informative"] = kind == "rnd" or is_test
        return results


def _draw_by_type(log: Log, pool: np.ndarray, start: int) -> Negatives:
    """Negatives for the pool's events from `start` on, each from the events of its own type."""
    rng, drawn, order = np.random.default_rng(SEED), [], []
    for places in groups_of(log.edge_type[pool]).values() if log.typed else [slice(None)]:
        own = pool[places]
        if (before := int(own.searchsorted(start))) < len(own):
            drawn.append(draw_negatives(log.src[own], log.dst[own], log.t[own], before, rng))
            order.append(own[before:])
    rows = np.concatenate(order).argsort(kind="stable")
    return Negatives(*(np.concatenate(parts)[rows] for parts in zip(*drawn, strict=True)))

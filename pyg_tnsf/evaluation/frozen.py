"""Lists that are made at the start of a period and used to its end, as a nightly file is."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyg_tnsf.engine.scorer import row_ranges
from pyg_tnsf.evaluation.metrics import gain, summarise
from pyg_tnsf.evaluation.pool import (
    ANSWER,
    OFFERED,
    UNSEEN,
    Asked,
    Partners,
    Pool,
    RankingPlan,
    sample,
    trimmed,
)
from pyg_tnsf.evaluation.task import SEED, Split, by_type
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.utils.arrays import spread

_LISTS = OFFERED, UNSEEN
_ROUNDING = 1e-9  # of a period, so that an event at a period's very start falls into it


class _Part:
    """One split's lists: one for each period, source and type that has a target event."""

    def __init__(self, log: Log, split: Split, plan: RankingPlan, horizon: float) -> None:
        self.k, self.pool = plan.k, Pool(log, split.end, plan, SEED)
        start, events = log.t[split.start], log.targets(split.start, split.end)
        first = int(log.visible(start))
        period = np.floor((log.t[first : split.end] - start) / horizon + _ROUNDING)
        askers = np.column_stack([period[events - first], log.src[events], log.edge_type[events]])
        e_id = np.sort(events[np.unique(askers, axis=0, return_index=True)[1]])
        self.e_id = e_id[sample(len(e_id), plan.count(self.pool.num_destinations), SEED)]
        self.is_sample = len(self.e_id) < len(e_id)
        own = period[self.e_id - first]
        visible, end = first + period.searchsorted(own), first + period.searchsorted(own, "right")
        self.t = np.minimum(start + own * horizon, log.t[visible])

        partners = Partners(log, self.e_id, split.end)
        answers = partners.between(visible, end)
        row, place = spread(answers.end - answers.start)
        row, dst = np.divmod(
            np.unique(row << 32 | answers.nodes[answers.start[row] + place]), 2**32
        )
        is_unseen = partners.first(dst, row) >= visible[row]
        # By list and kind of list, how many distinct destinations were true.
        self.true = np.column_stack([np.bincount(row), np.bincount(row, is_unseen)]).astype(int)
        had, types = partners.before(visible), log.asked_types(self.e_id)
        self.asked = Asked(log.src[self.e_id], visible, types, had, answers, self.true[:, 1] > 0)
        # And how many of them were on the list, and their gain.
        self.found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(self.e_id), 2, 2)))

    def summary(self, scorer: str, kind: int, chosen: np.ndarray) -> dict[str, Any] | None:
        k, chosen = self.k, chosen[self.true[chosen, kind] > 0]
        (hits, gained), true = self.found[scorer][chosen, kind].T, self.true[chosen, kind]
        ideal = gain(np.arange(min(k, true.max(initial=0))) + 1).cumsum()
        measures = {
            f"recall@{k}": hits / true,
            f"ndcg@{k}": gained / ideal[np.minimum(true, k) - 1],
            f"precision@{k}": hits / k,
            f"hits@{k}": hits > 0,
        }
        return summarise(measures, self.asked.src[chosen])


class FrozenTask:
    """Each source's top k at a period's start, against all that it chose within the period.

    Args:
        horizon: The length of a period, on the clock.
    """

    def __init__(self, log: Log, plans: dict[Split, RankingPlan], horizon: float) -> None:
        self.log = log
        self.parts = {split: _Part(log, split, plan, horizon) for split, plan in plans.items()}

    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, Any]]:
        for part in self.parts.values():
            for rows, grid, marks in part.pool.grids(part.asked):
                # A list with no answer among its candidates finds nothing, whatever the scores.
                hopeful = np.flatnonzero((marks & ANSWER).any(axis=1))
                visible = part.asked.visible[rows[hopeful]]
                for piece in row_ranges(visible, max_pairs // part.pool.width, step_size):
                    own = hopeful[piece]
                    query, (dst, marked) = rows[own], trimmed(grid[own], marks[own])
                    when = part.t[query], visible[piece], self.log.asked_types(part.e_id[query])
                    queries = Queries(part.asked.src[query, None], dst, *when)
                    yield queries, (part, query, dst, marked)

    def record(self, scorer: str, note: tuple[Any, ...], scores: np.ndarray) -> None:
        part, query, dst, marks = note
        for kind, mark in enumerate(_LISTS):
            allowed = marks & mark > 0
            if part.k < dst.shape[1]:
                best = np.partition(np.where(allowed, scores, -np.inf), -part.k, axis=1)
                allowed &= scores >= best[:, -part.k, None]
            row, column = allowed.nonzero()
            # Ties go to the older node, as in `top_k`.
            ages = part.pool.catalogue.ages(dst[row, column], part.asked.visible[query[row]])
            column = column[np.lexsort((ages, -scores[row, column], row))]
            ranks = np.arange(1, len(row) + 1) - row.searchsorted(row)
            hit = (marks[row, column] & ANSWER > 0) & (ranks <= part.k)
            for measure, values in enumerate((hit, hit * gain(ranks))):
                part.found[scorer][query, kind, measure] = np.bincount(row, values, len(query))

    def tallies(self, scorer: str) -> list[np.ndarray]:
        return [part.found[scorer] for part in self.parts.values()]

    def results(self, scorer: str, split: Split) -> dict[str, Any]:
        part = self.parts[split]
        every = np.arange(len(part.e_id))
        return {
            "frozen": (part.summary(scorer, 0, every) or {}) | {"sampled_queries": part.is_sample},
            "frozen_unseen": part.summary(scorer, 1, every),
            "types": {
                kind: {"frozen": part.summary(scorer, 0, rows)}
                for kind, rows in by_type(self.log, part.e_id).items()
            },
        }

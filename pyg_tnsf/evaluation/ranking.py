"""The true destination against all destinations."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.engine.scorer import row_ranges
from pyg_tnsf.evaluation.metrics import rank_summary
from pyg_tnsf.evaluation.task import SEED, Split, visible_events
from pyg_tnsf.history.distinct_pairs import DistinctPairs, count_below
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.utils.compiling import compiled

MAX_CANDIDATES = 25_000
MIN_QUERIES = 100


class RankingPlan(NamedTuple):
    """How much of a split to rank. Without `queries`, as many as `budget` pairs allow."""

    budget: int
    queries: int | None = None
    candidates: int = MAX_CANDIDATES


class _Part:
    """One split's queries and candidates."""

    def __init__(self, log: Log, split: Split, plan: RankingPlan, visibility: str) -> None:
        destinations = np.flatnonzero(np.bincount(log.dst[: split.end]))
        self.num_destinations = len(destinations)
        self.candidates = destinations[_sample(self.num_destinations, plan.candidates)]
        events = np.arange(split.start, split.end)
        count = plan.queries or max(plan.budget // len(self.candidates), MIN_QUERIES)
        chosen = _sample(len(events), count)
        self.e_id, self.visible = events[chosen], visible_events(log, events, visibility)[chosen]
        self.repeats = _repeats(log, self.e_id)

        # A query's rivals exclude every destination that its source has at that very time, even
        # where the split begins inside a timestamp.
        tied = slice(int(log.visible(log.t[split.start])), split.end)
        src, dst, t = log.src[tied], log.dst[tied], log.t[tied]
        order = np.lexsort((dst, src, t))
        group = np.empty_like(order)
        group[order] = np.r_[0, (np.diff(t[order]) != 0) | (np.diff(src[order]) != 0)].cumsum()
        self.true_dst = dst[order]
        self.true_range = group[order].searchsorted(group[self.e_id - tied.start, None] + [0, 1])
        self.ahead: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(chosen)))


class RankingTask:
    """Filtered ranks, counted piece by piece, so that memory stays bounded."""

    def __init__(
        self, log: Log, plans: dict[Split, RankingPlan], visibility: str, is_new: np.ndarray | None
    ) -> None:
        self.log, self.is_new = log, is_new
        self.parts = {split: _Part(log, split, plan, visibility) for split, plan in plans.items()}

    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, Any]]:
        log = self.log
        for part in self.parts.values():
            pieces = np.array_split(part.candidates, -(-len(part.candidates) // max_pairs))
            for rows in row_ranges(part.visible, max_pairs // len(part.candidates), step_size):
                e_id = part.e_id[rows]
                for piece in pieces:
                    dst = np.empty((len(e_id), 1 + len(piece)), np.int64)
                    dst[:, 0], dst[:, 1:] = log.dst[e_id], piece
                    when = log.t[e_id], part.visible[rows]
                    queries = Queries(log.src[e_id, None], dst, *when, log.asked_types(e_id))
                    yield queries, (part, rows, piece)

    def record(
        self, scorer: str, note: tuple[_Part, slice, np.ndarray], scores: np.ndarray
    ) -> None:
        part, rows, piece = note
        part.ahead[scorer][rows] += _rivals_ahead(
            scores, piece, part.true_dst, part.true_range[rows]
        )

    def tallies(self, scorer: str) -> list[np.ndarray]:
        return [part.ahead[scorer] for part in self.parts.values()]

    def results(self, scorer: str, split: Split) -> dict[str, Any]:
        part = self.parts[split]
        ranks = 1 + part.ahead[scorer]
        ranking: dict[str, Any] = rank_summary(ranks) | {
            "candidates": len(part.candidates),
            "sampled_queries": len(ranks) < split.end - split.start,
            "sampled_candidates": len(part.candidates) < part.num_destinations,
        }
        groups = {"repeated_links": part.repeats, "first_time_links": ~part.repeats}
        if self.is_new is not None:
            groups |= {"known_nodes": ~self.is_new[part.e_id], "new_nodes": self.is_new[part.e_id]}
        breakdown = {
            name: rank_summary(ranks[chosen]) if chosen.any() else None
            for name, chosen in groups.items()
        }
        return {"ranking": ranking, "breakdown": breakdown}


def _repeats(log: Log, e_id: np.ndarray) -> np.ndarray:
    """Whether each event's pair has an earlier time. Only these sources' events are sorted."""
    own = np.flatnonzero(np.isin(log.src, log.src[e_id]))
    pairs = DistinctPairs(log.src[own], log.dst[own])
    first = own[pairs.first_event[pairs.of_event[own.searchsorted(e_id)]]]
    return log.t[first] < log.t[e_id]


def _sample(total: int, count: int) -> np.ndarray:
    # A prefix of one permutation, so that a smaller sample lies inside a larger one.
    return np.sort(np.random.default_rng(SEED).permutation(total)[:count])


@compiled
def _rivals_ahead(
    scores: np.ndarray, candidates: np.ndarray, true_dst: np.ndarray, true_range: np.ndarray
) -> np.ndarray:
    """Per row, the candidates scored above column 0, plus half of those scored the same."""
    ahead = np.zeros(len(scores))
    for row in range(len(scores)):
        truth, rivals, halves = scores[row, 0], scores[row, 1:], 0
        for i in range(len(rivals)):
            halves += (rivals[i] > truth) + (rivals[i] >= truth)
        previous = -1
        for node in true_dst[true_range[row, 0] : true_range[row, 1]]:
            i = count_below(candidates, node)
            if node != previous and i < len(candidates) and candidates[i] == node:
                halves -= (rivals[i] > truth) + (rivals[i] >= truth)
            previous = node
        ahead[row] = halves / 2
    return ahead

"""Each event's destination against the other destinations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.engine.scorer import row_ranges
from pyg_tnsf.evaluation.metrics import gain, rank_measures, summarise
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
from pyg_tnsf.evaluation.task import SEED, Split, by_type, visible_events
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.utils.compiling import compiled

_KEPT_CELLS = 1 << 21  # Fewer candidates than this are drawn once, for all the epochs.


class _Grid(NamedTuple):
    rows: np.ndarray  # [Q], into the part's queries
    dst: np.ndarray  # [Q, C], the rivals
    marks: np.ndarray  # [Q, C]


class _Part:
    """One split's queries, and for each scorer how many candidates are ahead of the true one."""

    def __init__(self, log: Log, split: Split, plan: RankingPlan, visibility: str) -> None:
        self.plan, self.pool = plan, Pool(log, split.end, plan, SEED)
        events = log.targets(split.start, split.end)
        chosen = sample(len(events), plan.count(self.pool.num_destinations), SEED)
        self.is_sample = len(chosen) < len(events)
        self.e_id, self.visible = events[chosen], visible_events(log, events, visibility)[chosen]
        self.src, self.dst, t = log.src[self.e_id], log.dst[self.e_id], log.t[self.e_id]

        partners = Partners(log, self.e_id, split.end)
        first, now = partners.first(self.dst), log.visible(t)
        self.repeats, self.unseen = first < now, (first >= self.visible) & plan.unseen
        # The answers are all those of that very time, even where the split begins inside it.
        answers = partners.between(now, log.t.searchsorted(t, "right"))
        had, types = partners.before(self.visible), log.asked_types(self.e_id)
        self.asked = Asked(self.src, self.visible, types, had, answers, self.unseen)
        self.listed = np.zeros(len(chosen), np.uint8)  # the marks of each true destination
        # By query and the rivals' kind of list: those ahead, and the other answers ahead.
        self.ahead: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(chosen), 2, 2)))
        self._kept: list[_Grid] | None = None

    def grids(self) -> Iterable[_Grid]:
        if self._kept is None and len(self.e_id) * self.pool.width < _KEPT_CELLS:
            self._kept = list(self._draw())
        return self._draw() if self._kept is None else self._kept

    def _draw(self) -> Iterator[_Grid]:
        for rows, dst, marks in self.pool.grids(self.asked):
            listed = _take_out(self.dst[rows], dst, marks)
            if self.plan.exact:  # Even a sample of destinations has the true one.
                listed[:] = OFFERED | UNSEEN
            self.listed[rows] = listed = listed & (OFFERED | UNSEEN * self.unseen[rows])
            if listed.all():
                yield _Grid(rows, dst, marks)
            elif listed.any():  # What is on no list is a miss, whatever the scores.
                yield _Grid(rows[listed > 0], dst[listed > 0], marks[listed > 0])

    def ranks(self, scorer: str, among: int = OFFERED) -> np.ndarray:
        """Filtered ranks, infinite for a destination that was not a candidate."""
        rivals = self.ahead[scorer][:, int(among == UNSEEN), 0]
        return np.where(self.listed & among, 1 + rivals, np.inf)

    def measures(self, scorer: str, among: int = OFFERED) -> dict[str, np.ndarray]:
        ranks, k = self.ranks(scorer, among), self.plan.k
        places = ranks + self.ahead[scorer][:, int(among == UNSEEN), 1]
        return rank_measures(ranks) | {
            f"hits@{k}": ranks <= k,
            f"ndcg@{k}": gain(ranks) * (ranks <= k),
            f"recall@{k}": places <= k,
            "listed": ranks < np.inf,
        }


class RankingTask:
    """Filtered ranks among all candidates and among the unseen ones, from one set of scores."""

    def __init__(
        self, log: Log, plans: dict[Split, RankingPlan], visibility: str, is_new: np.ndarray | None
    ) -> None:
        self.log, self.is_new = log, is_new
        self.parts = {split: _Part(log, split, plan, visibility) for split, plan in plans.items()}

    def blocks(self, max_pairs: int, step_size: int | None) -> Iterator[tuple[Queries, Any]]:
        log = self.log
        for part in self.parts.values():
            for grid in part.grids():
                visible, height = part.visible[grid.rows], max_pairs // (1 + part.pool.width)
                for piece in row_ranges(visible, height, step_size):
                    rows, (dst, marks) = grid.rows[piece], trimmed(*(a[piece] for a in grid[1:]))
                    e_id, dst = part.e_id[rows], np.column_stack([part.dst[rows], dst])
                    when = log.t[e_id], visible[piece]
                    queries = Queries(part.src[rows, None], dst, *when, log.asked_types(e_id))
                    yield queries, (part, rows, np.ascontiguousarray(marks))

    def record(
        self, scorer: str, note: tuple[_Part, np.ndarray, np.ndarray], scores: np.ndarray
    ) -> None:
        part, rows, marks = note
        part.ahead[scorer][rows] = _ahead(scores, marks)

    def tallies(self, scorer: str) -> list[np.ndarray]:
        return [part.ahead[scorer] for part in self.parts.values()]

    def results(self, scorer: str, split: Split) -> dict[str, Any]:
        log, part = self.log, self.parts[split]
        measures, src = part.measures(scorer), part.src
        groups = {"repeated_links": part.repeats, "first_time_links": ~part.repeats}
        if self.is_new is not None:
            groups |= {"known_nodes": ~self.is_new[part.e_id], "new_nodes": self.is_new[part.e_id]}
        if log.profile.both_directions:
            is_inverse = log.edge_type[part.e_id] % 2 == 1
            groups |= {"forward": ~is_inverse, "inverse": is_inverse}
        how = part.pool.describe(part.visible) | {"sampled_queries": part.is_sample}
        return {
            "ranking": (summarise(measures, src) or {}) | how,
            "unseen": summarise(part.measures(scorer, UNSEEN), src, part.unseen),
            "breakdown": {name: summarise(measures, src, rows) for name, rows in groups.items()},
            "types": {
                kind: {"ranking": summarise(measures, src, rows)}
                for kind, rows in by_type(log, part.e_id).items()
            },
        }


@compiled
def _take_out(true: np.ndarray, dst: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Clears the marks of each row's true destination, and returns what they were."""
    found = np.zeros(len(true), np.uint8)
    for row in range(len(true)):
        for column in range(dst.shape[1]):
            if dst[row, column] == true[row]:
                found[row] |= marks[row, column]
                marks[row, column] = 0
    return found


@compiled
def _ahead(scores: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Per row, the candidates scored above column 0, plus half of those scored the same."""
    ahead = np.zeros((len(scores), 2, 2))
    for row in range(len(scores)):
        truth, rivals, own = scores[row, 0], scores[row, 1:], marks[row]
        offered = unseen = offered_answers = unseen_answers = 0
        for i in range(len(own)):
            halves = (rivals[i] > truth) + (rivals[i] >= truth)
            offered += halves if own[i] & OFFERED else 0
            unseen += halves if own[i] & UNSEEN else 0
            offered_answers += halves if own[i] & (OFFERED | ANSWER) == OFFERED | ANSWER else 0
            unseen_answers += halves if own[i] & (UNSEEN | ANSWER) == UNSEEN | ANSWER else 0
        ahead[row, 0, 0], ahead[row, 0, 1] = offered - offered_answers, offered_answers
        ahead[row, 1, 0], ahead[row, 1, 1] = unseen - unseen_answers, unseen_answers
    return ahead / 2

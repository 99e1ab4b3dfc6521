"""What other sources chose around the time that they chose a source's latest destinations."""

from dataclasses import dataclass

import numpy as np

from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries, QueryNodes
from pyg_tnsf.history.recency import GAP, RecencyStatistics, RecencyTracker
from pyg_tnsf.history.runs import SIZE, START, count_visible
from pyg_tnsf.history.tracker import Tracker
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.compiling import compiled

VOTES = RecencyTracker.columns
# The walk reads this many of the source's latest events, this many of each destination's, and
# this many of another source's on either side. All were chosen on validation splits.
ANCHORS, WITNESSES, REACH = 20, 32, 8
_EARLIER = 0.7  # the weight of what came before the shared destination, against what came after
_DAMPING = 0.75  # a destination's votes are divided by this power of the events read


@dataclass(frozen=True)
class CooccurrenceStatistics(RecencyStatistics):
    """Those of `RecencyStatistics`, and then the votes that the destination gets from a walk.

    The walk is read off the history's own lists, so it keeps no state. It ignores types.
    With `new_only` a seen pair gets no votes, which spares most walks for past pairs.
    """

    new_only: bool = False
    width = 8

    def build(self, log: Log) -> Tracker:
        return _CooccurrenceTracker(log, self)


class _CooccurrenceTracker(RecencyTracker):
    columns = VOTES + 1
    votes = np.zeros(0)  # per node, and zero between walks

    def __init__(self, log: Log, spec: CooccurrenceStatistics) -> None:
        self.new_only = spec.new_only
        super().__init__(log, spec)

    def sweep(
        self,
        queries: Queries,
        nodes: QueryNodes,
        rows: tuple[int, int],
        out: tuple[np.ndarray, np.ndarray],
    ) -> None:
        super().sweep(queries, nodes, rows, out)
        log, span = self.log, slice(*rows)
        self.votes = with_room(self.votes, log.num_nodes + 1)  # The last is for unknown nodes.
        history = *log.node_lists(), log.src, log.dst, log.t
        src, dst, visible = queries.src[span], queries.dst[span], queries.visible[span]
        # Questions that share a walk come together.
        order = np.lexsort((src.ravel(), visible.repeat(src.shape[1])))
        _count_votes(history, src, dst, visible, order, self.new_only, self.votes, out[1][span])


@compiled
def _count_votes(
    history: tuple,
    src: np.ndarray,
    dst: np.ndarray,
    visible: np.ndarray,
    order: np.ndarray,
    new_only: bool,
    votes: np.ndarray,
    out: np.ndarray,
) -> None:
    voted = np.empty(ANCHORS * (1 + WITNESSES * 2 * REACH), np.int64)
    count, walked = 0, (-1, -1)
    for cell in order:
        row, first = divmod(cell, src.shape[1])
        if new_only and src.shape[1] > 1 and out[row, first, GAP] < np.inf:
            out[row, first, VOTES] = 0
            continue
        if walked != (src[row, first], visible[row]):
            for i in range(count):
                votes[voted[i]] = 0
            walked = src[row, first], visible[row]
            count = _walk(history, walked[0], walked[1], votes, voted)
        for column in range(first, dst.shape[1] if src.shape[1] == 1 else first + 1):
            counts = (out[row, column, GAP] == np.inf) | (not new_only)
            out[row, column, VOTES] = votes[min(dst[row, column], len(votes) - 1)] * counts
    for i in range(count):
        votes[voted[i]] = 0


@compiled(inline="always")
def _place(runs: np.ndarray, entries: np.ndarray, node: int, event: int) -> int:
    """Where this event is, or would be, in the node's run."""
    return runs[node, START] + count_visible(runs, entries, node, event)


@compiled
def _anchors(history: tuple, u: int, visible: int) -> tuple[np.ndarray, np.ndarray]:
    """The destinations of `u`'s latest events. Those of its n-th latest time weigh 1 / n."""
    runs, entries, _, dst, t = history
    nodes, weights = np.empty(ANCHORS, np.int64), np.zeros(ANCHORS)
    count, times, latest = 0, 0, np.inf
    if u < len(runs):
        end = _place(runs, entries, u, visible)
        for place in range(end - 1, max(end - ANCHORS, runs[u, START]) - 1, -1):
            if entries[place] & 1:
                continue
            event, slot = entries[place] >> 1, 0
            times, latest = times + (t[event] < latest), t[event]
            while slot < count and nodes[slot] != dst[event]:
                slot += 1
            nodes[slot], count = dst[event], max(count, slot + 1)
            weights[slot] += 1 / times
    return nodes[:count], weights


@compiled
def _walk(history: tuple, u: int, visible: int, votes: np.ndarray, voted: np.ndarray) -> int:
    """Adds up `u`'s votes, lists the nodes that got any, and returns that list's length."""
    runs, entries, src, dst, _ = history
    anchors, weights = _anchors(history, u, visible)
    nearness, count = 1 / np.sqrt(np.arange(1, REACH + 1)), 0
    for slot in range(len(anchors)):
        anchor = voted[count] = anchors[slot]
        votes[anchor] += weights[slot]
        count += 1
        end = _place(runs, entries, anchor, visible)
        start = max(end - WITNESSES, runs[anchor, START])
        share = weights[slot] / (end - start) ** _DAMPING
        for shared in entries[start:end]:
            witness = src[shared >> 1]
            if witness == u or not shared & 1:
                continue
            first, centre = runs[witness, START], _place(runs, entries, witness, shared >> 1)
            last = min(centre + REACH, first + runs[witness, SIZE] - 1)
            for place in range(max(centre - REACH, first), last + 1):
                event = entries[place] >> 1
                if event < visible and place != centre and not entries[place] & 1:
                    weight = nearness[abs(place - centre) - 1] * (_EARLIER if place < centre else 1)
                    votes[dst[event]] += share * weight
                    voted[count] = dst[event]
                    count += 1
    return count

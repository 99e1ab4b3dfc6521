"""Hard negatives from the walk that also finds candidates."""

import numpy as np
from torch_geometric.data import TemporalData

from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.history.links import IN, span
from pyg_tnsf.history.nomination import Past, Scope, blank_tallies, nominate
from pyg_tnsf.history.runs import START, count_visible
from pyg_tnsf.history.walk import Reach, Tally, clear, vote
from pyg_tnsf.transforms.base import Negatives, NegativeSampler, edge_types_of
from pyg_tnsf.transforms.type_pools import TypePools, holds, pool_of
from pyg_tnsf.utils.compiling import compiled

_SCOPE = Scope(own=200, near=8, reach=Reach(anchors=8, peers=24, places=5))
# Of a row's negatives, this share is nominated. The others are, in turn, any destination, that of
# one of the latest few links, and that of one of the latest many. On a log with types, the
# turn goes on to any destination that the type has had.
_NOMINATED = 0.5
_WINDOWS = 300, 30_000


class WalkSampler(NegativeSampler):
    """Keeps each event's source, and draws the destinations that it is likeliest to be given.

    These are the true destination's real rivals, which uniform draws seldom meet. Every
    destination has some chance, and the chances are exact, as a corrected softmax needs.
    A draw that the source has at that very time is masked.

    Args:
        data: The events.
        history: The same events, in time order.
    """

    def __init__(self, data: TemporalData, history: HistoryIndex, num_negatives: int = 1) -> None:
        super().__init__(data, num_negatives, seed=0)
        self.history, self.destinations = history, np.flatnonzero(np.bincount(history.dst))
        self._of_types = TypePools.of(edge_types_of(data), history.dst)
        self._tallies = blank_tallies(history.num_nodes)

    def sample(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, rng: np.random.Generator
    ) -> Negatives:
        return self._sample(src, dst, t, np.zeros_like(src), np.empty(0, np.int64), rng)

    def sample_typed(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray,
        rng: np.random.Generator,
    ) -> Negatives:
        return self._sample(src, dst, t, edge_type, self.data.edge_type.numpy(), rng)

    def _sample(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        asked: np.ndarray,
        types: np.ndarray,
        rng: np.random.Generator,
    ) -> Negatives:
        log, size = self.history, self.num_negatives
        drawn = np.column_stack([dst, np.empty((len(dst), size), np.int64)])
        rows = np.column_stack([src, log.visible(t), log.t.searchsorted(t, "right"), asked])
        past, noise = Past.of(log), rng.random((len(dst), size))
        pools = self.destinations, self._of_types
        # A row that differs from the last in type reads its source's whole timestamp again.
        order = np.lexsort((asked, src, t))
        rows, noise, drawn = rows[order], noise[order], drawn[order]
        expected, mask = _draw(past, types, *pools, self._tallies, rows, noise, drawn)
        drawn, expected, mask = (part[order.argsort()] for part in (drawn, expected, mask))
        log_prob = np.log(expected / size)
        neg_src = src[:, None].repeat(size, axis=1)
        return Negatives(neg_src, drawn[:, 1:], mask[:, 1:], log_prob[:, 1:], log_prob[:, 0])


@compiled
def _draw(
    past: Past,
    types: np.ndarray,
    pool: np.ndarray,
    of_types: TypePools,
    tallies: tuple[Tally, Tally],
    rows: np.ndarray,
    noise: np.ndarray,
    drawn: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fills `drawn` from column 1. Returns how often each is expected in its row, and the mask."""
    (tally, spare), (runs, entries, events), size = tallies, past.links, noise.shape[1]
    (chances, nominated), is_true = tally, spare.votes
    expected, mask = np.zeros(drawn.shape), np.ones(drawn.shape, np.bool_)
    since, first = np.zeros(len(_WINDOWS), np.int64), np.zeros(len(_WINDOWS), np.int64)
    per_link, t = np.zeros(len(_WINDOWS)), past.t
    count = num_true = num_nominated = 0
    for row in range(len(rows)):
        source, visible, end, asked = rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3]
        is_new = row == 0 or source != rows[row - 1, 0] or visible != rows[row - 1, 1]
        if is_new or asked != rows[row - 1, 3]:
            clear(spare, num_true)
            if is_new:
                clear(tally, count)
                count = nominate(past, source, visible, len(past.src), _SCOPE, tally, spare)
                num_nominated = _to_chances(tally, count, int(size * _NOMINATED))
            num_true = _mark_true(past, types, source, visible, end, asked, spare)

        # Evenly spaced along the chances, so that none is drawn twice.
        column, reached = 1, noise[row, 0]
        for i in range(count if num_nominated else 0):
            reached += chances[nominated[i]]
            if reached >= column and column <= num_nominated:
                drawn[row, column] = nominated[i]
                column += 1
        for unfilled in range(column, num_nominated + 1):  # Rounding can leave the last one out.
            drawn[row, unfilled], mask[row, unfilled] = drawn[row, 0], False

        last = np.searchsorted(events, visible)
        for i in range(len(_WINDOWS)):
            # It starts with a timestamp, so that a node's list tells which of its links are in it.
            since[i] = np.searchsorted(t, t[events[max(last - _WINDOWS[i], 0)]])
            first[i], per_link[i] = np.searchsorted(events, since[i]), 0
        usual, per_node, per_usual = pool_of(of_types, asked), 0.0, 0.0
        for i in range(num_nominated, size):
            window = (i - num_nominated) % (1 + len(_WINDOWS) + (len(usual) > 1)) - 1
            if window == len(_WINDOWS):
                drawn[row, 1 + i] = usual[int(noise[row, i] * len(usual))]
                per_usual += 1 / len(usual)
            elif window < 0 or last == 0:
                drawn[row, 1 + i] = pool[int(noise[row, i] * len(pool))]
                per_node += 1 / len(pool)
            else:
                length = last - first[window]
                drawn[row, 1 + i] = past.dst[events[first[window] + int(noise[row, i] * length)]]
                per_link[window] += 1 / length

        for column in range(1 + size):
            node = drawn[row, column]
            mask[row, column] &= not is_true[node]
            expected[row, column] = chances[node] + per_node + per_usual * holds(usual, node)
            links = span(runs, entries, 2 * node + IN, visible)[1]
            for i in range(len(_WINDOWS)):
                older = span(runs, entries, 2 * node + IN, since[i])[1]
                expected[row, column] += per_link[i] * (links - older)
    clear(tally, count)
    clear(spare, num_true)
    return expected, mask


@compiled
def _to_chances(tally: Tally, count: int, draws: int) -> int:
    """Scales the votes to add up to the draws, with none above 1. Returns how many draws fit."""
    (votes, nodes), draws = tally, min(draws, count)
    scale, certain = 0.0, -1
    while True:
        rest, sure = 0.0, 0
        for node in nodes[:count]:
            is_sure = votes[node] * scale >= 1
            sure, rest = sure + is_sure, rest + votes[node] * (not is_sure)
        if sure <= certain or sure >= draws:
            break
        scale, certain = (draws - sure) / rest, sure
    for node in nodes[:count]:
        votes[node] = min(votes[node] * scale, 1)
    return draws


@compiled
def _mark_true(
    past: Past, types: np.ndarray, source: int, start: int, end: int, asked: int, tally: Tally
) -> int:
    """Votes for the source's destinations among a range of events."""
    runs, entries, count = past.runs, past.entries, 0
    for i in range(
        count_visible(runs, entries, source, start), count_visible(runs, entries, source, end)
    ):
        event = entries[runs[source, START] + i] >> 1
        if past.src[event] == source and (len(types) == 0 or types[event] == asked):
            count = vote(tally.votes, tally.nodes, count, past.dst[event], 1.0)
    return count

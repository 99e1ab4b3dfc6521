"""A weighted sample of the question "does this pair link within the horizon from this time?"."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.history.rates import RateStatistics
from pyg_tnsf.loader.inputs import Needs


class Samples(NamedTuple):
    """In time order. A sum over them with `weight` estimates, without bias, the same sum over the
    whole population, averaged over time."""

    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    linked: np.ndarray
    weight: np.ndarray
    rates: np.ndarray  # [N, F]

    def take(self, index: slice | np.ndarray) -> "Samples":
        return Samples(*(part[index] for part in self))


class Population:
    """The pairs whose two nodes have had an event before a time.

    They are sources by destinations in a bipartite log, and all nodes by all nodes otherwise. A
    node is paired with itself only once some node has linked to itself.
    """

    def __init__(self, log: Log, bipartite: bool) -> None:
        self.bipartite, self.debut = bipartite, np.full(log.num_nodes, len(log))
        ends = np.column_stack([log.src, log.dst]).ravel()
        firsts = np.flatnonzero(~pd.Index(ends).duplicated())
        self.debut[ends[firsts]] = firsts // 2
        # In order of appearance, since indices depend on how the events arrived.
        self.sides = [ends[firsts[firsts % 2 == end] if bipartite else firsts] for end in (0, 1)]
        self._first_loop = np.append(log.src == log.dst, True).argmax()

    def counts(self, visible: np.ndarray) -> list[np.ndarray]:
        """How many nodes each side has."""
        return [self.debut[side].searchsorted(visible) for side in self.sides]

    def has(self, src: np.ndarray, dst: np.ndarray, visible: np.ndarray) -> np.ndarray:
        is_known = np.maximum(self.debut[src], self.debut[dst]) < visible
        return is_known & ((src != dst) | (self._first_loop < visible))


def draw_times(
    log: Log, first: float, last: float, horizon: float, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` times in order, with weights that sum to 1 and make them stand for all alike.

    A short horizon mostly holds no event, so half of the times are put within one of an event.
    """
    half, start, end = max(count // 2, 1), log.visible(first), log.visible(last + horizon)
    times = first + (last - first) * _spread(rng, half)
    if end > start:
        events = start + (_spread(rng, half) * (end - start)).astype(int)
        ahead = log.t[events] - horizon * rng.random(half)
        times = np.sort(np.r_[times, ahead[(first <= ahead) & (ahead < last)]])
    coming = (log.visible(times + horizon) - log.visible(times)) / max(end - start, 1)
    weight = 1 / (1 + coming * (last - first) / horizon)
    return times, weight / weight.sum()


def draw_pairs(
    log: Log,
    population: Population,
    statistics: RateStatistics,
    horizon: float,
    times: np.ndarray,
    time_weights: np.ndarray,
    size: int,
    rng: np.random.Generator,
    outcomes: Log | None = None,
) -> Samples:
    """About `size` pairs at each of `times`, which ascend and have an event before them.

    Nearly all pairs never link, so most draws go where links are likely. They come from the events
    of the horizon, from recent pairs, those reversed, from recent sources joined to recent
    destinations, and uniformly. A pair's weight is one over the number of times that all of these
    together are expected to draw it.

    Args:
        outcomes: The events that count as links, if not all of the log's do.
    """
    visible, outcomes = log.visible(times)[:, None], log if outcomes is None else outcomes
    start, end = outcomes.visible(times)[:, None], outcomes.visible(times + horizon)[:, None]
    few = max(size // (8 * len(statistics.scales)), 1)
    many = few * len(statistics.scales)

    def uniform(count: int) -> np.ndarray:
        return rng.random((len(times), count))

    def spread(count: int) -> np.ndarray:
        return _spread(rng, len(times), count)

    # Where the horizon is empty this gives a stand-in, which is left out below.
    coming = np.minimum(start + (spread(2 * many) * (end - start)).astype(int), len(outcomes) - 1)
    src, dst = [outcomes.src[coming]], [outcomes.dst[coming]]
    sizes = population.counts(visible)
    for drawn, side, count in zip((src, dst), population.sides, sizes, strict=True):
        drawn.append(side[(uniform(many) * count).astype(int)])
    reversals = 0 if population.bipartite else few // 2
    for scale in statistics.scales:
        shares = np.hstack([spread(2 * few), spread(reversals), spread(3 * few), uniform(3 * few)])
        recent = _recent_events(log.t / scale, visible, shares)
        pair, reverse, one, other = np.hsplit(recent, np.cumsum([2 * few, reversals, 3 * few]))
        src += [log.src[pair], log.dst[reverse], log.src[one]]
        dst += [log.dst[pair], log.src[reverse], log.dst[other]]
    u, v = np.hstack(src), np.hstack(dst)

    inputs = Lookup(log, Needs(statistics=statistics))
    links = _count_events(outcomes, u, v, start, end)
    expected = 2 * many * links / np.maximum(end - start, 1) + many / (sizes[0] * sizes[1])
    rates = np.empty((*u.shape, statistics.width), np.float32)
    tallies = [statistics.columns(t) for t in ("pair", "reverse", "src.sent", "dst.received")]
    for row in range(len(times)):
        rates[row] = (
            inputs(Queries(u[[row]], v[[row]], times[[row]], visible[row])).pairs[0].numpy()
        )
        # A share of the decayed count is the chance that one draw of a recent event gives it.
        pair, reverse, one, other = (rates[row, :, columns] for columns in tallies)
        expected[row] += (2 * few * pair + reversals * reverse + 3 * few * one * other).sum(axis=1)

    kept = population.has(u, v, visible)
    kept[:, : 2 * many] &= end > start
    # On an undirected log, the two orders of a pair are one question.
    weight = np.where(log.undirected & (u != v), 0.5, 1) * time_weights[:, None] / expected
    t = np.broadcast_to(times[:, None], u.shape)
    return Samples(u, v, t, links > 0, weight, rates).take(kept)


def _spread(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Uniform draws, with one in each equal part along the last axis, which lowers the noise."""
    return (np.arange(shape[-1]) + rng.random(shape)) / shape[-1]


def _recent_events(t: np.ndarray, visible: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Visible events, each with a chance in proportion to `exp(t)`, for uniform `shares`."""
    totals = np.logaddexp.accumulate(t[: visible.max()])
    return totals.searchsorted(totals[visible - 1] + np.log1p(-shares))


def _count_events(
    log: Log, src: np.ndarray, dst: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """How many of the events from `start` to `end` each pair has."""
    codes, pairs = pd.factorize((src << 32 | dst).ravel())
    events = np.arange(start.min(), end.max())
    own = pd.Index(pairs).get_indexer(log.src[events] << 32 | log.dst[events])
    stride = len(log) + 1
    keys, first = np.sort((own * stride + events)[own >= 0]), codes.reshape(src.shape) * stride
    return keys.searchsorted(first + end) - keys.searchsorted(first + start)

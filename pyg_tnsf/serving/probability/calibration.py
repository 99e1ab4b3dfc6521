"""Fits a head on one period of a log, and measures it on a later one. It changes nothing given."""

import dataclasses
import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.data.horizon import describe_horizon
from pyg_tnsf.data.nodes import Id
from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.history.rates import RateStatistics
from pyg_tnsf.serving.probability import reliability
from pyg_tnsf.serving.probability.head import Head
from pyg_tnsf.serving.probability.learning import fit_head, fit_rule
from pyg_tnsf.serving.probability.samples import Population, Samples, draw_pairs, draw_times
from pyg_tnsf.serving.record import Record
from pyg_tnsf.utils.torch_defaults import torch_defaults

NOT_CALIBRATED = (
    "this predictor is not calibrated, so it has no horizon for a probability. First call "
    "calibrate(within=...), or run pyg-tnsf calibrate MODEL --within ..."
)
_SCALES = 5
_PACE_EVENTS = 100  # The pace is read from a window that has about so many events, or more.
# Each period is sampled in equal parts. Logs drift, so the head learns most from its last ones.
_PARTS = 8
_EVEN = np.full(_PARTS, 1 / _PARTS)
_RISING = 1.6 ** np.arange(_PARTS) / (1.6 ** np.arange(_PARTS)).sum()
_SAMPLES, _PAIRS_PER_TIME = (16_000, 256_000), (80, 1000)  # the fewest and the most
_SAMPLES_PER_EVENT = 16
_FEWEST_OUTCOMES = 20


class _TooLittleError(ValueError):
    """The log does not hold enough for this horizon."""


@torch_defaults()
def calibrate(
    record: Record,
    stream: Stream,
    within: float,
    test_from: Any = None,
    edge_type: Id | None = None,
) -> tuple[Head, dict[str, Any]]:
    """`within` and `test_from` are in the log's ticks. `stream` is on the record's events."""
    log, schema = stream.log, record.schema
    horizon = within / log.profile.unit
    start, cut = _periods(record, log, within, test_from)
    entry_type = log.entry_type(0 if edge_type is None else schema.types.encode(edge_type)[0])
    outcomes = log.select(np.flatnonzero(log.edge_type == entry_type)) if log.typed else log
    if not len(outcomes):
        raise _TooLittleError(f"there is no event of the type {edge_type!r} to learn from")
    rates, population = _rates(log, horizon, cut), Population(log, schema.nodes.bipartite)
    # By what the head may learn from alone, so that later events change nothing in it.
    count = int(outcomes.visible(cut) - outcomes.visible(start))
    budget = np.clip(min(_SAMPLES_PER_EVENT * count, stream.model.ranking_budget // 8), *_SAMPLES)
    size = int(np.clip(_SAMPLES_PER_EVENT * count * horizon / (cut - start), *_PAIRS_PER_TIME))
    size = max(min(size, int(budget) // 256), _PAIRS_PER_TIME[0])

    def sample(first: float, last: float, shares: np.ndarray, budget: int) -> Samples:
        rng, parts = np.random.default_rng(0), pairwise(np.linspace(first, last, _PARTS + 1))
        times, weights = [], []
        for part, share in zip(parts, shares, strict=True):
            count = round(share * budget / size)
            drawn, weight = draw_times(outcomes, *part, horizon, count, rng)
            times.append(drawn)
            weights.append(share * weight)
        return draw_pairs(
            log,
            population,
            rates,
            horizon,
            np.hstack(times),
            np.hstack(weights),
            size,
            rng,
            outcomes,
        )

    def written(clock: float) -> Any:
        tick = log.profile.origin + clock * log.profile.unit
        return schema.plain_time(round(tick) if schema.clock.datetimes else tick)

    earlier = sample(start, cut - horizon, _RISING, budget)
    _check_outcomes(earlier, horizon)
    scorer = Scorer(stream.fork())
    keys = log.keys(earlier.src) ^ log.keys(earlier.dst)
    head = fit_head(earlier, _scores(scorer, earlier, entry_type), keys, rates, within)
    head = dataclasses.replace(head, edge_type=edge_type)
    later = sample(cut, log.t[-1] - horizon, _EVEN, budget * 3 // 4)
    log_odds = head.log_odds(_scores(scorer, later, entry_type), later.rates, log.undirected)
    starts = np.linspace(cut, log.t[-1] - horizon, _PARTS, endpoint=False)
    held_out = record.learned.first_held_out(record.ledger.t) * log.entries_per_event
    return head, {
        "within": describe_horizon(within, schema.clock.datetimes),
        **({} if edge_type is None else {"edge_type": edge_type}),
        "learned_from": written(start),
        "test_from": written(cut) if test_from is None else schema.plain_time(test_from),
        "test_to": schema.plain_time(record.ledger.t[-1]),
        "held_out": bool(held_out <= log.visible(cut) or not stream.model.is_trained),
        **reliability.totals(later, log_odds, fit_rule(earlier, rates)(later)),
        "bins": reliability.bins(later, log_odds),
        "periods": reliability.periods(later, log_odds, starts, list(map(written, starts))),
    }


def recalibrate(record: Record, stream: Stream, head: Head) -> tuple[Head, dict[str, Any]]:
    """For new weights, whose scores the old head would misread."""
    try:
        return calibrate(record, stream, head.within, edge_type=head.edge_type)
    except _TooLittleError as error:
        raise ValueError(
            f"nothing was updated, because new weights need calibrating anew, and {error}"
        ) from None


def _periods(record: Record, log: Log, within: float, test_from: Any) -> tuple[float, float]:
    """On the clock, where the head's period begins, and where the later one does.

    No horizon reaches from one into the other, or past the last event, where nothing is known.
    """
    schema, t, horizon = record.schema, log.t, within / log.profile.unit
    named = describe_horizon(within, schema.clock.datetimes)
    span = t[-1] - t[0] if len(t) else 0
    if span < 5 * horizon:
        raise _TooLittleError(
            f"the events cover {math.floor(100 * span / horizon) / 100:g} horizons of {named}, "
            "where calibrating needs 5. Calibrate with a shorter horizon, or observe more events"
        )
    middle = t[len(t) // 2]
    cut = t[-1] - max(2 * horizon, 0.3 * (t[-1] - middle))
    if test_from is not None:
        cut = float(log.profile.model_time(test_from))
        if not t[0] + 3 * horizon <= cut < t[-1] - horizon:
            raise ValueError(
                f"test_from must be at least 3 horizons of {named} after the first event, and "
                f"over 1 before the last, but is {schema.format_time(test_from)}"
            )
    # The first tenth of the events is left out, since nearly all of their nodes are new.
    return max(min(t[log.visible(cut) // 10], cut - 9 * horizon), t[0] + horizon), cut


def _rates(log: Log, horizon: float, cut: float) -> RateStatistics:
    """Time scales from a part of the horizon to a part of the log."""
    count = int(log.visible(cut))
    busy = cut - log.t[count // 2]  # Half of the events took so long.
    gap = 2 * busy / count
    shortest = max(horizon / 8, 8 * gap)
    scales = np.geomspace(shortest, max(busy, 64 * shortest), _SCALES)
    # Whole horizons, so that a horizon of a day or a week evens out that cycle.
    window = horizon * math.ceil(_PACE_EVENTS * gap / horizon)
    return RateStatistics(tuple(scales.tolist()), window)


def _check_outcomes(samples: Samples, horizon: float) -> None:
    # A pair at two times within one horizon is much the same question.
    questions = pd.DataFrame({"src": samples.src, "dst": samples.dst, "t": samples.t // horizon})
    links, others = (len(questions[samples.linked == y].drop_duplicates()) for y in (True, False))
    if links < _FEWEST_OUTCOMES:
        raise _TooLittleError(
            "too few pairs of known nodes link within this horizon to learn from. Calibrate with "
            "a longer horizon, or observe more events"
        )
    if others < _FEWEST_OUTCOMES:
        raise _TooLittleError(
            "nearly every pair links within this horizon. Calibrate with a shorter one"
        )


def _scores(scorer: Scorer, samples: Samples, entry_type: np.ndarray) -> np.ndarray:
    visible = scorer.log.visible(samples.t)
    types = np.full_like(visible, entry_type) if scorer.log.typed else None
    queries = Queries(samples.src[:, None], samples.dst[:, None], samples.t, visible, types)
    if not np.isfinite(scores := scorer.score(queries)[:, 0]).all():
        raise FloatingPointError("the model gives scores that are not finite")
    return scores

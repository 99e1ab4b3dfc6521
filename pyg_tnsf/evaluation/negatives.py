"""The rnd, hist and ind negatives of Poursafaei et al. (2022)."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.distinct_pairs import DistinctPairs, nth_free_each

WINDOW = 200
KINDS = ("rnd", "hist", "ind")


class Negatives(NamedTuple):
    """For each event, a row of the positive and one negative of each kind."""

    src: np.ndarray
    dst: np.ndarray
    mask: np.ndarray  # False where a window covers every pair, so that no negative exists
    past_share: np.ndarray  # the share of the window's draws that are past pairs, and not filling


def draw_negatives(
    src: np.ndarray, dst: np.ndarray, t: np.ndarray, start: int, rng: np.random.Generator
) -> Negatives:
    """Those of the events from `start` on."""
    pairs = DistinctPairs(src, dst)
    first_time = t[pairs.first_event]
    seen_before_split = int(pairs.first_event.searchsorted(start))
    codes = np.full((len(t) - start, 2), -1)
    span, past_share = None, np.zeros((len(codes), 4))
    for begin in range(start, len(t), WINDOW):
        end = min(begin + WINDOW, len(t))
        if span != (t[begin], t[end - 1]):  # Windows inside one timestamp share their span.
            span = (t[begin], t[end - 1])
            active = np.unique(
                pairs.of_event[t.searchsorted(span[0]) : t.searchsorted(span[1], "right")]
            )
        past = int(first_time.searchsorted(t[begin], "right"))
        for column, lowest in enumerate((0, seen_before_split)):
            rows = slice(begin - start, end - start)
            if column and not lowest:
                drawn, past_share[rows, 3] = codes[rows, 0], past_share[rows, 2]
            else:
                drawn = pairs.codes[_without_replacement(active, lowest, past, end - begin, rng)]
                past_share[rows, 2 + column] = len(drawn) / (end - begin)
                own = np.unique(pairs.codes[pairs.of_event[begin:end]])
                drawn = _filled(drawn, end - begin, own, pairs.grid_size, rng)
            codes[rows, column] = drawn
    past_src, past_dst = pairs.ends(codes.clip(0))
    src, dst = src[start:], dst[start:]
    return Negatives(
        np.column_stack([src, src, past_src]),
        np.column_stack([dst, rng.choice(pairs.destinations, len(dst)), past_dst]),
        np.column_stack([np.ones((len(dst), 2), bool), codes >= 0]),
        past_share,
    )


def _without_replacement(
    taken: np.ndarray, start: int, end: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    free = end - start - int(taken.searchsorted(end) - taken.searchsorted(start))
    return nth_free_each(taken, start, rng.choice(free, min(count, free), replace=False))


def _filled(
    drawn: np.ndarray, count: int, own: np.ndarray, grid_size: int, rng: np.random.Generator
) -> np.ndarray:
    if len(drawn) == count:
        return drawn
    fill = np.full(count - len(drawn), -1)
    if free := grid_size - len(own):
        fill = nth_free_each(own, 0, rng.choice(free, len(fill), replace=free < len(fill)))
    return rng.permutation(np.concatenate([drawn, fill]))

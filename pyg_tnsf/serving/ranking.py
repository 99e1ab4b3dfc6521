"""The best destinations of some sources, and where an event's own destination stands."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.catalogue import EXACT_LIMIT, best
from pyg_tnsf.serving.live import LiveStream

_SCORES_AT_ONCE = 1 << 20
_NOTHING = np.empty(0, np.int64)


class Choice(NamedTuple):
    """What `top_k` chooses from."""

    k: int
    candidates: np.ndarray | None
    new_only: bool
    exact: bool | None


def top_k(
    live: LiveStream, src: np.ndarray, t: np.ndarray, choice: Choice, fresh_keys: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each source's best destinations and their scores."""
    catalogue, found = live.catalogue, [(_NOTHING, np.empty(0))] * len(src)
    # Sources with one pool are scored together, and in time order so that nothing goes back.
    order = np.argsort(t, kind="stable")
    seen = live.log.visible(t[order])
    starts = np.flatnonzero(seen[1:] != seen[:-1]) + 1
    for first, end in pairwise([0, *starts, len(src)] if len(src) else []):
        visible, pool = int(seen[first]), choice.candidates
        known = catalogue.destinations(visible)
        if pool is None and (len(known) <= EXACT_LIMIT if choice.exact is None else choice.exact):
            pool = known
        height = 1 if pool is None else max(_SCORES_AT_ONCE // max(len(pool), 1), 1)
        for start in range(first, end, height):
            rows = order[start : min(start + height, end)]
            barred = [_barred(live, source, visible, choice.new_only) for source in src[rows]]
            dst = pool
            if dst is None:
                dst = catalogue.shortlist(src[rows[0]], visible, choice.k, [*barred[0]])
            if len(dst) == 0:
                continue
            grid, ages = np.broadcast_to(dst, (len(rows), len(dst))), catalogue.ages(dst, visible)
            all_scores = live.score(src[rows], grid, t[rows], fresh_keys)
            for row, scores, excluded in zip(rows, all_scores, barred, strict=True):
                places = best(ages, scores, choice.k + len(excluded))
                places = places[[node not in excluded for node in dst[places].tolist()]][: choice.k]
                found[row] = dst[places], scores[places]
    return found


def standing(
    live: LiveStream, src: np.ndarray, dst: np.ndarray, t: np.ndarray, rivals: int
) -> dict[str, np.ndarray]:
    """Each event's score, and its place among the destinations that were known at its time.

    Past `rivals` known destinations, the place is estimated from that many,
    evenly spaced from the oldest to the newest.
    """
    if not rivals:
        return {"score": live.score(src, dst[:, None], t, _NOTHING)[:, 0]}
    catalogue, visible = live.catalogue, live.log.visible(t)
    everyone, known = catalogue.destinations(len(live.log)), catalogue.count(visible)
    slots = np.arange(min(rivals, known.max(initial=0)))
    score, surprise = np.empty(len(t)), np.empty(len(t))
    barred = np.where(catalogue.has_loops(visible) | (src == dst), -1, src)
    height = _SCORES_AT_ONCE // (len(slots) + 1) + 1
    for rows in np.split(np.argsort(t, kind="stable"), range(height, len(t), height)):
        count = known[rows, None]
        drawn = everyone[np.where(count > rivals, (2 * slots + 1) * count // (2 * rivals), slots)]
        real = (slots < count) & (drawn != dst[rows, None]) & (drawn != barred[rows, None])
        scores = live.score(src[rows], np.column_stack([dst[rows], drawn]), t[rows], _NOTHING)
        score[rows], ahead = scores[:, 0], (1 + np.sign(scores[:, 1:] - scores[:, :1])) / 2
        # With no rival there is no evidence either way.
        surprise[rows] = np.ma.array(ahead, mask=~real).mean(axis=1).filled(0.5)
    others = known - catalogue.is_known(dst, visible)
    others -= (barred >= 0) & catalogue.is_known(src, visible)
    return {"score": score, "rank": 1 + surprise * others, "surprise": surprise}


def _barred(live: LiveStream, source: int, visible: int, new_only: bool) -> set[int]:
    linked = set(live.log.destinations_of(source, visible).tolist() if new_only else ())
    return linked if live.catalogue.has_loops(visible) else linked | {source}

"""Where an event's own destination stands among the others."""

import numpy as np

from pyg_tnsf.serving.live import LiveStream
from pyg_tnsf.serving.ranking import SCORES_AT_ONCE

_NOTHING = np.empty(0, np.int64)


def standing(
    live: LiveStream,
    src: np.ndarray,
    dst: np.ndarray,
    t: np.ndarray,
    edge_type: np.ndarray,
    rivals: int,
) -> dict[str, np.ndarray]:
    """Each event's score, and its place among the destinations that were known at its time.

    Past `rivals` known destinations, the place is estimated from that many,
    evenly spaced from the oldest to the newest.
    """
    if not rivals:
        return {"score": live.score(src, dst[:, None], t, edge_type, _NOTHING)[:, 0]}
    catalogue, visible = live.catalogue, live.log.visible(t)
    everyone, known = catalogue.destinations(len(live.log)), catalogue.count(visible)
    slots = np.arange(min(rivals, known.max(initial=0)))
    score, surprise = np.empty(len(t)), np.empty(len(t))
    barred = np.where(catalogue.has_loops(visible) | (src == dst), -1, src)
    height = SCORES_AT_ONCE // (len(slots) + 1) + 1
    for rows in np.split(np.argsort(t, kind="stable"), range(height, len(t), height)):
        count = known[rows, None]
        drawn = everyone[np.where(count > rivals, (2 * slots + 1) * count // (2 * rivals), slots)]
        real = (slots < count) & (drawn != dst[rows, None]) & (drawn != barred[rows, None])
        grid = np.column_stack([dst[rows], drawn])
        scores = live.score(src[rows], grid, t[rows], edge_type[rows], _NOTHING)
        score[rows], ahead = scores[:, 0], (1 + np.sign(scores[:, 1:] - scores[:, :1])) / 2
        # With no rival there is no evidence either way.
        surprise[rows] = np.ma.array(ahead, mask=~real).mean(axis=1).filled(0.5)
    others = known - catalogue.is_known(dst, visible)
    others -= (barred >= 0) & catalogue.is_known(src, visible)
    return {"score": score, "rank": 1 + surprise * others, "surprise": surprise}

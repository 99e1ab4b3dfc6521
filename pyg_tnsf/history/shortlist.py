"""A few hundred destinations for each source, among which its best are nearly sure to be."""

import numpy as np

from pyg_tnsf.history.links import OUT, span
from pyg_tnsf.history.nomination import Past, Scope, nominate
from pyg_tnsf.history.walk import Reach, Tally, clear, keep_leaders, vote
from pyg_tnsf.utils.compiling import compiled

SCOPE = Scope(own=2000, near=32, reach=Reach(anchors=24, peers=64, places=10))
# Votes for what is popular come from the latest events, and from a sample of the others.
LATEST_EVENTS, SPREAD_EVENTS = 4000, 8000
_POPULAR = 0.3  # their share, beside those of nomination


@compiled
def fill_shortlists(
    past: Past,
    oldest: np.ndarray,
    scope: Scope,
    tallies: tuple[Tally, Tally],
    src: np.ndarray,
    visible: np.ndarray,
    num_known: np.ndarray,
    new_only: bool,
    out: np.ndarray,
) -> None:
    """Lists the nodes with the most votes, and then the `oldest` of the known destinations."""
    (tally, spare), (runs, entries, _), size = tallies, past.links, out.shape[1]
    (votes, nodes), is_barred = tally, spare.votes
    popular, their_votes = np.empty(0, np.int32), np.empty(0, np.float32)
    for row in range(len(src)):
        if row == 0 or visible[row] != visible[row - 1]:
            count = keep_leaders(tally, _popular(past.dst, visible[row], tally), 2 * size)
            popular = nodes[:count].copy()
            their_votes = votes[popular]
            clear(tally, count)
        count = nominate(past, src[row], visible[row], visible[row], scope, tally, spare)
        for i in range(len(popular)):
            count = vote(votes, nodes, count, popular[i], their_votes[i])
        start, end = span(runs, entries, 2 * src[row] + OUT, visible[row]) if new_only else (0, 0)
        for i in range(start, end):
            votes[entries[i].node], is_barred[entries[i].node] = 0, 1
        count = keep_leaders(tally, count, size)
        for node in oldest[: num_known[row]]:
            if count == size:
                break
            if not (votes[node] or is_barred[node]):
                count = vote(votes, nodes, count, node, 1.0)
        for i in range(count):
            out[row, i] = nodes[i]
        clear(tally, count)
        for i in range(start, end):
            is_barred[entries[i].node] = 0


@compiled
def _popular(dst: np.ndarray, visible: int, tally: Tally) -> int:
    """Most for the newest events. The sample thins out towards the first one."""
    (votes, nodes), count = tally, 0
    latest = min(visible, LATEST_EVENTS)
    sampled = min(visible - latest, SPREAD_EVENTS)
    scale = _POPULAR / np.log1p((latest + sampled) / 300)
    for i in range(latest + sampled):
        age = i + max(i - latest, 0) ** 2 * (visible - latest - sampled) // SPREAD_EVENTS**2
        count = vote(votes, nodes, count, dst[visible - 1 - age], scale / (300 + i))
    return count

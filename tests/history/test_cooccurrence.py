import numpy as np
import pytest

from pyg_tnsf import Needs
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history.cooccurrence import ANCHORS, REACH, VOTES, WITNESSES, CooccurrenceStatistics
from pyg_tnsf.history.queries import Queries

NODES = 14


def votes_of(u, src, dst, t):
    """The walk as the docs describe it, on the visible events alone."""
    events_of = [list(np.flatnonzero((src == n) | (dst == n))) for n in range(NODES + 1)]
    votes, latest = np.zeros(NODES + 1), [e for e in events_of[u][-ANCHORS:] if src[e] == u]
    for own in latest:
        weight, anchor = 1 / len({t[e] for e in latest if t[e] >= t[own]}), dst[own]
        votes[anchor] += weight
        read = events_of[anchor][-WITNESSES:]
        for shared in (e for e in read if src[e] not in (u, anchor)):
            theirs = events_of[src[shared]]
            for distance, e in enumerate(theirs, start=-theirs.index(shared)):
                if 0 < abs(distance) <= REACH and src[e] == src[shared]:
                    nearness = (0.7 if distance < 0 else 1) / abs(distance) ** 0.5
                    votes[dst[e]] += weight * nearness / len(read) ** 0.75
    return votes


@pytest.mark.parametrize("new_only", [False, True])
@pytest.mark.parametrize("bipartite", [False, True])
def test_votes_match_brute_force_in_any_order_of_asking(make_log, bipartite, new_only):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(NODES // (1 + bipartite), size=(2, 400))
    dst, t = dst + NODES // 2 * bipartite, rng.integers(2, size=400).cumsum().astype(float)
    log = make_log(src, dst, t)
    lookup = Lookup(log, Needs(statistics=CooccurrenceStatistics(5.0, new_only=new_only)))
    grid = np.indices((NODES + 1, NODES + 1)).reshape(2, 1, -1)  # The last node has no events.
    for asked in ([t[300], t[-1] + 1], [t[0], t[9], t[60]]):
        asked = np.array(asked)
        found = lookup(Queries(*grid.repeat(len(asked), 1), asked, log.visible(asked))).pairs
        for now, answer in zip(asked, found.numpy(), strict=True):
            past = src[t < now], dst[t < now], t[t < now]
            expected = np.concatenate([votes_of(u, *past) for u in range(NODES + 1)])
            if new_only:
                expected[past[0] * (NODES + 1) + past[1]] = 0
            np.testing.assert_allclose(answer[:, VOTES], expected)
            row = Queries(np.array([[3]]), grid[1, :, : NODES + 1], now[None], log.visible([now]))
            alone = lookup(row).pairs[0, :, VOTES]
            np.testing.assert_allclose(alone, expected.reshape(NODES + 1, -1)[3])
    assert expected.any()

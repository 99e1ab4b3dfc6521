from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf import Needs
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history import tracker
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.history.recency import ANY_GAP, GAP, POPULARITY, RecencyStatistics

SCALE = 5.0


@given(data=st.data(), stride=st.sampled_from([1, 3, 1000]), num_types=st.sampled_from([1, 3]))
def test_gaps_and_counts_match_brute_force_in_any_order_of_asking(
    tiny_logs, make_log, data, stride, num_types
):
    src, dst, t = data.draw(tiny_logs)
    log = make_log(src, dst, t)
    log.typed, log.unsettled = num_types > 1, data.draw(st.integers(0, len(t)))
    log.edge_type[:] = np.random.default_rng(0).integers(num_types, size=len(t))
    lookup = Lookup(log, Needs(statistics=RecencyStatistics(SCALE, by_type=True)))
    grid = np.indices((7, 7)).reshape(2, 1, -1)  # Node 6 has no events.
    times = st.lists(st.sampled_from([*t, t[-1] + 2]), min_size=1, max_size=3)
    for asked in map(np.sort, data.draw(st.lists(times, min_size=1, max_size=3))):
        types = np.arange(len(asked)) % num_types
        queries = Queries(*grid.repeat(len(asked), 1), asked, log.visible(asked), types)
        with patch.object(tracker, "_STRIDE", stride):
            answers = lookup(queries).pairs
        for now, kind, answer in zip(asked, types, answers.numpy(), strict=True):
            last, counts = np.full((num_types, 7, 7), -np.inf), np.zeros((7, 7))
            for e in np.flatnonzero(t < now):
                last[log.edge_type[e], src[e], dst[e]] = t[e]
                counts[:, dst[e]] += np.exp((t[e] - now) / SCALE) * (log.edge_type[e] == kind)
            np.testing.assert_array_equal(answer[:, GAP], now - last[kind].ravel())
            np.testing.assert_array_equal(answer[:, ANY_GAP], now - last.max(axis=0).ravel())
            np.testing.assert_allclose(answer[:, POPULARITY], counts.ravel())

import itertools
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_tnsf.evaluation import negatives
from pyg_tnsf.evaluation.negatives import draw_negatives


def pairs_of(src, dst):
    return list(zip(src.tolist(), dst.tolist(), strict=True))


@settings(max_examples=100)
@given(data=st.data(), window=st.sampled_from([1, 3, 8]))
def test_each_kind_follows_the_protocol(tiny_logs, data, window):
    src, dst, t = data.draw(tiny_logs)
    start = int(t.searchsorted(data.draw(st.sampled_from(list(t)))))
    with patch.object(negatives, "WINDOW", window):
        all_src, all_dst, mask, _ = draw_negatives(src, dst, t, start, np.random.default_rng(0))

    assert pairs_of(all_src[:, 0], all_dst[:, 0]) == pairs_of(src[start:], dst[start:])
    np.testing.assert_array_equal(all_src[:, 1], src[start:])
    assert set(all_dst[:, 1]) <= set(dst)
    assert mask[:, :2].all()
    if start == 0:
        np.testing.assert_array_equal(*np.stack([all_src, all_dst]).T[2:])

    def pairs_where(chosen):
        return set(pairs_of(src[chosen], dst[chosen]))

    for begin in range(start, len(t), window):
        events = np.arange(begin, min(begin + window, len(t)))
        first, last = t[events[[0, -1]]]
        hist = pairs_where(t <= first) - pairs_where((first <= t) & (t <= last))
        fill = set(itertools.product(src, dst)) - pairs_where(events)
        for column, pool in ((2, hist), (3, hist - pairs_where(slice(start)))):
            rows = events - start
            drawn = pairs_of(all_src[rows, column], all_dst[rows, column])
            assert (mask[rows, column] == bool(fill)).all()
            if len(pool) >= len(events):
                assert set(drawn) <= pool
                assert len(set(drawn)) == len(events)
            elif fill:
                assert pool <= set(drawn) <= fill


def test_draws_are_uniform_over_what_is_distinct_however_often_it_occurred():
    dst = np.r_[np.zeros(500, int), np.arange(300), np.full(20_000, 300)]
    t = np.arange(len(dst), dtype=float)
    _, drawn, *_ = draw_negatives(np.zeros_like(dst), dst, t, 800, np.random.default_rng(0))
    for column, size in ((1, 301), (2, 300)):
        counts = Counter(drawn[:, column])
        assert len(counts) == size
        assert list(counts.values()) == pytest.approx([20_000 / size] * size, rel=0.5)

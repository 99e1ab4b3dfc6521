import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf.history.distinct_pairs import DistinctPairs, nth_free_each


@given(st.sets(st.integers(0, 20)), st.integers(0, 22))
def test_nth_free_counts_past_what_is_taken(taken, start):
    free = [value for value in range(start, 40) if value not in taken]
    found = nth_free_each(np.array(sorted(taken), np.int64), start, np.arange(len(free)))
    assert found.tolist() == free


@given(data=st.data())
def test_pairs_are_numbered_by_first_event(tiny_logs, data):
    src, dst, _ = data.draw(tiny_logs)
    events = list(zip(src, dst, strict=True))
    distinct, pairs = list(dict.fromkeys(events)), DistinctPairs(src, dst)
    assert list(zip(*pairs.ends(pairs.codes), strict=True)) == distinct
    assert pairs.first_event.tolist() == [events.index(pair) for pair in distinct]
    assert pairs.of_event.tolist() == [distinct.index(pair) for pair in events]
    assert pairs.grid_size == len(set(src)) * len(set(dst))

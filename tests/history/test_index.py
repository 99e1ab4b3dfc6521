from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf import HistoryIndex
from pyg_tnsf.utils.limits import MAX_NODES


def index_of(src, dst, t):
    index = HistoryIndex()
    index.append(src, dst, t)
    return index


def past(events, node, time):
    """The node's (partner, event) strictly before the time, newest first."""
    rows = enumerate(zip(*events, strict=True))
    return [(v if u == node else u, e) for e, (u, v, t) in rows if t < time and node in (u, v)][
        ::-1
    ]


def found(around, row):
    real = around.e_id[row] >= 0
    assert (around.neighbor[row, ~real] == -1).all()
    assert list(real) == sorted(real, reverse=True)
    return list(zip(around.neighbor[row, real], around.e_id[row, real], strict=True))


def every_query(t):
    """Each node, and one that has no events, at each time and after the last."""
    node, time = np.meshgrid(np.arange(7), np.unique([*t, t[-1] + 1]))
    return node.ravel(), time.ravel()


@given(data=st.data(), size=st.integers(1, 4), hops=st.integers(1, 3))
def test_recent_neighbours_match_brute_force_on_every_hop(tiny_logs, data, size, hops):
    events = data.draw(tiny_logs)
    node, time = every_query(events[2])
    around = index_of(*events).neighborhood(node, time, size, hops)

    assert around.ends[0] == len(node)
    assert (len(around.ends), around.ends[-1]) == (hops, len(around.node))
    assert len(around.child) == (0, *around.ends)[-2]
    np.testing.assert_array_equal([around.node[: len(node)], around.t[: len(node)]], [node, time])
    for row in range(len(around.node)):
        expected = past(events, around.node[row], around.t[row])[:size]
        assert found(around, row) == expected
        if row < len(around.child):
            children = around.child[row, : len(expected)]
            assert list(around.node[children]) == [partner for partner, _ in expected]
            assert list(around.t[children]) == [events[2][e] for _, e in expected]
            assert (around.child[row, len(expected) :] == -1).all()


@given(data=st.data(), size=st.integers(1, 4))
def test_uniform_neighbours_are_distinct_and_ignore_later_events(tiny_logs, data, size):
    events = data.draw(tiny_logs)
    node, time = every_query(events[2])
    around = index_of(*events).neighborhood(node, time, size, uniform=True)
    for row in range(len(node)):
        drawn, available = found(around, row), past(events, node[row], time[row])
        assert set(drawn) <= set(available)
        assert len(set(drawn)) == len(drawn) == min(size, len(available))
        earlier = index_of(*(column[events[2] < time[row]] for column in events))
        assert found(earlier.neighborhood(node[[row]], time[[row]], size, uniform=True), 0) == drawn


@pytest.mark.parametrize("count", [5, 12])
def test_uniform_neighbours_are_equally_likely(count):
    node, t = np.tile(np.arange(4000), count), np.arange(count).repeat(4000)
    index = index_of(node, node + 4000, t)
    around = index.neighborhood(np.arange(4000), np.full(4000, count), 4, uniform=True)
    np.testing.assert_allclose(np.bincount(t[around.e_id.ravel()]) / 4000, 4 / count, atol=0.03)


@given(data=st.data(), uniform=st.booleans())
def test_appending_in_parts_equals_appending_at_once(tiny_logs, data, uniform):
    events = data.draw(tiny_logs)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(events[0])), max_size=6)))
    query = (*every_query(events[2]), 3, 2, uniform)
    index = HistoryIndex()
    for start, end in pairwise([0, *cuts, len(events[0])]):
        index.append(*(column[start:end] for column in events))
        in_parts = index.neighborhood(*query)
    np.testing.assert_equal(in_parts, index_of(*events).neighborhood(*query))


@given(data=st.data())
def test_destinations_of_a_source(tiny_logs, data):
    src, dst, t = data.draw(tiny_logs)
    index = index_of(src, dst, t)
    for node, time in zip(*every_query(t), strict=True):
        destinations = index.dst[index.events_of(np.array([node]), index.visible([time]))[1]]
        np.testing.assert_array_equal(destinations, dst[(src == node) & (t < time)])


def test_unix_milliseconds_stay_apart():
    t = 1_700_000_000_000 + np.arange(3)
    around = index_of([0, 0, 0], [1, 2, 3], t).neighborhood([0], t[2:], 3)
    assert around.neighbor.tolist() == [[2, 1, -1]]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (([0], [1], [4]), "no older"),
        (([0, 0], [1, 1], [7, 6]), "in order"),
        (([0], [1], [np.nan]), "finite"),
        (([0], [1], [np.inf]), "finite"),
        (([0], [-1], [6]), "negative"),
        (([0], [MAX_NODES], [6]), "limit"),
        (([0, 1], [1], [6]), "one length"),
        (([0], [1], [6], [[1.0]]), "shape"),
    ],
)
def test_bad_events_are_refused_and_change_nothing(events, message):
    index = index_of([0], [1], [5])
    with pytest.raises(ValueError, match=message):
        index.append(*events)
    assert (len(index), index.num_nodes) == (1, 2)

import copy

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import TemporalData

from pyg_tnsf import read_events

LOG = pd.DataFrame(
    {
        "user": ["a", "b", "a", "c", "d"],
        "item": ["x", "a", "y", "x", "z"],
        "time": pd.date_range("2024-01-01", periods=5),
        "kind": ["p", "q", "p", "r", "q"],
    }
)


def plain(src=(1, 2), dst=(2, 3), t=(0, 1), **extra):
    given = {"src": src, "dst": dst, "t": t, **extra}
    return TemporalData(**{key: torch.tensor(value) for key, value in given.items()})


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8))
def test_a_selection_reads_like_the_same_rows_of_the_table(picks):
    events = read_events(LOG, features="kind")
    before = events.schema.to_dict()
    part, expected = read_events(events[picks]), read_events(LOG.iloc[picks])
    assert part.schema.nodes == expected.schema.nodes
    assert torch.equal(part.edge_index, expected.edge_index)
    assert torch.equal(part.t, expected.t)
    assert torch.equal(part.msg, events.msg[sorted(picks)])
    assert (part.schema.clock, part.schema.features) == (
        events.schema.clock,
        events.schema.features,
    )
    part.schema.nodes.add(part.schema.nodes.lookup("new", [])[2])
    assert events.schema.to_dict() == before


def test_edited_features_and_times_change_the_schema():
    edited = copy.copy(read_events(LOG, features="kind"))
    edited.msg, edited.t = torch.ones(5, 2), edited.t.double() / 1e6
    schema = read_events(edited).schema
    assert schema.encode_features([1, 2], 1).tolist() == [[1, 2]]
    assert schema.ticks_per_second == 1
    assert read_events(edited, features=[]).schema.encode_features(None, 3).shape == (3, 0)
    assert "msg" in edited


def test_edited_nodes_that_the_schema_cannot_name():
    events = read_events(LOG)
    events.src, events.dst = events.dst, events.src
    with pytest.raises(ValueError, match="wrong side"):
        read_events(events)
    events.src = events.src + 100
    with pytest.raises(ValueError, match="not among"):
        read_events(events)


def test_huge_sparse_integers_are_ids():
    events = read_events(plain(src=[2**63 - 1, 10**12], dst=[10**12, 0], t=[2.5, 1.0]))
    assert events.edge_index.tolist() == [[0, 2], [1, 0]]
    assert events.schema.nodes.decode([0, 1, 2]).tolist() == [10**12, 0, 2**63 - 1]
    assert events.t.dtype == torch.float64


def test_x_follows_the_integers():
    events = read_events(plain(src=[3, 1], dst=[1, 2], x=[[0.0], [10], [20], [30]]))
    assert events.schema.nodes.decode(range(4)).tolist() == [3, 1, 2, 0]
    assert events.x.tolist() == [[30], [10], [20], [0]]


def test_plain_integers_in_two_spaces():
    assert read_events(plain(), bipartite=True).edge_index.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"src": [1, -2]}, "row 1, column 'src': '-2' is a negative"),
        ({"dst": [1.0, 2.0]}, "dst must hold integers"),
        ({"t": [0, float("nan")]}, "row 1, column 't'"),
        ({"t": [0]}, "t has 1 rows"),
        ({"msg": [[0.0], [float("inf")]]}, "msg, row 1, column 0"),
        ({"x": [[0.0]]}, "none for node 3"),
        ({"src": [], "dst": [], "t": []}, "no events"),
    ],
)
def test_bad_tensors(changes, message):
    with pytest.raises(ValueError, match=message):
        read_events(plain(**changes))


def test_options_that_cannot_apply_are_rejected():
    with pytest.raises(ValueError, match="src cannot be set"):
        read_events(plain(), src="a")
    with pytest.raises(ValueError, match="bipartite=True"):
        read_events("demo", bipartite=False)

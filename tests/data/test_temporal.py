import copy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import torch_geometric.data
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_tnsf import TemporalData, read_events
from pyg_tnsf.data.temporal import split_points

UNIX = 1_700_000_000


def events(t=(1, 2, 3, 4), **extra):
    src = torch.arange(len(t))
    return TemporalData(src, src.flip(0), torch.as_tensor(t), **extra)


@pytest.mark.parametrize(
    "index", [1, slice(1, 3), [3, 0], torch.tensor([2, 2]), torch.tensor([1, 0, 0, 1]).bool()]
)
def test_indexing_is_pygs(index):
    ours = events(msg=torch.eye(4), y=torch.arange(4), other=torch.ones(3))
    theirs = torch_geometric.data.TemporalData(**ours.to_dict())
    assert isinstance(ours, type(theirs))
    assert type(ours[index]) is TemporalData
    assert_close(ours[index].to_dict(), theirs[index].to_dict())


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (-1, [3]),
        (np.int64(2), [2]),
        (torch.tensor(-2), [2]),
        ([], []),
        ([True, False, False, True], [0, 3]),
        (np.arange(4)[::-2], [3, 1]),
        (torch.tensor([1], dtype=torch.int32), [1]),
        (slice(2, None), [2, 3]),
    ],
)
def test_every_kind_of_index_selects_from_every_per_event_attribute(index, rows):
    edge_index = torch.arange(4).repeat(2, 1)
    part = events(array=np.arange(4), names=[0, 1, 2, 3], edge_index=edge_index)[index]
    assert part.src.tolist() == part.array.tolist() == part.names == rows
    assert part.edge_index.tolist() == [rows, rows]


@pytest.mark.parametrize("index", [4, -5, 1.5])
def test_a_bad_index_is_refused(index):
    with pytest.raises(IndexError):
        events()[index]


def test_node_attributes_stay_whole_when_nodes_and_events_are_as_many():
    data = events(x=torch.eye(4), node_type=torch.arange(4))
    assert data[:2].x is data.x
    assert data[:2].node_type is data.node_type


def test_plain_attributes_survive_slices_moves_and_copies():
    data = events(name="four", version=3, scale=torch.tensor(2), schema=SimpleNamespace(unit="s"))
    for each in data[1:], data.to("cpu"), data.clone(), copy.deepcopy(data), data.concat(data):
        assert (each.name, each.version, each.scale, each.schema.unit) == ("four", 3, 2, "s")


def test_features_are_optional():
    data = events()
    assert (data.msg, data.x, "msg" in data) == (None, None, False)
    data.msg = torch.eye(4)
    assert data[1].msg.tolist() == [[0, 1, 0, 0]]


def test_num_nodes():
    assert events().num_nodes == 4
    assert events()[:0].num_nodes == 0
    assert events(x=torch.ones(6, 1)).num_nodes == 6
    assert events(num_nodes=9)[:1].num_nodes == 9


def test_concat_joins_events_and_keeps_node_features():
    data = events(msg=torch.eye(4), x=torch.eye(4))
    assert_close(data[:1].concat(data[1:]).to_dict(), data.to_dict())
    with pytest.raises(ValueError, match="msg"):
        data.concat(events())


def test_default_torch_load(tmp_path):
    data = events(msg=torch.eye(4))
    torch.save(data, tmp_path / "events.pt")
    assert_close(torch.load(tmp_path / "events.pt")[1:].to_dict(), data[1:].to_dict())


def test_default_torch_load_keeps_the_schema_of_a_log_that_was_read(tmp_path):
    when = pd.to_datetime(["2024-01-01", "2024-01-02"])
    table = pd.DataFrame({"user": ["a", "b"], "item": [7, 8], "when": when})
    data = read_events(table, src="user", dst="item", time="when")
    torch.save(data, tmp_path / "events.pt")
    assert torch.load(tmp_path / "events.pt").schema.to_dict() == data.schema.to_dict()


def test_sorting_by_time_is_stable():
    data = events([5, 2, 5, 2])
    assert not data.is_sorted_by_time()
    assert data.sort_by_time().is_sorted_by_time()
    assert data.sort_by_time().src.tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize(("start", "slack"), [(UNIX, 0), (UNIX, 0.5), (UNIX * 10**9, 0)])
def test_time_windows_are_exact_at_large_times(start, slack):
    data = events(start + torch.arange(5))
    assert data.up_to(start + 2 + slack).src.tolist() == [0, 1, 2]
    assert data.snapshot(start + 1 - slack, start + 3 + slack).src.tolist() == [1, 2, 3]


@pytest.mark.parametrize("start", [0, UNIX, UNIX * 10**9])
def test_the_split_is_exact_at_large_times(start):
    parts = events(start + torch.arange(100)).train_val_test_split()
    assert [len(part) for part in parts] == [70, 15, 15]


# Sixteenths are exact in floats, so NumPy's own quantile is a sound oracle.
sixteenths = st.integers(0, 7).map(lambda n: n / 16)


@given(st.lists(st.integers(0, 20), min_size=1, max_size=40), sixteenths, sixteenths)
def test_split_points_are_numpys_quantiles_on_any_clock(times, val, test):
    t = np.sort(times)
    expected = tuple((t <= cut).sum() for cut in np.quantile(t, [1 - val - test, 1 - test]))
    for clock in t, t * 0.001 + UNIX, torch.tensor(t) + UNIX * 10**9:
        assert split_points(clock, val, test) == expected


def test_a_cut_that_falls_on_an_event_is_not_lost_to_rounding():
    assert split_points(np.arange(91), 0.15, 0.15)[0] == 64


@pytest.mark.parametrize(
    ("t", "val", "test", "cause"),
    [
        ([1, 2], -0.1, 0.1, "at least 0"),
        ([1, 2], 0.5, 0.5, "less than 1"),
        ([1, 2], float("nan"), 0.1, "val_ratio"),
        ([2, 1], 0.1, 0.1, "not sorted"),
        ([1, float("nan")], 0.1, 0.1, "NaN"),
    ],
)
def test_a_bad_split_is_refused(t, val, test, cause):
    with pytest.raises(ValueError, match=cause):
        events(t).train_val_test_split(val, test)

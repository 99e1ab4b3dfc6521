import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn.models import tgn

from pyg_tnsf import LastNeighborLoader

ids = st.integers(0, 6)


def filled(device=None):
    loader = LastNeighborLoader(4, 2, device)
    loader.insert(torch.tensor([0, 0, 1, 0]), torch.tensor([1, 2, 3, 3]))
    return loader


def test_equals_pyg_while_no_node_overflows_in_one_insert():
    torch.manual_seed(0)
    ours, theirs = LastNeighborLoader(12, 6), tgn.LastNeighborLoader(12, 6)
    assert isinstance(ours, tgn.LastNeighborLoader)
    for src, dst, n_id in torch.randint(12, (30, 3, 3)):
        ours.insert(src, dst)
        theirs.insert(src, dst)
        assert_close(ours(n_id), theirs(n_id))
        assert_close((ours.e_id, ours.cur_e_id), (theirs.e_id, theirs.cur_e_id))


@given(st.lists(st.lists(st.tuples(ids, ids), max_size=12), max_size=5), st.integers(0, 4))
def test_any_stream_matches_a_loop(batches, size):
    loader, events, asked = LastNeighborLoader(1, size), [], [5, 0, 9, 2]
    for pairs in batches:
        loader.insert(*torch.tensor(pairs, dtype=torch.int32).view(-1, 2).t())
        events += pairs
        ends = [end for e, (u, v) in enumerate(events) for end in ((v, u, e), (u, v, e))][::-1]
        expected = [end for node in asked for end in [x for x in ends if x[1] == node][:size]]

        n_id, edge_index, e_id = loader(torch.tensor(asked))
        assert n_id.tolist() == sorted({*asked, *(neighbor for neighbor, _, _ in expected)})
        assert list(zip(*n_id[edge_index].tolist(), e_id.tolist(), strict=True)) == expected


@pytest.mark.parametrize("count", [200, 4000])
def test_a_hub_keeps_its_latest_events_with_their_own_neighbours(count):
    loader = LastNeighborLoader(count + 1, 10)
    loader.insert(torch.zeros(count, dtype=torch.long), torch.arange(count) + 1)
    assert loader.e_id[0].tolist() == list(range(count - 1, count - 11, -1))
    assert loader.neighbors[0].equal(loader.e_id[0] + 1)


def test_a_checkpoint_restores_the_stream(tmp_path):
    source, target = filled(), LastNeighborLoader(1, 2)
    torch.save(source.state_dict(), tmp_path / "state.pt")
    target.load_state_dict(torch.load(tmp_path / "state.pt"))
    for loader in source, target:
        loader.insert(torch.tensor([2]), torch.tensor([5]))
    assert_close(target(torch.arange(6)), source(torch.arange(6)))
    with pytest.raises(ValueError, match="size 3"):
        LastNeighborLoader(4, 3).load_state_dict(source.state_dict())


def test_reset_state_forgets_everything():
    loader = filled()
    loader.reset_state()
    loader.insert(torch.tensor([0]), torch.tensor([2]))
    assert loader(torch.arange(4))[2].tolist() == [0, 0]


@pytest.mark.parametrize(("stray", "cause"), [(-1, "negative"), (10**12, "past the limit")])
def test_a_stray_id_is_refused_and_changes_nothing(stray, cause):
    loader = filled()
    with pytest.raises(ValueError, match=cause):
        loader.insert(torch.tensor([0, 9]), torch.tensor([1, stray]))
    with pytest.raises(ValueError, match=cause):
        loader(torch.tensor([stray]))
    assert_close(loader.state_dict(), filled().state_dict())


def test_inserts_go_on_after_growth_in_inference_mode():
    loader = filled()
    with torch.inference_mode():
        loader.insert(torch.tensor([0]), torch.tensor([9]))
    loader.insert(torch.tensor([1]), torch.tensor([9]))
    assert loader.neighbors[9].tolist() == [1, 0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_equals_cpu():
    for loader in filled("cuda"), filled().to("cuda"):
        found = loader(torch.arange(5, device="cuda"))
        assert all(each.is_cuda for each in found)
        assert_close(found, filled()(torch.arange(5)), check_device=False)

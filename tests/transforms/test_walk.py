import numpy as np
import pytest
import torch

from pyg_tnsf import TemporalData
from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.transforms import walk

RNG = np.random.default_rng(0)
SRC, DST = RNG.integers(25, size=200), 10 + RNG.integers(7, size=200) * RNG.integers(7, size=200)
T, TYPES = np.sort(RNG.integers(30, size=200)).astype(float), RNG.integers(2, size=200)


def sampler(count, src=SRC, dst=DST, t=T):
    history, data = HistoryIndex(), TemporalData(*map(torch.from_numpy, (src, dst, t)))
    history.append(src, dst, t)
    data.edge_type = torch.from_numpy(TYPES[: len(t)])
    return walk.WalkSampler(data, history, count)


@pytest.mark.parametrize("event", [0, 30, 199])
@pytest.mark.parametrize("count", [1, 5, 24])
def test_each_destination_is_drawn_as_often_as_its_stated_chance(event, count):
    rows = np.full(20_000, event)
    drawn = sampler(count).draw(SRC[rows], DST[rows], T[rows], np.random.default_rng(0))
    assert set(drawn.dst.ravel()) == set(DST)
    assert (drawn.src == SRC[event]).all()
    share = np.bincount(drawn.dst.ravel()) / drawn.dst.size
    np.testing.assert_allclose(np.exp(drawn.log_prob), share[drawn.dst], rtol=0.15)
    np.testing.assert_allclose(np.exp(drawn.pos_log_prob), share[DST[event]], rtol=0.15)


@pytest.mark.parametrize("typed", [False, True])
def test_exactly_the_true_destinations_of_that_time_are_masked(typed):
    types = TYPES * typed
    drawn = sampler(24).draw(SRC, DST, T, np.random.default_rng(0), TYPES if typed else None)
    true = set(zip(SRC, DST, T, types, strict=True))
    for u, row, mask, t, kind in zip(SRC, drawn.dst, drawn.mask, T, types, strict=True):
        assert mask.tolist() == [(u, v, t, kind) not in true for v in row]


def test_what_peers_went_on_to_is_nearly_always_drawn():
    """Sources 0 and 1 share destination 10, and 1 went on to 11."""
    src, dst = np.r_[1, 1, 0, 200:397], np.r_[10, 11, 10, 500:697]
    asked = np.zeros(50, np.int64), np.full(50, 500), np.full(50, 200.0)
    drawn = sampler(8, src, dst, np.arange(200.0)).draw(*asked, np.random.default_rng(0))
    assert (drawn.dst == 11).any(axis=1).all()


def test_a_types_own_destinations_are_drawn_more_often_with_the_stated_chance():
    dst, history = np.arange(200), HistoryIndex()
    history.append(SRC + 200, dst, T)
    data = TemporalData(*map(torch.from_numpy, (SRC + 200, dst, T)))
    data.edge_type = (data.dst < 4).long()
    asked = np.full(20_000, 300), np.zeros(20_000, int), np.full(20_000, 99.0)
    drawn = walk.WalkSampler(data, history, 24).draw(*asked, RNG, np.ones(20_000, int))
    share = np.bincount(drawn.dst.ravel()) / drawn.dst.size
    assert share[:4].sum() > 0.2
    np.testing.assert_allclose(np.exp(drawn.log_prob), share[drawn.dst], rtol=0.15)


def test_a_hubs_timestamp_is_read_once_for_each_type_and_not_for_each_row(monkeypatch):
    src, dst, t, asked = np.zeros(200, np.int64), np.arange(1, 201), np.zeros(200), []
    draw = walk._draw
    monkeypatch.setattr(walk, "_draw", lambda *args: asked.extend(args[5][:, 3]) or draw(*args))
    drawn = sampler(8, src, dst, t).draw(src, dst, t, np.random.default_rng(0), TYPES)
    assert np.count_nonzero(np.diff(asked)) == 1
    np.testing.assert_array_equal(drawn.mask, TYPES[drawn.dst - 1] != TYPES[:, None])

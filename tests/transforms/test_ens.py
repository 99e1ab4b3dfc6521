import numpy as np
import pytest
import torch

from pyg_tnsf import TemporalData
from pyg_tnsf.transforms.ens import ENSSampler

# Source 0 meets the destinations 10 to 14 at these times, and the first of them again and again.
FIRST_TIMES = np.array([0, 10, 50, 80, 100])
NOW, LATER = 200, 5000  # So many destinations come later that a random draw is seldom a past one.
EVENTS = [
    *((0, 10 + i, t) for i, t in enumerate(FIRST_TIMES)),
    *((0, 10, t) for t in range(101, 150)),
    *((2, 20 + i, NOW + i % 2) for i in range(LATER)),
]
DATA = TemporalData(*torch.tensor(EVENTS).T)


def draw(epoch, src, dst, now=NOW):
    sampler = ENSSampler(DATA, num_negatives=10_000)
    sampler.start_epoch(epoch, 20)
    return sampler.draw(*np.array([src, dst, [now] * len(src)]), np.random.default_rng(0))


@pytest.mark.parametrize(("epoch", "hard"), [(0, 0.05), (6, 0.35), (14, 0.75), (19, 1), (30, 1)])
def test_hard_share_and_age_weights(epoch, hard):
    src, dst, *_ = draw(epoch, [1, 2], [20, 21])
    counts = (dst[..., None] == np.arange(10, 15)).sum(axis=1)
    assert counts.sum(axis=1) / dst.shape[1] == pytest.approx([hard, hard], abs=0.015)
    age = NOW - FIRST_TIMES
    weight = 1 - np.abs((1 - hard) - (age - age.min()) / np.ptp(age))
    expected = hard * dst.size * weight / weight.sum()
    assert (np.abs(counts.sum(axis=0) - expected) < 4 * np.sqrt(expected) + 15).all()
    assert (src == [[1], [2]]).all()


def test_the_batchs_own_pairs_are_not_hard():
    _, dst, *_ = draw(19, [0, 1], [12, 20])
    assert (dst == 12).mean() < 0.001 < (dst == 13).mean()


def test_a_draw_that_gives_back_the_positive_is_masked():
    _, dst, mask, *_ = draw(19, [1], [14])
    assert 0 < mask.mean() < 1
    assert (mask == (dst != 14)).all()


def test_with_no_past_all_negatives_are_random():
    _, dst, mask, *_ = draw(19, [1], [20], now=0)
    assert mask.all()
    assert (dst < 20).mean() < 0.005

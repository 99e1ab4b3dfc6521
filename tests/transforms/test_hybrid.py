import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric.data
import torch_geometric.loader
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_tnsf import HybridNegativeSampler, SampledSoftmaxLoss, TemporalData


def data_of(*columns):
    return TemporalData(*map(torch.as_tensor, columns))


def pairs_of(src, dst):
    return list(zip(np.ravel(src).tolist(), np.ravel(dst).tolist(), strict=True))


@settings(max_examples=150)
@given(
    data=st.data(),
    gamma=st.sampled_from([0, 0.3, 1]),
    count=st.integers(1, 3),
    same_source=st.booleans(),
    per_time=st.booleans(),
)
def test_negatives_come_from_the_right_pools(tiny_logs, data, gamma, count, same_source, per_time):
    src, dst, t = data.draw(tiny_logs)
    dst = dst + data.draw(st.sampled_from([0, 10]))  # bipartite, or not
    start = data.draw(st.integers(0, len(t) - 1))
    batch = np.arange(start, min(start + 6, len(t)))
    # The sampler may know only part of the log, and in any order.
    known = np.random.default_rng(0).permutation(data.draw(st.sampled_from([start + 1, len(t)])))
    log = data_of(src[known], dst[known], t[known])
    sampler = HybridNegativeSampler(log, gamma, count, same_source, per_time)
    drawn = sampler.sample(src[batch], dst[batch], t[batch], np.random.default_rng(start))
    assert {part.shape for part in drawn[:4]} == {(len(batch), count)}
    assert np.isfinite(drawn.log_prob).all()
    assert np.isfinite(drawn.pos_log_prob).all()

    for group in [t[batch] == time for time in set(t[batch])] if per_time else [batch >= 0]:
        own = set(pairs_of(src[batch[group]], dst[batch[group]]))
        before = known[t[known] < t[batch[group]].min()]
        for rows in np.flatnonzero(group)[:, None] if same_source else [np.flatnonzero(group)]:
            sources = src[batch[rows]] if same_source else src[known]
            grid = set(itertools.product(sources, dst[known])) - own
            past = grid & set(pairs_of(src[before], dst[before]))
            assert (drawn.mask[rows] == bool(grid)).all()
            found = set(pairs_of(drawn.src[rows], drawn.dst[rows]))
            assert found <= (grid or own)
            if gamma == 0:  # Without replacement, and a short pool is used whole.
                assert len(found & past) == min(len(past), len(rows) * count)


@pytest.mark.parametrize("same_source", [False, True])
@pytest.mark.parametrize("per_time", [False, True])
@pytest.mark.parametrize(("gamma", "num_random"), [(0, 0), (0.1, 3), (0.25, 8), (0.9, 27), (1, 30)])
def test_the_hard_share_is_exact(gamma, num_random, same_source, per_time):
    # Hard pairs are so few of the grid that no random draw here meets one.
    past = np.indices((10, 5)).reshape(2, -1)
    future = np.arange(100, 50_000)
    src, dst = np.r_[past[0], future], np.r_[past[1], future]
    log = data_of(src, dst, (src >= 100) * 100)
    sampler = HybridNegativeSampler(log, gamma, 3, same_source, per_time)
    rng = np.random.default_rng(0)
    for _ in range(5):
        drawn = sampler.sample(np.arange(10), np.full(10, 100), 1 + np.arange(10) // 3, rng)
        assert np.count_nonzero((drawn.src >= 10) | (drawn.dst >= 5)) == num_random


@pytest.mark.parametrize("same_source", [False, True, "random"])
@pytest.mark.parametrize("per_time", [False, True])
@pytest.mark.parametrize("gamma", [0, 0.45, 1])
def test_log_probabilities_are_the_frequencies_in_each_slot(gamma, same_source, per_time):
    src, dst = np.array([[0, 0, 0, 0, 1, 1, 0, 1, 2], [5, 6, 7, 8, 5, 6, 5, 9, 5]])
    t = np.array([0, 0, 1, 1, 1, 1, 2, 2, 3])
    sampler = HybridNegativeSampler(data_of(src, dst, t), gamma, 3, same_source, per_time)
    rng, repeats = np.random.default_rng(0), 2500
    draws = np.array([sampler.sample(src[6:], dst[6:], t[6:], rng)[:4] for _ in range(repeats)])
    for row, slot in np.ndindex(3, 3):
        outcomes = Counter(map(tuple, draws[:, [0, 1, 3], row, slot]))
        assert sum(math.exp(log_prob) for *_, log_prob in outcomes) == pytest.approx(1, abs=1e-5)
        for (*_, log_prob), times in outcomes.items():
            assert times / repeats == pytest.approx(math.exp(log_prob), abs=0.035)


def test_correcting_both_sides_recovers_the_true_odds_from_few_negatives():
    # One source: half of its events go to two old partners, and half to 40 other nodes.
    rng = np.random.default_rng(0)
    dst = np.where(rng.random(4000) < 0.5, rng.integers(2, size=4000), rng.integers(2, 42, 4000))
    log = data_of(np.r_[99, 99, np.full(40, 98)], np.arange(42), np.zeros(42, int))
    sampler = HybridNegativeSampler(log, 0.5, 4, same_source=True, per_time=True)
    drawn = sampler.sample(np.full(4000, 99), dst, 1 + np.arange(4000), rng)
    criterion = SampledSoftmaxLoss(shared=False, correction=True)
    pos, neg, *rest = map(torch.as_tensor, (dst < 2, drawn.dst < 2, *drawn[2:]))
    odds = np.linspace(0, 6, 61)
    best = odds[np.argmin([criterion(pos * s, neg * s, *rest) for s in odds])]
    assert best == pytest.approx(math.log(20), abs=0.25)


def test_random_negatives_can_keep_their_source_while_hard_ones_change_it():
    log = data_of(np.arange(40), 100 + np.arange(40), np.arange(40) // 20)
    sampler = HybridNegativeSampler(log, 0.75, 2, same_source="random")
    src = np.arange(20, 40)
    drawn = sampler.sample(src, 100 + src, np.ones(20), np.random.default_rng(0))
    hard = drawn.src != src[:, None]
    assert hard.sum() == len(set(drawn.src[hard])) == 10
    assert (drawn.src[hard] < 20).all()
    assert (drawn.dst[hard] == 100 + drawn.src[hard]).all()


def test_a_log_of_one_pair_gives_a_mask():
    log = data_of([3, 3], [4, 4], [0, 1])
    assert HybridNegativeSampler(log, num_negatives=2)(log[1:]).neg_mask.tolist() == [False, False]


def plain_log(device="cpu"):
    generator = torch.Generator().manual_seed(0)
    src, dst = torch.randint(30, (2, 100), generator=generator)
    return torch_geometric.data.TemporalData(src=src, dst=dst, t=torch.arange(100) // 3).to(device)


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_it_transforms_plain_pyg_batches(device):
    log = plain_log(device)
    sampler = HybridNegativeSampler(log, 0.5, 2, same_source=True)
    for batch in torch_geometric.loader.TemporalDataLoader(log, batch_size=32):
        out = sampler(batch)
        assert "neg_src" not in batch
        assert torch.equal(out.neg_src, batch.src.repeat_interleave(2))
        assert out.neg_dst.shape == out.neg_mask.shape == out.neg_log_prob.shape
        assert torch.equal(out.n_id, torch.cat([out.src, out.dst, out.neg_dst]).unique())
    assert len(sampler(log[:0]).neg_dst) == 0


def test_its_own_seed_or_torchs_fixes_the_draws():
    def draws(torch_seed, seed):
        torch.manual_seed(torch_seed)
        sampler = HybridNegativeSampler(plain_log(), seed=seed)
        return [sampler(plain_log()[50:]).neg_dst.tolist() for _ in range(2)]

    assert draws(0, None) == draws(0, None) != draws(1, None)
    assert draws(0, 7) == draws(1, 7) != draws(0, 8)
    first, second = draws(0, 7)
    assert first != second


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (([0], [1], [0]), {"gamma": 1.1}, "gamma"),
        (([0], [1], [0]), {"gamma": math.nan}, "gamma"),
        (([0], [1], [0]), {"num_negatives": 0}, "num_negatives"),
        (([0], [1], [math.nan]), {}, "NaN"),
        (([0], [-1], [0]), {}, "negative"),
        (([], [], []), {}, "no events"),
        (([0, 0], [1, 2], [1, 0]), {"per_time": True}, "time order"),
    ],
)
def test_bad_input_is_refused(events, options, message):
    with pytest.raises(ValueError, match=message):
        HybridNegativeSampler(data_of(*events), **options)(data_of(*events))


@pytest.mark.parametrize("per_time", [False, True])
def test_a_pair_is_its_batchs_own_only_under_its_type(per_time):
    # At time 1 the source buys items 1 and 3, and views item 2, which it has viewed before.
    events = data_of([0] * 7, [2, 1, 3, 4, 1, 2, 3], [0, 0, 0, 0, 1, 1, 1])
    events.edge_type = torch.tensor([0, 0, 0, 0, 1, 0, 1])
    sampler = HybridNegativeSampler(events, 0.5, 40, same_source=True, per_time=per_time, seed=0)
    batch = sampler(events[4:])
    drawn = batch.neg_dst.where(batch.neg_mask, 4).view(3, -1)
    assert [set(row) for row in drawn.tolist()] == [{2, 4}, {1, 3, 4}, {2, 4}]


@pytest.mark.parametrize("same_source", [False, True])
def test_a_types_own_destinations_are_drawn_more_often_with_the_stated_chance(same_source):
    events = data_of(np.arange(40) % 2, np.arange(40), np.arange(40))
    events.edge_type = (events.dst >= 36).long()
    sampler = HybridNegativeSampler(events, 1.0, 40_000, same_source, seed=0)
    batch = sampler(events[-1:])
    src, dst, log_prob = (
        p[batch.neg_mask] for p in (batch.neg_src, batch.neg_dst, batch.neg_log_prob)
    )
    counts = Counter(pairs_of(src, dst))
    assert (1, 39) not in counts
    assert 0.3 < (dst >= 36).float().mean() < 0.55
    stated = dict(zip(pairs_of(src, dst), log_prob.exp().tolist(), strict=True))
    assert {pair: n / 40_000 for pair, n in counts.items()} == pytest.approx(stated, rel=0.25)
    assert batch.pos_log_prob.exp().item() == pytest.approx(stated[1, 38])


def test_other_sources_hard_negatives_are_past_pairs_of_the_asked_type():
    rng = np.random.default_rng(0)
    src, dst, kind = rng.integers([9, 9, 3], size=(120, 3)).T
    events = data_of(src, dst, np.arange(120) // 2)
    events.edge_type = torch.from_numpy(3 * kind)
    sampler = HybridNegativeSampler(events, 0.0, 200, per_time=True)
    for row in range(40, 120, 7):
        drawn = sampler.draw(src[[row]], dst[[row]], np.array([row // 2]), rng, 3 * kind[[row]])
        earlier = (kind == kind[row]) & (np.arange(120) // 2 < row // 2)
        past = set(pairs_of(src[earlier], dst[earlier])) - {(src[row], dst[row])}
        # There are too few past pairs, so random ones fill in, with a lower chance.
        chance = np.exp(drawn.log_prob[0])
        counts = Counter(pairs_of(drawn.src[drawn.mask], drawn.dst[drawn.mask]))
        assert past <= set(counts)
        likelier = drawn.mask[0] & (chance > chance[drawn.mask[0]].min() + 0.004)
        assert set(pairs_of(drawn.src[0, likelier], drawn.dst[0, likelier])) == past


def test_a_subclass_that_samples_its_own_way_does_so_on_typed_events():
    class Ones(HybridNegativeSampler):
        def sample(self, src, dst, t, rng):
            return super().sample(src, dst, t, rng)._replace(dst=np.ones((len(t), 1), int))

    events = data_of([0, 0, 0], [1, 2, 3], [0, 1, 2])
    events.edge_type = torch.tensor([0, 1, 0])
    assert Ones(events)(events).neg_dst.tolist() == [1, 1, 1]

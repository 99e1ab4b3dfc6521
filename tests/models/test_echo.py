import numpy as np
import pandas as pd
import pytest
import torch

from pyg_tnsf import TemporalData, fit, read_events
from pyg_tnsf.data.generate import generate_events


@pytest.mark.parametrize("kind", ["edge", "wide edge", "node", None])
def test_features_reveal_destinations_that_the_events_alone_do_not(kind):
    """Each source acts twice, and goes the second time to the side that its features name."""
    rng, count = np.random.default_rng(0), 1500
    side = rng.integers(2, size=count)
    src = np.arange(count).reshape(-1, 10).repeat(2, axis=0).ravel()
    second = np.arange(2 * count) // 10 % 2 == 1
    dst = count + np.where(second, side[src], 2)
    hint = torch.as_tensor(side, dtype=torch.float32)[:, None]
    features = {
        "edge": {"msg": hint[src]},
        "wide edge": {"msg": hint[src] + torch.as_tensor(rng.normal(size=(2 * count, 40))).float()},
        "node": {"x": torch.cat([hint, torch.tensor([[0], [1], [0.5]])])},
        None: {},
    }[kind]
    events = TemporalData(*map(torch.as_tensor, (src, dst, np.arange(2 * count))), **features)
    mrr = fit(events, "echo", epochs=8, progress=False).metrics["test"]["ranking"]["mrr"]
    assert mrr > 0.97 if features else mrr < 0.9


def scores(events, **options):
    predictor = fit(events, dim=16, epochs=1, progress=False, rank_queries=0, **options)
    return predictor, predictor.score(events.src[-50:], events.dst[-100:-50])


def test_noise_changes_no_score_and_stays_in_the_embeddings():
    events, rng = generate_events(1600, 200), torch.Generator().manual_seed(0)
    plain, expected = scores(events)
    events.msg = torch.randn(len(events), 10, generator=rng)
    events.x = torch.randn(events.num_nodes, 10, generator=rng)
    noisy, found = scores(events)
    np.testing.assert_array_equal(found, expected)
    names = [f"feature_{i}" for i in range(10)]
    assert noisy.metrics["data"]["unrelated_features"] == {"edge": names, "node": names}
    assert (scores(events, screen_features=False)[1] != expected).all()

    node, log = events.src[-1:], noisy.replay().log
    own, spare = np.split(noisy.embed(node)[0], [plain.embed(node).shape[1]])
    np.testing.assert_array_equal(own, plain.embed(node)[0])
    last = np.flatnonzero(log.src == node.item())[-1:]
    np.testing.assert_allclose(spare[1:20:2], log.edge_features(last)[0], rtol=1e-6)
    np.testing.assert_array_equal(spare[40:], log.node_features(node.numpy())[0])


def test_a_new_item_is_ranked_by_its_likeness_to_a_users_own():
    """Users have no features, and each keeps to one genre."""
    rng, genres = np.random.default_rng(0), np.array(list("abcd"))
    user = rng.integers(40, size=2000)
    log = pd.DataFrame({"user": user, "item": 4 * rng.integers(400, size=2000) + user % 4})
    items = pd.DataFrame({"item": range(1600), "genre": np.resize(genres, 1600)})
    events = read_events(log.assign(t=log.index), node_features=items)
    predictor = fit(events, dim=32, epochs=5, progress=False, rank_queries=0)
    predictor.set_node_features(pd.DataFrame({"item": range(2000, 2004), "genre": genres}))
    best = predictor.top_k(range(40), k=1, candidates=range(2000, 2004))
    assert (best.dst % 4 == best.src % 4).mean() > 0.9


def two_sided(user, item, t):
    return read_events(pd.DataFrame({"user": user, "item": item, "t": t}), bipartite=True)


def test_uniformly_random_destinations_are_ranked_at_chance():
    """The three events of a timestamp share their destination, so a leak of ties would show."""
    rng, t, count = np.random.default_rng(0), np.arange(9000) // 3, 500
    user, item = rng.integers(300, size=len(t)), rng.integers(count, size=t[-1] + 1)[t]
    events = two_sided(user[:6000], item[:6000], t[:6000])
    predictor = fit(events, dim=32, epochs=2, test_ratio=0, rank_queries=0, progress=False)
    for exact in (True, False):
        later = user[6000:], item[6000:], t[6000:]
        ranking = predictor.evaluate(*later, exact=exact, rank_queries=800)["test"]["ranking"]
        assert ranking["shortlist"] == (None if exact else 400)
        # Each margin is three standard errors.
        assert ranking["mrr"] == pytest.approx(np.mean(1 / np.arange(1, count + 1)), abs=0.007)
        assert ranking["hits@10"] == pytest.approx(10 / count, abs=0.018)


def test_first_time_links_are_found_from_what_like_sources_chose():
    """Each user takes five items of one shelf of ten, and all items are equally popular."""
    rng, users = np.random.default_rng(0), 900
    places = rng.random((users, 10)).argsort(axis=1)[:, :5]
    item = (10 * rng.integers(50, size=(users, 1)) + places).ravel()
    events = two_sided(np.arange(users).repeat(5), item, rng.permutation(len(item)))
    metrics = fit(
        events, dim=32, epochs=3, val_ratio=0, exact=False, rank_queries=300, progress=False
    ).metrics
    assert metrics["baselines"]["popularity"]["ranking"]["mrr"] < 0.03
    assert metrics["test"]["ranking"]["mrr"] > 0.3

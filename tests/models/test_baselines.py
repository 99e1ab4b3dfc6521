import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import fit, read_events

# Source "a" met "old" and then "new". It never met "hub" (busy), "quiet" or "nobody".
EVENTS = [("x", "hub", t) for t in range(20)] + [
    ("a", "old", 20),
    ("a", "old", 20),
    ("a", "new", 21),
    ("x", "quiet", 22),
    ("x", "hub", 22),
    ("x", "hub", 22),
]
CANDIDATES = ["new", "old", "hub", "quiet", "nobody"]


def fitted(name):
    table = pd.DataFrame(EVENTS, columns=["src", "dst", "t"])
    predictor = fit(table, name, val_ratio=0.3, test_ratio=0, progress=False)
    predictor.observe("quiet", "a", 22)  # The reverse of a pair is another pair.
    return predictor


def scores(name):
    return dict(zip(CANDIDATES, fitted(name).score("a", CANDIDATES, 23), strict=True))


def test_recency_is_minus_the_gap_and_unseen_directed_pairs_tie_for_last():
    score = scores("recency")
    assert (score["new"], score["old"]) == (-2, -3)
    assert -np.inf < score["hub"] == score["quiet"] == score["nobody"] < -1e9


def test_edgebank_is_one_for_a_seen_directed_pair():
    assert list(scores("edgebank").values()) == [1, 1, 0, 0, 0]


def test_popularity_counts_recent_events_most_whatever_the_source():
    score = scores("popularity")
    assert score["hub"] > score["quiet"] > score["new"] > score["old"] > score["nobody"] == 0
    assert list(fitted("popularity").score("x", CANDIDATES, 23)) == list(score.values())


def test_recency_popularity_orders_unseen_pairs_below_all_seen_ones():
    score = scores("recency_popularity")
    assert score["new"] > score["old"] > score["hub"] > score["quiet"] > score["nobody"]


def test_a_rule_has_no_embeddings():
    with pytest.raises(ValueError, match="no node embeddings"):
        fitted("recency").embed("a")


def shoppers(repeat=False):
    """Each buys ten items in a row from a ring of thirty, and so no pair repeats unless asked."""
    steps = [*range(10), *[0] * repeat]
    rows = [(100 + u, (7 * u + step) % 30) for u in range(40) for step in steps]
    return pd.DataFrame(rows, columns=["src", "dst"]).assign(t=range(len(rows)))


def test_cooccurrence_offers_what_followed_for_others():
    predictor = fit(shoppers(), "cooccurrence", progress=False, rank_queries=0)
    predictor.observe(99, [3, 4, 5], [1000, 1001, 1002])
    assert predictor.top_k(99, k=2).dst.tolist() == [6, 7]


@pytest.mark.parametrize("name", ["popularity", "recency_popularity", "cooccurrence"])
@pytest.mark.parametrize(
    ("repeat", "new_only", "left_out"),
    [(False, None, True), (True, None, False), (False, False, False), (True, True, True)],
)
def test_past_partners_come_last_where_repeats_are_rare(name, repeat, new_only, left_out):
    predictor = fit(shoppers(repeat), name, new_only=new_only, progress=False, rank_queries=0)
    had, others = np.split(predictor.score(139, (7 * 39 + np.arange(30)) % 30), [10])
    assert (had.max() < others.min()) == left_out


def test_later_repeats_do_not_decide_whether_repeats_are_rare():
    later = pd.DataFrame({"src": 100, "dst": 0, "t": range(1000, 1400)})
    predictor = fit(pd.concat([shoppers(), later]), "popularity", val_from=1000, rank_queries=0)
    assert predictor.score(100, 0) < 0


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("recency", ["bought"]),
        ("edgebank", ["bought"]),
        ("popularity", ["sells", "bought"]),
        ("recency_popularity", ["bought", "viewed", "sells"]),
        ("cooccurrence", ["viewed", "bought", "sells"]),
    ],
)
def test_rules_go_by_the_asked_type(name, order):
    rows = [("x", "stared at", "view"), ("y", "sells", "buy")] * 100
    rows += [("a", "bought", "buy"), ("y", "sells", "buy"), ("a", "viewed", "view")]
    table = pd.DataFrame(rows, columns=["src", "dst", "kind"]).assign(t=range(len(rows)))
    predictor = fit(read_events(table, edge_type="kind"), name, target="buy", rank_queries=0)
    offered = predictor.top_k("a")
    assert offered.dst[offered.score > offered.score.min()].tolist() == order

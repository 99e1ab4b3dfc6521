"""`fit`'s ranking figures, against loops over the predictor's own scores and lists."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

from pyg_tnsf import compare, fit, read_events
from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.evaluation.pairs import PairTask
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.history.queries import Queries

RNG = np.random.default_rng(0)
ENDS = RNG.integers(np.linspace(8, 30, 500).astype(int), size=(2, 500))
TABLE = pd.DataFrame({"src": ENDS[0] // 2, "dst": ENDS[1], "t": np.arange(500) // 12 * 3})
TABLE = TABLE.assign(kind=RNG.choice(["a", "b", "c"], 500)).query("src != dst")
SPLITS = {"val_from": 75, "test_from": 90, "progress": False}
K = 3


def fitted(typed=False, undirected=False, **settings):
    kind = "kind" if typed else None
    events = read_events(TABLE, edge_type=kind, undirected=undirected, bipartite=False)
    return fit(events, "cooccurrence", **SPLITS | {"rank_k": K} | settings)


def entries(predictor):
    """The log's entries, and a function that scores one's source and type against all nodes."""
    stream = predictor.replay()
    log, scorer = stream.log, Scorer(stream)
    table = pd.DataFrame({"src": log.src, "dst": log.dst, "t": log.t, "kind": log.edge_type})

    def scores(e):
        t, everyone = log.t[[e]], np.arange(log.num_nodes)[None]
        asked = Queries(log.src[[[e]]], everyone, t, log.visible(t), log.asked_types([e]))
        return scorer.score(asked)[0]

    names = predictor.schema.types.names or [None]
    table["name"] = [names[kind] for kind in log.event_type(log.edge_type)]
    return table, table[table.t >= log.profile.model_time(np.array(90))], scores


def by_hand(predictor, exact, target):
    table, test, scores = entries(predictor)
    rows = []
    for e in test[test.name.isin(target)].itertuples() if target else test.itertuples():
        own, score = table[(table.src == e.src) & (table.kind == e.kind)], scores(e.Index)
        had, true = set(own.dst[own.t < e.t]), set(own.dst[own.t == e.t])
        pool = set(table.dst) if exact else set(table.dst[table.t < e.t]) - {e.src}
        row = {"name": e.name, "repeat": e.dst in had, "inverse": e.kind % 2}
        for among, nodes in (("all", pool), ("unseen", pool - had)):
            for place, left_out in (("rank", true), ("place", {e.dst})):
                rivals = score[list(nodes - left_out)] - score[e.dst]
                rank = 1 + (rivals > 0).sum() + (rivals == 0).sum() / 2
                row[f"{among}_{place}"] = rank if e.dst in nodes else np.inf
        rows.append(row)
    return pd.DataFrame(rows)


def assert_agree(found, rows, among="all"):
    rank = rows[f"{among}_rank"]
    expected = {
        "mrr": (1 / rank).mean(),
        "hits@10": (rank <= 10).mean(),
        f"hits@{K}": (rank <= K).mean(),
        f"ndcg@{K}": ((rank <= K) / np.log2(1 + rank)).mean(),
        f"recall@{K}": (rows[f"{among}_place"] <= K).mean(),
        "listed": np.isfinite(rank).mean(),
        "queries": len(rows),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("exact", [None, True])
@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"undirected": True},
        {"typed": True, "target": ["b"]},
        {"typed": True, "both_directions": True},
    ],
    ids=lambda kind: "-".join(kind),
)
def test_ranks_match_brute_force(kind, exact):
    predictor = fitted(exact=exact, **kind)
    found, rows = predictor.metrics["test"], by_hand(predictor, exact, kind.get("target"))
    assert_agree(found["ranking"], rows)
    assert (found["ranking"]["listed"] == 1) == bool(exact)
    assert_agree(found["unseen"], rows[~rows.repeat], "unseen")
    assert_agree(found["breakdown"]["repeated_links"], rows[rows.repeat])
    assert list(found.get("types", ())) == sorted(rows.name.dropna().unique())
    for name, own in rows.groupby("name"):
        assert_agree(found["types"][name]["ranking"], own)
        assert found["types"][name]["events"] == (TABLE.query("t >= 90").kind == name).sum()
    if "both_directions" in kind:
        assert_agree(found["breakdown"]["inverse"], rows[rows.inverse == 1])


@pytest.fixture
def short_lists(monkeypatch):
    for module in ("evaluation.pool", "serving.ranking"):
        monkeypatch.setattr(f"pyg_tnsf.{module}.shortlist_size", lambda k: 12)
        monkeypatch.setattr(f"pyg_tnsf.{module}.EXACT_LIMIT", 24)  # It is passed within the split.


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize("exact", [None, False])
def test_what_is_measured_is_what_top_k_serves(exact):
    predictor, test = fitted(exact=exact), TABLE.query("t >= 90")
    found = predictor.metrics["test"]
    assert found["ranking"]["shortlist"] == 12
    first = TABLE.groupby(["src", "dst"]).t.transform("min")[test.index] == test.t
    for part, events in (("ranking", test), ("unseen", test[first])):
        hits = [
            e.dst
            in predictor.top_k(e.src, e.t, K, new_only=part == "unseen", exact=exact).dst.array
            for e in events.itertuples()
        ]
        assert found[part][f"recall@{K}"] == pytest.approx(np.mean(hits))
    # The rules beside a model meet every destination.
    beside = predictor.metrics["baselines"]["cooccurrence"]
    assert_agree(beside["ranking"], by_hand(predictor, False, None))
    assert found["ranking"]["listed"] < beside["ranking"]["listed"]
    table = compare(read_events(TABLE, bipartite=False), "cooccurrence", exact=exact, **SPLITS)
    assert table.mrr[0] == beside["ranking"]["mrr"]


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize("both_directions", [False, True])
def test_typed_shortlists_are_those_that_top_k_serves(both_directions):
    predictor = fitted(typed=True, both_directions=both_directions, exact=False)
    found, test = predictor.metrics["test"], TABLE.query("t >= 90")
    first = TABLE.groupby(["src", "dst", "kind"]).t.transform("min")[test.index] == test.t
    parts = [(found["ranking"], test, False), (found["unseen"], test[first], True)]
    if both_directions:
        parts = [(found["breakdown"]["forward"], test, False)]
    for figures, events, new_only in parts:
        asked = {"k": K, "new_only": new_only, "exact": False, "edge_type": events.kind}
        lists = predictor.top_k(events.src, events.t, **asked).dst.to_numpy().reshape(-1, K)
        hits = (lists == events.dst.to_numpy()[:, None]).any(axis=1)
        assert figures[f"recall@{K}"] == pytest.approx(hits.mean())


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize("new_only", [False, True])
def test_frozen_lists_are_top_k_at_the_start_of_each_period(new_only):
    predictor, test = fitted(horizon=10), TABLE.query("t >= 90")
    rows = []
    for (start, src), events in test.groupby([test.t // 10 * 10, "src"]):
        had = TABLE.dst[(TABLE.src == src) & (TABLE.t < start)] if new_only else []
        if true := list(set(events.dst) - set(had)):
            offered = predictor.top_k(src, start, K, new_only=new_only).dst.tolist()
            order = offered + [node for node in true if node not in offered]
            relevance, hits = np.isin(order, true), len({*true} & {*offered})
            ndcg = ndcg_score([relevance], [-np.arange(len(order))], k=K)
            rows.append([hits / len(true), hits / K, hits > 0, ndcg])
    found = predictor.metrics["test"]["frozen_unseen" if new_only else "frozen"]
    measures = [found[f"{name}@{K}"] for name in ("recall", "precision", "hits", "ndcg")]
    assert [*measures, found["queries"]] == pytest.approx([*np.mean(rows, axis=0), len(rows)])


def test_negatives_are_of_the_asked_type():
    log = fitted(typed=True, target=["a", "b"], rank_queries=0).replay().log
    task = PairTask(log, [Split("test", int(log.visible(log.t[400])), len(log))], "event", None)
    src, dst, t, _, kind = task.queries
    assert set(kind) == {0, 1}
    for row in range(len(t)):
        own = log.edge_type == kind[row]
        assert dst[row, 1] in log.dst[own]
        assert log.t[own & (log.src == src[row, 2]) & (log.dst == dst[row, 2])].min() <= t[row]


def test_leave_one_out_is_a_split_by_step():
    items = np.argsort(np.random.default_rng(1).random((60, 40)) * np.arange(1, 41), axis=1)[:, :6]
    table = pd.DataFrame({"user": np.arange(60).repeat(6), "item": items.ravel()})
    events = read_events(table.assign(t=[*range(995, 1001)] * 60), bipartite=True)
    predictor = fit(events, "popularity", val_from=999, test_from=1000, exact=True, new_only=False)
    catalogue, ranks = np.unique(items), []
    for user, (*had, last) in enumerate(items):
        rivals = predictor.score(user, np.setdiff1d(catalogue, [*had, last]), 1000)
        rivals -= predictor.score(user, last, 1000)
        ranks.append(1 + (rivals > 0).sum() + (rivals == 0).sum() / 2)
    found, ranks = predictor.metrics["test"]["unseen"], np.array(ranks)
    assert found["hits@10"] == pytest.approx(np.mean(ranks <= 10))
    assert found["ndcg@10"] == pytest.approx(np.mean((ranks <= 10) / np.log2(1 + ranks)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exact": True, "rank_candidates": 5}, "not both"),
        ({"horizon": 5, "rank_queries": 0}, "horizon does not apply"),
        ({"horizon": "7D"}, "horizon must be a number"),
        ({"horizon": 0}, "horizon must be positive"),
        ({"rank_k": 0}, "rank_k must be at least 1"),
        ({"exact": "yes"}, "exact must be"),
    ],
)
def test_settings_that_cannot_hold_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(**settings)

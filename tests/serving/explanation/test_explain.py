import copy
import functools
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_tnsf import fit, read_events
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.serving.explanation.attribution import shapley_values
from pyg_tnsf.serving.explanation.groups import CONNECTIONS, OTHER, group_of, reason_of

RNG = np.random.default_rng(0)
IDS = [f"n{i}" for i in range(14)]
TABLE = pd.DataFrame(
    {
        "src": RNG.choice(IDS[:10], 200),
        "dst": RNG.choice(IDS[3:], 200),
        "t": np.arange(200) // 2,
        "price": RNG.normal(size=200),
        "kind": RNG.choice(["view", "buy"], 200),
    }
)
NODES = pd.DataFrame({"id": IDS, "size": RNG.normal(size=14)})
ONE_SPACE, TYPED = {"bipartite": False}, {"edge_type": "kind"}
CASES = {
    "features": ("echo", ONE_SPACE | {"features": ["price"], "node_features": NODES}, {}),
    "undirected": ("echo", TYPED | {"undirected": True}, {}),
    "both directions": ("echo", ONE_SPACE | TYPED, {"both_directions": True}),
    "cooccurrence": ("cooccurrence", TYPED | {"bipartite": True}, {}),
    "recency": ("recency", ONE_SPACE, {}),
    "edgebank": ("edgebank", {"undirected": True}, {}),
}


def fitted(model, table, reading, **settings):
    events = read_events(table, **{"features": []} | reading)
    return fit(events, model, val_ratio=0, test_ratio=0, progress=False, **settings)


@pytest.fixture(scope="module")
def predictors(small_model):
    def make(name, reading, settings):
        if name != "echo":
            return fitted(name, TABLE, reading)
        model = small_model(name, screen_features=False)
        return fitted(model, TABLE, reading, epochs=1, batch_size=20, **settings)

    return {case: make(*parts) for case, parts in CASES.items()}


def test_shapley_values_are_mean_gains_over_all_orders():
    worth, gains = RNG.normal(size=32), np.zeros(5)
    for order in permutations(range(5)):
        sets = np.cumsum([0, *(1 << player for player in order)])
        gains[list(order)] += np.diff(worth[sets]) / 120
    np.testing.assert_allclose(shapley_values(worth), gains)


@pytest.mark.parametrize("case", CASES)
def test_reasons_add_up_and_rest_on_real_earlier_events(predictors, case):
    predictor, rng = predictors[case], np.random.default_rng(1)
    links = [("n4", "n4", 100), ("new", "n5", 100), ("n5", "new", 60), ("n4", "n6", 0)]
    links += zip(
        rng.choice(IDS[:10], 8), rng.choice(IDS[3:], 8), rng.choice([8, 30, 100], 8), strict=True
    )
    src, dst, t = map(list, zip(*links, strict=True))
    types = rng.choice(["view", "buy"], len(t)) if predictor.schema.types else None
    found, scores = predictor.explain(src, dst, t, types), predictor.score(src, dst, t, types)
    events = predictor.events().drop(columns="price", errors="ignore").to_dict("records")
    parts = [part for _, part in found.groupby((found["rank"] == 1).cumsum())]
    for (*ends, time), score, part in zip(links, scores, parts, strict=True):
        assert (part[["src", "dst"]] == ends).all(axis=None)
        assert part.contribution.is_monotonic_decreasing
        total = part.baseline.iloc[0] + part.contribution.sum()
        assert [total, part.score.iloc[0]] == pytest.approx([score, score], abs=1e-4, rel=1e-6)
        for reason in part.itertuples():
            assert all(event in events and event["t"] < time for event in reason.evidence)
            assert "no such connection" not in reason.sentence
            assert reason.evidence or reason.reason not in ("follows", "peers", "related", "paths")


def test_later_events_change_no_explanation(predictors):
    whole = predictors["features"]
    (earlier := copy.deepcopy(whole)).forget(after=39)
    found, expected = (p.explain(IDS[:4], IDS[5:9], 40) for p in (whole, earlier))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_contributions_match_brute_force_on_the_model(predictors):
    predictor, (src, dst, t) = predictors["features"], (TABLE.src[20], TABLE.dst[20], 14)
    stream, found = predictor.replay(), predictor.explain(src, dst, t)
    spec, clock = stream.needs.statistics, stream.log.profile.model_time(np.array([t]))
    # They are fewer than 16, so all are typical.
    u, v, _ = predictor.schema.nodes.lookup(src, [dst, *predictor.destinations(t)])
    queries = Queries(u[None], v[None], clock, stream.log.visible(clock))
    inputs = Lookup(stream.log, stream.needs)(queries)
    of_pairs, of_nodes = (np.array(list(map(group_of, n))) for n in (spec.of_pairs, spec.of_nodes))
    unconnected = inputs.pairs * torch.tensor(
        [reason_of(group) not in CONNECTIONS for group in of_pairs]
    )

    @functools.cache
    def worth(groups):
        nodes, scores = inputs.nodes, []
        for column in range(1, len(v)):
            rows = torch.stack([inputs.src[0, 0], inputs.dst[0, column]])
            statistics, node, pair = (
                nodes.statistics[rows],
                nodes.node[rows],
                unconnected[0, column].clone(),
            )
            for group in groups:
                pair[of_pairs == group] = inputs.pairs[0, 0, of_pairs == group]
                statistics[1, of_nodes == group] = nodes.statistics[
                    inputs.dst[0, 0], of_nodes == group
                ]
            if "features" in groups:
                node[1] = nodes.node[inputs.dst[0, 0]]
            two = nodes._replace(node=node, t=nodes.t[rows], statistics=statistics)
            ends = {"src": torch.tensor([[0]]), "dst": torch.tensor([[1]])}
            scores.append(
                stream.score(inputs._replace(nodes=two, pairs=pair[None, None], **ends)).item()
            )
        return np.mean(scores)

    connected = {*of_pairs[(inputs.pairs[0, 0] != unconnected[0, 0]).numpy()]}
    groups = sorted(connected | {"activity", "debut", "event_features", "features"})
    orders, expected = list(permutations(groups)), dict.fromkeys(map(reason_of, groups), 0)
    for order in orders:
        for place, group in enumerate(order):
            gain = worth(frozenset(order[: place + 1])) - worth(frozenset(order[:place]))
            expected[reason_of(group)] += gain / len(orders)
    assert len(connected) >= 2
    assert found.baseline[0] == pytest.approx(worth(frozenset()), abs=1e-5)
    assert found.groupby("reason").contribution.sum().to_dict() == pytest.approx(expected, abs=1e-5)


def test_every_statistic_of_echo_has_a_reason(predictors):
    for case in ("features", "both directions"):
        names = predictors[case].replay().needs.statistics.names
        assert [name for name in names if group_of(name) == OTHER] == []
    assert group_of("a_statistic_of_tomorrow") == OTHER


def test_sentences_are_in_the_users_terms(small_model):
    rows = [
        ("bob", "p7", "2025-12-30 10:00", "view"),
        ("bob", "p9", "2025-12-31 10:00", "buy"),
        ("cy", "p7", "2026-01-05 10:00", "view"),
        ("cy", "p9", "2026-01-06 10:00", "view"),
        ("cy", "p9", "2026-01-07 10:00", "view"),
        ("bob", "p9", "2026-01-08 10:00", "view"),
        ("ann", "p7", "2026-03-03 00:30", "buy"),  # It is still Monday in UTC.
    ]
    table = pd.DataFrame(rows, columns=["src", "dst", "t", "kind"])
    reading = TYPED | {"bipartite": True, "timezone": "Europe/Berlin"}
    echo = fitted(small_model("echo"), table, reading, epochs=1)

    def said(predictor, src, dst, t="2026-03-20"):
        reasons = predictor.explain(src, dst, t, "buy").drop_duplicates("reason")
        return reasons.set_index("reason")

    found = said(echo, "ann", "p9")
    assert found.sentence["follows"] == (
        "p9 follows p7, which ann had on Tuesday 3 March (buy): sources went straight from the one "
        "to the other twice"
    )
    assert [event["src"] for event in found.evidence["follows"]] == ["bob"] * 2 + ["cy"] * 2 + [
        "ann"
    ]
    assert found.sentence["activity"].startswith("p9 has 4 events (3 × view, 1 × buy) from 2 s")
    assert said(echo, "bob", "p9", "2026-01-09").sentence["history"] == (
        "bob had p9 twice (1 × buy, 1 × view), last on Thursday 8 January at 10:00 (view)"
    )
    assert said(echo, "bob", "p7").sentence["history"].endswith("Tuesday 30 December 2025 (view)")
    assert said(fitted("cooccurrence", table, reading), "ann", "p9").sentence["peers"] == (
        "p9 goes with p7, which ann had on Tuesday 3 March (buy): 2 other sources had both"
    )


def test_a_rule_with_nothing_to_say_and_no_links(predictors):
    assert predictors["edgebank"].explain("n0", "n1").reason.tolist() == ["none"]
    assert predictors["edgebank"].explain([], []).shape == (0, 9)


def test_a_model_with_no_named_statistics_is_refused(small_model):
    with pytest.raises(ValueError, match=r"echo and the rules.* of jodie do not"):
        fitted(small_model("jodie"), TABLE, ONE_SPACE, epochs=1).explain("n0", "n4")

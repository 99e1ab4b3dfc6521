"""Types of event in every method of a predictor."""

import copy

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "user": RNG.choice([*"abcdefgh"], 600),
        "item": RNG.integers(0, 30, 600),
        "t": np.arange(600) // 2,
        "action": RNG.choice(["view", "cart", "buy"], 600, p=[0.6, 0.25, 0.15]),
    }
)
HEAD, LATER = TABLE[:500], TABLE[500:]
NAMES = {"user": "src", "item": "dst", "action": "edge_type"}


def fitted(model, table=HEAD, bipartite=True, **settings):
    events = read_events(table, src="user", dst="item", edge_type="action", bipartite=bipartite)
    return fit(events, model, epochs=1, rank_queries=0, progress=False, **settings)


@pytest.fixture
def rule():
    return fitted("edgebank")


@pytest.fixture(scope="module")
def _buying(small_model):
    return fitted(small_model("tgn"), target="buy", batch_size=50)


@pytest.fixture
def buying(_buying):
    return copy.deepcopy(_buying)


def held(table):
    return table.rename(columns=NAMES).reset_index(drop=True)


def test_a_question_is_about_its_own_type(rule):
    seen = set(zip(HEAD.user, HEAD["item"], HEAD.action, strict=True))
    expected = [
        event in seen for event in zip(LATER.user, LATER["item"], LATER.action, strict=True)
    ]
    assert 0 < sum(expected) < len(expected)
    as_log = read_events(LATER, src="user", dst="item", edge_type="action", bipartite=True)
    for asked in ((LATER.user, LATER["item"], None, LATER.action), (LATER,), (as_log,)):
        assert rule.score(*asked).tolist() == expected
    assert rule.score(LATER, edge_type="buy").tolist() == [
        (*pair, "buy") in seen for pair in zip(LATER.user, LATER["item"], strict=True)
    ]
    scored = rule.score_events(LATER, rivals=5)
    assert scored.edge_type.equals(LATER.action)
    rule.observe(LATER)
    assert scored.score.tolist() == rule.score(LATER).tolist()
    assert rule.score_events(edge_type="buy").t.tolist() == TABLE.t[TABLE.action == "buy"].tolist()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.score("a", 1), "say which type .*'buy', 'cart', 'view'"),
        (lambda p: p.top_k("a"), "say which type"),
        (lambda p: p.top_sources(1), "say which type"),
        (lambda p: p.calibrate(10), "say which type"),
        (lambda p: p.calibrate(10, edge_type=["buy", "cart"]), "one edge_type"),
        (lambda p: p.top_k("a", edge_type="Buy"), "names 'Buy', but the types are"),
        (lambda p: p.events("Buy"), "names 'Buy'"),
        (lambda p: p.score("a", [1, 2], edge_type=["buy"] * 3), "edge_type has 3"),
        (lambda p: p.observe("a", 1, 999), "edge_type is missing"),
        (lambda p: p.observe(LATER.drop(columns="action")), "these events have none"),
        (lambda p: p.observe("a", [1, 2], 999, edge_type=["new", None]), "edge_type"),
    ],
)
def test_a_missing_or_wrong_type_is_refused(rule, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(rule)
    assert (rule.num_events, len(rule.schema.types)) == (len(HEAD), 3)


def test_a_log_without_types_takes_none():
    plain = fit(read_events(HEAD, src="user", dst="item"), "edgebank", rank_queries=0)
    for ask in (plain.score, plain.observe):
        with pytest.raises(ValueError, match="needs a log with types"):
            ask("a", 1, 999, edge_type="buy")
    for ask in (plain.top_k, plain.similar, plain.events, plain.forget):
        with pytest.raises(ValueError, match="needs a log with types"):
            ask(edge_type="buy")


def test_the_target_is_the_default(buying):
    assert buying.top_k().equals(buying.top_k(edge_type="buy"))
    assert buying.similar().equals(buying.similar(edge_type="buy"))
    assert not buying.similar().equals(buying.similar(edge_type=["buy", "view"]))
    with pytest.warns(UserWarning, match="predict 'buy', so its scores for 'view'") as caught:
        assert buying.score("a", 1, edge_type="view") != buying.score("a", 1)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("exact", [True, False])
def test_new_only_goes_by_the_asked_type(rule, exact):
    users, types = ["a", "a", "b"], ["buy", "view", "cart"]
    found = rule.top_k(users, k=30, new_only=True, exact=exact, edge_type=types)
    lists = [set(part.dst) for _, part in found.groupby((found["rank"] == 1).cumsum())]
    for user, kind, listed in zip(users, types, lists, strict=True):
        had = HEAD["item"][(HEAD.user == user) & (HEAD.action == kind)]
        assert listed == set(HEAD["item"]) - set(had)


def test_top_sources_by_type(rule):
    found = rule.top_sources(3, k=8, edge_type=["view", "buy"])
    for kind, part in (("view", found[:8]), ("buy", found[8:])):
        had = set(HEAD.user[(HEAD["item"] == 3) & (HEAD.action == kind)])
        assert set(part.src[part.score == 1]) == had
        new = rule.top_sources(3, new_only=True, edge_type=kind)
        assert set(new.src) == set(HEAD.user) - had


def test_a_model_of_both_directions_is_asked_the_inverse():
    facts = HEAD.assign(user=HEAD.user.map(ord) - 90)[:90]
    graph = fitted("popularity", facts, bipartite=False, both_directions=True)
    # The rule reads only the listed node, so the forward question would tie every source.
    found = graph.top_sources(20, k=99, edge_type="buy")
    assert set(found.src[found.score > 0]) == set(facts.user[facts.action == "buy"])
    had = set(facts.user[(facts["item"] == 3) & (facts.action == "view")])
    new = graph.top_sources(3, k=99, new_only=True, edge_type="view")
    barred = set() if (facts.user == facts["item"]).any() else {3}
    assert had
    assert set(new.src) == {*facts.user, *facts["item"]} - had - barred
    assert set(graph.sources()) == set(facts.user)
    assert set(graph.destinations(edge_type="buy")) == set(facts["item"][facts.action == "buy"])
    one_way = fitted("popularity", facts, bipartite=False)
    found, expected = (
        set(p.similar(k=99).drop(columns="rank").itertuples(index=False)) for p in (graph, one_way)
    )
    assert found == expected


def test_events_keep_their_types_through_any_form_and_a_file(rule, tmp_path):
    LATER[:20].to_csv(tmp_path / "later.csv", index=False)
    rule.observe(tmp_path / "later.csv")
    rule.observe(held(LATER[20:40]))
    rule.observe(LATER[40:60].rename(columns={"action": "kind"}), edge_type="kind")
    rule.observe(LATER[60:80].drop(columns="action"), edge_type=LATER.action[60:80])
    log = read_events(LATER[80:], src="user", dst="item", edge_type="action", bipartite=True)
    rule.observe(log[:10])
    rest = log[10:]
    rule.observe(rest.src, rest.dst, rest.t, edge_type=rest.edge_type)
    rule.save(tmp_path / "model")
    loaded = Predictor.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.events(), held(TABLE), check_dtype=False)
    expected = held(TABLE.query("action != 'view'"))
    pd.testing.assert_frame_equal(loaded.events(["buy", "cart"]), expected, check_dtype=False)


def test_a_repeat_has_the_same_type(rule):
    rule.observe("a", 1, 300, edge_type="view")
    assert rule.observe("a", 1, 300, edge_type=["view", "buy"], repeats="skip")[::3] == (1, 1)
    assert rule.events().edge_type[-2:].tolist() == ["view", "buy"]


def test_a_new_type_lasts_as_long_as_its_events(rule, tmp_path):
    with pytest.warns(UserWarning, match="is a new type") as caught:
        rule.observe("a", 1, [0, 300, 301], edge_type=["late", "wish", "refund"], late="drop")
    assert caught[0].filename == __file__
    assert rule.schema.types.names[3:] == ["wish", "refund"]
    rule.save(tmp_path / "model")
    assert Predictor.load(tmp_path / "model").score("a", [1, 2], None, "refund").tolist() == [1, 0]
    assert (rule.forget(edge_type="wish"), rule.forget(edge_type="wish")) == (1, 0)
    assert rule.schema.types.names[3:] == ["refund"]
    assert rule.score("a", [1, 2], edge_type="refund").tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:.* is a new type")
def test_events_on_trial_may_have_a_new_type(rule):
    events = {"src": "a", "dst": [1, 1, 2], "t": [300, 301, 301], "edge_type": "wish"}
    assert rule.score_events(events).score.tolist() == [0, 1, 0]
    assert list(rule.evaluate(events)["test"]["types"]) == ["wish"]
    assert len(rule.schema.types) == 3


def test_forgetting_one_type(rule):
    gone = (HEAD.action == "view") & (HEAD.t < 100) | (HEAD.action != "buy") & (HEAD.user == "a")
    count = rule.forget(before=100, edge_type="view") + rule.forget("a", edge_type=["view", "cart"])
    assert count == gone.sum()
    pd.testing.assert_frame_equal(rule.events(), held(HEAD[~gone]), check_dtype=False)


def test_evaluate_and_update_go_by_the_target(buying):
    views, purchases = LATER.query("action == 'view'"), int((LATER.action == "buy").sum())
    assert buying.evaluate(LATER, rank_queries=0)["events"] == {"test": purchases}
    with pytest.raises(ValueError, match="none of these events is of the model's target"):
        buying.evaluate(views)
    assert buying.update(older=20, rank_queries=0, progress=False)["events"]["new"]
    buying.observe(views)
    before = buying.score("a", range(30))
    assert buying.update(progress=False)["events"]["new"] == 0
    assert (buying.score("a", range(30)) == before).all()
    buying.observe(LATER.query("action == 'buy'"), late="insert")
    figures = buying.update(older=20, rank_queries=0, progress=False)
    assert figures["events"] == {
        "new": purchases,
        "older": figures["events"]["older"],
        "test": purchases,
    }
    assert (buying.score("a", range(30)) != before).all()


def test_probabilities_are_those_of_one_type(tmp_path):
    rule, within = fitted("recency", TABLE), 20
    report = rule.calibrate(within, edge_type="buy")
    bought = TABLE.query("action == 'buy'")
    starts = np.linspace(report["test_from"], report["test_to"] - within, 200)
    windows = (bought[(bought.t >= start) & (bought.t < start + within)] for start in starts)
    links = np.mean([len(window.drop_duplicates(["user", "item"])) for window in windows])
    assert report["edge_type"] == "buy"
    assert report["links"] == pytest.approx(links, rel=0.1)
    rule.save(tmp_path / "model")
    loaded, pairs = Predictor.load(tmp_path / "model"), np.meshgrid([*"abcdefgh"], range(30))
    chances = loaded.probability(*map(np.ravel, pairs))
    assert chances.sum() == pytest.approx(0.15 * 2 * within, rel=0.35)
    with pytest.raises(ValueError, match="of the type 'buy' alone"):
        loaded.probability("a", 1, edge_type="view")


@pytest.mark.filterwarnings("ignore:.* is a new type")
def test_the_order_in_which_new_types_arrive_changes_no_score(small_model):
    first = fitted(small_model("echo"))
    second = copy.deepcopy(first)
    # The last two differ in their type alone, so only that can put them in order.
    events = [(300, "wish"), (301, "wish"), (301, "refund")]
    for predictor, arrivals in ((first, events), (second, events[::-1])):
        for t, kind in arrivals:
            predictor.observe("a", 1, t, edge_type=kind, late="insert")
    assert first.score("a", 1, 302, "buy") == second.score("a", 1, 302, "buy")


def test_a_name_beside_a_file_is_its_column_of_types(rule, tmp_path):
    LATER.rename(columns={"action": "deed"}).to_csv(path := tmp_path / "later.csv", index=False)
    with pytest.raises(ValueError, match="no column 'action'"):
        rule.observe(path, edge_type="action")
    assert set(rule.score_events(path, edge_type="buy", rivals=0).edge_type) == {"buy"}
    rule.observe(path, edge_type="deed")
    pd.testing.assert_frame_equal(rule.events(), held(TABLE))


def test_a_target_taken_from_a_read_log_is_the_type_that_it_stands_for():
    numbered = HEAD.assign(action=HEAD.action.map({"view": 1, "cart": 2, "buy": 3}))
    events = read_events(numbered, src="user", dst="item", edge_type="action", bipartite=True)
    first = int(np.argmax(numbered.action == 3))
    predictor = fit(events, "edgebank", target=events.edge_type[first], rank_queries=0)
    assert predictor.metrics["config"]["target"] == [3]


def test_exclude_takes_an_iterator(rule):
    first = rule.top_k(k=1, edge_type="buy")
    pairs = zip(first.src, first.dst, strict=True)
    found, expected = (rule.top_k(k=1, exclude=e, edge_type="buy") for e in (pairs, first))
    pd.testing.assert_frame_equal(found, expected)

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.models.baselines import EdgeBank

GENERATED = generate_events(500, 45, bipartite=True)
# Users and items are numbered alike, so only their sides tell them apart.
TABLE = pd.DataFrame(
    {
        "src": np.char.zfill(pd.factorize(GENERATED.src.numpy())[0].astype(str), 3),
        "dst": np.char.zfill(pd.factorize(GENERATED.dst.numpy())[0].astype(str), 3),
        "t": np.arange(500) // 4 * 10,
        "price": np.arange(500) % 7 / 2,
    }
)
HEAD, LATER = TABLE[:400], TABLE[400:]
LAST = int(HEAD.t.max())
USERS, ITEMS = sorted(set(HEAD.src)), sorted(set(HEAD.dst))


def fitted(model, table=HEAD, **settings):
    events = read_events(table, bipartite=True, features=["price"])
    defaults = {"epochs": 1, "batch_size": 20, "val_ratio": 0.25, "test_ratio": 0}
    return fit(events, model, progress=False, device="cpu", **defaults | settings)


@pytest.fixture(scope="module", params=["echo", "tetgn"])
def saved(request, small_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    fitted(small_model(request.param)).save(path)
    return path


@pytest.fixture
def predictor(saved):
    return Predictor.load(saved, "cpu")


def observe(predictor, rows):
    predictor.observe(rows.src, rows.dst, rows.t, rows[["price"]])


def snapshot(predictor):
    scores = predictor.top_k([*USERS[:4], "new user"], k=len(ITEMS) + 9).to_dict("list")
    return scores, predictor.num_events, predictor.last_time, predictor.schema.to_dict()


def test_score_takes_scalars_and_any_array_like(predictor):
    expected = predictor.score(["000"] * 3, ITEMS[:3], [LAST + 5] * 3)
    assert (type(expected), expected.shape) == (np.ndarray, (3,))
    for items in (tuple(ITEMS[:3]), np.array(ITEMS[:3]), pd.Series(ITEMS[:3], index=[9, 4, 7])):
        for t in (LAST + 5.0, torch.tensor(LAST + 5), np.full(3, LAST + 5, np.int32)):
            np.testing.assert_array_equal(predictor.score("000", items, t), expected)
    assert predictor.score("000", "000", LAST).shape == (1,)
    assert predictor.score([], [], []).shape == (0,)


def test_unseen_nodes_get_finite_scores_whatever_else_is_asked(predictor):
    src, dst = ["new user", "000", "new user"], ["000", "new item", "new item"]
    scores = predictor.score(src, dst, LAST + 1)
    assert np.isfinite(scores).all()
    in_a_crowd = predictor.score(["x", "y", *src], ["z", "x", *dst], LAST + 1)
    np.testing.assert_allclose(in_a_crowd[2:], scores, atol=1e-5)
    assert predictor.top_k("new user", k=len(ITEMS)).score.nunique() > 1


def test_reads_change_nothing(predictor):
    before = snapshot(predictor)
    predictor.score("a", "b", LAST + 10**6)
    predictor.top_k("c", LAST, candidates=["d"])
    predictor.embed("e", side="dst")
    predictor.evaluate(LATER.src, LATER.dst, LATER.t, LATER[["price"]])
    assert snapshot(predictor) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"t": [LAST + 9, LAST - 1]},
            f"time {LAST - 1} is before .* at {LAST}, so 1 event",
        ),
        ({"t": [LAST + 9, np.nan]}, "time"),
        ({"t": [LAST + 9, np.inf]}, "time"),
        ({"t": [LAST + 9, "soon"]}, "soon"),
        ({"t": [LAST + 9] * 3}, "differ in length"),
        ({"t": None}, "time"),
        ({"src": ["new user", None]}, "not an id"),
        ({"dst": ["new item", 1.5]}, "not an id"),
        ({"dst": [["a"], ["b"]]}, "one dimension"),
        ({"msg": None}, "price"),
        ({"msg": [[1.0], [np.inf]]}, "msg|price"),
        ({"msg": np.ones((2, 2))}, "shape"),
    ],
)
def test_observe_takes_all_or_nothing(predictor, change, message):
    good = {"src": ["new user", "000"], "dst": ["new item", "001"], "t": LAST + 9, "msg": [1, 2]}
    before = snapshot(predictor)
    with pytest.raises(ValueError, match=message):
        predictor.observe(**good | change)
    assert snapshot(predictor) == before
    predictor.observe(**good)
    assert (predictor.num_events, predictor.last_time) == (len(HEAD) + 2, LAST + 9)


def test_observing_no_events_does_nothing(predictor):
    before = snapshot(predictor)
    observe(predictor, LATER[:0])
    predictor.observe("new user", [], LAST + 5)
    assert snapshot(predictor) == before


def test_observe_sorts_its_events(predictor, saved):
    in_order = Predictor.load(saved, "cpu")
    observe(in_order, LATER)
    observe(predictor, LATER.sort_values("t", ascending=False, kind="stable"))
    query = TABLE.src, TABLE.dst[::-1], TABLE.t.max() + 1
    np.testing.assert_allclose(predictor.score(*query), in_order.score(*query), atol=1e-5)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.score("000"), "dst is missing"),
        (lambda p: p.score(USERS[:2], ITEMS[:3], LAST), "src has 2, dst has 3"),
        (lambda p: p.score("000", "000", np.nan), "time"),
        (lambda p: p.score("000", "000", "2024-01-01"), "not a number"),
        (lambda p: p.top_k("000", k=0), "k must be"),
        (lambda p: p.top_k("000", k=2.5), "k must be"),
        (lambda p: p.embed("000", side="item"), "side must be"),
        (lambda p: p.evaluate([], [], []), "no events"),
        (lambda p: p.evaluate("000", "000", LAST - 1, [1.0]), "later events only"),
        (lambda p: p.evaluate("000", "000", LAST + 1, [1.0], epochs=2), "not an option"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(predictor, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(predictor)


@pytest.mark.parametrize("candidates", [None, ["003", "new item", "000", "003", "007"]])
@pytest.mark.parametrize("new_only", [False, True])
@pytest.mark.parametrize("k", [2, 1000])
def test_top_k_matches_brute_force(predictor, candidates, new_only, k, monkeypatch):
    monkeypatch.setattr("pyg_tnsf.serving.ranking.SCORES_AT_ONCE", 2 * len(ITEMS))
    predictor.observe("fresh", "000", LAST, [1.0])  # New at LAST, and no longer after it.
    seen = pd.concat([HEAD, pd.DataFrame({"src": ["fresh"], "dst": "000", "t": LAST})])
    users, times = ["002", "new user", "fresh", "000", "fresh"], LAST + np.array([7, 0, 0, -900, 1])
    found = predictor.top_k(users, times, k, candidates, new_only)
    assert list(found.columns) == ["src", "rank", "dst", "score"]

    for user, t in zip(users, times, strict=True):
        linked = set(seen.dst[(seen.src == user) & (seen.t < t) & new_only])
        pool = list(set(candidates or seen.dst[seen.t < t]) - linked)
        scores = pd.Series(predictor.score(user, pool, t), pool)
        best = scores.nlargest(k)
        rows, found = found[: len(best)], found[len(best) :]
        assert rows.src.tolist() == [user] * len(best)
        assert rows["rank"].tolist() == list(range(1, len(best) + 1))
        assert rows.dst.is_unique
        np.testing.assert_allclose([rows.score, scores[rows.dst]], [best, best], atol=1e-5)
    assert found.empty


def test_top_k_offers_a_destination_once_it_is_observed(predictor):
    predictor.observe("only a user", "new item", LAST + 1, [1.0])
    assert set(predictor.top_k("000", k=1000).dst) == {*ITEMS, "new item"}


def test_top_k_of_nothing_is_an_empty_table(predictor):
    for found in (predictor.top_k([]), predictor.top_k("000", candidates=[])):
        assert found.shape == (0, 4)


@pytest.mark.parametrize("ids", [[5, 2**63 - 1, 0], [2**64 + 1, -4, 0], ["NA", "007", "7"]])
def test_ids_come_back_as_typed_through_a_save(ids, tmp_path):
    table = pd.DataFrame({"src": ids * 4, "dst": (ids[1:] + ids[:1]) * 4, "t": range(12)})
    fit(read_events(table, bipartite=False), "edgebank").save(tmp_path / "model")
    best = Predictor.load(tmp_path / "model").top_k(ids, k=1)
    assert (best.src.tolist(), best.dst.tolist()) == (ids, ids[1:] + ids[:1])


def test_datetimes_are_taken_and_given_back():
    start = pd.Timestamp("2024-03-01", tz="UTC")
    predictor = fitted("recency", HEAD.assign(t=start + pd.to_timedelta(HEAD.t, unit="s")))
    assert predictor.last_time == start + pd.Timedelta(seconds=LAST)
    predictor.observe("a", "b", "2024-03-02T02:00:00+02:00", [1.0])
    assert predictor.last_time == start + pd.Timedelta(days=1)
    with pytest.raises(ValueError, match="2024-03-01T00:00:00Z is before"):
        predictor.observe("a", "b", start, [1.0])


def test_embed_keeps_order_and_tells_the_sides_apart(predictor):
    nodes, times = ["003", "new", "000", "003"], LAST + np.array([50, 1, 0, 0])
    found = predictor.embed(nodes, times)
    alone = [predictor.embed(node, t)[0] for node, t in zip(nodes, times, strict=True)]
    np.testing.assert_allclose(found, alone, atol=1e-5)
    assert not np.allclose(found[0], predictor.embed("003", times[0], side="dst"))
    assert predictor.embed([]).shape == (0, found.shape[1])


@pytest.mark.parametrize("name", ["echo", "tetgn"])
@pytest.mark.parametrize("visibility", ["event", "window"])
def test_evaluate_on_later_events_gives_the_test_figures_of_fit(name, visibility, small_model):
    whole = fitted(small_model(name), TABLE, val_ratio=0.2, test_ratio=0.2, visibility=visibility)
    later = LATER.src, LATER.dst, LATER.t, LATER[["price"]]
    found = fitted(small_model(name), visibility=visibility).evaluate(*later, visibility=visibility)
    assert found["baselines"] == whole.metrics["baselines"]
    found, expected = (pd.json_normalize(m["test"]).iloc[0] for m in (found, whole.metrics))
    assert found.to_dict() == pytest.approx(expected.to_dict(), abs=1e-3)


def test_evaluate_filters_what_was_already_observed_at_the_same_time():
    table = pd.DataFrame({"src": "u", "dst": ["b"] * 2 + ["a"] * 8, "t": range(10), "price": 1.0})
    # The rule prefers "a", but that is a true destination at time 9 too.
    assert fitted("recency", table).evaluate("u", "b", 9, [1.0])["test"]["ranking"]["mrr"] == 1


def test_readers_beside_one_writer_see_only_whole_calls(predictor, saved):
    query, parts = (TABLE.src[::9], TABLE.dst[::-9], 10**4), np.split(np.arange(len(LATER)), 20)
    calm = Predictor.load(saved, "cpu")
    states = {calm.score(*query).tobytes()}
    for rows in parts:
        observe(calm, LATER.iloc[rows])
        states.add(calm.score(*query).tobytes())

    def read_until(writing):
        seen = {predictor.score(*query).tobytes()}
        while not writing.done():
            seen.add(predictor.score(*query).tobytes())
        return seen

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            writing = pool.submit(lambda: [observe(predictor, LATER.iloc[rows]) for rows in parts])
            assert set().union(*pool.map(read_until, [writing] * 3)) <= states
            writing.result()
    finally:
        sys.setswitchinterval(interval)
    assert snapshot(predictor) == snapshot(calm)


def test_a_file_keeps_the_metrics_and_is_not_needed_once_loaded(small_model, tmp_path):
    original = fitted(small_model("tgn"))
    original.save(tmp_path / "model")
    loaded = Predictor.load(tmp_path / "model", "cpu")
    (tmp_path / "model").write_bytes(b"")
    assert loaded.metrics == original.metrics
    assert snapshot(loaded) == snapshot(original)
    with pytest.raises(ValueError, match="cut off"):
        Predictor.load(tmp_path / "model")


def test_loading_imports_no_model_and_takes_no_wrong_one(saved, tmp_path):
    class OwnRule(EdgeBank):
        pass

    fitted(OwnRule()).save(tmp_path / "own")
    with pytest.raises(ValueError, match=r"OwnRule, which is not built in.*model="):
        Predictor.load(tmp_path / "own")
    with pytest.raises(ValueError, match="has the options"):
        Predictor.load(saved, model=OwnRule())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_copy_goes_on_independently(predictor, clone):
    before = snapshot(predictor)  # This takes a memory step that a later event may undo.
    twin = clone(predictor)
    assert snapshot(twin) == before
    observe(twin, LATER)
    assert snapshot(predictor) == before
    observe(predictor, LATER)
    assert snapshot(predictor) == snapshot(twin)


def test_top_k_takes_sets(predictor):
    expected = predictor.top_k(USERS[:3], candidates=ITEMS[:5])
    assert predictor.top_k(set(USERS[:3]), candidates=set(ITEMS[:5])).equals(expected)


def test_a_scalar_feature_goes_with_every_event(predictor, saved):
    other = Predictor.load(saved, "cpu")
    predictor.observe("000", ITEMS[:3], LAST + 1, {"price": 2.5})
    other.observe("000", ITEMS[:3], LAST + 1, {"price": [2.5] * 3})
    assert snapshot(predictor) == snapshot(other)

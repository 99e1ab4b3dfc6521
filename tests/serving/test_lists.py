"""`top_k`, `top_sources`, `similar` and the known ids, against brute force on the table."""

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import fit, read_events
from pyg_tnsf.history.catalogue import Catalogue

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"src": RNG.integers(0, 14, 150), "dst": RNG.integers(6, 26, 150), "t": np.arange(150) // 3}
).query("src != dst")
END, OTHER = 99, {"src": "dst", "dst": "src"}
KINDS = {
    "directed": {"bipartite": False},
    "bipartite": {"bipartite": True},
    "undirected": {"undirected": True},
}


class Case:
    def __init__(self, model, kind):
        self.kind, self.table = kind, TABLE
        self.predictor = fit(
            read_events(TABLE, **KINDS[kind]), model, epochs=1, rank_queries=0, progress=False
        )
        if kind == "undirected":
            self.table = pd.concat([TABLE, TABLE.rename(columns=OTHER)])

    def known(self, side, t):
        return set(self.table[side][self.table.t < t])

    def partners(self, side, node, t):
        return set(self.table[OTHER[side]][(self.table[side] == node) & (self.table.t < t)])

    def check(self, found, side, asked, k, candidates=None, new_only=False, ids=(), pairs=()):
        """That each asked node, at its time, has the best of those that it may have."""
        listed = OTHER[side]
        assert list(found.columns) == [side, "rank", listed, "score"]
        if self.kind == "undirected":
            pairs = [*pairs, *(pair[::-1] for pair in pairs)]
        for node, t in asked:
            pool = set(self.known(listed, t) if candidates is None else candidates) - set(ids)
            pool -= self.partners(side, node, t) if new_only else set()
            pool -= set() if self.kind == "bipartite" else {node}
            ends = [(node, other) if side == "src" else (other, node) for other in pool]
            ends = pd.DataFrame([e for e in ends if e not in pairs], columns=["src", "dst"])
            scores = pd.Series(self.predictor.score(ends.src, ends.dst, t), ends[listed])
            best = scores.nlargest(k)
            rows, found = found[: len(best)], found[len(best) :]
            assert rows[side].tolist() == [node] * len(best)
            assert rows["rank"].tolist() == list(range(1, len(best) + 1))
            assert rows[listed].is_unique
            np.testing.assert_allclose([rows.score, scores[rows[listed]]], [best, best], atol=1e-5)
        assert found.empty


@pytest.fixture(
    scope="module",
    params=[("echo", "directed"), ("tgn", "bipartite"), ("edgebank", "undirected")],
    ids="-".join,
)
def case(request, small_model):
    return Case(small_model(request.param[0]), request.param[1])


@pytest.fixture(scope="module")
def rule():
    return Case("recency_popularity", "bipartite").predictor


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr("pyg_tnsf.serving.ranking.SCORES_AT_ONCE", 70)


def question(predictor, side):
    return predictor.top_k if side == "src" else predictor.top_sources


@pytest.mark.parametrize("side", ["src", "dst"])
@pytest.mark.parametrize(("k", "new_only"), [(3, True), (99, False)])
@pytest.mark.parametrize("candidates", [None, [8, 77, 12, 8, 9, 78, 7]])
def test_lists_match_brute_force(case, side, k, new_only, candidates):
    asked = [(7, END), (12, 3), (55, END), (7, 20), (9, 0), (8, 20), (10, 21), (7, END)]
    ids, pairs = [9, 78, 1000], [(7, 12), (8, 7), (55, 8), (77, 55), (55, 77), (2000, 8)]
    found = question(case.predictor, side)(
        *zip(*asked, strict=True), k, candidates, new_only, exclude=[*ids, *pairs]
    )
    case.check(found, side, asked, k, candidates, new_only, ids, pairs)


@pytest.mark.parametrize("side", ["src", "dst"])
@pytest.mark.parametrize("t", [0, 4, END])
def test_with_no_node_every_known_one_gets_a_list(case, side, t):
    known = (case.predictor.sources if side == "src" else case.predictor.destinations)(t)
    assert sorted(known) == sorted(case.known(side, t))
    found = question(case.predictor, side)(t=t, k=2, new_only=True)
    case.check(found, side, [(node, t) for node in known], 2, new_only=True)


def test_known_ids_and_ties_go_by_first_appearance():
    table = pd.DataFrame({"src": [*"zyxzyz"], "dst": [*"cabbad"], "t": range(6)})
    predictor = fit(read_events(table, bipartite=True), "edgebank", val_ratio=0, test_ratio=0)
    assert (predictor.sources().tolist(), predictor.destinations().tolist()) == (
        [*"zyx"],
        [*"cabd"],
    )
    assert predictor.top_k(k=3).dst.tolist() == [*"cbd", *"acb", *"bca"]
    assert predictor.top_sources(k=2).src.tolist() == [*"zy", *"yz", *"zx", *"zy"]
    assert predictor.top_k("y", k=4, candidates=[*"qdpa"]).dst.tolist() == [*"adqp"]
    predictor.observe("w", "c", 6)
    assert predictor.top_sources("c", k=2).src.tolist() == [*"zw"]
    predictor.forget(after=-1)
    assert predictor.top_k().empty
    assert predictor.top_sources("c").empty
    assert predictor.similar("c").empty


def test_exclusions_may_take_any_form(rule, tmp_path):
    shown = rule.top_k([3, 4], k=2)
    pairs = list(zip(shown.src, shown.dst, strict=True))
    expected = rule.top_k([3, 4], k=4).query("rank > 2").dst.tolist()
    shown.to_csv(tmp_path / "shown.csv", index=False)
    grouped = shown.groupby("src").dst.agg(list)
    as_log = read_events(shown.assign(t=range(4))[["src", "dst", "t"]], bipartite=True)
    as_named = shown.rename(columns={"src": "user", "dst": "item"})
    forms = shown, as_named, pairs, set(pairs), grouped, grouped.to_dict(), shown.to_dict("list")
    for exclude in (*forms, tmp_path / "shown.csv", as_log):
        assert rule.top_k([3, 4], k=2, exclude=exclude).dst.tolist() == expected
    first = shown.dst[0]
    for exclude in (first, str(first), [first], {first}, np.array([first]), shown.dst[:1]):
        assert first not in rule.top_k(k=99, exclude=exclude).dst.tolist()
    for exclude in ([], {}, shown[:0], pd.DataFrame()):
        assert rule.top_k([3, 4], k=2, exclude=exclude).equals(shown)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.top_k(t=[1, 2]), "with no src takes one time"),
        (lambda p: p.top_k(exclude=[[6, 7], [8, 9]]), "not rows of ids"),
        (lambda p: p.top_k(exclude=np.ones((3, 2), int)), "not rows of ids"),
        (lambda p: p.top_k(exclude=[1.5]), "not an id"),
        (lambda p: p.top_sources(7, k=0), "k must be"),
        (lambda p: p.similar(7, src=3), "not both"),
        (lambda p: p.similar([7, 8], t=[1, 2]), "one time"),
        (lambda p: p.sources([1, 2]), "one time"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(rule, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(rule)


def test_an_answer_too_large_for_memory_is_refused(rule, monkeypatch):
    monkeypatch.setattr("pyg_tnsf.serving.ranking.memory_bytes", lambda: 10_000)
    for ask in (rule.top_k, rule.top_sources, rule.similar):
        assert len(ask(k=1))
        with pytest.raises(ValueError, match="Lower k"):
            ask(k=10**9)


def test_a_shortlist_that_exclusions_use_up_is_made_longer(rule, monkeypatch):
    sizes = []

    def oldest(catalogue, src, visible, size, *_, **__):
        sizes.append((size, len(src)))
        return np.tile(catalogue.destinations(visible[0])[:size], (len(src), 1))

    monkeypatch.setattr(Catalogue, "shortlists", oldest)
    monkeypatch.setattr("pyg_tnsf.serving.ranking.shortlist_size", lambda k: 3)
    items = rule.destinations().tolist()
    found = rule.top_k([1, 2, 3], k=2, exact=False, exclude={2: items[:2], 3: items[:11]})
    assert sizes == [(3, 3), (12, 2)]
    for source, pool in ((1, items[:3]), (2, items[2:12]), (3, items[11:])):
        expected = rule.top_k(source, k=2, candidates=pool)
        assert found.dst[found.src == source].tolist() == expected.dst.tolist()


@pytest.mark.parametrize("side", ["src", "dst"])
@pytest.mark.parametrize("t", [15, END])
@pytest.mark.parametrize(("k", "candidates"), [(3, None), (99, [8, 9, 10, 11, 12, 77])])
def test_similar_matches_the_cosine_of_sets(case, side, t, k, candidates):
    nodes, exclude = [9, 77, *sorted(case.known(side, t))], [10, (9, 8)]
    found = case.predictor.similar(
        **{side: nodes}, k=k, t=t, candidates=candidates, exclude=exclude
    )
    assert list(found.columns) == [side, "rank", "similar", "score", "shared"]
    barred = {(9, 8), (8, 9)} if case.kind == "undirected" else {(9, 8)}
    sets = {node: case.partners(side, node, t) for node in [*nodes, *(candidates or ())]}
    for node in nodes:
        others = [n for n in candidates or sets if n not in (node, 10) and (node, n) not in barred]
        shared = pd.Series({n: len(sets[node] & sets[n]) for n in others}).loc[lambda s: s > 0]
        cosine = shared / np.sqrt([len(sets[node]) * len(sets[n]) for n in shared.index])
        best = cosine.nlargest(k)
        rows, found = found[: len(best)], found[len(best) :]
        assert rows[side].tolist() == [node] * len(best)
        assert rows.shared.tolist() == shared[rows.similar].tolist()
        np.testing.assert_allclose([rows.score, cosine[rows.similar]], [best, best])
    assert found.empty


def test_similar_follows_new_events():
    predictor = Case("edgebank", "bipartite").predictor
    assert predictor.similar(77).empty
    predictor.observe(500, 77, 50)
    predictor.observe(500, 78, 50)
    assert predictor.similar(77).to_numpy().tolist() == [[77, 1, 78, 1, 1]]
    assert predictor.similar(77, t=50).empty
    predictor.observe(501, 78, 49, late="insert")
    assert predictor.similar(77).score.item() == pytest.approx(0.5**0.5)

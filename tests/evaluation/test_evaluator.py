"""The evaluator's figures for the recency rule, against the protocol written out in loops."""

import numpy as np
import pytest
from scipy.stats import sem
from scipy.stats import t as student
from sklearn.metrics import average_precision_score, roc_auc_score

from pyg_tnsf.evaluation import task
from pyg_tnsf.evaluation.evaluator import Evaluator, baseline_streams
from pyg_tnsf.evaluation.negatives import draw_negatives
from pyg_tnsf.evaluation.pool import RankingPlan
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.models.baselines import Recency

NUM_NODES = 24
SRC, DST = np.random.default_rng(0).integers(
    np.linspace(6, NUM_NODES, 900).astype(int), size=(2, 900)
)
T = (np.arange(900) // 15).astype(float)  # Windows of 200 begin inside timestamps.
VAL, TEST = Split("val", 300, 450), Split("test", 450, 900)
TRAINED = np.ones(12, bool)
IS_NEW = np.maximum(SRC, DST) >= len(TRAINED)
EVERYTHING = RankingPlan(budget=10**9)

both_visibilities = pytest.mark.parametrize("visibility", ["event", "window"])
both_splits = pytest.mark.parametrize("split", [VAL, TEST], ids=["val", "test"])


@pytest.fixture(scope="module")
def log(make_log):
    return make_log(SRC, DST, T)


def figures(log, visibility="event", plan=EVERYTHING, trained=TRAINED):
    run = Evaluator(log, {VAL: plan, TEST: plan}, visibility, trained).run
    return run({"recency": baseline_streams(log)["recency"]})["recency"]


def recency_tables(events, visibility):
    """For each of these events, the rule's scores of all pairs."""
    for place, event in enumerate(events):
        horizon = T[event if visibility == "event" else events[place // 200 * 200]]
        last = np.full((NUM_NODES, NUM_NODES), -1e9)
        np.maximum.at(last, (SRC[horizon > T], DST[horizon > T]), T[horizon > T])
        yield np.where(last < 0, -1e9, last - T[event])


def filtered_ranks(split, visibility):
    events, ranks = np.arange(split.start, split.end), []
    for e, table in zip(events, recency_tables(events, visibility), strict=True):
        rivals = set(DST[: split.end]) - set(DST[(T[e] == T) & (SRC[e] == SRC)])
        scores, truth = table[SRC[e], list(rivals)], table[SRC[e], DST[e]]
        ranks.append(1 + (scores > truth).sum() + (scores == truth).sum() / 2)
    return np.array(ranks)


@both_visibilities
@both_splits
@pytest.mark.parametrize("subset", ["transductive", "inductive"])
def test_ap_and_auc_are_means_over_windows(log, visibility, split, subset):
    events, pool = np.arange(split.start, split.end), np.arange(split.end)
    if subset == "inductive":
        events = pool = events[IS_NEW[events]]
    assert len(events) > 200 * (split == TEST)
    rng = np.random.default_rng(task.SEED)
    src, dst, *_ = draw_negatives(SRC[pool], DST[pool], T[pool], len(pool) - len(events), rng)
    tables = recency_tables(events, visibility)
    scores = np.array([table[u, v] for table, u, v in zip(tables, src, dst, strict=True)])

    found = figures(log, visibility)[split.name][subset]
    for column, kind in enumerate(["rnd", "hist", "ind"], start=1):
        windows = np.split(scores[:, [0, column]], range(200, len(scores), 200))
        for name, metric in (("ap", average_precision_score), ("auc", roc_auc_score)):
            each = [metric([1, 0] * len(w), w.ravel()) for w in windows]
            assert found[kind][name] == pytest.approx(np.mean(each))
            error = sem(each) * student.ppf(0.975, len(each) - 1) if len(each) > 1 else None
            assert found[kind][f"{name}_error"] == pytest.approx(error)


@both_visibilities
@both_splits
@pytest.mark.parametrize("max_pairs", [7, 100, 10**6])
def test_filtered_ranks_in_pieces_of_any_size(log, visibility, split, max_pairs, monkeypatch):
    monkeypatch.setattr("pyg_tnsf.engine.scorer.chunk_size", lambda *_: max_pairs)
    found, ranks = figures(log, visibility)[split.name], filtered_ranks(split, visibility)
    expected = {
        "mrr": np.mean(1 / ranks),
        "hits@1": np.mean(ranks <= 1),
        "hits@10": np.mean(ranks <= 10),
        "queries": split.end - split.start,
        "candidates": len(set(DST[: split.end])),
        "sampled_queries": False,
        "sampled_candidates": False,
    }
    assert {name: found["ranking"][name] for name in expected} == pytest.approx(expected)


def test_the_breakdown_divides_the_same_ranks(log):
    ranks, events = filtered_ranks(TEST, "event"), np.arange(TEST.start, TEST.end)
    repeated = np.array([((SRC[e] == SRC) & (DST[e] == DST) & (T[e] > T)).any() for e in events])
    groups = {"repeated_links": repeated, "first_time_links": ~repeated}
    groups |= {"new_nodes": IS_NEW[events], "known_nodes": ~IS_NEW[events]}
    found = figures(log)["test"]["breakdown"]
    for name, chosen in groups.items():
        assert found[name]["queries"] == chosen.sum()
        assert found[name]["mrr"] == pytest.approx(np.mean(1 / ranks[chosen]))


def test_a_sample_says_that_it_is_one(log):
    whole = figures(log)["test"]["ranking"]
    queries = figures(log, plan=RankingPlan(0, queries=40))["test"]["ranking"]
    assert (queries["queries"], queries["candidates"]) == (40, whole["candidates"])
    assert (queries["sampled_queries"], queries["sampled_candidates"]) == (True, False)
    candidates = figures(log, plan=RankingPlan(10**9, candidates=5))["test"]["ranking"]
    assert (candidates["queries"], candidates["candidates"]) == (whole["queries"], 5)
    assert (candidates["sampled_queries"], candidates["sampled_candidates"]) == (False, True)
    assert candidates["hits@10"] == 1 > whole["hits@10"]


def test_a_budget_limits_the_queries(make_log):
    e_id, split = np.arange(1000), Split("test", 100, 1000)
    log = make_log(e_id % 3, e_id % 10, e_id.astype(float))
    found = Evaluator(log, {split: RankingPlan(budget=7000)}).run(baseline_streams(log))
    assert found["recency"]["test"]["ranking"]["queries"] == 700


def test_no_new_nodes_give_null(log):
    found = figures(log, trained=np.ones(NUM_NODES, bool))["test"]
    assert found["inductive"] is found["breakdown"]["new_nodes"] is None


def test_a_log_of_one_pair_has_no_hist_figure(make_log):
    log = make_log(np.zeros(9, int), np.ones(9, int), np.arange(9.0))
    found = Evaluator(log, {Split("test", 5, 9): EVERYTHING}).run(baseline_streams(log))
    found = found["recency"]["test"]
    assert found["transductive"]["hist"]["ap"] is found["transductive"]["hist"]["auc"] is None
    assert (found["transductive"]["rnd"]["auc"], found["ranking"]["mrr"]) == (0.5, 1)


def test_scorers_meet_the_same_questions_together_alone_and_again(log):
    run = Evaluator(log, {VAL: EVERYTHING, TEST: EVERYTHING}, trained=TRAINED).run
    together = run(baseline_streams(log))
    assert together == run(baseline_streams(log))
    assert together["recency"] == figures(log) != together["edgebank"]


def test_a_score_that_is_not_finite_is_an_error(log, monkeypatch):
    monkeypatch.setattr(Recency, "decode", lambda self, src, dst, pairs: pairs[..., 0] * np.nan)
    with pytest.raises(FloatingPointError, match="recency gave a score that is not finite"):
        figures(log)

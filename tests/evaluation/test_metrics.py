import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from pyg_tnsf.evaluation.metrics import ap_and_auc, rank_summary, summarise

scores = st.lists(st.sampled_from([-1e30, 0.0, 1.0]) | st.floats(-2, 2), min_size=1, max_size=30)


@given(scores, scores)
def test_ap_and_auc_are_scikit_learns(pos, neg):
    labels = [1] * len(pos) + [0] * len(neg)
    expected = average_precision_score(labels, pos + neg), roc_auc_score(labels, pos + neg)
    assert ap_and_auc(np.array(pos), np.array(neg)) == pytest.approx(expected)


def test_a_shared_first_place_is_no_hit_at_one():
    summary = rank_summary(np.array([1, 1.5, 10, 10.5]))
    mrr = (1 + 1 / 1.5 + 1 / 10 + 1 / 10.5) / 4
    assert summary == pytest.approx({"mrr": mrr, "hits@1": 0.25, "hits@10": 0.75, "queries": 4})


@pytest.mark.parametrize("num_sources", [3, 40])
def test_error_bars_cover_the_true_mean_when_queries_come_in_like_runs(num_sources):
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        run = np.arange(400) // 10
        values = rng.normal(size=40)[run] + rng.normal(size=400) / 4
        found = summarise({"x": values}, run % num_sources)
        covered.append(abs(found["x"]) <= found["x_error"])
    assert 0.93 < np.mean(covered) < 0.97

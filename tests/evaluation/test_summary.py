import pytest

from pyg_tnsf import fit
from pyg_tnsf.data import generate_events, generate_shop_events
from pyg_tnsf.evaluation import summary


@pytest.mark.parametrize("events", [generate_events(600, 40), generate_shop_events(600, 10, 30)])
@pytest.mark.parametrize("rank_queries", [0, 50])
def test_a_long_split_drops_only_the_ap_of_cooccurrence(events, rank_queries, monkeypatch):
    short = fit(events, "cooccurrence", rank_queries=rank_queries).metrics
    monkeypatch.setattr(summary, "_MOST_WALKED", 10)
    long = fit(events, "cooccurrence", rank_queries=rank_queries).metrics
    dropped, whole = (metrics["baselines"].pop("cooccurrence") for metrics in (long, short))
    assert dropped["transductive"]["rnd"]["ap"] is None
    assert dropped.get("ranking") == whole.get("ranking")
    assert long["test"]["transductive"] == whole["transductive"]
    assert long["baselines"] == short["baselines"]

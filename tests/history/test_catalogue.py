import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.history import catalogue
from pyg_tnsf.history.index import HistoryIndex

EVENTS = generate_events(3000, 500)
TABLE = pd.DataFrame({"src": EVENTS.src, "dst": EVENTS.dst, "t": np.arange(3000) // 5})
LAST, SOURCES, NOTHING = 599, [*TABLE.src[-6:], "stranger"], np.empty(0, np.int64)


@pytest.fixture(autouse=True)
def _short_lists(monkeypatch):
    sizes = {"_PLACES": (3, 3, 3), "_LATEST_EVENTS": 5, "_SPREAD_EVENTS": 40, "_OWN_EVENTS": 8}
    for name, size in sizes.items():
        monkeypatch.setattr(catalogue, name, size)


def served(table=TABLE):
    return fit(read_events(table, bipartite=False), "recency_popularity", rank_queries=1)


def listed(src, dst, visible=None, source=0, k=1):
    log = HistoryIndex()
    log.append(src, dst, np.arange(len(src)))
    known = catalogue.Catalogue(log)
    known.catch_up()
    return known.shortlist(source, len(log) if visible is None else visible, k, NOTHING).tolist()


def test_each_kind_of_destination_is_nominated(monkeypatch):
    monkeypatch.setattr(catalogue, "_PLACES", (1, 2, 3))
    monkeypatch.setattr(catalogue, "_SPREAD_EVENTS", 400)
    own, shared, popular, latest = 10, 11, 12, 13
    src = [0, 1, 1, *range(1000, 3000), 2]
    dst = [own, own, shared, *[popular] * 1000, *range(5000, 6000), latest]
    found = listed(src, dst)
    assert {own, shared, popular, latest} <= set(found) <= set(dst)
    assert len(found) <= 6


@pytest.mark.parametrize("visible", [0, 1, 30, 2000])
def test_later_events_do_not_change_a_shortlist(visible):
    src, dst = TABLE.src.to_numpy(), TABLE.dst.to_numpy()
    for source in src[max(visible - 3, 0) : visible + 3]:
        found = listed(src, dst, visible, source)
        assert found == listed(src[: max(visible, 1)], dst[: max(visible, 1)], visible, source)


@pytest.mark.parametrize("new_only", [False, True])
@pytest.mark.parametrize("k", [2, 150, 1000])
def test_a_shortlist_gives_as_many_rows_and_true_scores(k, new_only):
    predictor = served()
    for source in SOURCES:
        exact = predictor.top_k(source, LAST, 1000, new_only=new_only, exact=True)
        found = predictor.top_k(source, LAST, k, new_only=new_only, exact=False)
        assert found["rank"].tolist() == exact["rank"].tolist()[:k]
        assert found.dst.is_unique
        assert found.score.is_monotonic_decreasing
        assert found.score.tolist() == exact.set_index("dst").score[found.dst].tolist()


def test_a_shortlist_survives_any_cut_and_a_save(tmp_path):
    whole, pieces = served(TABLE[:1000]), served(TABLE[:1000])
    whole.observe(*TABLE[1000:].T.to_numpy())
    for start in range(1000, 3000, 77):
        pieces.observe(*TABLE[start : start + 77].T.to_numpy())
        pieces.top_k(0, exact=False)
    pieces.save(tmp_path / "model")
    for t in (LAST, LAST + 1):
        expected = whole.top_k(SOURCES, t, 5, exact=False)
        assert not expected.equals(whole.top_k(SOURCES, t, 5, exact=True))
        for other in (pieces, Predictor.load(tmp_path / "model")):
            pd.testing.assert_frame_equal(other.top_k(SOURCES, t, 5, exact=False), expected)


def test_the_catalogues_size_chooses_the_method(monkeypatch):
    predictor, size = served(), TABLE.dst.nunique()
    for limit, exact in ((size, True), (size - 1, False)):
        monkeypatch.setattr("pyg_tnsf.serving.ranking.EXACT_LIMIT", limit)
        assert predictor.top_k(SOURCES, k=20).equals(predictor.top_k(SOURCES, k=20, exact=exact))
    with pytest.raises(ValueError, match="exact=False does not apply"):
        predictor.top_k(0, candidates=[1], exact=False)
    with pytest.raises(ValueError, match="exact must be"):
        predictor.top_k(0, exact="no")

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.history import catalogue
from pyg_tnsf.history.index import HistoryIndex

EVENTS = generate_events(3000, 500)
TABLE = pd.DataFrame({"src": EVENTS.src, "dst": EVENTS.dst, "t": np.arange(3000) // 5})
LAST, SOURCES = 599, [*TABLE.src[-6:], "stranger"]


@pytest.fixture(autouse=True)
def _short_lists(monkeypatch):
    monkeypatch.setattr(catalogue, "_PLACES", 5)


def served(table=TABLE):
    return fit(read_events(table, bipartite=False), "recency_popularity", rank_queries=1)


def listed(src, dst, visible=None, source=0, size=30, new_only=False):
    log = HistoryIndex()
    log.append(src, dst, np.arange(len(src)))
    known = catalogue.Catalogue(log)
    known.catch_up()
    asked = np.array([source]), np.array([len(log) if visible is None else visible])
    return known.shortlists(*asked, size, new_only)[0].tolist()


def test_each_kind_of_destination_is_nominated():
    own, shared, popular, caller, friend = 10, 11, 12, 13, 14
    src = [2, 2, 0, 1, 1, caller, caller, *range(1000, 3000)]
    dst = [caller, friend, own, own, shared, 0, friend, *[popular] * 1000, *range(5000, 6000)]
    assert set(listed(src, dst, size=5)) == {own, shared, popular, caller, friend}
    assert own not in listed(src, dst, new_only=True)


@pytest.mark.parametrize("new_only", [False, True])
def test_a_long_list_has_every_known_destination_once(new_only):
    src, dst = np.arange(20_000) % 7, np.arange(20_000)
    found = np.array(listed(src, dst, 19_000, size=19_500, new_only=new_only))
    assert sorted(found[found >= 0]) == [v for v in range(19_000) if v % 7 or not new_only]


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

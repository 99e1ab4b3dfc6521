import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import fit, read_events
from pyg_tnsf.history import catalogue
from pyg_tnsf.history.typed_catalogue import TypedCatalogue

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "src": RNG.integers(12, size=900),
        "dst": RNG.integers(100, 300, 900),
        "t": np.arange(900) // 3,
        "kind": RNG.choice(["view", "buy"], 900, p=[0.8, 0.2]),
    }
)
# A rare type, whose few destinations have no other events and are long past.
TABLE.loc[100:107, ["dst", "kind"]] = [[400 + i % 4, "visit"] for i in range(8)]


@pytest.fixture(autouse=True)
def _short_lists(monkeypatch):
    monkeypatch.setattr(catalogue, "_PLACES", 5)


def served(table=TABLE, model="popularity", **options):
    events = read_events(table, edge_type="kind", bipartite=True)
    return fit(events, model, rank_queries=0, val_from=100, test_from=110, **options)


def shortlisted(predictor, t, kind, new_only):
    """Each source's list at `t`, in the table's ids."""
    log, nodes = predictor.replay().log, predictor.schema.nodes
    known = TypedCatalogue(log)
    known.catch_up()
    src = nodes.lookup(range(12), [])[0]
    visible = np.full(12, (TABLE.t < t).sum())
    types = predictor.schema.types.encode([kind] * 12)
    lists = known.shortlists_for(src, visible, types, 10, new_only)
    return [nodes.decode(row[row >= 0]).tolist() for row in lists]


def test_a_rare_type_has_its_own_destinations_on_the_shortlist():
    predictor = served(new_only=False)
    found = predictor.top_k(k=1, edge_type="visit", exact=False)
    pd.testing.assert_frame_equal(found, predictor.top_k(k=1, edge_type="visit", exact=True))
    assert found.dst.min() >= 400


@pytest.mark.parametrize("new_only", [False, True])
def test_a_list_has_what_the_earlier_events_of_its_type_give(new_only):
    lists, past = shortlisted(served(), 200, "buy", new_only), TABLE[TABLE.t < 200]
    assert lists == shortlisted(served(past), 200, "buy", new_only)
    bought = past[past.kind == "buy"]
    for src, found in enumerate(lists):
        own = bought.dst[bought.src == src]
        assert len(found) == len(set(found))
        assert set(found) <= set(past.dst)
        assert set(bought.dst[-2:]) - set(own) <= set(found)
        if new_only:
            assert not set(own) & set(found)
            assert len(set(found) - set(past.dst[past.src == src])) >= 10
        else:
            assert set(own[-2:]) <= set(found)


def test_the_lists_do_not_depend_on_how_the_events_arrived():
    whole, pieces = served(), served(TABLE[:600])
    for rows in (TABLE[800:], TABLE[700:800], TABLE[600:700]):
        pieces.observe(rows, late="insert")
        pieces.top_k(0, k=1, edge_type="buy", exact=False)
    for kind in ("buy", "view"):
        one, other = (p.top_k(range(12), k=2, edge_type=kind, exact=False) for p in (whole, pieces))
        pd.testing.assert_frame_equal(one, other)
    kept, fresh = pieces._live.catalogue, TypedCatalogue(pieces._live.log)
    fresh.catch_up()
    asked = np.zeros(3, np.int64), np.full(3, 900), np.arange(3), 400
    np.testing.assert_array_equal(kept.shortlists_for(*asked), fresh.shortlists_for(*asked))

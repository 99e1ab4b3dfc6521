import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from pyg_tnsf import read_events
from pyg_tnsf.data.generate import generate_events, generate_shop_events
from pyg_tnsf.data.summary import Summary


@given(st.integers(1, 200), st.integers(2, 40), st.integers(0, 99), st.booleans())
def test_any_size_is_a_log_as_read(num_events, num_nodes, seed, bipartite):
    events = generate_events(num_events, num_nodes, seed=seed, bipartite=bipartite, num_features=2)
    again = read_events(events)
    assert events.schema == again.schema
    assert all(torch.equal(events[key], again[key]) for key in ("src", "dst", "t", "msg", "y"))
    assert len(events) == num_events
    assert events.num_nodes <= num_nodes
    assert (events.src != events.dst).all()


def test_the_seed_decides_the_log():
    first, same, other = (generate_events(100, 20, seed=seed).edge_index for seed in (1, 1, 2))
    assert torch.equal(first, same)
    assert not torch.equal(first, other)


def test_demo_has_structure():
    events = read_events("demo")
    summary = Summary.of(events)
    gaps = np.diff(summary.t)
    assert 0.5 < summary.repeats.mean() < 0.85
    assert 0 < summary.tied < len(events) / 3
    assert gaps.std() > 1.3 * gaps.mean()  # a Poisson stream has them equal
    assert summary.arrivals_by_part(5).min() > 40
    assert summary.degrees.max() > 10 * np.median(summary.degrees)

    src, y, half = events.src.numpy(), events.y.numpy(), len(events) // 2
    earlier = np.bincount(src[:half], y[:half], minlength=events.num_nodes)
    earlier /= np.bincount(src[:half], minlength=events.num_nodes) + 1
    assert roc_auc_score(y[half:], earlier[src[half:]]) > 0.7


def test_too_small():
    with pytest.raises(ValueError, match="num_nodes >= 2"):
        generate_events(10, 1)


def test_in_the_shop_a_purchase_follows_a_cart_but_seldom_a_view():
    events = generate_shop_events(20_000, 200, 2000)
    assert (len(events), events.schema) == (20_000, read_events(events).schema)
    kind = events.schema.types.decode(events.edge_type)
    table = pd.DataFrame({"user": events.src, "item": events.dst, "t": events.t, "kind": kind})
    first = table.pivot_table("t", ["user", "item"], "kind", "min").query(
        "view < @table.t.median()"
    )
    assert first.buy[first.cart.notna()].notna().mean() > 0.5
    assert first.buy[first.cart.isna()].notna().mean() < 0.05
    assert not (first.buy < first.view).any()

"""Every learned model reads the type that is asked, and the types of earlier events."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_tnsf import fit, read_events
from pyg_tnsf.data import generate_shop_events
from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.models.registry import BASELINES, MODELS
from pyg_tnsf.nn.edge_types import EdgeTypeInput
from pyg_tnsf.testing.sample import STEP, read, typed_table
from pyg_tnsf.training.run import Run

LEARNED = [name for name in MODELS if name not in BASELINES]


@pytest.fixture(scope="module", params=LEARNED)
def run(request, small_model):
    settings = {"batch_size": STEP, "epochs": 1, "prefetch": False, "device": "cpu"}
    run = Run.prepare(read(typed_table()), small_model(request.param), settings)
    run.trainer().train(0)
    return run


def scores(run, asked, log=None):
    log = log or run.stream.log
    t, dst = log.t[-1:].repeat(8) + 1, np.arange(8)[None].repeat(8, 0)
    edge_type = None if asked is None else np.full(8, asked)
    queries = Queries(np.arange(8)[:, None], dst, t, log.visible(t), edge_type)
    return Scorer(run.stream.fork(log)).score(queries)


def test_the_asked_type_changes_scores_and_must_be_given(run):
    assert not np.allclose(scores(run, 0), scores(run, 1))
    np.testing.assert_array_equal(scores(run, 7), scores(run, 8))  # Both are unknown.
    with pytest.raises(ValueError, match="needs an edge_type"):
        scores(run, None)


def test_the_types_of_earlier_events_change_scores(run):
    log = Log.of(run.ledger, run.stream.log.profile)
    log.edge_type[:] = (log.edge_type + 1) % 3
    assert not np.allclose(scores(run, 0), scores(run, 0, log))


def test_a_log_of_one_type_scores_as_one_without_types(small_model):
    table = typed_table().assign(kind="view")
    one, none = (
        Run.prepare(read(rows), small_model("tgn"), {"batch_size": STEP})
        for rows in (table, table.drop(columns="kind"))
    )
    np.testing.assert_array_equal(scores(one, 0), scores(none, None))


def test_a_model_learns_which_destinations_go_with_a_type(small_model):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=1500)
    table = pd.DataFrame({"user": rng.integers(9, size=1500), "t": np.arange(1500), "kind": kind})
    events = read_events(
        table.assign(item=10 * kind + rng.integers(10, size=1500)), edge_type="kind"
    )
    settings = {"batch_size": 30, "epochs": 3, "lr": 0.01, "negatives": "random", "device": "cpu"}
    run = Run.prepare(events, small_model("tgn"), settings)
    trainer, log = run.trainer(), run.stream.log
    for epoch in range(3):
        trainer.train(epoch)
    items, t = run.schema.nodes.lookup([], np.arange(20))[1], log.t[-1:].repeat(2) + 1
    queries = Queries(log.src[:2, None], items[None].repeat(2, 0), t, log.visible(t), np.arange(2))
    first, second = Scorer(run.stream.fork()).score(queries)
    assert first[:10].min() > first[10:].max()
    assert second[10:].min() > second[:10].max()


@pytest.mark.parametrize(("num_types", "width"), [(1, 0), (3, 3), (500, 32)])
def test_a_message_does_not_grow_with_the_number_of_types(num_types, width):
    types = EdgeTypeInput(num_types, 4)
    assert types.width == width
    assert not width or len(torch.unique(types.codes, dim=0)) == num_types


def test_echo_learns_that_a_purchase_follows_a_cart():
    events = generate_shop_events(4000, 30, 1000)
    settings = {"target": "buy", "steps": 60, "batch_size": 50, "test_ratio": 0, "val_ratio": 0}
    predictor = fit(events, progress=False, **settings)
    users, t = np.arange(10), predictor.last_time + 1
    predictor.observe(users, 5000 + users, t, edge_type="view")
    predictor.observe(users, 6000 + users, t, edge_type="view")
    predictor.observe(users, 5000 + users, t + 600, edge_type="cart")
    predictor.observe(users, 6000 + users, t + 600, edge_type="view")
    carted, viewed = (predictor.score(users, items + users, t + 2000) for items in (5000, 6000))
    assert (carted > viewed + 1).all()

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data import generate_events
from pyg_tnsf.training.run import Run

GENERATED = generate_events(400, 25)
TABLE = pd.DataFrame({name: GENERATED[name].numpy() for name in ("src", "dst", "t")})
QUICK = {"epochs": 1, "batch_size": 40, "progress": False}


def read(table):
    return read_events(table, undirected=True)


@pytest.mark.parametrize("name", ["echo", "tetgn", "tpnet", "recency"])
def test_no_score_depends_on_which_end_is_named_first(name, small_model, tmp_path):
    predictor = fit(read(TABLE[:300]), small_model(name), **QUICK)
    predictor.save(tmp_path / "model")
    flipped, later = Predictor.load(tmp_path / "model"), TABLE[300:]
    predictor.observe(later.src, later.dst, later.t)
    flipped.observe(later.dst, later.src, later.t)
    assert predictor.num_events == 400
    assert flipped.observe(later, repeats="skip").skipped == 100
    u, v = np.random.default_rng(0).integers(25, size=(2, 60))
    assert len(set(predictor.score(u, v))) > 10
    np.testing.assert_allclose(flipped.score(v, u), predictor.score(u, v), rtol=1e-4, atol=1e-5)


def test_lists_hold_nodes_from_either_column_and_new_only_leaves_out_every_contact():
    predictor = fit(read(TABLE), "recency")
    for node in range(5):
        contacts = {*TABLE.dst[TABLE.src == node], *TABLE.src[TABLE.dst == node]}
        offered = set(predictor.top_k(node, k=99, new_only=True).dst)
        assert offered == {*TABLE.src, *TABLE.dst} - contacts - {node}


def test_each_event_is_ranked_from_both_ends_and_counted_once():
    metrics = fit(read(TABLE), "edgebank", rank_queries="all", exact=True).metrics
    assert sum(metrics["events"].values()) == 400
    both = pd.concat([TABLE, TABLE.rename(columns={"src": "dst", "dst": "src"})])
    ranks = []
    for u, v, t in both[both.t >= metrics["data"]["test_from"]].itertuples(index=False):
        known = set(both.dst[(both.src == u) & (both.t < t)])
        rivals = set(both.dst) - set(both.dst[(both.src == u) & (both.t == t)])
        ranks.append(1 + sum(((w in known) - (v in known) + 1) / 2 for w in rivals))
    assert metrics["test"]["ranking"]["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))


def test_an_event_turned_round_is_never_its_own_negative(small_model):
    trainer = Run.prepare(read(TABLE), small_model("echo"), {"shuffle": False}).trainer()
    log = trainer.train_log
    events = {(frozenset(pair), t) for *pair, t in zip(log.src, log.dst, log.t, strict=True)}
    for batch in trainer.batches.epoch(0):
        src, dst, t, *_ = batch.queries
        for row, column in batch.mask.nonzero().tolist():
            pair = frozenset(
                (np.broadcast_to(src, dst.shape)[row, 1 + column], dst[row, 1 + column])
            )
            assert (pair, t[row]) not in events

"""The scripts run on generated files with a rule, whose figures can be had in another way."""

import sys

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import fit, read_events
from pyg_tnsf.data.generate import generate_events


@pytest.fixture
def tables(benchmark, monkeypatch):
    """Runs a script, and returns the tables that it would print."""

    def run(name, *arguments):
        script, found = benchmark(name), []
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--seeds", "0"])
        monkeypatch.setattr(script, "print_table", lambda rows: found.append(pd.DataFrame(rows)))
        monkeypatch.setattr(script, "pyg_epoch_seconds", lambda *_, **__: 1.0)
        monkeypatch.setattr(script.logs, "compile_kernels", lambda: None)
        script.main()
        return found

    return run


@pytest.mark.parametrize("model", ["cooccurrence", "echo"])
def test_pruned_ranks_give_the_exact_figures(benchmark, tables, model, tmp_path):
    table = benchmark("leave_one_out").load("generated", None)
    options = {"val_from": 999, "test_from": 1000, "exact": True, "rank_queries": "all"}
    predictor = fit(read_events(table, bipartite=True), model, epochs=1, progress=False, **options)
    predictor.save(tmp_path / f"generated-{model}-0.safetensors")
    accuracy, lists = tables("leave_one_out", "--model", model, "--cache", tmp_path)
    for name in ("Hits@10", "NDCG@10"):
        expected = predictor.metrics["test"]["unseen"][name.lower()]
        assert accuracy[name][0] == pytest.approx(100 * expected)
        assert 0 < expected < 1
    assert lists["Hits@10"][0] == pytest.approx(accuracy["Hits@10 as served"][0])


def test_a_knowledge_graph_s_figures_are_those_of_fit(tables, tmp_path):
    events, day = generate_events(400, 40), np.arange(400) // 10
    facts = pd.DataFrame({"src": events.src, "dst": events.dst, "t": day, "rel": events.dst % 3})
    facts[["src", "dst", "t"]].to_csv(tmp_path / "wikipedia.csv", index=False)
    split = np.select([day < 30, day < 34], ["train", "valid"], "test")
    facts.assign(split=split).to_csv(tmp_path / "yago.csv.gz", index=False)
    (table,) = tables("typed", "--data", tmp_path, "--logs", "yago", "--model", "recency")
    options = {"both_directions": True, "val_from": 30, "test_from": 34, "exact": True}
    expected = fit(read_events(facts, edge_type="rel"), "recency", **options).metrics["test"]
    assert table["Queries"][0] == 120
    assert table["MRR"][0] == pytest.approx(100 * expected["ranking"]["mrr"])


def test_the_shop_s_readings_rank_the_same_purchases(tables):
    (table,) = tables("typed", "--events", 2000, "--model", "edgebank")
    typed, untyped, alone = table["MRR"]
    assert typed == alone != untyped  # Asked about purchases, this rule reads only purchases.

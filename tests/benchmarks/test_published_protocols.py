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


def test_leave_one_out_ranks_agree_with_the_served_lists(tables):
    accuracy, lists, kept = tables("leave_one_out", "--model", "cooccurrence")
    # A tie or an item that is new at the last step can move a hit.
    assert accuracy["Hits@10"][0] == pytest.approx(lists["Hits@10"][0], abs=3)
    assert lists["Hits@10"][0] == pytest.approx(100 * kept["Served hits"][0] / kept["Users"][0])
    assert kept["Exact hits"][0] > 10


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

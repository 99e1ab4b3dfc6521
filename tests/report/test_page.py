import copy
import json
import re

import pandas as pd
import pytest

from pyg_tnsf import fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.report.comparison import Comparison
from pyg_tnsf.report.page import render_report


@pytest.fixture(scope="module")
def metrics():
    return fit(generate_events(600, 40), epochs=2, rank_candidates=20, progress=False).metrics


def text_of(page):
    return " ".join(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def test_the_page_shows_the_runs_figures(metrics):
    page = render_report(json.loads(json.dumps(metrics)))
    assert page == render_report(metrics)
    text = re.sub(r" ±[\d.]+", "", text_of(page))
    for name, figures in ({"echo": metrics["test"]} | metrics["baselines"]).items():
        rows = [
            [kind[measure] for kind in figures[subset].values() if kind["informative"]]
            for subset in ("transductive", "inductive")
            for measure in ("ap", "auc")
        ]
        for ranks in (figures["ranking"], *figures["breakdown"].values()):
            rows.append([ranks["mrr"], ranks["hits@1"], ranks["hits@10"]])
        for row in rows:
            assert " ".join([name, *(f"{100 * value:.1f}" for value in row)]) in text
    assert page.count("<svg") == 2
    for said in ("hist AP", "epochs 2", "20 sampled destinations", "--exact in place of"):
        assert said in text


def test_it_stands_alone_and_keeps_text_as_text(metrics):
    metrics, markup = copy.deepcopy(metrics), '"><script src=x></script>'
    metrics["config"] |= {"model": markup, "model_options": {markup: markup}}
    page = render_report(metrics)
    assert "&lt;script" in page
    assert not re.search(r'<script|<link|<img|@import|href="[^#]|url\([^#]', page)


def test_the_best_of_a_column_is_marked_ties_included(metrics):
    metrics = copy.deepcopy(metrics)
    metrics["test"]["ranking"]["mrr"] = 0.99901
    metrics["baselines"]["edgebank"]["ranking"]["mrr"] = 0.99904
    rows = Comparison(metrics).protocols()["All events"][2].rows
    assert [name for name, cells in rows.items() if cells[0].best] == ["echo", "edgebank"]
    for figures in (metrics["test"], *metrics["baselines"].values()):
        figures["ranking"]["mrr"] = 0.0
    rows = Comparison(metrics).protocols()["All events"][2].rows
    assert not any(cells[0].best for cells in rows.values())


def test_a_rule_with_no_test_split_no_new_nodes_and_no_past_negatives():
    events = read_events(pd.DataFrame({"src": "a", "dst": "b", "time": range(40)}))
    page = render_report(fit(events, "recency", test_ratio=0).metrics)
    text = text_of(page)
    assert "<svg" not in page
    for said in ("no test split", "none in this split", "No such event", "nothing to train"):
        assert said in text
    assert "recency 50.0 - -" in text
    assert "None" not in text


def test_curves_leave_out_a_measure_that_does_not_exist(metrics):
    curves = [{"loss": 1.0, "score": 0.5, "rnd": 0.5, "hist": None, "ind": None}]
    text = text_of(render_report(metrics | {"curves": curves, "best_epoch": 1}))
    assert "rnd AP" in text.partition("Learning curves")[2]
    assert "hist AP" not in text.partition("Learning curves")[2]

import copy
import json
import re

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import compare, fit, read_events
from pyg_tnsf.cli.results import print_results
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.report.comparison import Comparison
from pyg_tnsf.report.lists import example_lists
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


@pytest.mark.parametrize(
    ("lead", "queries", "said"),
    [
        (0.05, 90, "echo beats the best rule"),
        (-0.05, 90, "echo loses to the best rule"),
        (0.03, 90, "echo cannot be told from the best rule"),
        (0.5, 29, "No verdict: too few"),
    ],
)
def test_the_verdict_respects_its_error_bar(metrics, lead, queries, said):
    metrics = copy.deepcopy(metrics)
    metrics["verdict"] |= {"lead": lead, "lead_error": 0.04}
    metrics["test"]["ranking"]["queries"] = queries
    assert text_of(render_report(metrics).partition("</h1>")[2]).startswith(said)


def test_the_verdict_is_against_the_best_rule(metrics):
    mrr = {name: figures["ranking"]["mrr"] for name, figures in metrics["baselines"].items()}
    assert metrics["verdict"]["baseline"] == max(mrr, key=mrr.get)
    lead = metrics["test"]["ranking"]["mrr"] - max(mrr.values())
    assert metrics["verdict"]["lead"] == pytest.approx(lead)


def test_without_repeats_hist_and_ind_choose_no_epoch_and_are_no_win():
    pairs = np.random.default_rng(0).permutation(60 * 60)[:900]
    table = pd.DataFrame({"src": pairs // 60, "dst": 100 + pairs % 60, "t": range(900)})
    metrics = fit(table, dim=8, epochs=1, progress=False).metrics
    (epoch,) = metrics["curves"]
    assert epoch["hist"] is epoch["ind"] is None
    assert epoch["score"] == pytest.approx((epoch["rnd"] + epoch["mrr"]) / 2)
    assert metrics["baselines"]["popularity"]["transductive"]["hist"]["ap"] > 0.95
    ap = Comparison(metrics).protocols()["All events"][0]
    assert {cell.value for cells in ap.rows.values() for cell in cells[1:]} == {None}
    assert "leave out past partners" in text_of(render_report(metrics))
    row = compare(table, "popularity", progress=False).iloc[0]
    assert row[["hist_ap", "ind_auc", "rnd_ap"]].isna().tolist() == [True, True, False]


@pytest.mark.parametrize("held_out", [0, 0.15])
def test_real_lists_and_many_types_are_shown_as_text(held_out, capsys):
    rng = np.random.default_rng(0)
    user, item, kind = rng.integers([9, 30, 40], size=(1500, 3)).T
    names = {"src": ("<u>", user), "dst": ("<i>", item), "kind": ("[b]<k>", kind)}
    table = pd.DataFrame({key: [f"{tag}{n}" for n in ns] for key, (tag, ns) in names.items()})
    table["t"] = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(range(1500), "h")
    events = read_events(table, edge_type="kind")
    predictor = fit(events, "cooccurrence", val_ratio=0, test_ratio=held_out)
    lists = example_lists(predictor)
    assert len(lists) == 4
    for shown in lists:
        asked = {"edge_type": shown.type, "new_only": shown.new_only}
        assert shown.offered == predictor.top_k(shown.source, shown.when, **asked).dst.tolist()
        own = table[table.src == shown.source]
        past = own[own.t < shown.when] if held_out else own
        assert shown.history == past.dst[::-1].unique()[:5].tolist()
        assert shown.chosen == (own.dst[own.t == shown.when].tolist() if held_out else None)
    page = render_report(predictor.metrics, lists)
    assert f"&lt;u&gt;{lists[0].source[3:]}" in page
    assert not re.search("<[uik]>", page)
    assert "<u>" not in json.dumps(predictor.metrics)  # It would outlive `forget`.
    if held_out:
        counts = table.kind[-predictor.metrics["events"]["test"] :].value_counts()
        assert all(f"[b]&lt;k&gt;{name[6:]}<" in page for name in counts.index)
        print_results(predictor.metrics)
        lines = capsys.readouterr().out.splitlines()
        assert max(map(len, lines)) <= 80
        shown = [line.split()[:2] for line in lines if line.startswith("[b]<k>")]
        assert [int(count) for _, count in shown] == counts[:10].tolist()

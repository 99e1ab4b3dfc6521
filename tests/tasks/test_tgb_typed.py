"""`py-tgb` itself reads generated files, and makes, gives and scores their candidates."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from tgb.linkproppred.dataset_pyg import PyGLinkPropPredDataset
from tgb.linkproppred.evaluate import Evaluator
from tgb.linkproppred.thg_negative_generator import THGNegativeEdgeGenerator
from tgb.linkproppred.tkg_negative_generator import TKGNegativeEdgeGenerator

from pyg_tnsf import fit_tgb, rank_lists
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.evaluation.candidate_lists import CandidateLists

COUNT = 300
# One of each layout of files, and of each way of choosing candidates.
NAMES = ["tkgl-polecat", "tkgl-yago", "tkgl-smallpedia", "tkgl-wikidata"]
NAMES += ["thgl-software", "thgl-forum"]


@pytest.fixture
def generated(tmp_path, monkeypatch):
    monkeypatch.setattr("tgb.linkproppred.dataset.PROJ_DIR", "")

    def make(name):
        folder = tmp_path / name.replace("-", "_")
        folder.mkdir()
        write_events(name, folder)
        dataset = PyGLinkPropPredDataset(name, str(tmp_path), download=False)
        write_candidates(dataset, str(folder))
        return dataset

    return make


def write_events(name, folder):
    events, rng = generate_events(COUNT, 40), np.random.default_rng(0)
    head, tail = 100 - events.src.numpy(), 100 - events.dst.numpy()
    table = pd.DataFrame({"ts": 1900 + np.arange(COUNT) // 12, "head": head, "tail": tail})
    table["relation"] = rng.integers(0, 3, COUNT)
    table.loc[COUNT - 5 :, "relation"] = 3  # Training never meets this type.
    if name in ("tkgl-smallpedia", "tkgl-wikidata"):
        for column, letter in {"head": "Q", "tail": "Q", "relation": "P"}.items():
            table[column] = letter + table[column].astype(str)
    if name == "thgl-forum":
        table[["num_words", "score"]] = rng.integers(0, 500, (COUNT, 2))
    table.to_csv(folder / f"{name}_edgelist.csv", index=False)
    if name.startswith("thgl"):
        nodes = np.union1d(head, tail)
        types = pd.DataFrame({"node": nodes, "type": nodes % 2})
        types.to_csv(folder / f"{name}_nodetype.csv", index=False)


def write_candidates(dataset, folder):
    data, name, last = dataset.get_TemporalData(), dataset.name, dataset.num_nodes - 1
    data.msg = data.w  # TGB's own `msg` is too short to be sliced.
    if name.startswith("thgl"):
        count = 5 if name == "thgl-forum" else -1
        generator = THGNegativeEdgeGenerator(name, 0, last, dataset.node_type, num_neg_e=count)
    else:
        strategy = dataset.negative_sampler.strategy
        generator = TKGNegativeEdgeGenerator(name, 0, last, strategy, 12, 1, folder, data)
    for split in ("val", "test"):
        generator.generate_negative_samples(data[getattr(dataset, f"{split}_mask")], split, folder)


def asked(dataset, split):
    """The split's events in time order, and the lists that TGB gives them."""
    columns = dataset.src, dataset.dst, dataset.ts, dataset.edge_type
    rows = getattr(dataset, f"{split}_mask").nonzero()[:, 0]
    events = [column[rows[dataset.ts[rows].argsort(stable=True)]].numpy() for column in columns]
    return events, dataset.negative_sampler.query_batch(*events, split_mode=split)


def by_tgb(name, pos, neg):
    evaluate = Evaluator(name).eval
    rows = [
        evaluate({"y_pred_pos": np.array([own]), "y_pred_neg": others, "eval_metric": ["mrr"]})
        for own, others in zip(pos, neg, strict=True)
    ]
    return pd.DataFrame(rows).astype(float)


def edgebank_by_tgb(dataset, split):
    """TGB's figures for each event, when a fact that has held before scores 1."""
    (src, dst, t, kinds), lists = asked(dataset, split)
    every = [column.numpy() for column in (dataset.src, dataset.dst, dataset.ts, dataset.edge_type)]
    pos, neg = [], []
    for source, truth, time, kind, candidates in zip(src, dst, t, kinds, lists, strict=True):
        seen = every[1][(every[0] == source) & (every[2] < time) & (every[3] == kind)]
        pos.append(float(truth in seen))
        neg.append(np.isin(candidates, seen).astype(float))
    return by_tgb(dataset.name, pos, neg), kinds


def assert_means(found, rows):
    assert {name: found[name] for name in rows} == pytest.approx(rows.mean().to_dict())
    assert found["queries"] == len(rows)


@pytest.mark.parametrize("name", NAMES)
def test_a_rule_s_figures_are_those_of_tgb_s_evaluator(generated, name, monkeypatch):
    if name == "tkgl-yago":  # As for lists that are too many to hold.
        monkeypatch.setattr("pyg_tnsf.tasks.tgb._HELD_IDS", 500)
        monkeypatch.setattr("pyg_tnsf.evaluation.candidate_lists._IDS_AT_ONCE", 300)
    dataset = generated(name)
    predictor = fit_tgb(dataset, "edgebank", visibility="event", rank_queries=0)
    for split, found in predictor.metrics["tgb"].items():
        rows, kinds = edgebank_by_tgb(dataset, split)
        assert_means(found, rows)
        assert found["types"].keys() == set(kinds.astype(str))
        for kind, own in found["types"].items():
            assert_means(own, rows[kinds == int(kind)])
        assert predictor.metrics["events"][split] == len(rows)
    assert (predictor.schema.features.width == 2) == (name == "thgl-forum")


@pytest.mark.parametrize("name", ["tkgl-polecat", "thgl-forum"])
def test_echo_s_figures_are_those_of_tgb_s_evaluator(generated, name):
    dataset = generated(name)
    predictor = fit_tgb(dataset, epochs=1, visibility="event", rank_queries=0, progress=False)
    (src, dst, t, kinds), lists = asked(dataset, "test")
    scores = rank_lists(predictor, lists, keep_scores=True)["scores"]
    assert_means(predictor.metrics["tgb"]["test"], by_tgb(name, **scores))
    assert scores["pos"] == pytest.approx(predictor.score(src, dst, t, edge_type=kinds), abs=1e-5)


def test_node_types_become_features(generated):
    dataset = generated("thgl-software")
    predictor = fit_tgb(dataset, "recency", rank_queries=0)
    x = predictor.replay().log.x
    ids = predictor.schema.nodes.decode(np.arange(len(x)))
    assert x.tolist() == np.eye(2)[dataset.node_type[ids]].tolist()


@pytest.mark.parametrize("both_directions", [False, True])
def test_a_target_and_a_sample_choose_the_events(generated, both_directions):
    dataset = generated("thgl-software")
    options = {"visibility": "event", "rank_queries": 0, "both_directions": both_directions}
    found = fit_tgb(dataset, "edgebank", target=1, **options).metrics["tgb"]["test"]
    rows, kinds = edgebank_by_tgb(dataset, "test")
    assert_means(found, rows[kinds == 1])
    assert not found["sampled_queries"]
    found = fit_tgb(dataset, "edgebank", list_queries=9, **options).metrics["tgb"]["test"]
    assert_means(found, rows.iloc[np.random.default_rng(0).permutation(len(rows))[:9]])
    assert found["sampled_queries"]


def test_lists_of_every_node_are_not_all_held(monkeypatch):
    monkeypatch.setattr("pyg_tnsf.evaluation.candidate_lists._IDS_AT_ONCE", 10_000)
    tracemalloc.start()
    lists = CandidateLists(lambda: (np.arange(100) for _ in range(10_000)), NodeIndex(), 50_000)
    total = sum(len(chunk.nodes) for chunk in lists)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 10**6
    assert peak < total  # Holding them would take four bytes each.

import numpy as np
import pytest
import torch
from tgb.linkproppred.evaluate import Evaluator
from torch_geometric.data import TemporalData

from pyg_tnsf import Predictor, fit, fit_tgb, rank_lists
from pyg_tnsf.data.generate import generate_events

VAL, TEST, END = 253, 331, 560  # The test split is longer than one window.


class GeneratedDataset:
    """The members of TGB's data set, over generated events that are not in time order."""

    def __init__(self):
        events, rng = generate_events(END, 40, num_features=2), np.random.default_rng(0)
        index = torch.arange(END)
        t = events.t // 300 + (index >= VAL) + (index >= TEST)  # many ties, but none across a cut
        self.sorted = TemporalData(100 - events.src, 100 - events.dst, t, events.msg)
        order = (-t).argsort(stable=True)
        self.data, part = self.sorted[order], ((index >= VAL).long() + (index >= TEST))[order]
        self.train_mask, self.val_mask, self.test_mask = (part == i for i in range(3))
        self.negative_sampler, self.loaded = self, set()
        # Lists are empty, short or long, and hold repeats, the truth and ids of no event.
        self.lists = {
            key: rng.integers(55, 105, rng.choice([0, 1, 5, 6, 6, 6, 6, 30])).tolist()
            for key in keys(self.sorted.src, self.sorted.dst, t)
        }

    def get_TemporalData(self):
        return self.data

    def load_val_ns(self):
        self.loaded.add("val")

    def load_test_ns(self):
        self.loaded.add("test")

    def query_batch(self, src, dst, t, split_mode):
        assert split_mode in self.loaded
        return [self.lists[key] for key in keys(src, dst, t)]

    def lists_of(self, start, end):
        events = self.sorted[start:end]
        return [self.lists[key] for key in keys(events.src, events.dst, events.t)]


def keys(*columns):
    return zip(*(column.tolist() for column in columns), strict=True)


def summary(pos, neg):
    ranks = [1 + sum(n > p) + sum(n == p) / 2 for p, n in zip(pos, neg, strict=True)]
    ranks = np.array(ranks)
    return {
        "mrr": (1 / ranks).mean(),
        "hits@1": (ranks <= 1).mean(),
        "hits@10": (ranks <= 10).mean(),
    }


def assert_figures(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.fixture(scope="module")
def dataset():
    return GeneratedDataset()


@pytest.fixture(scope="module")
def predictor(dataset):
    return fit_tgb(dataset, epochs=1, progress=False)


@pytest.mark.parametrize(("visibility", "max_pairs"), [("event", 4), ("window", 1000)])
def test_recency_ranks_as_by_brute_force(dataset, visibility, max_pairs, monkeypatch):
    events = list(keys(dataset.sorted.src, dataset.sorted.dst, dataset.sorted.t))
    monkeypatch.setattr("pyg_tnsf.tasks.fitting.evaluate", lambda *_, **__: {})
    monkeypatch.setattr("pyg_tnsf.engine.scorer.chunk_size", lambda *_: max_pairs)
    found = fit_tgb(dataset, "edgebank", visibility=visibility).metrics["tgb"]
    for name, start, end in (("val", VAL, TEST), ("test", TEST, END)):
        pos, neg = [], []
        for i, (src, dst, t) in enumerate(events[start:end]):
            limit = t if visibility == "event" else events[start + i // 200 * 200][2]
            last = {v: when for u, v, when in events if u == src and when < limit}
            pos.append(last.get(dst, -1))
            neg.append(np.array([last.get(v, -1) for v in dataset.lists[src, dst, t]]))
        assert_figures(found[name]["baselines"]["recency"], summary(pos, neg))
        assert_figures(found[name], summary([p >= 0 for p in pos], [n >= 0 for n in neg]))
        assert found[name]["candidates"] == pytest.approx(np.mean([len(n) for n in neg]))


def test_the_masks_give_the_splits(predictor):
    assert predictor.metrics["events"] == {"train": VAL, "val": TEST - VAL, "test": END - TEST}
    assert predictor.metrics["tgb"]["test"]["queries"] == END - TEST
    assert predictor.metrics["tgb"]["test"]["visibility"] == "window"


def test_a_saved_predictor_ranks_the_same(dataset, predictor, tmp_path):
    predictor.save(tmp_path / "saved")
    loaded = Predictor.load(tmp_path / "saved")
    found = rank_lists(loaded, dataset.lists_of(VAL, TEST), start=VAL, visibility="window")
    assert found | {"sampled_queries": False} == loaded.metrics["tgb"]["val"]
    assert loaded.schema.nodes == predictor.schema.nodes


@pytest.mark.parametrize("name", ["echo", "tetgn"])
def test_the_scores_are_those_served_before_each_event(name, dataset, small_model, tmp_path):
    events, lists = dataset.sorted, dataset.lists_of(TEST, TEST + 40)
    model = small_model(name)
    served = fit(events[:TEST], model, epochs=1, batch_size=20, rank_queries=1, progress=False)
    pos, neg = [], []
    for event, candidates in zip(events[TEST : TEST + 40], lists, strict=True):
        scores = served.score(event.src, [event.dst.item(), *candidates], event.t)
        served.observe(event.src, event.dst, event.t, event.msg)
        pos.append(scores[0])
        neg.append(scores[1:])
    found = rank_lists(served, lists, keep_scores=True)
    assert found["scores"]["pos"] == pytest.approx(pos, abs=1e-5)
    for ours, theirs in zip(found["scores"]["neg"], neg, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert_figures(found, summary(**found["scores"]))


def test_mrr_is_that_of_tgb_s_evaluator(dataset, predictor):
    evaluate = Evaluator("tgbl-wiki").eval
    found = rank_lists(predictor, dataset.lists_of(TEST, END), keep_scores=True)
    theirs = [
        evaluate({"y_pred_pos": np.array([pos]), "y_pred_neg": neg, "eval_metric": ["mrr"]})
        for pos, neg in zip(*found["scores"].values(), strict=True)
    ]
    assert_figures(found, {name: np.mean([row[name] for row in theirs]) for name in theirs[0]})


def test_lists_in_many_chunks_give_the_same_scores(dataset, predictor, monkeypatch):
    lists = dataset.lists_of(TEST, END)
    whole = rank_lists(predictor, lists, keep_scores=True)["scores"]
    monkeypatch.setattr("pyg_tnsf.evaluation.candidate_lists._IDS_AT_ONCE", 100)
    chunked = rank_lists(predictor, iter(lists), keep_scores=True)["scores"]
    assert list(map(len, chunked["neg"])) == list(map(len, lists))
    assert chunked["pos"] == pytest.approx(whole["pos"], abs=1e-5)
    assert np.concatenate(chunked["neg"]) == pytest.approx(np.concatenate(whole["neg"]), abs=1e-5)


def test_node_features_are_used():
    dataset = GeneratedDataset()
    dataset.node_feat = torch.rand(103, 3)
    assert fit_tgb(dataset, "recency").replay().log.x.shape == (103, 3)
    assert "x" not in dataset.data


def move(source, target, chosen):
    def change(dataset):
        event = getattr(dataset, source).nonzero()[chosen]
        getattr(dataset, source)[event] = False
        if target:
            getattr(dataset, target)[event] = True

    return change


def tie_across_the_cut(dataset):
    dataset.data.t[dataset.val_mask] = dataset.data.t[dataset.train_mask].max()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (move("train_mask", None, 0), "1 events are in no mask"),
        (move("train_mask", "test_mask", -1), "strictly earlier"),
        (move("val_mask", "test_mask", slice(None)), "val_mask selects no event"),
        (tie_across_the_cut, "strictly earlier"),
        (lambda d: setattr(d, "val_mask", d.val_mask.nonzero()[:, 0]), "a boolean for each"),
        (lambda d: delattr(d, "negative_sampler"), "has no negative_sampler"),
        (lambda d: setattr(d, "query_batch", lambda *_, **__: [[1]]), "1 lists for 32 val"),
        (lambda d: d.lists.update(dict.fromkeys(d.lists, (0.5,))), "not an id"),
    ],
)
def test_a_bad_data_set_is_refused_before_training(change, message, monkeypatch):
    monkeypatch.delattr("pyg_tnsf.tasks.tgb.fit")
    change(dataset := GeneratedDataset())
    with pytest.raises(ValueError, match=message):
        fit_tgb(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold_out_nodes": 0.1}, "hold_out_nodes does not apply"),
        ({"list_queries": 0}, "list_queries must be a positive integer"),
        ({"target": 1}, "target needs a log with types"),
    ],
)
def test_bad_options_are_refused(dataset, options, message):
    with pytest.raises(ValueError, match=message):
        fit_tgb(dataset, **options)


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([], {}, "no lists"),
        ([70, 71], {}, "flat list"),
        ([[70, None]], {}, "not an id"),
        ([[70]], {"start": VAL - 1}, "trained on 253"),
        ([[70], [71]], {"start": END - 1}, "do not fit"),
        ([[70]], {"start": 400.0}, "whole number"),
        ([[70]], {"visibility": "all"}, "visibility must be"),
    ],
)
def test_bad_lists_are_refused(predictor, lists, options, message):
    with pytest.raises(ValueError, match=message):
        rank_lists(predictor, lists, **options)

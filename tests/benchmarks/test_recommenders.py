"""The comparison's own machinery. The tests of a peer run only where it is installed."""

import sys
from functools import partial

import numpy as np
import pytest
import torch

from pyg_tnsf import fit, read_events
from pyg_tnsf.data.generate import generate_events


@pytest.fixture
def contest(benchmark):
    events = generate_events(800, 120, bipartite=True)
    events.t = torch.arange(800) // 5
    return benchmark("peers.contest").Contest(read_events(events))


@pytest.fixture
def counting(benchmark):
    """A peer that counts the items of the history, and notes what it was fitted to."""

    class Counting(benchmark("peers.peer").Peer):
        package, grid, fits, calls = "numpy", {"sign": (-1, 1)}, 3, []

        def fit(self, events, validate):
            self.known = np.bincount(events["item"], minlength=self.num_items) > 0
            self.calls.append(len(events))
            return {}

        def score(self, histories):
            counts = [np.bincount(items, minlength=self.num_items) for items in histories]
            return self.settings["sign"] * np.array(counts, np.float32)

    return Counting


def test_a_rule_written_as_a_peer_gets_the_evaluator_s_figures(benchmark, contest):
    def edgebank(src, visible):
        items = np.arange(contest.num_items)
        return np.array([np.isin(items, own) for own in contest.histories(src, visible)], float)

    predictor = fit(contest.events, "edgebank", rank_queries=50, exact=True)
    ranks = contest.rank(contest.test, 50, edgebank)
    assert (1 / ranks).mean() == pytest.approx(predictor.metrics["test"]["ranking"]["mrr"])
    assert ranks.tolist() == benchmark("ranks").rank_exactly(predictor, "test", 50)[1].tolist()


def test_histories_and_popularity_stop_strictly_before_the_query(contest):
    log, chosen = contest.log, contest.queries(contest.test, 20)
    src, visible = log.src[chosen], log.visible(log.t[chosen])
    found = zip(contest.histories(src, visible), contest.popularity(visible), strict=True)
    scale = 0.01 * (log.t[contest.val.start - 1] - log.t[0])
    for event, (items, counts) in zip(chosen, found, strict=True):
        past = log.t < log.t[event]
        own = log.dst[past & (log.src == log.src[event])]
        assert sorted(contest.destinations[items]) == sorted(own)
        weights = np.exp((log.t[past] - log.t[past].max()) / scale)
        expected = np.bincount(log.dst[past], weights, log.num_nodes)[contest.destinations]
        assert counts == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reading", "history", "order"),
    [
        ((None, False, True), [0, 0, 1], [0, 1, 3, 2, 4]),
        ((1, False, True), [0, 0, 1, 4], [1, 3, 2, 0, 4]),
        ((None, True, True), [0, 0, 1], [3, 2, 4, 0, 1]),
        ((None, False, False), [0, 0, 1], [0, 4, 1, 3, 2]),
        ((None, False, True), [4], [3, 4, 2, 1, 0]),
    ],
)
def test_popularity_answers_where_the_peer_cannot(benchmark, counting, reading, history, order):
    class Given:
        histories = staticmethod(lambda *_: [np.array(history)])
        popularity = staticmethod(lambda _: np.array([[1.0, 2, 3, 5, 4]]))

    module, peer = benchmark("peers.peer"), counting({"sign": 1}, 5)
    peer.known = np.arange(5) < 4
    (scores,) = module.ask(peer, module.Reading(*reading), Given, None, None)
    assert (-scores).argsort().tolist() == order


def test_settings_come_from_validation_and_refits_from_the_past(benchmark, contest, counting):
    search, trials = benchmark("peers.search"), []
    best = search.Search(counting, contest, 100, trials, lambda: None).best()
    assert best["settings"]["sign"] == 1
    assert best["mrr"] == max(trial["mrr"] for trial in trials)
    assert counting.calls == [contest.val.start] * 2
    assert search.Search(counting, contest, 100, trials, lambda: None).best() == best
    counting.calls.clear()

    def ask(peer, reading, contest, src, visible):
        assert counting.calls[-1] <= visible.min()
        return np.zeros((len(src), contest.num_items))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "ask", ask)
        search.rank_test(counting, contest, best, 100)
    assert counting.calls == [680, 720, 760]


def test_the_cache_answers_for_a_smaller_sample(benchmark, counting, monkeypatch, tmp_path, capsys):
    def table(queries, *more):
        options = ["--only", "als", "--queries", str(queries), *map(str, more)]
        monkeypatch.setattr(sys, "argv", ["recommenders.py", *options])
        script.main()
        return capsys.readouterr().out.splitlines()[-1].split("|")[1:4]

    script, cache = benchmark("recommenders"), ("--cache", tmp_path / "peers.json")
    monkeypatch.setattr(script, "import_peer", lambda _: counting)
    fresh, larger = table(30), table(90, *cache)
    monkeypatch.setattr(script, "import_peer", None)
    assert table(30, *cache) == fresh != larger


@pytest.mark.parametrize("name", ["ALS", "ItemKNN"])
def test_implicit_s_scores_are_those_that_it_recommends_by(benchmark, contest, name):
    pytest.importorskip("implicit")
    kind = getattr(benchmark("peers.matrices"), name)
    peer = kind({key: values[0] for key, values in kind.grid.items()}, contest.num_items)
    peer.fit(contest.table, None)
    history = [contest.table["item"].to_numpy()[:6]]
    recommend = partial(peer.model.recommend, filter_already_liked_items=False)
    items, scores = recommend(0, peer.of_histories(history).astype(float), recalculate_user=True)
    assert peer.score(history)[0, items] == pytest.approx(scores, rel=1e-3)


def test_sasrec_s_loss_and_scores_are_rectools_own(benchmark, contest):
    pytest.importorskip("rectools")
    sasrec = benchmark("peers.sasrec")
    peer = sasrec.SASRec({"dropout": 0.2, "factors": 8, "lr": 0.01, "epochs": 1}, contest.num_items)
    peer.fit(contest.table, None)
    module, preparator = peer.model.lightning_model.eval(), peer.model.data_preparator
    batch = next(iter(preparator.get_dataloader_train()))
    theirs = module.loss_calculator(module.get_batch_logits(batch), batch["y"], batch["yw"])
    assert module.training_step(batch, 0).item() == pytest.approx(theirs.item(), rel=1e-5)

    windows = sasrec.cut_into_windows(contest.table, peer.length)
    listed = peer.model.recommend([0], sasrec.Dataset.construct(windows), 5, filter_viewed=False)
    history = windows[windows.user_id == 0].sort_values("datetime").item_id.to_numpy()
    found = peer.score([history])[0, listed.item_id.to_numpy(int)]
    assert found == pytest.approx(listed.score.to_numpy(), abs=1e-5)


def test_windows_hold_every_step_once(benchmark, contest):
    pytest.importorskip("rectools")
    windows = benchmark("peers.sasrec").cut_into_windows(contest.table, 3).sort_values("datetime")

    def steps(table, user, item):
        pairs = table.assign(before=table.groupby(user)[item].shift()).dropna()
        return sorted(zip(pairs["before"], pairs[item], strict=True))

    assert steps(windows, "user_id", "item_id") == steps(contest.table, "src", "item")
    assert windows.groupby("user_id").size().max() == 4

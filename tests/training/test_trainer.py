import gc
import json
import random
import threading
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from pyg_tnsf import HybridNegativeSampler, TemporalData, fit
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.models.registry import BASELINES, MODELS
from pyg_tnsf.training.run import Run
from pyg_tnsf.training.trainer import Trainer

EVENTS = generate_events(400, 40, num_features=2)


def train(model, events=EVENTS, **settings):
    defaults = {"epochs": 3, "batch_size": 50, "device": "cpu", "progress": False}
    return fit(events, model, **defaults | settings)


def assert_same_result(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    assert first.metrics["test"] == second.metrics["test"]


@pytest.mark.parametrize("name", ["echo", "tgn"])
@pytest.mark.parametrize(("negatives", "loss"), [("random", "bce"), ("hybrid", "softmax")])
def test_training_learns_a_simple_pattern(name, negatives, loss, small_model):
    events = generate_events(1500, 60, bipartite=True, repeat_rate=0.9)
    metrics = train(small_model(name), events, negatives=negatives, loss=loss, lr=0.01).metrics
    assert metrics["curves"][-1]["loss"] < metrics["curves"][0]["loss"]
    assert metrics["test"]["transductive"]["rnd"]["auc"] > 0.65


def test_early_stopping_restores_the_best_epoch(small_model, monkeypatch):
    def run(scores, epochs):
        figures = ({"rnd": score} for score in scores)
        monkeypatch.setattr(Trainer, "validate", lambda _: next(figures))
        return train(small_model("tgn"), epochs=epochs, patience=2, schedule="constant")

    stopped = run([0.5, 0.4, 0.7, 0.7, 0.6, 0.9], epochs=9)
    assert (stopped.metrics["best_epoch"], len(stopped.metrics["train_seconds"])) == (3, 5)
    assert_same_result(stopped, run([0.1, 0.2, 0.3], epochs=3))


@pytest.mark.parametrize("prefetch", [False, True])
def test_a_loss_that_is_not_finite_stops_training(prefetch, small_model, monkeypatch):
    model = small_model("tgn")
    decode = type(model).decode
    monkeypatch.setattr(type(model), "decode", lambda *args: decode(*args) * np.nan)
    threads = set(threading.enumerate())
    with pytest.raises(FloatingPointError, match="loss is not finite, in epoch 1"):
        train(model, prefetch=prefetch)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("name", [name for name in MODELS if name not in BASELINES])
def test_a_resumed_run_equals_the_uninterrupted_one(name, small_model, tmp_path, monkeypatch):
    model, checkpoint, epochs, validate = small_model(name), tmp_path / "run", [], Trainer.validate

    def interrupt_the_second_epoch_once(trainer):
        epochs.append(len(trainer.curves) + 1)
        if epochs == [1, 2]:
            raise KeyboardInterrupt
        return validate(trainer)

    uninterrupted = train(model)
    monkeypatch.setattr(Trainer, "validate", interrupt_the_second_epoch_once)
    with pytest.raises(KeyboardInterrupt):
        train(model, checkpoint=checkpoint)
    for _ in range(2):  # The second finds the run finished.
        resumed = train(model, checkpoint=checkpoint, resume=True)
        assert_same_result(resumed, uninterrupted)
        assert resumed.metrics["curves"] == uninterrupted.metrics["curves"]
    assert epochs == [1, 2, 2, 3]


def test_only_the_same_run_resumes(small_model, tmp_path):
    same = {"model": small_model("tgn"), "epochs": 1, "checkpoint": tmp_path / "run"}
    train(**same)
    for change, named in [
        ({"lr": 0.123}, "lr"),
        ({"events": EVENTS[:-1]}, "data"),
        ({"model": small_model("tgn", dropout=0.45)}, "model_options"),
    ]:
        with pytest.raises(ValueError, match=f"a run with other {named}"):
            train(**same | change, resume=True)


def test_a_checkpoint_that_cannot_be_written_fails_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("an epoch was spent first"))
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        train("tgn", checkpoint=tmp_path / "missing" / "run")


def test_the_callers_generators_model_and_events_are_untouched(small_model):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1:], random.getstate()

    model, before, num_nodes = small_model("tetgn"), states(), len(EVENTS.schema.nodes)
    predictor = train(model, epochs=1)
    later = "a", "b", predictor.last_time + 1, [0.0, 0.0]
    predictor.evaluate(*later)
    predictor.observe(*later)
    np.testing.assert_equal(states(), before)
    assert not list(model.parameters())
    assert len(EVENTS.schema.nodes) == num_nodes


@pytest.mark.parametrize("test_ratio", [0, 0.15])
def test_metrics_are_plain_json_with_the_baselines_beside_the_model(test_ratio, small_model):
    metrics = train(small_model("echo"), test_ratio=test_ratio, epochs=np.int64(2)).metrics
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert len(metrics["train_seconds"]) == metrics["config"]["epochs"] == 2
    assert sum(metrics["events"].values()) == EVENTS.num_events
    assert (metrics["test"] is None) == (test_ratio == 0)
    for name in BASELINES:
        alone = train(name, test_ratio=test_ratio).metrics
        assert metrics["baselines"][name] == alone["test" if test_ratio else "val"]


@pytest.mark.parametrize("progress", [False, True])
def test_progress_goes_to_standard_error_on_request(progress, small_model, capsys):
    train(small_model("echo"), epochs=1, progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert "epoch 1" in err if progress else not err


@pytest.mark.parametrize(
    ("name", "cores", "setting", "expected"),
    [
        ("echo", 2, None, True),
        ("echo", 1, None, False),
        ("tgn", 2, None, False),
        ("tgn", 1, True, True),
        ("echo", 2, False, False),
    ],
)
def test_a_cpu_prefetches_by_default_only_where_it_pays(
    name, cores, setting, expected, small_model, monkeypatch
):
    monkeypatch.setattr("pyg_tnsf.training.trainer._cores", lambda: cores)
    run = Run.prepare(
        EVENTS, small_model(name), {"device": "cpu", "prefetch": setting, "batch_size": 20}
    )
    workers, threads = [], set(threading.enumerate())
    run.trainer().train(0, lambda: workers.extend(set(threading.enumerate()) - threads))
    assert bool(workers) == expected


@pytest.mark.parametrize("name", ["echo", "tgn", "jodie", "dyrep", "tgat", "tpnet"])
@pytest.mark.parametrize("loss", ["bce", "softmax"])
def test_a_step_never_reads_back_from_its_device(name, loss, small_model, monkeypatch):
    # Meta tensors take a GPU's code paths but hold no values, so any host sync raises.
    monkeypatch.setattr("pyg_tnsf.training.run.choose_device", lambda _: torch.device("meta"))
    trainer = Run.prepare(EVENTS, small_model(name), {"loss": loss, "batch_size": 50}).trainer()
    stream = trainer.stream.on(trainer.train_log)
    losses = [trainer.train_batch(stream, batch) for batch in trainer._loader(0)]
    assert len(losses) > 3
    assert all(parameter.grad.is_meta for parameter in trainer.model.parameters())


def test_a_refused_resume_says_what_the_run_had(tmp_path, small_model):
    train(small_model("jodie"), epochs=1, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match=r"other epochs \(it had epochs=1\)"):
        train(small_model("jodie"), epochs=2, checkpoint=tmp_path / "run", resume=True)


@pytest.mark.parametrize("name", ["echo", "tetgn"])
def test_a_dropped_predictor_is_freed_without_the_cycle_collector(name, small_model):
    gc.disable()
    try:
        predictor = train(small_model(name), epochs=1)
        predictor.top_k(0)  # Memory takes a step that may have to be taken back.
        held = weakref.ref(predictor.model), weakref.ref(predictor._live.log)
        del predictor
        assert [reference() for reference in held] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("most", [1, 100, 10**6])
@pytest.mark.parametrize("name", ["echo", "tgn"])
def test_a_limited_epoch_has_the_latest_events_and_fresh_earlier_ones(
    name, most, small_model, monkeypatch
):
    times, epochs, train_batch = np.arange(400), [[]], Trainer.train_batch

    def note(trainer, stream, batch):
        epochs[-1] += batch.queries.visible.tolist()  # With no ties, that is the event's number.
        return train_batch(trainer, stream, batch)

    monkeypatch.setattr(Trainer, "train_batch", note)
    events = TemporalData(EVENTS.src, EVENTS.dst, torch.from_numpy(times))
    settings = {"epochs": 2, "batch_size": 10, "val_ratio": 0, "test_from": 300, "rank_queries": 0}
    settings |= {"epoch_events": most, "on_epoch": lambda *_: epochs.append([])}
    train(small_model(name), events, **settings)
    first, second, _ = map(sorted, epochs)
    latest = times[:300][-most // 2 :].tolist()
    for epoch in (first, second):
        assert len(epoch) == len(set(epoch)) == min(most, 300)
        assert epoch[-len(latest) :] == latest
    assert (first != second) == (most == 100)


def test_a_run_of_limited_epochs_resumes_only_with_the_same_limit(small_model, tmp_path):
    same = {"model": small_model("echo"), "epoch_events": 100, "rank_queries": 10}
    uninterrupted = train(**same)
    same["checkpoint"] = tmp_path / "run"
    train(**same, on_epoch=lambda *_: True)
    with pytest.raises(ValueError, match=r"other epoch_events \(it had epoch_events=100\)"):
        train(**same | {"epoch_events": 120}, resume=True)
    assert_same_result(train(**same, resume=True), uninterrupted)


def test_an_own_sampler_is_told_the_epoch_before_its_first_draw(small_model):
    class Scheduled(HybridNegativeSampler):
        def start_epoch(self, epoch, epochs):
            self.epoch = epoch

        def sample(self, *batch):
            drawn_in.add(self.epoch)
            return super().sample(*batch)

    @dataclass  # Such an object has no hash.
    class Maker:
        gamma: float

        def __call__(self, events):
            return Scheduled(events, self.gamma)

    drawn_in = set()
    train(small_model("echo"), negatives=Maker(0.5), epochs=2, rank_queries=0)
    assert drawn_in == {0, 1}

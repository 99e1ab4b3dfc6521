import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_tnsf import (
    HybridNegativeSampler,
    Predictor,
    classify,
    fit,
    migrations,
    rank_lists,
    read_events,
)
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.models import TETGN
from pyg_tnsf.models.registry import BASELINES, MODELS
from pyg_tnsf.serving import updating
from pyg_tnsf.training.trainer import Trainer
from pyg_tnsf.utils import storage

GENERATED = generate_events(400, 60)
TABLE = pd.DataFrame(
    {
        "src": GENERATED.src.numpy(),
        "dst": GENERATED.dst.numpy(),
        "t": np.arange(400) // 4 * 10,
        "price": np.arange(400) % 7 / 2,
    }
)
HEAD, LATER = TABLE[:200], TABLE[200:]
TRAINED = 160  # of the head's events
RELEASED = Path(__file__).parents[1] / "released"


def fitted(model, undirected=False, **settings):
    events = read_events(HEAD, bipartite=False, features=["price"], undirected=undirected)
    defaults = {"epochs": 1, "batch_size": 20, "rank_queries": 0, "test_ratio": 0}
    defaults["val_from"] = int(HEAD.t[TRAINED])
    return fit(events, model, progress=False, device="cpu", **defaults | settings)


def update(predictor, **settings):
    return predictor.update(progress=False, **settings)


def answers(predictor):
    asked = TABLE[::9]
    return [predictor.score(asked.src, asked.dst, t).tolist() for t in (asked.t, 5000)]


def weights(predictor):
    return torch.cat([torch.empty(0), *(p.detach().ravel() for p in predictor.model.parameters())])


def reloaded(predictor, folder, **options):
    predictor.save(folder / "saved")
    return Predictor.load(folder / "saved", "cpu", **options)


@pytest.fixture(scope="module")
def originals(small_model):
    return {name: fitted(small_model(name)) for name in ("echo", "tetgn")}


@pytest.fixture
def echo(originals):
    return copy.deepcopy(originals["echo"])


@pytest.fixture
def tetgn(originals):
    return copy.deepcopy(originals["tetgn"])


@pytest.mark.parametrize(
    ("name", "undirected"), [*((name, False) for name in MODELS), ("echo", True), ("tetgn", True)]
)
def test_every_model_learns_on_and_stays_a_function_of_its_weights_and_events(
    name, undirected, small_model, tmp_path
):
    predictor = fitted(small_model(name), undirected)
    assert update(predictor)["events"]["new"] == len(HEAD) - TRAINED
    expected = predictor.evaluate(LATER, rank_queries=20)
    twin, before = reloaded(predictor, tmp_path), weights(predictor)

    predictor.observe(LATER)
    figures = update(predictor, rank_queries=20)
    assert figures["events"]["new"] == figures["events"]["test"] == len(LATER)
    assert figures["test"]["ranking"] == expected["test"]["ranking"]
    assert predictor.metrics["update"] == figures == json.loads(json.dumps(figures))
    assert torch.equal(before, weights(predictor)) == (name in BASELINES)
    assert predictor.num_learned == len(TABLE)

    # The same events in another order, so that new nodes are numbered otherwise.
    for part in (LATER[120:][::-1], LATER[:120][::-1]):
        twin.observe(part, late="insert")
    update(twin, rank_queries=20)
    assert answers(twin) == answers(predictor) == answers(reloaded(predictor, tmp_path))
    twin.forget(after=-1)
    twin.observe(TABLE)
    assert answers(twin) == answers(predictor)


def test_nothing_new_changes_nothing(tetgn):
    update(tetgn)
    before = answers(tetgn), copy.deepcopy(tetgn.metrics)
    figures = update(tetgn)
    assert figures["test"] is None
    assert figures["events"] == {"new": 0, "older": 0, "test": 0}
    assert (answers(tetgn), tetgn.metrics) == before
    tetgn.forget(before=10**6)
    assert update(tetgn)["events"]["new"] == 0


def test_what_is_learned_outlasts_late_events_and_forgetting(echo, tmp_path):
    update(echo)
    echo.observe(LATER[:40])
    echo.observe(HEAD[50:60], late="insert")
    echo.forget(before=HEAD.t[100])
    echo.forget(node=HEAD.src[150])
    predictor = reloaded(echo, tmp_path)
    is_new = predictor.events().t > HEAD.t.max()
    assert predictor.num_learned == (~is_new).sum()
    events = update(predictor, older=30)["events"]
    assert events == {"new": is_new.sum(), "older": 30, "test": is_new.sum()}


@pytest.mark.parametrize("kept", [0, 120])
def test_undone_events_are_learned_again_but_are_not_held_out(echo, tmp_path, kept):
    echo.observe(1, 2, 10**9, [[0.0]], far_future=True)
    update(echo)
    echo.forget(after=HEAD.t[kept] - 1)
    predictor = reloaded(echo, tmp_path)
    with pytest.raises(ValueError, match="not held out"):
        predictor.evaluate(TABLE[kept:])
    predictor.observe(TABLE[kept:])
    assert predictor.num_learned == len(HEAD)
    events = update(predictor)["events"]
    assert (events["new"], events["test"]) == (len(TABLE) - kept, len(LATER))


def test_nodes_that_gain_rows_keep_them(tetgn, tmp_path):
    newcomers = LATER.assign(src=np.arange(len(LATER)) % 4 + 1000)
    tetgn.observe(newcomers)
    update(tetgn)
    nodes = tetgn.schema.nodes.lookup([1000, 1001, 1002, 1003], [])[0]
    assert tetgn.model.trajectory.ids.offset[nodes].abs().sum(1).all()
    expected = tetgn.score([1000, 1001, 1002, 1003], 1, 5000)
    tetgn.forget(after=HEAD.t.max())
    predictor = reloaded(tetgn, tmp_path)
    predictor.observe(newcomers[::-1])
    np.testing.assert_array_equal(predictor.score([1000, 1001, 1002, 1003], 1, 5000), expected)


def test_retention_bounds_the_nodes_of_a_model_that_has_no_rows_for_them(echo):
    count = len(echo.schema.nodes)
    echo.observe(LATER.assign(src=np.arange(len(LATER)) + 1000))
    update(echo)
    echo.forget(after=HEAD.t.max())
    assert len(echo.schema.nodes) == count


@pytest.mark.parametrize(
    ("owner", "name"), [(updating, "evaluate"), (Trainer, "train_batch"), (updating, "_ready")]
)
def test_an_interrupt_leaves_nothing(tetgn, owner, name, monkeypatch):
    tetgn.observe(LATER)
    twin, real = copy.deepcopy(tetgn), getattr(owner, name)

    def interrupted(*args):
        real(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        update(tetgn)
    monkeypatch.undo()
    assert (answers(tetgn), tetgn.metrics) == (answers(twin), twin.metrics)
    assert update(tetgn)["loss"] == update(twin)["loss"]


def test_weights_that_diverge_are_not_kept(echo):
    before = answers(echo)
    with pytest.raises(FloatingPointError, match="not finite"):
        update(echo, lr=1e30, older=0)
    assert answers(echo) == before
    assert echo.num_learned == TRAINED


def test_only_the_seed_decides_and_the_callers_streams_are_left(tetgn):
    twin, other = copy.deepcopy(tetgn), copy.deepcopy(tetgn)
    torch.manual_seed(1)
    state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    update(tetgn)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(numpy_state, np.random.get_state()[1])
    torch.manual_seed(2)
    with torch.inference_mode():
        update(twin)
    update(other, seed=np.int64(5))
    assert answers(twin) == answers(tetgn) != answers(other)


def bce(pos, neg, mask):
    return ((neg - pos[:, None]).sigmoid() * mask).mean()


def hard_only(events):
    return HybridNegativeSampler(events, 0.0)


class DenseIDs(TETGN):
    def setup(self, profile):
        needs = super().setup(profile)
        self.trajectory.ids.sparse = False
        return needs


def test_own_parts_must_be_given_again(tmp_path):
    model = DenseIDs(dim=8, time_dim=8, id_dim=8)
    predictor = reloaded(fitted(model, negatives=hard_only, loss=bce), tmp_path, model=model)
    predictor.observe(LATER)
    with pytest.raises(ValueError, match="your own negatives, hard_only"):
        update(predictor)
    with pytest.raises(ValueError, match=r"your own loss, .*\.bce"):
        update(predictor, negatives=hard_only)
    built_in = update(copy.deepcopy(predictor), negatives="random", loss="bce")
    own = update(predictor, negatives=hard_only, loss=bce, average=0.5, epochs=2)
    assert len(own["loss"]) == 2
    assert own["loss"][0] != built_in["loss"][0]


def test_a_curriculum_is_kept_or_can_be_chosen(tetgn, small_model):
    trained_so = fitted(small_model("jodie"), negatives="curnm")
    for figures in (update(trained_so), update(tetgn, negatives="curnm")):
        assert (figures["config"]["negatives"], figures["config"]["loss"]) == ("curnm", "bce")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 2}, "did you mean epochs"),
        ({"epochs": 0}, "at least 1"),
        ({"older": -1}, "older must be"),
        ({"batch_size": 10}, "stays as it was"),
        ({"dim": 10}, "stays as it was"),
        ({"epoch_events": 10}, "does not apply to update"),
        ({"val_ratio": 0.1}, "does not apply to update"),
        ({"loss": "bce", "temperature": 2.0}, "applies only with"),
        ({"shuffle": True}, "no memory"),
    ],
)
def test_bad_settings_are_refused(tetgn, settings, message):
    with pytest.raises(ValueError, match=message):
        update(tetgn, **settings)


@pytest.mark.parametrize("settings", [{"lr": 0.1}, {"older": 5}])
def test_a_rule_refuses_settings_of_training(settings):
    with pytest.raises(ValueError, match="nothing to train"):
        update(fitted("edgebank"), **settings)


def test_what_was_trained_on_is_no_longer_held_out(small_model):
    events = generate_events(400, 40)
    predictor = fit(events, small_model("echo"), epochs=1, rank_queries=0, progress=False)
    assert rank_lists(predictor, [[1, 2]])["queries"] == 1
    update(predictor)
    with pytest.raises(ValueError, match="trained on 400"):
        rank_lists(predictor, [[1, 2]])
    with pytest.raises(ValueError, match="no longer held out"):
        classify(events, predictor)
    predictor.observe(1, 2, predictor.last_time + 1)
    predictor.forget(before=events.t[300])
    assert rank_lists(predictor, [[1, 2]])["queries"] == 1


@pytest.mark.parametrize("name", ["0.1.0/echo", "0.2.0/export-echo", "0.2.0/tetgn"])
def test_a_released_file_learns_its_validation_and_test_splits(name):
    predictor = Predictor.load(RELEASED / f"{name}.safetensors", "cpu")
    sizes = predictor.metrics["events"]
    assert update(predictor, rank_queries=0)["events"]["new"] == sizes["val"] + sizes["test"]


@pytest.mark.parametrize("negatives", [None, "walk", "hybrid", "random"])
def test_echo_keeps_its_own_negatives_or_takes_others(negatives, echo):
    released = Predictor.load(RELEASED / "0.2.0/echo.safetensors", "cpu")
    for predictor, own, count in ((echo, "walk", 24), (released, "hybrid", 12)):
        scales = copy.deepcopy(predictor.model.pair_scale.state_dict())
        figures = update(predictor, negatives=negatives, rank_queries=0)
        config = figures["config"]
        assert (config["negatives"], config["num_negatives"]) == (negatives or own, count)
        assert np.isfinite(figures["loss"]).tolist() == [True]
        torch.testing.assert_close(predictor.model.pair_scale.state_dict(), scales, rtol=0, atol=0)


def test_a_released_file_with_hidden_nodes_knows_where_its_training_ended():
    _, saved = storage.load(RELEASED / "0.2.0/echo.safetensors", "predictor")
    expected = migrations.upgrade("predictor", 1, saved)["learned"]
    src, dst = (
        saved["stream"][end][: saved["metrics"]["events"]["train"]] for end in ("src", "dst")
    )
    saved["trained"][src[0]] = False
    saved["metrics"]["events"]["train"] = int(((src != src[0]) & (dst != src[0])).sum())
    assert saved["metrics"]["events"]["train"] < len(src) - 1
    assert migrations.upgrade("predictor", 1, saved)["learned"] == expected


def test_it_follows_a_generated_log_that_drifts():
    """People keep to their own shop, and later all follow a fashion that keeps changing."""
    t = np.arange(2400)
    src = np.random.default_rng(0).integers(40, size=len(t))
    table = pd.DataFrame({"src": src, "dst": np.where(t < 1000, src, t // 15 % 40), "t": t})
    events = read_events(table[:1000], bipartite=True)
    predictor = fit(events, dim=32, hidden_dim=16, epochs=3, batch_size=25, progress=False)
    predictor.observe(table[1000:2000])
    frozen = predictor.evaluate(table[2000:])["test"]["ranking"]["mrr"]
    update(predictor, epochs=2)
    updated = predictor.evaluate(table[2000:])["test"]["ranking"]["mrr"]
    assert updated > frozen + 0.1

"""What every link model promises, whether it is built in or a user's own."""

import copy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_tnsf import LinkModel, Needs, Predictor, TemporalData, fit
from pyg_tnsf.engine import scorer
from pyg_tnsf.engine.batches import TrainingBatches
from pyg_tnsf.evaluation.pairs import PairTask
from pyg_tnsf.models.registry import BASELINES, MODELS
from pyg_tnsf.testing import check_model
from pyg_tnsf.testing.sample import FEATURES, IDS, STEP, TEST_START, read, typed_table
from pyg_tnsf.training.run import Run

ROUNDING = {"rtol": 1e-4, "atol": 1e-5}

pytestmark = pytest.mark.filterwarnings("ignore:none of the ids", "ignore:.* a new type of event")

EVERY_MODEL = [*MODELS, "tgn_two_layers", "own", "typed_echo", "typed_tgn"]
learned_only = pytest.mark.parametrize(
    "case", [name for name in EVERY_MODEL if name not in BASELINES], indirect=True
)
every_model = pytest.mark.parametrize("case", EVERY_MODEL, indirect=True)


class OwnModel(LinkModel):
    """No dataclass, a bundle for an encoding, and a memory in a plain buffer."""

    def setup(self, profile):
        self.register_buffer("activity", torch.zeros(64))
        self.project = torch.nn.Linear(3 + profile.x_dim + profile.msg_dim, 8)
        return Needs(neighbors=3, uniform=True)

    def encode(self, nodes):
        around, activity = nodes.neighbors, self.activity[nodes.key % 64].log1p()
        heard = torch.stack([activity[around.node], around.gap.log1p()], dim=2)
        heard = (torch.cat([heard, around.msg], dim=2) * around.mask[..., None]).mean(dim=1)
        own = torch.cat([activity[:, None], nodes.x], dim=1)[nodes.node]
        return {"z": self.project(torch.cat([own, heard], dim=1)), "bias": own[:, 0]}

    def embed(self, nodes):
        return self.encode(nodes)["z"]

    def decode(self, src, dst, pairs):
        return (src["z"] * dst["z"]).mean(dim=2) + dst["bias"]

    def update_state(self, step):
        self.activity.mul_(0.9).index_add_(0, step.dst_key % 64, 1 + step.msg.abs().sum(1))

    def reset_state(self):
        self.activity.zero_()


TABLE = typed_table()  # Only the typed cases read its kinds.
LATER = TABLE[TEST_START:]


def observe(predictor, rows):
    predictor.observe(rows.src, rows.dst, rows.t, rows[FEATURES], **typed(predictor, rows.kind))


def typed(predictor, kind="cart"):
    return {"edge_type": kind} if predictor.schema.types else {}


def probe(predictor, t):
    """Scores of a fixed sample of pairs, strangers among them."""
    src, dst = np.random.default_rng(1).choice(IDS, (2, 150))
    return predictor.score(src, dst, t, **typed(predictor, ["view", "cart", "buy"] * 50))


def probe_end(predictor):
    """At the last observed time, and after it."""
    return np.stack([probe(predictor, predictor.last_time + delay) for delay in (0, 50)])


def weights(predictor):
    return {name: value.detach().clone() for name, value in predictor.model.named_parameters()}


class Case:
    """One model, fitted on the events before the test split and saved."""

    def __init__(self, model, name, folder):
        self.model, self.is_own, self.path = model, name == "own", folder / "model"
        self.unread = [] if name.startswith("typed_") else ["kind"]
        self.predictor = self.fit()
        self.predictor.save(self.path)

    def fit(self, table=TABLE[:TEST_START], **settings):
        defaults = {"val_ratio": 0.2, "test_ratio": 0, "epochs": 2, "batch_size": STEP}
        defaults |= {"prefetch": False, "device": "cpu", "progress": False}
        return fit(read(table.drop(columns=self.unread)), self.model, **defaults | settings)

    def load(self, path=None, device="cpu"):
        return Predictor.load(path or self.path, device, OwnModel() if self.is_own else None)

    def trainer(self):
        settings = {"batch_size": STEP, "prefetch": False, "device": "cpu", "loss": "bce"}
        events = read(TABLE.drop(columns=self.unread))
        return Run.prepare(events, copy.deepcopy(self.model), settings).trainer()


@pytest.fixture(scope="module")
def case(request, small_model, tmp_path_factory):
    name = request.param
    if name == "own":
        model = OwnModel()
    elif name == "tgn_two_layers":
        model = small_model("tgn", layers=2)
    else:
        model = small_model(name.removeprefix("typed_"))
    return Case(model, name, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def whole_run(case):
    """A run on the whole log, with each pair that its evaluator scored in the test split."""
    asked, results = [], PairTask.results

    def spy(task, scorer, split):
        if split.name == "test" and scorer not in BASELINES:
            asked.append((task.queries, task.scores[scorer][task.order]))
        return results(task, scorer, split)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PairTask, "results", spy)
        predictor = case.fit(TABLE, val_ratio=1 / 6, test_ratio=1 / 6)
    assert predictor.metrics["events"] == {"train": 240, "val": 60, "test": 60}
    ((queries, scores),) = asked
    pairs = {
        "src": predictor.schema.nodes.decode(queries.src).ravel(),
        "dst": predictor.schema.nodes.decode(queries.dst).ravel(),
        "t": TABLE.t.to_numpy()[queries.visible].repeat(scores.shape[1]),
        "score": scores.ravel(),
    }
    if predictor.schema.types:
        pairs["kind"] = predictor.schema.types.decode(queries.edge_type).repeat(scores.shape[1])
    return predictor, pd.DataFrame(pairs).query("t >= @LATER.t.min()")


@every_model
def test_served_scores_equal_evaluated_scores(case, whole_run):
    predictor, evaluated = case.load(), whole_run[1]
    assert len(evaluated) > 4 * len(LATER)
    assert evaluated.score.nunique() > 1
    for t, pairs in evaluated.groupby("t"):
        if predictor.schema.types:  # A type that has not been observed yet cannot be asked about.
            pairs = pairs[pairs.kind.isin(predictor.schema.types.names)]
        served = predictor.score(pairs.src, pairs.dst, t, pairs.get("kind"))
        np.testing.assert_allclose(served, pairs.score, **ROUNDING)
        observe(predictor, LATER[t == LATER.t])


@every_model
def test_the_fitted_predictor_has_observed_the_whole_log(case, whole_run):
    predictor = case.load()
    observe(predictor, LATER)
    np.testing.assert_allclose(probe_end(predictor), probe_end(whole_run[0]), **ROUNDING)


@every_model
def test_test_events_influence_neither_weights_nor_validation(case, whole_run):
    with_test = weights(whole_run[0])
    for name, value in weights(case.predictor).items():
        # A table of IDs gains rows for the test's new nodes.
        assert torch.equal(with_test[name][: len(value)], value), name
    ours, theirs = case.predictor.metrics, whole_run[0].metrics
    assert ours["curves"] == theirs["curves"]
    ours, theirs = (pd.json_normalize(m["val"]).iloc[0].to_dict() for m in (ours, theirs))
    assert ours == pytest.approx(theirs, abs=1e-3)


@every_model
def test_same_time_events_change_no_score(case):
    predictor = case.load()
    for t, rows in LATER.groupby("t"):
        before = probe(predictor, t)
        for part in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            observe(predictor, part)
            probe(predictor, t + 1)  # Makes the state take in the unfinished timestamp.
            np.testing.assert_array_equal(probe(predictor, t), before)


@every_model
def test_earlier_events_do_change_scores(case):
    predictor, t = case.load(), LATER.t.max() + 1
    before = probe(predictor, t)
    observe(predictor, LATER)
    assert not np.allclose(probe(predictor, t), before)


@learned_only
def test_future_and_same_time_events_change_no_training_score(case):
    cut = 85  # inside a timestamp of fifty events
    assert TABLE.t[cut - STEP] == TABLE.t[cut + STEP]
    trainer = case.trainer()
    log = trainer.train_log
    altered, rest = log.select(np.arange(cut)), np.arange(cut, len(log))
    ends = log.dst[rest[::-1]], log.src[rest[::-1]] // 2
    altered.append(*ends, log.t[rest], -log.msg[rest], log.asked_types(rest[::-1]))

    def scores(log):
        stream = trainer.stream.on(log)
        ordered = TrainingBatches(log, stream.needs, trainer.batches.samplers, STEP, seed=0)
        stream.model.eval()
        return torch.cat([stream.score(batch.inputs)[:, 0].detach() for batch in ordered.epoch(0)])

    first, second = scores(log), scores(altered)
    np.testing.assert_allclose(first[:cut], second[:cut], **ROUNDING)
    assert not np.allclose(first[cut:], second[cut:])


@pytest.mark.parametrize("case", EVERY_MODEL[:-2], indirect=True)  # It has a typed log of its own.
def test_it_passes_the_public_check(case):
    check_model(case.model)


@every_model
def test_chunking_and_reordering_change_no_score(case, monkeypatch):
    rng = np.random.default_rng(2)
    src, dst = rng.choice(IDS, (2, 60))
    t = case.predictor.last_time + rng.choice([0, 0, 1, 400], 60)
    asked = typed(case.predictor)
    together = case.predictor.score(src, dst, t, **asked)

    alone = [case.predictor.score(*query, **asked)[0] for query in zip(src, dst, t, strict=True)]
    np.testing.assert_allclose(alone, together, **ROUNDING)
    order = rng.permutation(60)
    reordered = case.predictor.score(src[order], dst[order], t[order], **asked)
    np.testing.assert_allclose(reordered, together[order], **ROUNDING)

    monkeypatch.setattr(scorer, "chunk_size", lambda *_: 7)
    in_chunks = case.load()
    np.testing.assert_allclose(in_chunks.score(src, dst, t, **asked), together, **ROUNDING)
    ranked = in_chunks.top_k(IDS[[3, -1]], t.max(), k=len(IDS), candidates=IDS[::-1], **asked)
    assert len(ranked) == 2 * len(IDS)
    as_pairs = case.predictor.score(ranked.src, ranked.dst, t.max(), **asked)
    np.testing.assert_allclose(ranked.score, as_pairs, **ROUNDING)


@every_model
@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("reads", [False, True])
def test_scores_depend_neither_on_cuts_nor_on_reads_in_between(case, size, reads):
    at_once, in_parts = case.load(), case.load()
    observe(at_once, LATER)
    for start in range(0, len(LATER), size):
        observe(in_parts, LATER[start : start + size])
        if reads:
            in_parts.score("passer-by", IDS[:3], in_parts.last_time + start % 3, **typed(in_parts))
    np.testing.assert_array_equal(probe_end(in_parts), probe_end(at_once))


@every_model
def test_save_and_load_mid_stream_is_exact(case, tmp_path):
    np.testing.assert_array_equal(probe_end(case.load()), probe_end(case.predictor))
    kept, reloaded = case.load(), case.load()
    # Cuts inside a timestamp, at the end of a memory step and just past it.
    for start, end in pairwise([0, 4, 5, 20, 30, 52, len(LATER)]):
        for predictor in (kept, reloaded):
            observe(predictor, LATER[start:end])
        probe_end(reloaded)
        reloaded.save(tmp_path / "model")
        reloaded = case.load(tmp_path / "model")
        np.testing.assert_array_equal(probe_end(reloaded), probe_end(kept))


@learned_only
def test_prefetch_changes_no_result(case):
    again = case.fit(prefetch=True)
    torch.testing.assert_close(weights(again), weights(case.predictor), rtol=0, atol=0)
    assert again.metrics["val"] == case.predictor.metrics["val"]


@learned_only
def test_another_seed_gives_another_model(case):
    assert not np.allclose(probe_end(case.fit(seed=1)), probe_end(case.predictor))


@every_model
@pytest.mark.parametrize(
    "clock",
    [
        lambda t: t * 1000,
        lambda t: t + 1_700_000_000_000_000_000,
        lambda t: np.datetime_as_string(np.datetime64("2024-02-28T20:00:00") + np.asarray(t)),
    ],
    ids=["milliseconds", "shifted", "iso"],
)
def test_the_clock_changes_no_score(case, clock):
    table = TABLE.assign(t=clock(TABLE.t))
    original, other = case.load(), case.fit(table[:TEST_START])
    observe(original, LATER)
    observe(other, table[TEST_START:])
    for t in LATER.t.max() + np.array([0, 1, 5000]):
        np.testing.assert_allclose(probe(other, clock(t)), probe(original, t), **ROUNDING)


def embedding_after_meeting(case, partner):
    predictor, t = case.load(), case.predictor.last_time
    if partner:
        ends = ["stranger", partner], [partner, "stranger"]
        predictor.observe(*ends, t + 1, np.ones((2, 2)), **typed(predictor))
    for later in (2, 3):  # Other nodes' events move memory on.
        predictor.observe(["a"] * STEP, "b", t + later, np.ones((STEP, 2)), **typed(predictor))
    return predictor.embed("stranger", t + 4)


@learned_only
def test_an_embedding_depends_on_having_a_neighbour(case):
    assert not np.allclose(embedding_after_meeting(case, "n1"), embedding_after_meeting(case, None))


@learned_only
def test_an_embedding_depends_on_who_the_neighbour_is(case):
    busy, unknown = (embedding_after_meeting(case, node) for node in ("n1", "other stranger"))
    assert not np.allclose(busy, unknown)


@pytest.mark.parametrize("name", MODELS)
def test_random_destinations_stay_at_chance(name, small_model):
    # Within a timestamp each source keeps to one destination, so a leak of ties would show.
    rng = np.random.default_rng(3)
    t, src = np.arange(3000) // 75, rng.integers(6, size=3000)
    dst = 6 + rng.integers(40, size=(t[-1] + 1, 6))[t, src]
    events = TemporalData(*map(torch.from_numpy, (src, dst, t)))
    settings = {"epochs": 2, "batch_size": 50, "test_ratio": 0.5, "rank_queries": 10}
    metrics = fit(events, small_model(name), progress=False, **settings).metrics
    assert metrics["test"]["transductive"]["rnd"]["auc"] == pytest.approx(0.5, abs=0.1)


@every_model
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_saved_model_scores_alike_on_either_device(case, tmp_path):
    on_gpu = case.fit(device="cuda", prefetch=None)
    on_gpu.save(tmp_path / "model")
    for pair in ((on_gpu, case.load(tmp_path / "model")), (case.load(device="cuda"), case.load())):
        for predictor in pair:
            observe(predictor, LATER)
        np.testing.assert_allclose(*map(probe_end, pair), rtol=1e-2, atol=1e-3)

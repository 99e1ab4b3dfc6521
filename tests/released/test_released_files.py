"""Files that a release wrote still open, and still give the answers that they gave then.

Each folder here was written by running this file at its release, on generated logs:

    python tests/released/test_released_files.py tests/released/0.2.0

Never write a folder again. A change that fails here needs a migration.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import pyg_tnsf
from pyg_tnsf import Predictor, TemporalData, fit, migrations, read_events
from pyg_tnsf.cli import app
from pyg_tnsf.data.read import read_like
from pyg_tnsf.report.lists import example_lists
from pyg_tnsf.report.page import render_report
from pyg_tnsf.training.checkpoint import keep_defaults
from pyg_tnsf.training.trainer import Trainer
from pyg_tnsf.utils import storage
from pyg_tnsf.utils.storage import FORMAT_VERSION

RELEASED = Path(__file__).parent
SMALL = {"dim": 4, "time_dim": 20}
OPTIONS = {
    "echo": {"dim": 4, "hidden_dim": 4},
    "tgn": SMALL,
    "tetgn": SMALL | {"id_dim": 4, "dropout": 0.0},
    "jodie": SMALL,
    "dyrep": SMALL | {"neighbors": 2},
    "tgat": SMALL,
    "tpnet": SMALL | {"neighbors": 4},
    "recency_popularity": {},
}
STEPS = np.arange(150)
CUT = 120  # A file has seen the events before this one, and is then given the rest.


class Shop:
    """Text ids on two sides, tied datetimes, a number, a category and a node table with gaps."""

    features = ("price", "channel")
    table = pd.DataFrame(
        {
            "user": [f"u{step * step % 11}" for step in STEPS],
            "item": STEPS**3 // 7 % (4 + STEPS // 25),
            "when": pd.Timestamp("2024-03-01") + pd.to_timedelta((STEPS % 4 * 90).cumsum(), "s"),
            "price": STEPS * 7 % 13 / 4,
            "channel": np.array(["web", "shop", "phone"])[STEPS // 2 % 3],
        }
    )
    pairs = np.repeat(["u0", "u3", "u9", "stranger"], 3), [0, 2, 8] * 4
    end = table.when.max() + pd.Timedelta(hours=1)

    def events(self):
        ages = pd.DataFrame({"user": ["u0", "u1", "u4"], "age": [31, 45, 27]})
        return read_events(self.table[:CUT], features=list(self.features), node_features=ages)

    def later(self, schema):
        rows = self.table[CUT:]
        return rows.user, rows.item, rows.when, rows[list(self.features)]


class Plain:
    """Integers in one id space, distinct times and no features."""

    src, dst = STEPS * STEPS % 11, STEPS**3 // 7 % (9 + STEPS // 25)
    t = (1 + STEPS % 4 * 90).cumsum()
    pairs = np.repeat([0, 3, 9, 99], 3), [1, 2, 12] * 4
    end = t[-1] + 500

    def events(self):
        return TemporalData(*(torch.from_numpy(a[:CUT]) for a in (self.src, self.dst, self.t)))

    def later(self, schema):
        return self.src[CUT:], self.dst[CUT:], self.t[CUT:]


class Wide(Plain):
    """Tensors, with more edge features than Echo reads whole, and node features."""

    msg = np.cos(np.outer(STEPS, np.arange(1, 19)) ** 1.5).astype(np.float32)

    def events(self):
        events = super().events()
        events.msg = torch.from_numpy(self.msg[:CUT])
        events.x = 100 + torch.arange(42.0).view(14, 3).square().sin()
        return events

    def later(self, schema):
        return *super().later(schema), self.msg[CUT:]


class Export(Shop):
    """A spreadsheet's files, whose options the predictor must remember for the later one."""

    table = Shop.table.assign(
        when=pd.Timestamp("2024-03-01") + pd.to_timedelta(Plain.t, "min"),
        channel=["web", "téléphone"] * 70 + ["post", ""] * 5,
        zone=STEPS % 5,
    ).rename(columns={"user": "Kunde", "item": "Artikel", "when": "Zeit"})
    end = table.Zeit.max() + pd.Timedelta(hours=1)

    def read(self, reader, rows, *arguments, **options):
        with tempfile.TemporaryDirectory() as folder:
            dialect = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
            path = Path(folder, "log.csv")
            rows.to_csv(path, index=False, date_format="%d.%m.%Y %H:%M", **dialect)
            return reader(path, *arguments, **options)

    def events(self):
        items = pd.DataFrame({"Artikel": [0, 1, 2, 8], "kind": list("abab"), "year": [1, 5, 2, 9]})
        return self.read(
            read_events,
            self.table[:CUT],
            src="Kunde",
            dst="Artikel",
            time="Zeit",
            bipartite=True,
            features="*",
            categorical="zone",
            node_features=items,
            time_format="%d.%m.%Y %H:%M",
            timezone="Europe/Berlin",
            decimal=",",
            encoding="cp1252",
        )

    def later(self, schema):
        return self.read(read_like, self.table[CUT:], schema)


# A file is called [LOG-]MODEL[-NEGATIVES], and the shop is the log that goes without saying.
LOGS = {"plain": Plain(), "wide": Wide(), "export": Export()}
INTERRUPTED = ["echo", "tetgn", "plain-echo", "plain-jodie-curnm", "plain-jodie-ens", "wide-jodie"]
WRITTEN = {*OPTIONS, *INTERRUPTED, "wide-echo", "export-echo", "export-tgn"}
WRITTEN |= {f"plain-{model}" for model in OPTIONS.keys() - {"tpnet"}}


def log_of(name):
    return LOGS.get(name.split("-")[0], Shop())


def fitted(name, **settings):
    model, *negatives = (part for part in name.split("-") if part not in LOGS)
    training = {"epochs": 2, "batch_size": 16, "device": "cpu", "progress": False}
    training |= {"negatives": negatives[0]} if negatives else {}
    return fit(log_of(name).events(), model, **OPTIONS[model] | training | settings)


def answers(predictor, log):
    """Scores at the file's own time, and after more events."""
    at_first = predictor.score(*log.pairs, predictor.last_time)
    predictor.observe(*log.later(predictor.schema))
    return [*at_first, *predictor.score(*log.pairs, log.end)]


def losses(predictor):
    return [epoch["loss"] for epoch in predictor.metrics["curves"]]


def parts():
    message = pyg_tnsf.IdentityMessage(18, 4, 4)
    memory = pyg_tnsf.TGNMemory(14, 18, 4, 4, message, pyg_tnsf.LastAggregator())
    return torch.nn.ModuleList([memory, pyg_tnsf.TrajectoryMemory(14, 4, beta=0.001)])


def reads(memory, trajectory):
    nodes = torch.arange(14)
    return torch.cat([memory(nodes)[0], trajectory(nodes)]).ravel().tolist()


def reproduce(folder, *flags):
    rows = Shop.table[["user", "item", "when"]]
    rows.to_csv(log := folder.parent / "shop.csv", index=False)
    options = ["--model", "echo", "--negatives", "hybrid", "--seeds", "1", "--set", "epochs=1"]
    arguments = ["reproduce", "--data", str(log), "--out", str(folder), *options, *flags]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def saved(pattern):
    paths = sorted(RELEASED.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def recorded(path):
    return json.loads(path.with_name("answers.json").read_text())[path.stem]


@pytest.fixture
def ties_as_released(path, monkeypatch):
    """Up to 0.2.0 the order of tied rows changed scores. Nothing else about a file may differ."""
    if type(log_of(path.stem)) is Shop:
        monkeypatch.setattr("pyg_tnsf.history.log.tie_order", lambda t, *_: np.arange(len(t)))


@pytest.mark.usefixtures("ties_as_released")
@pytest.mark.parametrize("saved_again", [False, True])
@saved("*.safetensors")
def test_a_released_predictor_answers_as_it_did(path, saved_again, tmp_path):
    expected, predictor = recorded(path), Predictor.load(path, "cpu")
    assert len(set(expected)) > 5
    if saved_again:
        predictor.save(tmp_path / "model")
        predictor = Predictor.load(tmp_path / "model", "cpu")
    found = answers(predictor, log_of(path.stem))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.usefixtures("ties_as_released")
@saved("*.checkpoint")
def test_an_interrupted_run_goes_on_as_it_would_have(path, tmp_path):
    resumed = fitted(path.stem, checkpoint=shutil.copy(path, tmp_path), resume=True)
    uninterrupted = Predictor.load(path.with_suffix(".safetensors"), "cpu")
    assert losses(resumed) == pytest.approx(losses(uninterrupted), rel=1e-4)


@saved("plain-echo.checkpoint")
def test_a_resumed_run_keeps_its_former_defaults_when_it_is_interrupted_again(path, tmp_path):
    version, content = storage.load(path, "checkpoint")
    content["identity"]["epochs"] = 3
    with mock.patch.object(storage, "FORMAT_VERSION", version):
        for name in ("once", "twice"):
            storage.save(tmp_path / name, "checkpoint", content)

    def resumed(name, **settings):
        return fitted(path.stem, epochs=3, checkpoint=tmp_path / name, resume=True, **settings)

    assert len(losses(resumed("twice", on_epoch=lambda *_: True))) == 2
    once, twice = resumed("once"), resumed("twice")
    assert twice.metrics["config"]["negatives"] == "hybrid"
    assert twice.metrics["curves"] == once.metrics["curves"]
    assert answers(twice, Plain()) == answers(once, Plain())


@pytest.mark.parametrize(("given", "dim"), [({}, 256), ({"dim": 128}, 128), ({"dim": 8}, 8)])
def test_a_former_width_replaces_only_one_that_was_not_given(given, dim):
    identity = {"model": "echo", "model_options": {"dim": 256, "hidden_dim": 128}}
    keep_defaults(model := pyg_tnsf.Echo(**given), migrations.version_1.defaults(identity), given)
    assert (model.dim, model.hidden_dim) == (dim, 128)


@saved("tgn.safetensors")
def test_a_released_memory_is_built_again_in_todays_order_of_ties(path):
    loaded, rebuilt = Predictor.load(path, "cpu"), Predictor.load(path, "cpu")
    events = rebuilt.events()
    rebuilt.forget(after=events.t[0] - pd.Timedelta(days=1))
    rebuilt.observe(Shop.table[:CUT][::-1])
    assert rebuilt.events().t.equals(events.t)
    np.testing.assert_allclose(answers(loaded, Shop()), answers(rebuilt, Shop()), atol=1e-6)


@saved("plain-echo.checkpoint")
def test_a_released_checkpoint_refuses_another_log(path, tmp_path):
    events = Plain().events()
    events.dst = events.dst.flip(0)
    settings = {"epochs": 2, "batch_size": 16, "checkpoint": shutil.copy(path, tmp_path)}
    with pytest.raises(ValueError, match=r"from a run with other data$"):
        fit(events, "echo", resume=True, **OPTIONS["echo"] | settings)


@saved("plain-echo.safetensors")
def test_a_released_predictor_gives_back_its_events(path):
    events = Predictor.load(path, "cpu").events()
    np.testing.assert_array_equal(events, np.column_stack([Plain.src, Plain.dst, Plain.t])[:CUT])


@saved("plain-recency_popularity.safetensors")
def test_a_released_predictor_is_reported_and_measured_as_a_new_one_is(path):
    old = Predictor.load(path, "cpu")
    assert "No verdict" in render_report(old.metrics, example_lists(old))
    new = fitted(path.stem, new_only=False)
    theirs, ours = (p.evaluate(*Plain().later(None), horizon=900) for p in (old, new))
    assert theirs | {"config": None} == ours | {"config": None}
    old.observe(*Plain().later(None))
    assert not old.update(progress=False)["test"]["ranking"]["exact"]


@saved("plain-echo.checkpoint")
def test_a_released_checkpoints_easier_validation_does_not_outrank_later_epochs(path, tmp_path):
    resumed = fitted(path.stem, checkpoint=shutil.copy(path, tmp_path), resume=True)
    assert resumed.metrics["curves"][0]["score"] < 0 < resumed.metrics["curves"][1]["score"]


def test_every_older_format_has_a_migration():
    for steps in migrations.MIGRATIONS.values():
        assert list(steps) == list(range(1, FORMAT_VERSION))


@saved("events.pt")
def test_a_log_saved_by_torch_keeps_its_ids_times_and_features(path):
    events, rows = torch.load(path), Export.table[:CUT]
    assert events.schema.nodes.decode(events.src).tolist() == rows.Kunde.tolist()
    assert events.schema.format_time(events.t[0]) == "2024-02-29T23:01:00Z"
    predictor = fit(events, "echo", epochs=1, progress=False)
    predictor.observe(*Export().later(predictor.schema))
    assert predictor.num_events == len(STEPS)


@saved("parts.pt")
def test_the_parts_load_their_released_state(path):
    loaded = parts()
    loaded.load_state_dict(torch.load(path))
    np.testing.assert_allclose(reads(*loaded), recorded(path), rtol=1e-4, atol=1e-5)


@saved("study")
def test_a_studys_finished_runs_are_found(path, tmp_path):
    folder = shutil.copytree(path, tmp_path / "study")
    then = "dim=256 hidden_dim=128 num_negatives=12 calibration=2 lr=0.005"
    flags = [part for setting in then.split() for part in ("--set", setting)]
    assert "Runs: 1 finished" in reproduce(folder, "--tables-only", *flags)


def write(folder):
    folder.mkdir(parents=True)
    found = {}
    for name in sorted(WRITTEN):
        predictor = fitted(name)
        predictor.save(folder / f"{name}.safetensors")
        found[name] = answers(predictor, log_of(name))
    for name in INTERRUPTED:
        stop = mock.patch.object(Trainer, "validate", side_effect=[{"rnd": 0.5}, KeyboardInterrupt])
        with stop, suppress(KeyboardInterrupt):
            fitted(name, checkpoint=folder / f"{name}.checkpoint")
    torch.save(Export().events(), folder / "events.pt")
    own, events = parts(), Wide().events()
    for part in own:
        for batch in (events[:60], events[60:]):
            part.update_state(batch.src, batch.dst, batch.t, batch.msg)
    torch.save(own.state_dict(), folder / "parts.pt")
    found["parts"] = reads(*own)
    with tempfile.TemporaryDirectory() as scratch:
        reproduce(Path(scratch, "study"))
        shutil.copytree(Path(scratch, "study/runs"), folder / "study/runs")
    (folder / "answers.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.cli import app
from pyg_tnsf.cli.run_folder import claim
from pyg_tnsf.training.trainer import Trainer
from pyg_tnsf.utils import storage

RESULTS = {"metrics.json", "predictor.safetensors", "report.html"}
FILES = RESULTS | {"checkpoint.safetensors"}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def metrics_of(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def untimed(metrics):
    return {name: value for name, value in metrics.items() if not name.endswith("seconds")}


@pytest.fixture
def train(cli, logs):
    return lambda options, **kwargs: cli("train", logs / "log.csv", *options.split(), **kwargs)


@pytest.fixture
def run(trained):
    return shutil.copytree(trained, Path("run"))


def test_it_gives_what_fit_gives(trained, logs):
    assert set(contents(trained)) == FILES
    expected = fit(read_events(logs / "log.csv"), epochs=1, progress=False).metrics
    assert untimed(metrics_of(trained)) == untimed(expected)
    assert Predictor.load(trained / "predictor.safetensors").metrics == metrics_of(trained)


def test_options_reach_the_model_and_the_settings(train):
    result = train(
        "--out run --quiet --model tetgn --alpha 1.5 --beta 0.01 --id-dim 4 --epochs 1 --seed 3 "
        "--no-prefetch --rank-queries all --set dim=8 --set weight-decay=1e-3 "
        "--set exponential=true --set schedule=one_cycle --set epoch-events=50"
    )
    config = metrics_of("run")["config"]
    own = {"alpha": 1.5, "beta": 0.01, "id_dim": 4, "dim": 8, "exponential": True}
    assert own.items() <= config["model_options"].items()
    settings = {"seed": 3, "prefetch": False, "rank_queries": "all", "weight_decay": 1e-3}
    assert (settings | {"schedule": "one_cycle", "epoch_events": 50}).items() <= config.items()
    assert not result.stderr


def test_table(train):
    lines = train("--model recency --out run --rank-queries 20 --visibility window").stdout
    rows, said = [line.split() for line in lines.splitlines()], " ".join(lines.split())
    assert max(map(len, lines.splitlines())) <= 80
    assert "Test split: 90 events, window visibility" in said
    assert "a sample of 20 queries" in said
    assert "--rank-queries all" in said
    figures = metrics_of("run")["baselines"]["edgebank"]
    pairs = [figures["transductive"][k][m] for m in ("ap", "auc") for k in ("rnd", "hist", "ind")]
    ranks = [figures["ranking"][name] for name in ("mrr", "hits@1", "hits@10")]
    shown = [figures["transductive"][k]["informative"] for k in ("rnd", "hist", "ind")] * 2
    cells = zip(pairs + ranks, shown + [True] * 3, strict=True)
    assert ["edgebank", *(f"{100 * value:.1f}" if show else "-" for value, show in cells)] in rows
    assert lines.startswith("No verdict: too few events were ranked (20).")


def test_no_test_split(train):
    said = train("--model recency --test-ratio 0").stdout
    assert "Validation split" in said
    assert "sample" not in said


def test_each_run_gets_a_new_folder(train):
    train("--model recency")
    train("--model edgebank")
    models = [metrics_of(f"runs/log-{n}")["config"]["model"] for n in (1, 2)]
    assert models == ["recency", "edgebank"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--model nope", "there is no model 'nope'"),
        ("--gamma 2", "gamma must be in [0, 1]"),
        ("--alpha 2", "alpha is neither a setting nor an option of echo"),
        ("--rank-queries some", "rank_queries must be"),
        ("--device abacus", "device must be"),
        ("--set dim=wide", "dim must be int"),
        ("--set checkpoint=elsewhere", "checkpoint is neither"),
        ("--set lr=1 --lr 2", "lr is given twice"),
        ("--resume", "--resume needs"),
        ("--overwrite", "--overwrite needs"),
        ("--resume --overwrite --out run", "cannot both"),
        ("", "there is no file 'absent.csv'"),
        ("--out new/deep/run", "there is no file 'absent.csv'"),
    ],
)
def test_a_failed_start_names_its_first_cause_and_leaves_nothing(cli, options, error):
    cli("train", "absent.csv", *options.split(), error=error)
    assert not list(Path().iterdir())


def test_an_unwritable_folder_fails_before_the_data_is_read(cli, monkeypatch):
    Path("file").touch()
    cli("train", "absent.csv", "--out", "file/run", error="cannot make a folder")
    Path("run/report.html").mkdir(parents=True)
    cli("train", "absent.csv", "--out", "run", "--overwrite", error="it is a folder")

    def refuse(dir):  # Permissions would not stop a test that runs as root.
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    cli("train", "absent.csv", "--out", "other", error="cannot write in other: Permission denied")


def test_another_run_is_never_overwritten_unasked(train, run):
    before = contents(run)
    train("--out run", error="holds a finished run")
    train("--out run --resume --epochs 1 --seed 1", error="other seed")
    train("--out run --resume --model recency", error="another model")
    assert contents(run) == before
    for name in RESULTS:
        (run / name).unlink()
    train("--out run", error="holds an interrupted run; give --resume")


@pytest.mark.skipif(sys.platform == "win32", reason="folders cannot be locked")
def test_a_folder_in_use_is_refused(train):
    with claim(Path("run"), "log", resume=False, overwrite=False), ThreadPoolExecutor() as other:
        other.submit(train, "--out run --overwrite", error="another run is writing").result()


def test_overwrite_keeps_the_old_results_until_all_new_ones_exist(train, run, monkeypatch):
    (run / "notes.txt").write_text("mine")
    before = contents(run)

    def full(*args):
        raise OSError("No space left")

    with monkeypatch.context() as patch:
        patch.setattr("pyg_tnsf.cli.run_folder.write_json", full)
        train("--out run --overwrite --model recency", error="No space left")
    assert contents(run) == before

    train("--out run --overwrite --epochs 1 --seed 1")
    assert Predictor.load(run / "predictor.safetensors").metrics["config"]["seed"] == 1
    train("--out run --overwrite --model recency")
    assert set(contents(run)) == RESULTS | {"notes.txt"}
    train("--out run --resume --model recency", error="has finished")


def test_resume_with_no_checkpoint_starts_from_the_beginning(train, trained):
    assert "from the beginning" in train("--out run --resume --epochs 1").stderr
    assert untimed(metrics_of("run")) == untimed(metrics_of(trained))


def test_resume_of_a_finished_run_only_evaluates(cli, train, run, logs, monkeypatch):
    cli("predict", run, "--events", logs / "later.csv", "--save", run)
    monkeypatch.delattr(Trainer, "run_epoch")
    assert "had finished" in train("--out run --resume --epochs 1 --rank-queries 7").stderr
    assert metrics_of(run)["test"]["ranking"]["queries"] == 7
    assert Predictor.load(run / "predictor.safetensors").num_events == 700


def test_ctrl_c_says_how_to_continue(cli, logs, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "restore_best", interrupt)
    result = CliRunner().invoke(app, ["train", str(logs / "log.csv"), "--epochs", "1"])
    assert result.exit_code == 130
    assert f"--out {Path('runs/log-1')} --resume" in result.stderr
    cli("predict", "runs/log-1", "--source", "u0", error="has not finished")


# Each kills its own process in the second epoch: between two steps, or half-way through the file.
KILLS = {
    "epoch": """
train = Trainer.train
Trainer.train = lambda self, epoch, _: train(self, epoch, kill if epoch else lambda: None)
""",
    "save": """
save = safetensors.torch.save_file
def cut_off(tensors, path, metadata):
    save(tensors, path, metadata)
    if os.path.exists("run/checkpoint.safetensors"):
        os.truncate(path, os.path.getsize(path) // 2)
        kill()
safetensors.torch.save_file = cut_off
""",
}
SCRIPT = """
import os, signal, safetensors.torch, torch
from pyg_tnsf.cli import main
from pyg_tnsf.training.trainer import Trainer
torch.set_num_threads(1)
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)
{}
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("moment", "model"), [("epoch", "tetgn"), ("save", "echo")])
def test_a_killed_run_resumes_to_the_same_result(train, logs, moment, model):
    options = f"--model {model} --epochs 2 --batch-size 100 --set dim=8 --device cpu"
    train(f"{options} --out whole")
    command = [sys.executable, "-c", SCRIPT.format(KILLS[moment]), "train", logs / "log.csv"]
    killed = subprocess.run([*command, *options.split(), "--out", "run"], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr.decode()
    assert (
        len(storage.load("run/checkpoint.safetensors", "checkpoint")[1]["trainer"]["curves"]) == 1
    )

    progress = train(f"{options} --out run --resume").stderr
    assert "epoch 1" not in progress
    assert "epoch 2" in progress
    assert set(contents("run")) == FILES
    assert untimed(metrics_of("run")) == untimed(metrics_of("whole"))
    states = [
        Predictor.load(f"{n}/predictor.safetensors").model.state_dict() for n in ("run", "whole")
    ]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_it_begins_by_saying_how_it_read_the_files(cli):
    for part in (0, 1):
        rows = [
            f"n{row % 5},n{row % 7},2024-03-0{1 + row // 10},x\n"
            for row in range(20 * part, 20 * part + 20)
        ]
        Path(f"{part}.csv").write_text("from,to,date,note\n" + "".join(rows) + ",n1,2024-03-01,x\n")
    options = "--model", "recency", "--undirected", "--drop-incomplete", "--out", "run"
    said = cli("train", "0.csv", "1.csv", *options).stderr.split("Running")[0]
    for fact in (
        "Read 40 events from 0.csv",
        "sources in column 'from', destinations in 'to', times in 'date'",
        "One id space: 7 nodes",
        "undirected",
        "from 2024-03-01T00:00:00Z to 2024-03-04T00:00:00Z",
        "2 files were read",
        "columns not used: note",
        "2 incomplete row(s) of 42 left out",
    ):
        assert said.count(fact) == 1
    # Four distinct days leave each split at least one.
    data = json.loads(Path("run/metrics.json").read_text())["data"]
    assert (data["val_from"][:10], data["test_from"][:10]) == ("2024-03-03", "2024-03-04")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--val-from", 40, "--test-from", 50, "--rank-queries", 0], [40, 50]),
        (["--val-ratio", 0, "--test-ratio", 0], [None, None]),
    ],
)
def test_splits_by_time_or_none(cli, options, expected):
    Path("log.csv").write_text("src,dst,t\n" + "".join(f"{t % 5},{t % 7},{t}\n" for t in range(60)))
    cli("train", "log.csv", "--model", "recency", "--out", "run", *options)
    data = json.loads(Path("run/metrics.json").read_text())["data"]
    assert [data["val_from"], data["test_from"]] == expected

import json
from pathlib import Path


def test_a_new_model_and_a_saved_one_agree(cli, trained, logs):
    command = "classify", logs / "log.csv", "--label", "flag"
    said = cli(*command, "--epochs", 1, "--out", "auc.json").stdout
    test = json.loads(Path("auc.json").read_text())["test"]
    row = ["test", "90", str(min(test["class_counts"])), f"{100 * test['auc']:.1f}"]
    assert said.splitlines()[-1].split() == row
    assert cli(*command, "--predictor", trained).stdout == said


def test_refusals(cli, trained, logs):
    cli("classify", logs / "log.csv", error="no labels")
    cli("classify", "absent.csv", "--epochs", 0, error="epochs must be at least 1")
    cli("classify", "absent.csv", "--predictor", trained, "--lr", 1, error="lr does not apply")

import json
from pathlib import Path

import pandas as pd

from pyg_tnsf import Predictor


def test_it_gives_what_the_predictor_gives(cli, trained, logs):
    options = "--visibility", "window", "--rank-queries", 30, "--out", "later.json"
    said = cli("evaluate", trained, logs / "later.csv", *options).stdout
    later = pd.read_csv(logs / "later.csv", dtype={"dst": str})
    expected = Predictor.load(trained / "predictor.safetensors").evaluate(
        later.src, later.dst, later.time, visibility="window", rank_queries=30
    )
    assert json.loads(Path("later.json").read_text()) == expected
    assert "100 events, window visibility" in said
    row = next(line for line in said.splitlines() if line.startswith("echo  "))
    assert row.split()[7] == f"{100 * expected['test']['ranking']['mrr']:.1f}"


def test_events_that_the_model_has_observed(cli, trained, logs):
    cli("evaluate", trained, logs / "log.csv", error="600 of the 600 events")
    last = pd.read_csv(logs / "log.csv").time.max()
    Path("tied.csv").write_text(f"src,dst,time\nu0,001,{last}\nu0,001,{last + 1}\n")
    cli(
        "evaluate",
        trained,
        "tied.csv",
        error=f"1 of the 2 events in tied.csv are at or before {last}",
    )


def test_options_are_checked_first(cli, trained):
    cli("evaluate", trained, "absent.csv", "--visibility", "all", error="visibility must be")
    saved = trained / "predictor.safetensors"
    cli("evaluate", trained, "absent.csv", "--out", saved, error="also uses it")

import io
from pathlib import Path

import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.cli.csv_output import write_csv

LATE = 10**7


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"src": str, "dst": str}, keep_default_na=False)


def assert_same(text, expected):
    assert len(expected)
    pd.testing.assert_frame_equal(table(text), expected, check_dtype=False)


@pytest.fixture
def predictor(trained):
    return Predictor.load(trained / "predictor.safetensors")


@pytest.fixture
def predict(cli, trained):
    return lambda options, **kwargs: cli("predict", trained, *options.split(), **kwargs)


def test_top_k(cli, trained, predictor):
    result = cli("predict", trained / "predictor.safetensors", "--source", "u0")
    assert_same(result.stdout, predictor.top_k("u0"))
    assert not result.stderr


@pytest.mark.parametrize("flag", ["exact", "shortlist"])
def test_top_k_by_either_method(predict, predictor, flag, monkeypatch):
    monkeypatch.setattr("pyg_tnsf.history.catalogue._PLACES", (1, 1, 1))
    monkeypatch.setattr("pyg_tnsf.history.catalogue._LATEST_EVENTS", 1)
    monkeypatch.setattr("pyg_tnsf.history.catalogue._SPREAD_EVENTS", 1)
    monkeypatch.setattr("pyg_tnsf.serving.ranking.EXACT_LIMIT", 0 if flag == "exact" else 10**6)
    expected = predictor.top_k("nobody", exact=flag == "exact")
    assert not expected.equals(predictor.top_k("nobody"))
    assert_same(predict(f"--source nobody --{flag}").stdout, expected)


def test_top_k_with_every_option(predict, predictor):
    pool = predictor.top_k("u0", k=100).dst.tolist()[::2]
    Path("sources").write_bytes(b"\xef\xbb\xbfu2\r\n\r\nnobody\r\n")
    Path("pool").write_text("\n".join(pool))
    result = predict(
        f"--source u0 --sources sources --candidates pool --candidate 007x --k 3 --at {LATE} "
        "--new-only --out top.csv"
    )
    expected = predictor.top_k(["u0", "u2", "nobody"], LATE, 3, ["007x", *pool], new_only=True)
    assert_same(Path("top.csv").read_text(), expected)
    assert "never seen, so scored as new: '007x' and 1 more" in result.stderr
    assert not result.stdout


def test_pairs(predict, predictor):
    pairs = pd.DataFrame({"src": ["u2", "u0"], "dst": ["001", "003"], "time": [LATE, LATE - 9999]})
    pairs.to_csv("timed.csv", index=False)
    scores = predictor.score(pairs.src, pairs.dst, pairs.time)
    assert_same(predict("--pairs timed.csv").stdout, pairs.assign(score=scores))
    predict(f"--pairs timed.csv --at {LATE}", error="has times of its own")

    (pairs := pairs.drop(columns="time")).to_csv("plain.csv", index=False)
    scores = predictor.score(pairs.src, pairs.dst, LATE)
    assert_same(predict(f"--pairs plain.csv --at {LATE}").stdout, pairs.assign(score=scores))


def test_newer_events_are_kept_only_on_request(cli, predict, predictor, trained, logs):
    before = (trained / "predictor.safetensors").read_bytes()
    later = table((logs / "later.csv").read_text())
    later.rename(columns={"src": "who"}).to_csv("later.csv", index=False)
    predictor.observe(later.src, later.dst, later.time)
    events = "--events later.csv --src who"
    assert_same(predict(f"{events} --source u0").stdout, predictor.top_k("u0"))

    predict(f"{events} --save newer --source u0 --at soon", error="soon")
    assert not Path("newer").exists()
    predict(f"{events} --save newer")
    assert_same(cli("predict", "newer", "--source", "u0").stdout, predictor.top_k("u0"))
    assert (trained / "predictor.safetensors").read_bytes() == before


def test_datetimes(cli, logs):
    frame = table((logs / "log.csv").read_text())
    frame["time"] = pd.to_datetime(frame.time, unit="s")
    predictor = fit(read_events(frame), "recency")
    predictor.save("model")
    top = cli("predict", "model", "--source", "u0", "--at", "1971-01-01T01:00+01:00").stdout
    assert_same(top, predictor.top_k("u0", "1971-01-01"))
    Path("pairs.csv").write_text("src,dst,time\nu0,001,1971-01-01\n")
    scored = table(cli("predict", "model", "--pairs", "pairs.csv").stdout)
    assert scored.time.tolist() == ["1971-01-01T00:00:00Z"]


def test_ids_that_a_spreadsheet_would_run(predict):
    risky, harmless = ["=1+1", "@me", "-2+3", "+A1"], ["-5", "007", "NA", 'a,"b"', "é"]
    Path("ids").write_text("\n".join(risky + harmless), encoding="utf-8")
    safe = predict("--sources ids --k 1")
    assert table(safe.stdout).src.tolist() == [f"'{name}" for name in risky] + harmless
    assert "--raw-ids" in safe.stderr
    assert table(predict("--sources ids --k 1 --raw-ids").stdout).src.tolist() == risky + harmless


def test_control_characters_do_not_reach_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    write_csv(pd.DataFrame({"src": ["a\x1b[2J"], "dst": [-1]}), None, raw_ids=False)
    assert capsys.readouterr().out == "src,dst\na\\x1b[2J,-1\n"


def test_integer_ids_and_an_empty_answer(cli):
    frame = pd.DataFrame({"src": 1, "dst": [2**63 + 1, 5] * 10, "time": range(20)})
    fit(read_events(frame), "recency").save("model")
    top = table(cli("predict", "model", "--source", 1).stdout)
    assert top.dst.tolist() == ["5", str(2**63 + 1)]
    assert table(cli("predict", "model", "--source", 1, "--k", 1).stdout).dst.tolist() == ["5"]
    assert cli("predict", "model", "--source", 1, "--new-only").stdout == "src,rank,dst,score\n"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("", "give --source"),
        ("--source u0 --pairs empty", "not both"),
        ("--pairs empty --k 3", "--k applies only with --source"),
        ("--pairs empty --new-only", "--new-only applies only"),
        ("--pairs empty --exact", "--exact applies only"),
        ("--pairs empty --shortlist", "--shortlist applies only"),
        ("--source u0 --candidate a --shortlist", "--shortlist does not apply"),
        ("--source u0 --save copy", "--save applies only with --events"),
        ("--source u0 --timezone UTC", "--timezone applies only with --events"),
        ("--events empty --save copy --out top.csv", "--out applies only"),
        ("--source u0 --k 0", "--k must be at least 1"),
        ("--sources empty", "empty has no ids"),
        ("--sources absent", "cannot read absent"),
        ("--source u0 --at noon", "noon"),
        ("--source u0 --out absent/top.csv", "cannot write in absent"),
        ("--pairs empty --out empty", "also uses it"),
    ],
)
def test_refusals(predict, options, error):
    Path("empty").touch()
    predict(options, error=error)
    assert [path.name for path in Path().iterdir()] == ["empty"]


def test_a_file_that_is_no_predictor(cli, trained):
    cli("predict", trained / "checkpoint.safetensors", "--source", "u0", error="it is a pyg_tnsf")


def test_node_features_are_given_first_and_can_be_saved(cli, logs):
    Path("items.csv").write_text("dst,kind\n000,a\n001,b\n002,a\n")
    Path("new.csv").write_text("dst,kind\nfresh,b\n")
    events = read_events(logs / "log.csv", bipartite=True, node_features="items.csv")
    (predictor := fit(events, epochs=1, progress=False, rank_queries=0)).save("model")
    question, unknown = (
        ("predict", "model", "--source", "u0", "--candidate", "fresh"),
        predictor.score("u0", "fresh"),
    )
    predictor.set_node_features("new.csv")
    expected = predictor.top_k("u0", candidates="fresh")
    assert expected.score.item() != unknown
    assert_same(cli(*question, "--node-features", "new.csv").stdout, expected)
    cli(*question, "--node-features", "new.csv", "--out", "new.csv", error="new.csv")
    cli("predict", "model", "--node-features", "new.csv", "--save", "model")
    assert_same(cli(*question).stdout, expected)

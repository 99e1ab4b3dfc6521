import io
import json
from pathlib import Path

import numpy as np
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
    def newest(catalogue, src, visible, *_, **__):
        return np.tile(catalogue.destinations(visible[0])[-10:], (len(src), 1))

    monkeypatch.setattr("pyg_tnsf.history.catalogue.Catalogue.shortlists", newest)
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


def test_every_source_less_what_is_excluded(predict, predictor):
    predict("--all-sources --k 2 --out yesterday.csv")
    yesterday = table(Path("yesterday.csv").read_text())
    assert_same(Path("yesterday.csv").read_text(), predictor.top_k(k=2))
    Path("gone").write_text("001\nnever seen\n")
    result = predict("--all-sources --exclude 000 --exclude-ids gone --exclude-pairs yesterday.csv")
    pairs = zip(yesterday.src, yesterday.dst, strict=True)
    assert_same(result.stdout, predictor.top_k(exclude=["000", "001", *pairs]))
    assert not result.stderr


def test_top_sources(predict, predictor):
    result = predict("--destination 001 --destination new --k 4 --new-only --exclude u1")
    expected = predictor.top_sources(["001", "new"], k=4, new_only=True, exclude="u1")
    assert_same(result.stdout, expected)
    assert "never seen, so scored as new: 'new'" in result.stderr
    assert_same(predict("--all-destinations --k 1").stdout, predictor.top_sources(k=1))


def test_similar_nodes_and_known_ids(cli, trained, predictor):
    def csv(command, *options):
        return cli(command, trained, *options).stdout

    def text(frame):
        return frame.to_csv(index=False, lineterminator="\n")

    assert csv("similar", "--all-destinations", "--k", 2) == text(predictor.similar(k=2))
    expected = predictor.similar(src=predictor.sources(), exclude="u1")
    assert csv("similar", "--all-sources", "--exclude", "u1") == text(expected)
    assert "'new'" in cli("similar", trained, "--destination", "new").stderr
    cli("similar", trained, error="give --destination")

    middle = predictor.events().t[20]
    known = pd.read_csv(io.StringIO(csv("ids", "--at", middle)), dtype=str).groupby("side").id
    assert known.get_group("src").tolist() == predictor.sources(middle).tolist()
    assert known.get_group("dst").tolist() == predictor.destinations(middle).tolist()
    assert csv("ids", "--side", "dst").count("\n") == 1 + len(predictor.destinations())
    cli("ids", trained, "--side", "item", error="src or dst")


def test_explain(cli, trained, predict, predictor):
    predict("--source u0 --k 2 --out top.csv")
    top, result = table(Path("top.csv").read_text()), cli("explain", trained, "--pairs", "top.csv")
    expected = predictor.explain(top.src, top.dst)
    assert table(result.stdout).sentence.tolist() == expected.sentence.tolist()
    assert list(map(json.loads, table(result.stdout).evidence)) == expected.evidence.tolist()
    assert not result.stderr
    named = "--source", "u0", "--destination", top.dst[0], "--destination", top.dst[1]
    assert cli("explain", trained, *named).stdout == result.stdout
    for options in ((), named[:2], (*named, "--pairs", "top.csv")):
        cli("explain", trained, *options, error="give --source with --destination, or --pairs")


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
        ("--source u0 --destination 001", "not both"),
        ("--source u0 --all-sources", "not both"),
        ("--destination 001 --exact", "--exact applies only"),
        ("--pairs empty --exclude 001", "--exclude applies only"),
        ("--source u0 --exclude-ids empty --out empty", "also uses it"),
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

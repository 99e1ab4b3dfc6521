"""Echo beside other libraries' recommenders, on the same test queries of the same logs.

    python benchmarks/recommenders.py --data FOLDER --cache FILE

docs/benchmarks.md says how to install the peers, and what each of them can see.
"""

import argparse
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import logs
import numpy as np
import torch
from peers import PEERS, import_peer
from peers.cache import Cache
from peers.contest import Contest
from peers.search import Search, rank_test, timed
from ranks import error, rank_exactly, with_error
from tables import print_table
from turns import Rows

from pyg_tnsf import fit

RULES = ("popularity", "cooccurrence")
VALIDATION_QUERIES = 2000
TIMED_BATCHES = 12


def run_peer(name: str, contest: Contest, cache: Cache, queries: int) -> dict[str, Any]:
    """From the cache, if that has ranked these queries. Then the peer need not be installed."""
    entry, wanted = cache.entry(contest, name), contest.queries(contest.test, queries)
    if "test" not in entry or not np.isin(wanted, entry["test"]["events"]).all():
        kind = import_peer(name)
        best = Search(kind, contest, VALIDATION_QUERIES, entry["trials"], cache.save).best()
        entry["test"] = rank_test(kind, contest, best, queries)
        entry["version"] = f"{kind.package} {version(kind.package)}"
        cache.save()
    test, trial = entry["test"], entry["test"]["trial"]
    ranks = np.array(test["ranks"])[np.isin(test["events"], wanted)]
    chosen = ", ".join(f"{name}={value}" for name, value in trial["settings"].items())
    epochs = len(trial["chosen"].get("curve", [])) or ""
    return {"ranks": ranks[None], "epochs": epochs, "settings": chosen, **trial["seconds"]}


def run_ours(model: str, contest: Contest, seeds: list[int], queries: int) -> dict[str, Any]:
    ranks, seconds = [], {}
    for seed in seeds:
        with timed(seconds):
            predictor = fit(
                contest.events, model, seed=seed, rank_queries=0, device="cpu", progress=False
            )
        ranks.append(rank_exactly(predictor, "test", queries)[1])
    mean_seconds = {clock: total / len(seeds) for clock, total in seconds.items()}
    epochs = len(predictor.metrics["curves"]) or ""
    return {"ranks": np.array(ranks), "epochs": epochs, "settings": "defaults", **mean_seconds}


def accuracy(contest: Contest, cache: Cache, args: argparse.Namespace) -> Rows:
    results, src = {}, contest.log.src[contest.queries(contest.test, args.queries)]
    for name in sorted(args.only, key="echo".__eq__):
        if name in PEERS:
            result = run_peer(name, contest, cache, args.queries)
        else:
            result = run_ours(name, contest, args.seeds if name == "echo" else [0], args.queries)
        results[name] = reciprocal = (1 / result["ranks"]).mean(axis=0)
        rivals = [values for other, values in results.items() if other != "echo"]
        best = max(rivals, key=np.mean) if name == "echo" and rivals else None
        yield {
            "Model": name,
            "MRR": with_error(reciprocal, src),
            "Hits@10": 100 * (result["ranks"] <= 10).mean(),
            "Over the best other": "" if best is None else ratio(reciprocal, best, src),
            "Epochs": result["epochs"],
            "Training (s)": result["wall"],
            "Training (CPU s)": result["cpu"],
            "Settings": result["settings"],
        }


def ratio(ours: np.ndarray, theirs: np.ndarray, src: np.ndarray) -> str:
    """Of two means over the same queries, with its error bar."""
    value = ours.mean() / theirs.mean()
    return f"{value:.2f} ± {error(ours - value * theirs, src) / theirs.mean():.2f}"


def timing(contest: Contest, cache: Cache, args: argparse.Namespace) -> Rows:
    """Training time from a few batches of SASRec and two epochs of Echo, one after the other."""
    if "sasrec" in args.only:
        if "test" not in (entry := cache.entry(contest, "sasrec")):
            raise SystemExit("--timing needs SASRec's epochs from --cache: run without it first")
        trial, train = entry["test"]["trial"], contest.table[: contest.val.start]
        peer = import_peer("sasrec")(trial["settings"], contest.num_items)
        for name, as_shipped in (("sasrec", False), ("sasrec, as shipped", True)):
            each = peer.epoch_seconds(train, TIMED_BATCHES, as_shipped)
            yield timing_row(name, each, len(trial["chosen"]["curve"]), 0.0)
    if "echo" in args.only:
        ends = [time.perf_counter()]

        def on_epoch(epoch: int, _: dict[str, Any]) -> bool:
            ends.append(time.perf_counter())
            return epoch == 2

        options = {"rank_queries": 0, "device": "cpu", "progress": False, "on_epoch": on_epoch}
        config, spans = fit(contest.events, **options).metrics["config"], np.diff(ends)
        yield timing_row("echo", spans[-1], config["epochs"], max(spans[0] - spans[-1], 0.0))


def timing_row(model: str, each: float, epochs: int, once: float) -> dict[str, Any]:
    figures = {"An epoch (s)": each, "Epochs": epochs, "Once (s)": once}
    return {"Model": model, **figures, "Training (s)": once + each * epochs}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, models = parser.add_argument, [*RULES, *PEERS, "echo"]
    files = ", ".join(file for file, *_ in logs.SHOPS.values())
    add("--data", type=Path, metavar="FOLDER", help=f"holds {files}; else a log is generated")
    add("--logs", nargs="+", choices=logs.SHOPS, help="by default, all")
    add("--only", nargs="+", choices=models, default=models, help="by default, all")
    add("--cache", type=Path, metavar="FILE", help="a JSON file that keeps the peers' results")
    add("--queries", type=int, default=10_000, help="test events to rank (default: 10,000)")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="Echo's (default: 0 1 2)")
    add("--timing", action="store_true", help="only time Echo's and SASRec's epochs")
    args = parser.parse_args()
    if args.queries < 2:
        parser.error("--queries must be at least 2")
    if args.cache and not args.cache.parent.is_dir():
        parser.error(f"cannot write {args.cache}: its folder does not exist")
    args.logs = logs.chosen(parser, args, {name: file for name, (file, *_) in logs.SHOPS.items()})
    return args


def main() -> None:
    args = parse()
    cache = Cache(args.cache)
    if "echo" in args.only:
        logs.compile_kernels()
    for name in args.logs:
        contest = Contest(logs.load_shop(name, args.data))
        count = len(contest.queries(contest.test, args.queries))
        print(f"\n{name}: {count:,} queries, {torch.get_num_threads()} torch threads\n")
        print_table((timing if args.timing else accuracy)(contest, cache, args))


if __name__ == "__main__":
    main()

"""The recommenders' leave-one-out protocol on Amazon's Beauty and Toys, and a list for every user.

    python benchmarks/leave_one_out.py --data FOLDER [--logs beauty] [--only accuracy lists]

The column `step` is the time: a user's last item has step 1000, and the one before it 999.
"""

import argparse
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import torch
from peers import import_peer
from pyg_epoch import pyg_epoch_seconds
from ranks import rank_exactly
from tables import print_table
from turns import Rows, fair_clock

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.evaluation.pool import sample

FILES = {"beauty": "amazon-beauty.csv.gz", "toys": "amazon-toys.csv.gz"}
VAL_STEP, TEST_STEP, K = 999, 1000, 10
ALS_SETTINGS = {"factors": 64, "alpha": 40, "regularization": 10, "half_life": None}


def load(name: str, folder: Path | None) -> pd.DataFrame:
    if name in FILES:
        return logs.shop_table(folder, FILES[name], "user", "item", "step")
    events = generate_events(3000, 200, bipartite=True)
    table = pd.DataFrame({"src": events.src, "dst": events.dst}).drop_duplicates()
    table = table[table.groupby("src").transform("size") >= 3]
    return table.assign(t=TEST_STEP - table.groupby("src").cumcount(ascending=False))


def trained(name: str, table: pd.DataFrame, seed: int, args: argparse.Namespace) -> Predictor:
    if not (file := args.cache / f"{name}-{args.model}-{seed}.safetensors").exists():
        splits = {"val_from": VAL_STEP, "test_from": TEST_STEP, "rank_queries": 0}
        events = read_events(table, bipartite=True)
        fit(events, args.model, **splits, seed=seed, device="cpu", progress=False).save(file)
    return Predictor.load(file, "cpu")


def accuracy(name: str, table: pd.DataFrame, args: argparse.Namespace) -> Rows:
    """Each user's last item, ranked among all the items that the user has not had."""
    runs = []
    for seed in args.seeds:
        predictor = trained(name, table, seed, args)
        unseen = rank_exactly(predictor, args.split, args.users)[0]["unseen"]
        runs.append(
            {
                "Hits@10": 100 * unseen["hits@10"],
                "NDCG@10": 100 * unseen["ndcg@10"],
                "Training (s)": predictor.metrics["fit_seconds"],
            }
        )
        yield {"Seed": seed, "Users": unseen["queries"], **runs[-1]}
    yield {"Seed": "mean", "Users": unseen["queries"], **pd.DataFrame(runs).mean()}


def lists(name: str, table: pd.DataFrame, args: argparse.Namespace) -> Rows:
    """Ten unseen items for every user, from the events before the last step."""
    past, last = table[table.t < TEST_STEP], table[table.t == TEST_STEP]
    predictor = trained(name, table, args.seeds[0], args)
    predictor.forget(after=VAL_STEP)
    predictor.top_k(last.src.iloc[0], new_only=True)  # A server has done this long since.
    clock, training = fair_clock(), read_events(table[table.t < VAL_STEP], bipartite=True)
    unit = pyg_epoch_seconds(training, batches=80, clock=clock)
    contestants = {args.model: lambda: predictor.top_k(t=TEST_STEP, k=K, new_only=True)}
    if find_spec("implicit"):
        contestants["als"] = als_lists(past)
    else:
        print("ALS is left out, since `implicit` is not installed", file=sys.stderr)
    for model, make in contestants.items():
        started = clock()
        listed = make()
        seconds = clock() - started
        yield {
            "Model": model,
            "Users": listed.src.nunique(),
            "Seconds": seconds,
            "PyG epochs": seconds / unit,
            "Hits@10": 100 * len(hits(listed, last)) / len(last),
        }


def kept(name: str, table: pd.DataFrame, args: argparse.Namespace) -> Rows:
    """What the shortlists of `top_k` lose. They also gain hits, where a rival is left out."""
    last = table[table.t == TEST_STEP]
    users = last.src.to_numpy()[sample(len(last), args.users or len(last), 0)]
    predictor = trained(name, table, args.seeds[0], args)
    predictor.forget(after=VAL_STEP)
    served, exact = (
        hits(predictor.top_k(users, TEST_STEP, K, new_only=True, exact=exact), last)
        for exact in (None, True)
    )
    yield {
        "Users": len(users),
        "Exact hits": len(exact),
        "Served hits": len(served),
        "Exact hits that are served (%)": 100 * len(served & exact) / max(len(exact), 1),
    }


def hits(listed: pd.DataFrame, last: pd.DataFrame) -> set:
    return set(listed.merge(last, on=["src", "dst"]).src)


def als_lists(past: pd.DataFrame):
    """Fits ALS, and returns the call that makes its lists from the stored factors."""
    item, items = pd.factorize(past.dst)
    events, users = past.assign(item=item), past.src.unique()
    peer = import_peer("als")(ALS_SETTINGS, len(items))
    peer.fit(events, None)
    matrix = peer.of_events(events)

    def make() -> pd.DataFrame:
        best, _ = peer.model.recommend(np.arange(len(users)), matrix, K)
        return pd.DataFrame({"src": users.repeat(K), "dst": items[best.ravel()]})

    return make


def main() -> None:
    sections = {section.__name__: section for section in (accuracy, lists, kept)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, files = parser.add_argument, " and ".join(FILES.values())
    add("--data", type=Path, metavar="FOLDER", help=f"holds {files}; else a log is generated")
    add("--logs", nargs="+", choices=FILES, help="by default, both")
    add("--only", nargs="+", choices=sections, default=list(sections), help="by default, all")
    add("--model", default="echo")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="lists are of the first")
    add("--split", choices=("val", "test"), default="test", help="of the section accuracy")
    add("--users", type=int, help="rank a seeded sample of users in accuracy and kept")
    add("--cache", type=Path, metavar="FOLDER", help="keeps the trained predictors")
    args = parser.parse_args()
    names = logs.chosen(parser, args, FILES)
    logs.compile_kernels()
    with tempfile.TemporaryDirectory() as scratch:
        args.cache = args.cache or Path(scratch)
        args.cache.mkdir(parents=True, exist_ok=True)
        for name in names:
            table = load(name, args.data)
            for section in args.only:
                print(f"\n{name}: {section}, {torch.get_num_threads()} torch threads\n")
                print_table(sections[section](name, table, args))


if __name__ == "__main__":
    main()

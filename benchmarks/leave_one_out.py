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
from tables import print_table
from turns import Rows, fair_clock

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.evaluation.metrics import gain
from pyg_tnsf.evaluation.pool import sample
from pyg_tnsf.evaluation.task import SEED

FILES = {"beauty": "amazon-beauty.csv.gz", "toys": "amazon-toys.csv.gz"}
VAL_STEP, TEST_STEP, K = 999, 1000, 10
ROUNDING = 1e-3  # more than a score differs between two calls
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
    step, runs = {"val": VAL_STEP, "test": TEST_STEP}[args.split], []
    last, items = table[table.t == step], table.dst[table.t <= step].unique()
    last = last.iloc[sample(len(last), args.users or len(last), SEED)]
    for seed in args.seeds:
        predictor = trained(name, table, seed, args)
        served = predictor.top_k(last.src, step, K, new_only=True)
        ranks = top_ranks(predictor, last, items, served)
        is_hit, is_served = ranks <= K, last.src.isin(hits(served, last)).to_numpy()
        runs.append(
            {
                "Hits@10": 100 * is_hit.mean(),
                "NDCG@10": 100 * (gain(ranks) * is_hit).mean(),
                "Hits@10 as served": 100 * is_served.mean(),
                "Exact hits that are served (%)": 100 * is_served[is_hit].mean(),
                "Training (s)": predictor.metrics["fit_seconds"],
            }
        )
        yield {"Seed": seed, "Users": len(last), **runs[-1]}
    yield {"Seed": "mean", "Users": len(last), **pd.DataFrame(runs).mean()}


def top_ranks(
    predictor: Predictor, last: pd.DataFrame, items: np.ndarray, served: pd.DataFrame
) -> np.ndarray:
    """Each item's exact rank among the user's unseen items, or some number above K if it is worse.

    An item that K served ones beat is a miss for certain, so most users need no more scores.
    """
    step, own = last.t.iloc[0], predictor.score(last.src, last.dst, last.t)
    bar = last.src.map(served[served["rank"] == K].set_index("src")["score"])
    doubtful = last.src[~(own + ROUNDING < bar)]
    # Ties count half, so a rank within K has fewer than 2K items at or above its score.
    best = predictor.top_k(doubtful, step, 2 * K + 1, candidates=items, new_only=True)
    best["rank"] = best.groupby("src")["score"].rank(ascending=False)
    return last.merge(best, how="left", on=["src", "dst"])["rank"].fillna(np.inf).to_numpy()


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
    sections = {section.__name__: section for section in (accuracy, lists)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, files = parser.add_argument, " and ".join(FILES.values())
    add("--data", type=Path, metavar="FOLDER", help=f"holds {files}; else a log is generated")
    add("--logs", nargs="+", choices=FILES, help="by default, both")
    add("--only", nargs="+", choices=sections, default=list(sections), help="by default, all")
    add("--model", default="echo")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="lists are of the first")
    add("--split", choices=("val", "test"), default="test", help="of the section accuracy")
    add("--users", type=int, help="rank a seeded sample of users in accuracy")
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

"""Typed events: two knowledge graphs, and a shop's purchases with and without the types.

    python benchmarks/typed.py --data FOLDER [--logs icews14 yago taobao generated]

Times are in PyG epochs of Wikipedia, so the folder also holds wikipedia.csv.
"""

import argparse
from functools import cache
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import torch
from pyg_epoch import pyg_epoch_seconds
from ranks import rank_exactly, ranks_in_turn, with_error
from tables import print_table
from turns import Rows, fair_clock

from pyg_tnsf import Predictor, fit, rank_lists, read_events
from pyg_tnsf.data import generate_shop_events

FILES = {"icews14": "icews14.csv.gz", "yago": "yago.csv.gz", "taobao": "taobao.csv.gz"}
# The file gives numbers. These names are inferred from how common each is in Alibaba's full log.
TAOBAO_TYPES = {0: "view", 1: "buy", 2: "cart", 3: "favourite"}


@cache
def unit(folder: Path) -> float:
    events = read_events(folder / logs.FILES["wikipedia"])
    return pyg_epoch_seconds(events.train_val_test_split()[0], batches=80, clock=fair_clock())


def knowledge_graph(name: str, args: argparse.Namespace) -> Rows:
    """The file's own splits. Each fact is asked both ways, and ranked among all entities."""
    facts, clock, runs = pd.read_csv(args.data / FILES[name]), fair_clock(), []
    starts = facts.groupby("split")["t"].min()
    events = read_events(facts, src="src", dst="dst", time="t", edge_type="rel", bipartite=False)
    cuts = {"val_from": starts["valid"], "test_from": starts["test"]}
    for seed in args.seeds:
        started = clock()
        predictor = fit(events, args.model, both_directions=True, **cuts, **quietly(seed))
        training = clock() - started
        if args.turns:
            ranks = ranks_in_turn(predictor, args.split, seed % args.turns, args.turns)
        else:
            ranks = rank_exactly(predictor, args.split, args.queries)[1]
        seconds = {"Training": training, "Ranking": clock() - started - training}
        runs.append(
            {"MRR": 100 * (1 / ranks).mean()}
            | {f"Hits@{k}": 100 * (ranks <= k).mean() for k in (1, 10)}
            | {f"{job} (s)": value for job, value in seconds.items()}
            | {f"{job} (PyG epochs)": value / unit(args.data) for job, value in seconds.items()}
        )
        yield {"Seed": seed, "Queries": len(ranks), **runs[-1]}
    yield {"Seed": "mean", "Queries": len(ranks), **pd.DataFrame(runs).mean()}


def shop(name: str, args: argparse.Namespace) -> Rows:
    """Every way of reading the log ranks the same test purchases among the same items."""
    table = shop_table(name, args)
    typed = read_events(table, edge_type="kind", bipartite=True)
    data = fit(typed, "popularity", target="buy", **quietly(0)).metrics["data"]
    cuts = {key: data[key] for key in ("val_from", "test_from")}
    ends, bought = table[["src", "dst", "t"]], table[table.kind == "buy"]
    asked = bought[bought.t >= cuts["test_from"]]
    if args.split == "val":
        asked = bought[bought.t.between(*cuts.values(), inclusive="left")]
    asked = asked.sample(min(args.queries or len(asked), len(asked)), random_state=0).sort_index()
    items, lists = table.dst.unique(), {}
    for row, src, t in zip(asked.index, asked.src, asked.t, strict=True):
        lists[row] = np.setdiff1d(items, bought.dst[(bought.src == src) & (bought.t == t)])
    ways = {
        'With types, `target="buy"`': (table, {"edge_type": "kind"}, {"target": "buy"}),
        "Without types": (ends, {}, {}),
        "Purchases alone": (ends.loc[bought.index], {}, {}),
    }
    for way, (rows, reading, target) in ways.items():
        events, ranks = read_events(rows, bipartite=True, **reading), []
        for seed in args.seeds:
            predictor = fit(events, args.model, **cuts, **target, **quietly(seed))
            ranks.append(ranks_of(predictor, rows.index, lists))
        src, ranks = asked.src.to_numpy(), np.array(ranks)
        yield {
            "Log": way,
            "Purchases": len(asked),
            "MRR": with_error((1 / ranks).mean(axis=0), src),
            "Hits@10": with_error((ranks <= 10).mean(axis=0), src),
        }


def shop_table(name: str, args: argparse.Namespace) -> pd.DataFrame:
    """The columns `src`, `dst`, `t` and `kind`, in order of time."""
    if name == "taobao":
        table = pd.read_csv(args.data / FILES[name]).set_axis(["src", "dst", "t", "kind"], axis=1)
        table["kind"] = table["kind"].map(TAOBAO_TYPES)
        return table.sort_values("t", kind="stable", ignore_index=True)
    events = generate_shop_events(args.events, args.events // 60, args.events // 30)
    kind = events.schema.types.decode(events.edge_type)
    return pd.DataFrame({"src": events.src, "dst": events.dst, "t": events.t, "kind": kind})


def ranks_of(predictor: Predictor, rows: pd.Index, lists: dict[int, np.ndarray]) -> list[float]:
    """`rows` are the table's rows that the predictor has observed. Only some have a list."""
    later = rows[rows >= min(lists)]
    found = rank_lists(predictor, (lists.get(row, []) for row in later), keep_scores=True)
    scores = zip(later, found["scores"]["pos"], found["scores"]["neg"], strict=True)
    return [1 + (n > p).sum() + (n == p).sum() / 2 for row, p, n in scores if row in lists]


def quietly(seed: int) -> dict:
    return {"seed": seed, "rank_queries": 0, "device": "cpu", "progress": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, files = parser.add_argument, ", ".join(FILES.values())
    add("--data", type=Path, metavar="FOLDER", help=f"holds {files}; else a shop is generated")
    add("--logs", nargs="+", choices=[*FILES, "generated"], help="by default, those of the files")
    add("--model", default="echo")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--split", choices=("val", "test"), default="test")
    add("--queries", type=int, help="rank only a seeded sample of the split")
    add("--turns", type=int, metavar="N", help="seed s ranks a graph's facts s, s + N, s + 2N, ...")
    add("--events", type=int, default=30_000, help="of the generated shop (default: 30,000)")
    args = parser.parse_args()
    if args.turns is not None and (args.turns < 1 or args.queries):
        parser.error("--turns must be positive, and cannot go with --queries")
    names = logs.chosen(parser, args, FILES)
    if {"icews14", "yago"} & set(names) and not (args.data / logs.FILES["wikipedia"]).is_file():
        parser.error(f"the unit of time needs {logs.FILES['wikipedia']} in the folder too")
    logs.compile_kernels()
    for name in names:
        print(f"\n{name}: {args.model}, {torch.get_num_threads()} torch threads\n")
        print_table((shop if name in ("taobao", "generated") else knowledge_graph)(name, args))


if __name__ == "__main__":
    main()

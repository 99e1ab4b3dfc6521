"""Times one process against several, each pinned to one core (Linux only), and compares metrics.

python benchmarks/distributed.py DATA [--model echo] [--processes 2] [--seeds 3] [--epochs N]
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.multiprocessing

import pyg_tnsf

COLUMNS = ("Training (s)", "Whole fit (s)", "rnd AP", "hist AP", "ind AP", "MRR")


def worker(rank: int, size: int, seed: int, args: argparse.Namespace, folder: Path) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=size, rank=rank)
    events = pyg_tnsf.read_events(args.data)
    options = {"model": args.model, "seed": seed, "device": "cpu", "progress": False}
    # Loads the compiled loops, which is no part of an epoch's cost.
    pyg_tnsf.fit(events[:2000], epochs=1, rank_queries=1, **options)
    started = time.perf_counter()
    run = pyg_tnsf.fit(events, epochs=args.epochs, rank_queries=args.rank_queries, **options)
    seconds, test = time.perf_counter() - started, run.metrics["test"]
    figures = [*(kind["ap"] for kind in test["transductive"].values()), test["ranking"]["mrr"]]
    if rank == 0:
        epochs = run.metrics["train_seconds"]
        row = [sum(epochs), seconds, *(100 * figure for figure in figures), len(epochs)]
        (folder / "row.json").write_text(json.dumps(row))
    dist.destroy_process_group()


def measure(size: int, seed: int, args: argparse.Namespace) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        torch.multiprocessing.spawn(worker, (size, seed, args, Path(name)), nprocs=size)
        return json.loads(Path(name, "row.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description="Time one process against several.")
    parser.add_argument("data", help="a log's file, or a data set's name")
    parser.add_argument("--model", default="echo")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3, help="run seeds 0 to this less one")
    parser.add_argument("--epochs", type=int, help="default: the model's own")
    parser.add_argument("--rank-queries", type=int, help="default: the model's own")
    args = parser.parse_args()
    if not 2 <= args.processes <= (cores := len(os.sched_getaffinity(0))):
        parser.error(f"--processes must be at least 2, and at most the {cores} cores available")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")

    sizes, ratios = (1, args.processes), []
    print(f"| Processes | Seed | {' | '.join(COLUMNS)} | Epochs |\n|{'---|' * (len(COLUMNS) + 3)}")
    for seed in range(args.seeds):
        # The two sides take turns, so that a drift in the machine's speed hits both.
        one, several = rows = [measure(size, seed, args) for size in sizes]
        for size, (*figures, epochs) in zip(sizes, rows, strict=True):
            cells = " | ".join(f"{figure:.2f}" for figure in figures)
            print(f"| {size} | {seed} | {cells} | {epochs} |", flush=True)
        # Per epoch, since early stopping may end the two runs at different points.
        ratios.append([one[0] / one[-1] / (several[0] / several[-1]), one[1] / several[1]])
    epoch, whole = np.median(ratios, axis=0)
    print(f"\nMedian speed-up: {epoch:.2f}× per training epoch, {whole:.2f}× for the whole fit")


if __name__ == "__main__":
    main()

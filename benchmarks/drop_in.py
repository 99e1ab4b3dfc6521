"""Times `examples/drop_in_tgn.py` on PyG's classes and on ours, side by side.

python benchmarks/drop_in.py DATA_FOLDER [--batches 100] [--repeats 3] [--cpu-time]
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from pyg_epoch import epoch_seconds

from pyg_tnsf import TemporalData, read_events

MILLION = 1_000_000


def cases(events: TemporalData) -> Iterator[tuple[str, TemporalData, dict]]:
    src, dst, t = events.src, events.dst, events.t
    plain = TemporalData(src, dst, t)
    yield "Wikipedia", plain, {}
    yield "172 random features", TemporalData(src, dst, t, torch.randn(len(t), 172)), {}

    yield "Wikipedia in a table of a million nodes", plain, {"num_nodes": MILLION}
    yield "The same, then `eval()`", plain, {"num_nodes": MILLION, "then_eval": True}

    users, items = (torch.randint(MILLION // 2, t.shape) for _ in range(2))
    uniform = TemporalData(users, MILLION // 2 + items, t)
    yield "Generated uniform events, a million nodes", uniform, {"num_nodes": MILLION}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the import swap.")
    parser.add_argument("folder", type=Path, help="holds wikipedia.csv")
    parser.add_argument("--batches", type=int, help="time this many and scale up (default: all)")
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    parser.add_argument("--cpu-time", action="store_true", help="process time, not wall time")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    events, _, _ = read_events(args.folder / "wikipedia.csv").train_val_test_split()
    timing = {"batches": args.batches}
    timing["clock"] = time.process_time if args.cpu_time else time.perf_counter
    print(f"{len(events):,} events on {args.device}, {torch.get_num_threads()} threads\n")
    print("| Training epoch | PyG (s) | Imports swapped (s) | Speed-up |\n|---|---|---|---|")
    for name, data, options in cases(events):
        data = data.to(args.device)
        # The two sides take turns, so that a drift in the machine's speed hits both.
        runs = [
            [epoch_seconds(data, pyg=pyg, **timing, **options) for pyg in (True, False)]
            for _ in range(args.repeats)
        ]
        theirs, ours = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()

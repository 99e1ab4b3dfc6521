"""Frozen weights, `update` and retraining, on the second half of a log.

The model is fitted to the first half with its defaults. The rest comes in ten parts. Before each
part, one arm calls `update`, and another fits a new model to all events so far, with no validation
or test split to lose events or time to. Every arm then ranks the same events of that part among
the same destinations. Cost is processor time on one thread, and includes making ready to answer.

    python benchmarks/updating.py DATA_FOLDER [uci mathoverflow online-retail] [--cache FOLDER]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.evaluation.evaluator import answer
from pyg_tnsf.evaluation.pool import RankingPlan
from pyg_tnsf.evaluation.ranking import RankingTask
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.utils.distributed import ALONE

PARTS = 10


class Source(NamedTuple):
    file: str
    reading: dict[str, Any]
    queries: int  # of each part
    candidates: int


_SHOP = {"src": "customer", "dst": "product", "time": "t", "bipartite": True}
LOGS = {
    "uci": Source("ml_uci.csv", {}, 3000, 25_000),
    "mathoverflow": Source("sx-mathoverflow.txt.gz", {}, 5000, 1000),
    "online-retail": Source("online-retail.csv.gz", _SHOP, 5000, 1000),
}


class Streamed:
    """A log, cut at its middle and then into parts, never inside a timestamp."""

    def __init__(self, folder: Path, source: Source) -> None:
        events = read_events(folder / source.file, **source.reading)
        nodes, t = events.schema.nodes, events.t.numpy()
        self.source, self.bipartite = source, nodes.bipartite
        ends = {"src": nodes.decode(events.src), "dst": nodes.decode(events.dst)}
        self.table = pd.DataFrame(ends | {"t": t})
        places = np.linspace(0.5, 1, PARTS + 1) * (len(t) - 1)
        self.cuts = t.searchsorted(t[places.astype(int)], "right").tolist()

    def fit(self, end: int, **settings: Any) -> Predictor:
        events = read_events(self.table[:end], bipartite=self.bipartite)
        return fit(events, device="cpu", prefetch=False, progress=False, **settings)

    def reciprocal_ranks(self, predictor: Predictor, part: int, queries: int) -> np.ndarray:
        """Has the predictor observe the log to the end of this part, and ranks the part."""
        start, end = self.cuts[part - 1 : part + 1]
        predictor.observe(self.table[predictor.num_events : end])
        stream, split = predictor.replay(), Split("part", start, end)
        task = RankingTask(stream.log, {split: RankingPlan(0, queries)}, "event", None)
        # Each arm numbers its nodes in its own way, so the sample goes by their ids' hashes.
        ranked, known = task.parts[split], np.unique(stream.log.dst)
        sample = stream.log.keys(known).argsort()[: self.source.candidates]
        ranked.pool.candidates = np.sort(known[sample])
        answer([task], {"model": stream}, ALONE)
        return 1 / ranked.ranks("model")


def measure(name: str, options: argparse.Namespace) -> dict[str, str]:
    log, seed = Streamed(options.data, LOGS[name]), options.seed
    if not (first := options.cache / f"{name}-{seed}.safetensors").exists():
        log.fit(log.cuts[0], seed=seed, rank_queries=0).save(first)
    frozen, learner = (Predictor.load(first, "cpu") for _ in range(2))

    def updated(_: int) -> Predictor:
        learner.update(progress=False, prefetch=False)
        return learner

    def retrained(part: int) -> Predictor:
        return log.fit(log.cuts[part - 1], val_ratio=0, test_ratio=0, seed=seed)

    def run(make: Callable[[int], Predictor], part: int, queries: int) -> dict[str, Any]:
        started = time.process_time()
        predictor = make(part)
        seconds = time.process_time() - started
        return {"seconds": seconds, "ranks": log.reciprocal_ranks(predictor, part, queries)}

    arms = {"frozen": lambda _: frozen, "updated": updated, "retrained": retrained}
    results: dict[str, dict[int, Any]] = {arm: {} for arm in arms}
    for part, arm in product(range(1, PARTS + 1), arms):
        is_retrained = part in options.retrain_at
        if arm == "retrained" and not is_retrained:
            continue
        queries = log.source.queries // (1 if is_retrained else 4)
        file = options.cache / f"{name}-{seed}-{arm}-{part}-{queries}.npz"
        if arm == "updated" or not file.exists():
            np.savez(file, **run(arms[arm], part, queries))
        results[arm][part] = result = dict(np.load(file))
        mrr, seconds = 100 * result["ranks"].mean(), result["seconds"]
        print(f"{name} {part} {arm}: MRR {mrr:.2f}, {seconds:.1f} s", file=sys.stderr, flush=True)

    cost = {arm: np.mean([part["seconds"] for part in results[arm].values()]) for arm in arms}
    return {
        "Log": name,
        "Frozen to updated": gain(results["frozen"], results["updated"]),
        "Retrained to updated": gain(results["retrained"], results["updated"]),
        "Seconds an update": f"{cost['updated']:.1f}",
        "Seconds a retraining": f"{cost['retrained']:.1f}",
        "Share": f"{cost['updated'] / cost['retrained']:.2f}",
    }


def gain(base: dict[int, Any], other: dict[int, Any]) -> str:
    """MRR on the parts that `base` has. The standard error is that of sampling the queries."""
    pairs = [(base[part]["ranks"], other[part]["ranks"]) for part in base]
    before, after = 100 * np.mean([[a.mean(), b.mean()] for a, b in pairs], axis=0)
    error = 100 * np.sqrt(sum((b - a).var(ddof=1) / len(a) for a, b in pairs)) / len(pairs)
    return f"{before:.2f} to {after:.2f} ({after / before - 1:+.1%} ± {error / before:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with the logs")
    parser.add_argument("logs", nargs="*", default=list(LOGS), help=", ".join(LOGS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="keeps the frozen and retrained arms' results")
    parser.add_argument(
        "--retrain-at",
        type=int,
        nargs="+",
        default=range(1, PARTS + 1),
        help="the parts, from 1, to retrain for. The others get a quarter of the queries",
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    fit(generate_events(2000, 100), epochs=1, progress=False).update(progress=False)  # Compiles.
    with tempfile.TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)
        options.cache.mkdir(parents=True, exist_ok=True)
        rows = [measure(name, options) for name in options.logs]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()

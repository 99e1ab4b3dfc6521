"""A grid's finished runs, as means and deviations over seeds."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pyg_tnsf.evaluation.negatives import KINDS
from pyg_tnsf.experiments.datasets import DataSet
from pyg_tnsf.experiments.grid import Grid
from pyg_tnsf.experiments.job import Job
from pyg_tnsf.experiments.quoted import quoted_rows

SUBSETS = ("transductive", "inductive")
SPLITS = {"test": "Test", "val": "Validation"}
SECONDS = "seconds_per_epoch"
_MEASURES = [
    *(f"{s}_{kind}_{metric}" for metric in ("ap", "auc") for s in SUBSETS for kind in KINDS),
    *("mrr", "hits@1", "hits@10", SECONDS),
]


def collect(grid: Grid, datasets: list[DataSet], folder: Path) -> pd.DataFrame:
    """A row for each data set, variant and split. A deviation needs two seeds."""
    rows = [row for data in datasets for row in _rows(grid, data, folder)]
    columns = ["data", *grid.variants[0].labels, "split", "seeds"]
    columns += [name + suffix for name in _MEASURES for suffix in ("", "_std")]
    frame = pd.DataFrame(rows, columns=[*columns, "ranked_queries", "device", "note", "runs"])
    frame = frame.astype(dict.fromkeys(_MEASURES, float))
    if grid.preset.speed_up:
        first = frame.groupby(["data", "model"])[SECONDS].transform(lambda times: times.iloc[0])
        frame.insert(len(columns), "speed_up", first / frame[SECONDS])
    return frame


def _rows(grid: Grid, data: DataSet, folder: Path) -> Iterator[dict[str, Any]]:
    for variant in grid.variants:
        refusal = grid.refusals.get(variant)
        jobs = [] if refusal else [Job(folder, data, variant, seed) for seed in grid.seeds]
        states = [job.state for job in jobs]
        runs = {j.key: j.metrics() for j, s in zip(jobs, states, strict=True) if s == "finished"}
        failed = states.count("failed")
        missing = {"failed": failed, "unfinished": len(jobs) - len(runs) - failed}
        note = ", ".join(f"{count} {state}" for state, count in missing.items() if count)
        row = {
            "data": data.name,
            **{name: _shown(value) for name, value in variant.labels.items()},
            "device": " ".join(sorted({run["config"]["device"] for run in runs.values()})),
            "note": f"refused: {refusal}" if refusal else note,
            "runs": " ".join(runs),
        }
        for split in SPLITS:
            seeds = [_measures(run, split) for run in runs.values() if run[split]]
            figures = pd.DataFrame(seeds, dtype=float)
            summary = {**figures.mean(), **figures.std().add_suffix("_std")}
            yield row | {"split": split, "seeds": len(seeds)} | summary
    if grid.preset.quotes:
        for model, quoted in quoted_rows(data).items():
            row = {"data": data.name, "model": model, "negatives": "random", "loss": "bce"}
            yield row | {"split": "test", "seeds": 10, "note": "quoted"} | quoted


def _shown(value: Any) -> Any:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "from the data" if value is None else value


def _measures(run: dict[str, Any], split: str) -> dict[str, float | None]:
    figures, seconds = run[split], run["train_seconds"]
    return {
        **{
            f"{subset}_{kind}_{metric}": figures[subset][kind][metric]
            for subset in SUBSETS
            if figures[subset]
            for kind in KINDS
            for metric in ("ap", "auc")
        },
        **{name: figures["ranking"][name] for name in ("mrr", "hits@1", "hits@10")},
        "ranked_queries": figures["ranking"]["queries"],
        # The median, since a first epoch also loads compiled code.
        SECONDS: statistics.median(seconds) if seconds else None,
    }

"""The logs that the benchmarks run on, and a model made ready for one."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from turns import Options

from pyg_tnsf import Predictor, TemporalData, fit, read_events
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.serving.learned import Learned
from pyg_tnsf.serving.record import Record
from pyg_tnsf.tasks.fitting import check_options
from pyg_tnsf.training.run import Run

FILES = {
    "wikipedia": "wikipedia.csv",
    "wikipedia-172": "wikipedia.csv",
    "mathoverflow": "sx-mathoverflow.txt.gz",
}
# Events, nodes and edge features.
GENERATED = {
    "tiny": (1500, 100, 0),
    "hubs": (30_000, 3000, 0),
    "ties": (30_000, 3000, 0),
    "features": (30_000, 3000, 172),
    "wikipedia-shape": (157_474, 9227, 0),
    "reddit-shape": (672_447, 10_984, 172),
    "mooc-shape": (411_749, 7144, 4),
    "lastfm-shape": (1_293_103, 1980, 2),
}
# Logs of users and items: the file, and its columns of source, destination and time.
SHOPS = {
    "movielens": ("movielens-ratings.csv.gz", "userId", "movieId", "timestamp"),
    "online-retail": ("online-retail.csv.gz", "customer", "product", "t"),
    "beauty": ("amazon-beauty.csv.gz", "user", "item", "day"),
}


def shop_table(folder: Path, file: str, *columns: str) -> pd.DataFrame:
    """Ids and times alone, as `src`, `dst` and `t`: no peer reads ratings or prices."""
    return pd.read_csv(folder / file)[list(columns)].set_axis(["src", "dst", "t"], axis=1)


def load_shop(name: str, folder: Path | None) -> TemporalData:
    """One of `SHOPS`, or a small generated log for any other name."""
    if name not in SHOPS:
        return read_events(generate_events(3000, 300, bipartite=True))
    return read_events(shop_table(folder, *SHOPS[name]), bipartite=True)


def chosen(parser: ArgumentParser, args: Namespace, files: dict[str, str]) -> list[str]:
    """The logs that `--logs` and `--data` ask for. A missing file ends the run before it begins."""
    names = args.logs or (list(files) if args.data else ["generated"])
    for name in files.keys() & names:
        if not (args.data and (args.data / files[name]).is_file()):
            parser.error(f"{name} needs {files[name]} in the folder given as --data")
    return names


def label(name: str) -> str:
    if name in GENERATED:
        return f"generated: {name}"
    return name.replace("-172", ", 172 random features")


def load(name: str, options: Options) -> TemporalData:
    rng = np.random.default_rng(0)
    if name in FILES:
        events = read_events(options.data / FILES[name])
        if name.endswith("-172"):
            events.msg = torch.from_numpy(rng.standard_normal((len(events), 172), np.float32))
        return read_events(events)
    count, nodes, width = GENERATED[name]
    events = generate_events(count, nodes, bipartite=True, num_features=width)
    if name == "hubs":  # One source has a third of the events, and one destination half.
        events.src[rng.random(count) < 1 / 3] = int(events.src[0])
        events.dst[rng.random(count) < 1 / 2] = int(events.dst[0])
    if name == "ties":  # 2,000 events at each time.
        events.t = torch.arange(count) // 2000
    return read_events(events)


def prepared(events: TemporalData, model: str, **settings: Any) -> Run:
    return Run.prepare(read_events(events), *check_options(model, {"device": "cpu"} | settings))


def compile_kernels() -> None:
    """Trains and asks Echo once, so that no timing includes loading its compiled code."""
    events = generate_events(600, 60, bipartite=True)
    fit(events, epochs=1, device="cpu", progress=False).top_k(new_only=True, exact=False)


def untrained_predictor(events: TemporalData, model: str) -> Predictor:
    """It answers as fast as a trained one, since no cost depends on the weights."""
    events = read_events(events)
    run = prepared(events, model)
    metrics = {"config": {"model": model}}
    record = Record(run.schema, run.ledger, run.trained_nodes, Learned(None, [], 0))
    return Predictor(record, run.stream, metrics)


def user_columns(events: TemporalData, rows: slice) -> list[np.ndarray]:
    """Some events as the arguments of `observe`."""
    ends = [events.schema.nodes.decode(end[rows]) for end in (events.src, events.dst)]
    return [*ends, *(part[rows].numpy() for part in (events.t, events.msg) if part is not None)]

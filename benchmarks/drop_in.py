"""`examples/drop_in_tgn.py` on PyG's classes and on ours."""

from functools import partial

import torch
from logs import label, load
from pyg_epoch import epoch_samples
from turns import Options, Report, Rows, take_turns

from pyg_tnsf import TemporalData


def drop_in(options: Options, log: str) -> Rows:
    """One training epoch of a PyG script, before and after its imports are swapped."""
    yield _compare(options, log, label(log))


def drop_in_large(options: Options, log: str) -> Rows:
    """The import swap with many nodes. The last row draws both ends of each event uniformly."""
    size = 2000 if options.quick else 1_000_000
    title = f"{label(log)}, in a table of {size:,} nodes"
    yield _compare(options, log, title, num_nodes=size)
    yield _compare(options, log, "the same, then `eval()`", num_nodes=size, then_eval=True)
    yield _compare(options, log, f"generated: uniform over {size:,} nodes", size, num_nodes=size)


def _compare(options: Options, log: str, title: str, spread: int = 0, **script: int) -> dict:
    def side(pyg: bool, report: Report) -> None:
        events = load(log, options).train_val_test_split()[0]
        if spread:
            users, items = torch.randint(spread // 2, (2, len(events)))
            events = TemporalData(users, spread // 2 + items, events.t)
        # PyG's eval() visits every node, and takes many seconds.
        rounds = 1 if script.get("then_eval") else options.rounds
        for estimate in epoch_samples(
            events, pyg=pyg, batches=options.batches, rounds=rounds, **script
        ):
            report(estimate)

    theirs, ours = take_turns({"PyG": partial(side, True), "ours": partial(side, False)}).values()
    return {
        "Log": title,
        "PyG (s)": theirs.median,
        "Imports swapped (s)": ours.median,
        "Speed-up": theirs.over(ours),
        "PyG's peak (MB)": theirs.peak_mb,
        "Our peak (MB)": ours.peak_mb,
    }

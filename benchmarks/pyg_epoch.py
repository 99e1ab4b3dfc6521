"""The "PyG epoch", this project's unit of time.

It is one training epoch of `examples/drop_in_tgn.py` on PyG's own classes: a 100-wide memory,
10 neighbours, batches of 200 with one negative, two attention heads, BCE and Adam.
"""

import runpy
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import torch
import torch_geometric
from torch_geometric.nn.models import tgn

PYG_CLASSES = {
    "IdentityMessage": tgn.IdentityMessage,
    "LastAggregator": tgn.LastAggregator,
    "LastNeighborLoader": tgn.LastNeighborLoader,
    "TGNMemory": tgn.TGNMemory,
    "TemporalData": torch_geometric.data.TemporalData,
    "TemporalDataLoader": torch_geometric.loader.TemporalDataLoader,
}
WARM_UP_BATCHES = 3


def load_script(pyg: bool) -> dict:
    """The example's globals, with PyG's classes or ours behind its imports."""
    path = Path(__file__).parents[1] / "examples" / "drop_in_tgn.py"
    script = runpy.run_path(str(path))["train"].__globals__
    if pyg:
        script.update(PYG_CLASSES)
    return script


def epoch_seconds(
    data: torch_geometric.data.TemporalData,
    *,
    pyg: bool,
    batches: int | None = None,
    num_nodes: int | None = None,
    then_eval: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Seconds for one training epoch of the example over `data`, on the device of `data`.

    Args:
        data: The training events. Without `msg`, each gets one zero feature. Nodes are
            renumbered with the destinations last, as in PyG's data sets.
        pyg: Whether the script imports PyG's classes or ours.
        batches: Time only this many batches from mid-stream, and scale up to the epoch.
        num_nodes: Rows of memory, by default as many as `data` needs.
        then_eval: Also time the `model.eval()` that precedes validation. Not part of the unit.
        clock: `time.process_time` is steadier on a busy machine, and fair on one thread.
    """
    if len(data) == 0 or (batches is not None and batches < 1):
        raise ValueError("an epoch needs at least one event and one batch to time")
    script = load_script(pyg)
    data = script["as_pyg_expects"](data)
    loader = script["random_negative_loader"](data)
    timed = min(batches or len(loader), len(loader))

    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = script["TGN"](data, num_nodes or data.num_nodes).to(data.t.device)
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
        script["train"](model, optimizer, islice(loader, WARM_UP_BATCHES))

        start = clock()
        model.forget()
        reset_seconds = clock() - start

        stream = iter(loader)
        with torch.no_grad():
            for batch in islice(stream, (len(loader) - timed) // 2):
                model.observe(batch)
        start = clock()
        script["train"](model, optimizer, islice(stream, timed))
        train_seconds = (clock() - start) * len(loader) / timed

    start = clock()
    if then_eval:
        with torch.no_grad():
            model.eval()
    return reset_seconds + train_seconds + clock() - start


def pyg_epoch_seconds(data: torch_geometric.data.TemporalData, **options) -> float:
    """Seconds in one PyG epoch on the training events `data`. Options are `epoch_seconds`'s."""
    return epoch_seconds(data, pyg=True, **options)

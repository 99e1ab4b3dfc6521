"""The "PyG epoch", this project's unit of time.

It is one training epoch of `examples/drop_in_tgn.py` on PyG's own classes: a 100-wide memory,
10 neighbours, batches of 200 with one negative, two attention heads, BCE and Adam.
"""

import runpy
import time
from collections.abc import Callable, Iterator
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


def epoch_samples(
    data: torch_geometric.data.TemporalData,
    *,
    pyg: bool,
    batches: int | None = None,
    rounds: int = 1,
    num_nodes: int | None = None,
    then_eval: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> Iterator[float]:
    """Estimates of the seconds in one training epoch of the example, on the device of `data`.

    Args:
        data: The training events. Without `msg`, each gets one zero feature. Nodes are
            renumbered with the destinations last, as in PyG's data sets.
        pyg: Whether the script imports PyG's classes or ours.
        batches: Time only this many batches from mid-stream, and scale up to the epoch.
        rounds: How many estimates to give, each from the batches that follow the last one's.
        num_nodes: Rows of memory, by default as many as `data` needs.
        then_eval: Also time the `model.eval()` that precedes validation. Not part of the unit.
        clock: `time.process_time` is steadier on a busy machine, and fair on one thread.
    """
    if len(data) == 0 or (batches is not None and batches < 1):
        raise ValueError("an epoch needs at least one event and one batch to time")
    script = load_script(pyg)
    data = script["as_pyg_expects"](data)
    loader = script["random_negative_loader"](data)
    rounds = min(rounds, len(loader))
    timed = min(batches or len(loader), len(loader) // rounds)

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
            for batch in islice(stream, (len(loader) - rounds * timed) // 2):
                model.observe(batch)
        for _ in range(rounds):
            start = clock()
            script["train"](model, optimizer, islice(stream, timed))
            train_seconds = (clock() - start) * len(loader) / timed

            start = clock()
            if then_eval:
                with torch.no_grad():
                    model.eval()
            yield reset_seconds + train_seconds + clock() - start


def epoch_seconds(data: torch_geometric.data.TemporalData, **options) -> float:
    """One estimate. Options are those of `epoch_samples`."""
    (estimate,) = epoch_samples(data, **options)
    return estimate


def pyg_epoch_seconds(data: torch_geometric.data.TemporalData, **options) -> float:
    """Seconds in one PyG epoch on the training events `data`."""
    return epoch_seconds(data, pyg=True, **options)

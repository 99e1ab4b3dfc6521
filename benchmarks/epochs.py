"""Training steps: ours beside PyG's and TGM's, and as the number of nodes grows."""

import sys
import time
from functools import partial
from importlib.util import find_spec
from itertools import count

import torch
from logs import label, load, prepared
from pyg_epoch import epoch_samples
from turns import Options, Report, Rows, seconds, take_turns

from pyg_tnsf import TemporalData
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.training.trainer import Trainer

PUBLISHED = {"negatives": "random", "loss": "bce"}
# A row's model and settings, and how many times fewer batches than the others it is timed on.
MODELS = {
    "tgn": ("tgn", PUBLISHED, 1),
    "tetgn": ("tetgn", PUBLISHED, 1),
    "jodie": ("jodie", PUBLISHED, 1),
    "dyrep": ("dyrep", PUBLISHED, 1),
    "tgat": ("tgat", PUBLISHED, 8),
    "tpnet": ("tpnet", PUBLISHED, 8),
    "echo, defaults": ("echo", {}, 1),
    "tgn, ATNSF": ("tgn", {"negatives": "hybrid", "loss": "softmax"}, 1),
    "tgn, ENS": ("tgn", {"negatives": "ens"}, 1),
    "tgn, CurNM": ("tgn", {"negatives": "curnm"}, 4),
}


def epochs(options: Options, log: str) -> Rows:
    """One training epoch, with batch preparation and without prefetch, scaled up from mid-stream
    batches; shuffled epochs are timed whole. Models draw one random negative and use BCE unless
    the row says otherwise."""

    def ours(model: str, settings: dict, fewer: int, report: Report) -> None:
        trainer = prepared(load(log, options), model, prefetch=False, **settings).trainer()
        if trainer.settings.shuffle:  # Its lookups come in one lump.
            for _ in range(options.rounds):
                report(seconds(trainer.train, 0))
        else:
            total, batches = len(trainer.batches), max(options.batches // fewer, 1)
            time_steps(trainer, batches, options.rounds, 0.5, lambda step: report(step * total))

    def tgm(report: Report) -> None:
        import tgm_epoch

        events = load(log, options).train_val_test_split()[0]
        for estimate in tgm_epoch.epoch_samples(events, options.batches, options.rounds):
            report(estimate)

    sides = {"PyG's TGN": partial(pyg_side, options, log), "TGM's TGN": tgm}
    if not find_spec("tgm"):
        del sides["TGM's TGN"]
        print("TGM is left out: `pip install --no-deps tgm-lib` adds it", file=sys.stderr)
    results = take_turns(sides | {name: partial(ours, *row) for name, row in MODELS.items()})
    units = {"PyG epochs": "PyG's TGN", "TGM epochs": "TGM's TGN", "tgn epochs": "tgn"}
    for name, result in results.items():
        ratios = {unit: result.over(results[of]) for unit, of in units.items() if of in results}
        row = {"Log": label(log), "Model": name, "Epoch (s)": result.median}
        yield row | ratios | {"Peak (MB)": result.peak_mb}


def nodes(options: Options) -> Rows:
    """A training step on the same generated events, whose nodes are scattered among few or many.
    Every node has had an event before."""
    few, many = (100, 1000) if options.quick else (10_000, 1_000_000)
    length = 250 * options.batches * (options.rounds + 1) + many // 100  # more than is timed

    def side(model: str, size: int, report: Report) -> None:
        later, ids = generate_events(length, few), torch.randperm(size)
        src = torch.cat([torch.arange(0, size, 2), ids[later.src]])
        dst = torch.cat([torch.arange(1, size, 2), ids[later.dst]])
        events = TemporalData(src, dst, torch.cat([torch.arange(size // 2), size + later.t]))
        run = prepared(events, model, prefetch=False, val_ratio=0.01, test_ratio=0, **PUBLISHED)
        time_steps(run.trainer(), options.batches, options.rounds, 1, report)

    for model in ("tgn", "tetgn"):
        results = take_turns({size: partial(side, model, size) for size in (few, many)})
        for size, result in results.items():
            row = {"Model": model, "Nodes": size, "Step (ms)": 1e3 * result.median}
            yield row | {"Ratio": result.over(results[few]), "Peak (MB)": result.peak_mb}


def pyg_side(options: Options, log: str, report: Report) -> None:
    events = load(log, options).train_val_test_split()[0]
    for estimate in epoch_samples(events, pyg=True, batches=options.batches, rounds=options.rounds):
        report(estimate)


def time_steps(trainer: Trainer, batches: int, rounds: int, place: float, report: Report) -> None:
    """Reports the seconds per step of runs of batches, `place` of the way through an epoch.

    One more run comes first, untimed: it brings the state that far and warms the kernels.
    """
    indices = trainer.batches.indices
    batches = max(min(batches, len(indices) // (rounds + 1)), 1)
    length = batches * (rounds + 1)
    start = int(max(len(indices) - length, 0) * place)
    trainer.batches.indices = indices[start : start + length]
    done, started = count(1), None

    def on_batch() -> None:
        nonlocal started
        if next(done) % batches == 0:
            if started is not None:
                report((time.perf_counter() - started) / batches)
            started = time.perf_counter()

    trainer.train(0, on_batch)

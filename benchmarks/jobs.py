"""Whole jobs: training to the end, evaluation, large logs and the command line."""

import statistics
import subprocess
import sys
import time
from functools import partial

import torch
from epochs import pyg_side
from logs import label, load, prepared
from pyg_epoch import load_script
from turns import Options, Report, Rows, alone, seconds, take_turns

from pyg_tnsf import fit
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.evaluation.evaluator import Evaluator
from pyg_tnsf.evaluation.pool import RankingPlan

# A child starts with its parent's peak memory on record, so a small process launches the command.
_LAUNCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def jobs(options: Options, log: str) -> Rows:
    """Echo's default training, with its statistics and validation, and passes over the test split.
    A pass includes bringing the state up to the split, and uses untrained weights."""

    def training(report: Report) -> None:
        events, started = load(log, options), time.perf_counter()
        trainer = prepared(events, "echo", epochs=1 if options.quick else None).trainer()
        report(time.perf_counter() - started)
        while not trainer.finished:
            report(seconds(trainer.run_epoch))

    def testing(model: str, rank: bool, report: Report) -> None:
        run = prepared(load(log, options), model)
        test, stream = run.measured[-1], run.stream
        plans = {test: RankingPlan(0, test.end - test.start) if rank else None}
        report(seconds(lambda: Evaluator(stream.log, plans).run({model: stream})))

    @torch.no_grad()
    def pyg_testing(report: Report) -> None:
        script = load_script(pyg=True)
        events = script["as_pyg_expects"](load(log, options))
        model, test = script["TGN"](events, events.num_nodes), events.train_val_test_split()[2]
        loader, started = script["random_negative_loader"], time.perf_counter()
        for batch in loader(events[: -len(test)]):
            model.observe(batch)
        script["evaluate"](model, loader(test))
        report(time.perf_counter() - started)

    results = take_turns(
        {
            "unit": partial(pyg_side, options, log),
            "echo: default training": training,
            "echo: AP and AUC, and the full ranking": partial(testing, "echo", True),
            "echo: AP and AUC, three negatives": partial(testing, "echo", False),
            "tgn: AP and AUC, three negatives": partial(testing, "tgn", False),
            "PyG's TGN: one negative": pyg_testing,
        }
    )
    unit = results.pop("unit").median
    for name, result in results.items():
        total = sum(result.figures)
        row = {"Log": label(log), "Job": name, "Seconds": total, "PyG epochs": total / unit}
        yield row | {"Peak (MB)": result.peak_mb}


def scale(options: Options) -> Rows:
    """`fit` with Echo's defaults on generated logs. The default ranking has a fixed budget, which
    favours the larger log, so the training epoch is also shown alone."""

    def side(count: int, report: Report) -> None:
        events = generate_events(count, count // 10)
        started = time.perf_counter()
        metrics = fit(events, device="cpu", progress=False, **quick).metrics
        whole, epoch = time.perf_counter() - started, statistics.median(metrics["train_seconds"])
        report(
            {
                "Events": count,
                "Nodes": len(events.schema.nodes),
                "Fit (s)": whole,
                "Fit (µs per event)": 1e6 * whole / count,
                "Epoch (µs per event)": 1e6 * epoch / metrics["events"]["train"],
            }
        )

    quick = {"epochs": 1, "rank_queries": 10} if options.quick else {}
    for count in (1000, 2000) if options.quick else (1_000_000, 10_000_000):
        yield alone(partial(side, count)).medians


def cli(options: Options) -> Rows:
    """Commands from a cold start: a new interpreter, with compiled code already cached on disk."""
    commands = {
        "--help": options.rounds,
        "inspect demo": 1,
        "train demo --out run": 1,
        "predict run --source 0": 1,
    }
    for command, repeats in list(commands.items())[: 1 if options.quick else None]:
        line = [sys.executable, "-c", _LAUNCH, sys.executable, "-m", "pyg_tnsf", *command.split()]
        runs = [subprocess.check_output(line, cwd=options.scratch).split() for _ in range(repeats)]
        took = statistics.median(float(run[0]) for run in runs)
        peak = max(int(run[1]) for run in runs) * 1024 // 10**6
        yield {"Command": f"`pyg-tnsf {command}`", "Seconds": took, "Peak (MB)": peak}

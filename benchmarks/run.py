"""Times everything that a user can call, on a CPU under Linux, and prints Markdown tables.

Each case has a process of its own, whose peak resident memory is shown. The sides of a comparison
take turns, and a ratio is the median over their rounds.
"""

import argparse
import inspect
import os
import subprocess
import sys
import tempfile
import time
from itertools import tee
from pathlib import Path

import chart
import drop_in
import epochs
import jobs
import logs
import plain_loop
import preparation
import processes
import reading
import serving
import torch
import torch_geometric
from tables import table
from turns import THREADS, Options

WIKIPEDIA = ["wikipedia", "wikipedia-172"]
VARIED = [*WIKIPEDIA, "tiny", "hubs", "ties", "features"]
# Each section with its default logs, or None if it makes its own.
SECTIONS = {
    preparation.data: [*VARIED, "mathoverflow"],
    reading.reading: None,
    preparation.samplers: ["mathoverflow", "hubs", "ties"],
    epochs.epochs: VARIED,
    epochs.nodes: None,
    drop_in.drop_in: WIKIPEDIA,
    drop_in.drop_in_large: ["wikipedia"],
    plain_loop.plain_loop: WIKIPEDIA,
    preparation.prefetch: ["wikipedia"],
    preparation.hiding: None,
    jobs.jobs: ["wikipedia"],
    serving.serving: [*WIKIPEDIA, "hubs", "ties"],
    serving.late: None,
    serving.scoring: ["wikipedia"],
    serving.catalogue: None,
    serving.shortlist: ["mathoverflow"],
    jobs.cli: None,
    jobs.scale: None,
    processes.distributed: ["wikipedia"],
}
BY_NAME = {section.__name__: section for section in SECTIONS}
ON_REQUEST = ("scale", "distributed")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, known = parser.add_argument, [*logs.FILES, *logs.GENERATED]
    files = " and ".join(sorted(set(logs.FILES.values())))
    add("--data", type=Path, metavar="FOLDER", help=f"holds {files}; else logs are generated")
    text = f"{', '.join(BY_NAME)}; by default all but {' and '.join(ON_REQUEST)}"
    add("--only", nargs="+", choices=BY_NAME, metavar="SECTION", help=text)
    text = f"{', '.join(known)}; by default each section has its own"
    add("--logs", nargs="+", choices=known, metavar="NAME", help=text)
    add("--rounds", type=int, help="turns that each side takes (default: 5)")
    add("--batches", type=int, help="batches timed in a turn (default: 80)")
    add("--quick", action="store_true", help="tiny inputs, to see that every section runs")
    add("--out", type=Path, metavar="FILE", help="write the tables here too")
    add("--figure", type=Path, metavar="FILE", help="draw the epochs section in this PNG file")
    args = parser.parse_args()
    for name, usual in (("rounds", 5), ("batches", 80)):
        if getattr(args, name) is None:
            setattr(args, name, 1 if args.quick else usual)
        elif getattr(args, name) < 1:
            parser.error(f"--{name} must be at least 1")
    for file in (args.out, args.figure):
        if file and not file.parent.is_dir():
            parser.error(f"cannot write {file}: its folder does not exist")
    args.only = args.only or [name for name in BY_NAME if args.quick or name not in ON_REQUEST]
    if args.figure and "epochs" not in args.only:
        parser.error("--figure needs the epochs section")
    args.plan = {BY_NAME[name]: chosen_logs(SECTIONS[BY_NAME[name]], args) for name in args.only}
    if args.logs and not any(args.plan.values()):
        parser.error("--logs does not apply: these sections make their own")
    for log in {log for names in args.plan.values() for log in names or ()} & logs.FILES.keys():
        if not (args.data and (args.data / logs.FILES[log]).is_file()):
            parser.error(f"{log} needs {logs.FILES[log]} in the folder given as --data")
    return args


def chosen_logs(default: list[str] | None, args: argparse.Namespace) -> list[str] | None:
    if default is None or args.logs:
        return default and args.logs
    if args.data:
        return default[:1] if args.quick else default
    stand_ins = (name if name in logs.GENERATED else "wikipedia-shape" for name in default)
    return ["tiny"] if args.quick else list(dict.fromkeys(stand_ins))


def warm_up(options: Options) -> None:
    """Compiles or loads the kernels once, for every forked case."""
    torch.set_num_threads(1)  # OpenMP's threads would not survive a fork.
    events = logs.load("tiny", options)[:300]
    events.msg = torch.randn(len(events), 2)
    for model, settings, _ in epochs.MODELS.values():
        trainer = logs.prepared(events[:40], model, prefetch=False, **settings).trainer()
        trainer.train(0)
        trainer.validate()
    for model in ("echo", "recency"):
        logs.untrained_predictor(events, model).top_k(0, exact=False)


def main() -> None:
    args, lines, failed = parse(), [], []

    def say(line: str) -> None:
        print(line, flush=True)
        lines.append(line)
        if args.out:
            args.out.write_text("\n".join(lines) + "\n", encoding="utf-8")

    versions = f"torch {torch.__version__}, PyG {torch_geometric.__version__}"
    turns = f"{args.rounds} rounds of {args.batches} batches"
    say(f"{len(os.sched_getaffinity(0))} cores, {THREADS} torch threads, {versions}; {turns}.")
    with tempfile.TemporaryDirectory() as scratch:
        options = Options(args.data, Path(scratch), args.quick, args.rounds, args.batches)
        warm_up(options)
        for section, names in args.plan.items():
            say(f"\n## {section.__name__}\n\n{inspect.getdoc(section)}\n")
            parts = [section(options, name) for name in names] if names else [section(options)]
            started = time.perf_counter()
            try:
                rows, again = tee(row for part in parts for row in part)
                for line in table(rows):
                    say(line)
                if args.figure and section is epochs.epochs:
                    chart.draw_epochs(again, args.figure)
            except (ChildProcessError, subprocess.CalledProcessError) as error:
                failed.append(section.__name__)
                say(f"\n**Failed:** {error}")
            print(f"({time.perf_counter() - started:.0f} s)", file=sys.stderr)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

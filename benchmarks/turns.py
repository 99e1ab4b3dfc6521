"""Runs the sides of a comparison in turns, each in a process of its own."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

# A side calls this with each turn's figure. It returns when the side's next turn begins.
Report = Callable[[Any], None]
Rows = Iterator[dict[str, Any]]
THREADS = torch.get_num_threads()


@dataclass(frozen=True)
class Options:
    data: Path | None
    scratch: Path
    quick: bool
    rounds: int
    batches: int  # per turn


@dataclass
class Result:
    figures: list[Any] = field(default_factory=list)
    peak_mb: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.figures)

    @property
    def medians(self) -> dict[str, Any]:
        """For turns that each gave several named figures, and the peak memory."""
        columns = {name: [turn[name] for turn in self.figures] for name in self.figures[0]}
        middle = {name: statistics.median_low(values) for name, values in columns.items()}
        return middle | {"Peak (MB)": self.peak_mb}

    def over(self, other: "Result") -> float:
        """The median ratio of turns in one round, in which a drift in speed cancels."""
        return statistics.median(a / b for a, b in zip(self.figures, other.figures, strict=False))


def take_turns(sides: dict[Any, Callable[[Report], None]]) -> dict[Any, Result]:
    """Only one side runs at a time. Forking keeps the imports and compiled code of this process."""
    context, results = multiprocessing.get_context("fork"), {name: Result() for name in sides}
    pipes: dict[Hashable, Connection] = {}
    processes = []
    try:
        for name, side in sides.items():
            pipes[name], theirs = context.Pipe()
            processes.append(context.Process(target=_serve, args=(side, theirs)))
            processes[-1].start()
            theirs.close()
        while pipes:
            for name, pipe in list(pipes.items()):
                try:
                    pipe.send(None)
                    figure, results[name].peak_mb = pipe.recv()
                except (EOFError, ConnectionError):
                    raise ChildProcessError(f"the process for {name} ended early") from None
                if figure is None:
                    del pipes[name]
                else:
                    results[name].figures.append(figure)
    finally:
        for process in processes:
            process.kill()
            process.join()
    return results


def alone(side: Callable[[Report], None]) -> Result:
    return take_turns({"the case": side})["the case"]


def fair_clock() -> Callable[[], float]:
    """Processor time is steadier on a busy machine, but it would hide the gain from threads."""
    return time.process_time if THREADS == 1 else time.perf_counter


def seconds(work: Callable, *args: Any, **options: Any) -> float:
    started = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - started


def _serve(side: Callable[[Report], None], pipe: Connection) -> None:
    def report(figure: Any) -> None:
        status = Path("/proc/self/status").read_text()
        pipe.send((figure, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 // 10**6))
        pipe.recv()

    pipe.recv()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    side(report)
    report(None)

"""Compiled loops on all of the cores that torch is given."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Generic, TypeVar

import torch

Room = TypeVar("Room")
_SHARES_PER_THREAD = 4  # Rows differ in cost, and small shares even that out.


def shares(count: int, fewest: int) -> list[tuple[int, int]]:
    """Ranges of `count` rows for threads to take. Under `fewest` rows do not pay for a thread."""
    threads = torch.get_num_threads()
    parts = max(min(count // max(fewest, 1), _SHARES_PER_THREAD * threads), 1) if threads > 1 else 1
    return list(pairwise(count * i // parts for i in range(parts + 1)))


def run_together(tasks: Sequence[Callable[[], Any]]) -> None:
    """Runs tasks that release the GIL. No thread outlives the call, so a fork is safe."""
    if len(tasks) == 1:
        tasks[0]()
        return
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for result in [pool.submit(task) for task in tasks]:
            result.result()


class Scratch(Generic[Room]):
    """Lends each thread its own room for so many nodes, which it must give back as it found it."""

    def __init__(self, make: Callable[[int], Room]) -> None:
        self._make = make
        self._free: list[tuple[int, Room]] = []

    @contextmanager
    def __call__(self, num_nodes: int) -> Iterator[Room]:
        try:
            size, room = self._free.pop()
        except IndexError:
            size = -1
        if size < num_nodes:
            room = self._make(size := num_nodes * 3 // 2)
        yield room
        self._free.append((size, room))

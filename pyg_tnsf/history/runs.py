"""Lists that grow, each kept as one run of a shared array."""

import numpy as np

from pyg_tnsf.utils.compiling import compiled

START, SIZE, CAPACITY = range(3)


@compiled
def move_run(
    run: np.ndarray, entries: np.ndarray, used: int, capacity: int
) -> tuple[np.ndarray, int]:
    """Moves a run to the end of the `used` entries, where it has this much room."""
    if used + capacity > len(entries):
        longer = np.empty(2 * (used + capacity), entries.dtype)
        for i in range(used):
            longer[i] = entries[i]
        entries = longer
    for i in range(run[SIZE]):
        entries[used + i] = entries[run[START] + i]
    run[START], run[CAPACITY] = used, capacity
    return entries, used + capacity


@compiled
def count_visible(runs: np.ndarray, entries: np.ndarray, node: int, visible: int) -> int:
    """How many of a node's events are among the first `visible`. An entry is twice its event."""
    if not 0 <= node < len(runs):
        return 0
    start, count, high = runs[node, START], 0, runs[node, SIZE]
    while count < high:
        middle = (count + high) >> 1
        if entries[start + middle] >> 1 < visible:
            count = middle + 1
        else:
            high = middle
    return count

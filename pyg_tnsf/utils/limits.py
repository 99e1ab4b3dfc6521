"""Sizes past which the library refuses, before it allocates."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

MAX_NODES = 100_000_000
MAX_EVENTS = 2_000_000_000
MAX_TYPES = 10_000

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_REMEDY = "Ids index rows here, so number the nodes from 0; read_events does that for any ids."


def check_node_count(num_nodes: int, row_bytes: int = 0) -> None:
    """Refuses too many nodes, and tables of `row_bytes` per node that could not grow again:
    growing holds the old rows beside the new."""
    if num_nodes > MAX_NODES:
        raise ValueError(
            f"node id {num_nodes - 1:,} is past the limit of {MAX_NODES:,} nodes. {_REMEDY}"
        )
    if num_nodes * row_bytes > (limit := memory_bytes() // 2):
        raise ValueError(
            f"rows up to node id {num_nodes - 1:,} need {num_nodes * row_bytes / 1e9:.1f} GB, past "
            f"the limit of half this machine's memory ({limit / 1e9:.1f} GB). {_REMEDY}"
        )


def check_type_count(num_types: int) -> None:
    if num_types > MAX_TYPES:
        raise ValueError(
            f"{num_types:,} types of event are past the limit of {MAX_TYPES:,}. A column with so "
            "many values is better read as a feature"
        )


@cache
def memory_bytes() -> int:
    """The machine's memory, or its container's if that is less."""
    sizes = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # "max" stands for no limit.
            sizes.append(int(Path(path).read_text()))
    return min(sizes)

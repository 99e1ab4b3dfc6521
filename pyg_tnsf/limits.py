"""Sizes past which the library refuses, before it allocates."""

MAX_NODES = 100_000_000
MAX_EVENTS = 2_000_000_000


def check_node_count(num_nodes: int) -> None:
    if num_nodes > MAX_NODES:
        raise ValueError(
            f"node id {num_nodes - 1:,} is past the limit of {MAX_NODES:,} nodes. Ids index "
            "rows here, so number the nodes from 0; read_events does that for any ids."
        )

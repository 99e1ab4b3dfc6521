"""Which events training may use."""

import numpy as np

_SEED = 2020  # Its own, so that every model and run hides the same nodes.


def training_events(
    src: np.ndarray, dst: np.ndarray, train_end: int, hold_out: float
) -> np.ndarray:
    """The ids of the training split's events, less those of the held-out nodes.

    `hold_out` is a share of all nodes, drawn from those active after the training split.
    """
    events = np.arange(train_end)
    if not hold_out:
        return events
    later = np.union1d(src[train_end:], dst[train_end:])
    count = int(hold_out * len(np.union1d(src, dst)))
    if count > len(later):
        raise ValueError(
            f"hold_out_nodes={hold_out} is {count:,} nodes, but only {len(later):,} are active "
            "after the training split"
        )
    hidden = np.random.default_rng(_SEED).choice(later, count, replace=False)
    events = events[~(np.isin(src[:train_end], hidden) | np.isin(dst[:train_end], hidden))]
    if len(events) == 0:
        raise ValueError(f"hold_out_nodes={hold_out} leaves the training split empty")
    return events

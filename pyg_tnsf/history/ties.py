"""One order for the events of a timestamp, whatever order they came in."""

import sys
from collections.abc import Callable

import numpy as np

_SORTED_ROWS = 1 << 14  # or so at a time, since features can be far larger than memory


def tie_order(
    t: np.ndarray,
    src_key: np.ndarray,
    dst_key: np.ndarray,
    features: Callable[[np.ndarray], np.ndarray],
    edge_type: np.ndarray | None = None,
) -> np.ndarray:
    """Sorts each run of equal times by source key, destination key, features, and then type.

    `t` is in order. `features` gives the rows of some events, and is asked only where it decides.
    """
    order, tied = np.arange(len(t)), _in_runs(t[1:] == t[:-1])
    if len(tied) == 0:
        return order
    # Types come last, since those that serving meets are numbered as they arrive.
    keys = [part[tied] for part in (edge_type, dst_key, src_key, t) if part is not None]
    order[tied] = ranked = tied[np.lexsort(keys)]
    same = np.logical_and.reduce([np.diff(part[ranked]) == 0 for part in (t, src_key, dst_key)])
    if len(twins := _in_runs(same)) and features(ranked[:1]).size:
        events, group = ranked[twins], np.r_[0, ~same].cumsum()[twins]
        cuts = np.unique(group.searchsorted(group[::_SORTED_ROWS]))[1:]
        for piece in np.split(np.arange(len(events)), cuts):
            by_value = _lexical_order(group[piece], features(events[piece]))
            order[tied[twins[piece]]] = events[piece][by_value]
    return order


def _in_runs(equals_next: np.ndarray) -> np.ndarray:
    """The places that equal the one before or after them."""
    return np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))


def _lexical_order(group: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By value and not by a hash, so that shifting or scaling a feature moves no event."""
    keys = np.empty((len(rows), 1 + rows.shape[1]), np.int32)
    keys[:, 0], bits = group, keys[:, 1:]
    np.add(rows, 0, out=bits.view(np.float32))  # The sum turns -0 into 0.
    # As unsigned, big-endian integers, whose bytes sort as the floats do.
    np.bitwise_xor(bits, 2**31 - 1, out=bits, where=bits < 0)
    bits ^= -(2**31)
    if sys.byteorder == "little":
        keys.byteswap(inplace=True)
    return keys.view(f"S{4 * keys.shape[1]}").ravel().argsort(kind="stable")

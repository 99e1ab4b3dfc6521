"""How often a log's links happen again."""

import numpy as np
import pandas as pd

from pyg_tnsf.history.log import Log


def is_repeat(log: Log) -> np.ndarray:
    """Per entry, whether its source and destination met at an earlier time, under its type."""
    pair, _ = pd.factorize(log.src << 32 | log.dst)
    if log.typed:
        pair, _ = pd.factorize(pair << 32 | log.edge_type)
    # Pairs are numbered as they appear, so the running maximum says where each began.
    first = np.maximum.accumulate(pair).searchsorted(pair)
    return log.t[first] < log.t

"""A small generated log with everything in it that trips models up."""

from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.io.read import read_events

VAL_START, TEST_START, NUM_EVENTS, NUM_NODES = 240, 300, 360, 36
STEP = 16  # a batch size that some timestamps exceed
FEATURES = ["price", "size"]
KINDS = np.array(["view", "cart", "buy", "return", "ask"])
IDS = np.array([f"n{i}" for i in range(NUM_NODES)] + ["stranger", "other stranger"])


def awkward_table() -> pd.DataFrame:
    """Heavy ties (some longer than a memory step), new nodes throughout, and self-loops."""
    rng = np.random.default_rng(0)
    src, dst = rng.integers(np.linspace(8, NUM_NODES, NUM_EVENTS).astype(int), size=(2, NUM_EVENTS))
    dst = np.where(rng.random(NUM_EVENTS) < 0.4, src // 2, dst)
    dst[::17] = src[::17]
    gaps = rng.integers(1, 900, NUM_EVENTS) * (rng.random(NUM_EVENTS) < 0.3)
    gaps[60:110] = gaps[315:337] = 0
    gaps[[VAL_START, TEST_START]] = 60
    table = pd.DataFrame({"src": IDS[src], "dst": IDS[dst], "t": gaps.cumsum()})
    table[FEATURES] = rng.normal(3, 2, (NUM_EVENTS, 2))
    return table


def typed_table() -> pd.DataFrame:
    """The same events with a `kind`. Two kinds first occur after training."""
    rng, table = np.random.default_rng(1), awkward_table()
    table["kind"] = rng.choice(KINDS[:3], NUM_EVENTS, p=[0.5, 0.3, 0.2])
    table.loc[TEST_START + 1 :: 5, "kind"] = KINDS[3]
    table.loc[TEST_START + 3 :: 7, "kind"] = KINDS[4]
    return table


def read(table: pd.DataFrame, features: bool = True) -> TemporalData:
    """With node features, which every third node lacks and some nodes of the test split have."""
    options: dict[str, Any] = {"bipartite": False, "edge_type": "kind" if "kind" in table else None}
    if not features:
        return read_events(table.drop(columns=FEATURES), **options)
    nodes = pd.DataFrame({"id": IDS[:NUM_NODES], "age": np.arange(NUM_NODES) % 7 + 20.0})
    listed = nodes[nodes.index % 3 > 0]
    return read_events(table, features=FEATURES, node_features=listed, **options)

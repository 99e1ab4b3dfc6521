"""A checksum that tells one log from another."""

import json

import torch

from pyg_tnsf.data.feature_matrix import EXACT_KEYS
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.utils.storage import checksum


def fingerprint(events: TemporalData) -> str:
    """Of all that training reads, so that neither a file's name nor its format counts."""
    schema = events.schema
    parts = {name: getattr(events, name) for name in ("src", "dst", "t", "msg", "x")}
    parts |= {name: events[name] for name in EXACT_KEYS.values() if name in events}
    if labels := [
        cells for f in (schema.features, schema.node_features) for cells in f.exact if cells
    ]:
        parts["labels"] = torch.frombuffer(
            bytearray(json.dumps(labels).encode()), dtype=torch.uint8
        )
    if schema.types:
        names = bytearray(json.dumps(schema.types.names).encode())
        parts["types"] = torch.frombuffer(names, dtype=torch.uint8)
        parts["edge_type"] = events.edge_type
    parts["keys"] = torch.from_numpy(schema.nodes.keys())
    parts["ticks"] = torch.tensor(schema.ticks_per_second)
    parts["undirected"] = torch.ones(int(schema.origin.undirected))
    return checksum({n: p.detach() for n, p in parts.items() if p is not None and p.numel()})

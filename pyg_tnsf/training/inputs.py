"""What a model reads of a log: encodings and scales, all taken from the training events."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyg_tnsf.data.edge_types import EdgeTypes
from pyg_tnsf.data.feature_matrix import FeatureMatrix
from pyg_tnsf.data.features import Features
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.scaler import feature_sample
from pyg_tnsf.history.ties import tie_order
from pyg_tnsf.training.settings import Settings

_ENCODINGS = ("features", "node_features")


def encode_log(
    events: TemporalData, used: np.ndarray, settings: Settings, saved: dict[str, Any] | None
) -> tuple[Schema, Ledger, Profile]:
    """The log as the rows in `used` say to read it, or as a checkpoint's `saved` inputs do."""
    src, dst, t = events.src.numpy(), events.dst.numpy(), events.t.numpy()
    msg, x = FeatureMatrix.of_log(events, "msg"), FeatureMatrix.of_log(events, "x")
    if saved:
        of_edges, of_nodes = (Features.from_dict(saved[key]) for key in _ENCODINGS)
    else:
        nodes = np.union1d(src[used], dst[used]) if x.features.columns else used[:0]
        # No caller gives back rows of `x`, so the labels of its own encoding need not be kept.
        of_edges, of_nodes = msg.fitted(used), replace(x.fitted(nodes), read_as=None)
    types, edge_type, num_types = _trained_types_first(events, used)
    schema = replace(events.schema, features=of_edges, node_features=of_nodes, types=types)
    rows = EventRows(src, dst, t, msg.encoded(of_edges), edge_type)
    ledger = Ledger(rows, schema.nodes.keys(), x.encoded(of_nodes).copy(), schema.origin.undirected)
    if saved:
        return schema, ledger, Profile.from_dict(saved["profile"])

    if of_edges.columns or of_nodes.columns:  # Samples and sums must not depend on the rows' order.
        keys = ledger.keys[src[used]], ledger.keys[dst[used]]
        used = used[tie_order(t[used], *keys, lambda tied: rows.msg[used[tied]])]
    sample, ticks = rows.msg[feature_sample(used)], schema.ticks_per_second
    widths = [column.width for column in of_nodes.columns]
    profile = Profile.measure(src[used], dst[used], t[used], sample, ledger.x, ticks, widths)
    profile = replace(
        profile,
        num_types=num_types * (1 + settings.both_directions),
        both_directions=settings.both_directions,
        target=settings.target and sorted(types.encode(settings.target).tolist()),
    )
    return schema, ledger, profile


def _trained_types_first(
    events: TemporalData, used: np.ndarray
) -> tuple[EdgeTypes, np.ndarray | None, int]:
    """The types, each event's, and how many training sees. Later types then change no weight."""
    if not (types := events.schema.types):
        return EdgeTypes(), None, 1
    edge_type = events.edge_type.numpy()
    is_trained = np.bincount(edge_type[used], minlength=len(types)) > 0
    order = np.argsort(~is_trained, kind="stable")
    return types.select(order), order.argsort()[edge_type], int(is_trained.sum())


def describe_encodings(schema: Schema) -> dict[str, Any]:
    return {key: getattr(schema, key).to_dict() for key in _ENCODINGS}


def unrelated_features(schema: Schema, profile: Profile) -> dict[str, list[str]]:
    """The edge and the node columns that have nothing to do with the training links."""
    useful_axes = np.reshape(profile.msg_axes, (len(profile.msg_axes), profile.msg_dim))
    of_edges = np.flatnonzero(useful_axes[: profile.num_useful_axes].any(axis=0)).tolist()
    found = {}
    for name, features, scaler, useful in (
        ("edge", schema.features, profile.msg_scaler, of_edges),
        ("node", schema.node_features, profile.x_scaler, profile.x_useful),
    ):
        source = [*range(scaler.stored_width), *scaler.flagged]  # of each scaled column
        places = {source[column] for column in useful}
        found[name] = [
            column.name
            for column, span in features.spans()
            if places.isdisjoint(range(span.start, span.stop))
        ]
    return found

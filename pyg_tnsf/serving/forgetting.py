"""A record without some of its events."""

import dataclasses
from collections.abc import Collection

import numpy as np

from pyg_tnsf.data.encodings import Labels
from pyg_tnsf.data.features import Features
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.serving.record import ERASED, Record


def without(record: Record, rows: np.ndarray, erased: np.ndarray, fixed_types: int) -> Record:
    """A new record that lacks these rows of the ledger, and all that is known of these nodes.

    Nodes that are not fixed go with their last event, so retention bounds their number too. So do
    types past the first `fixed_types`.
    """
    old, schema = record.ledger, record.schema
    events = old.rows(np.flatnonzero(~rows))
    keys, x, described = old.keys.copy(), old.x.copy(), schema.nodes.to_dict()
    if len(erased):
        schema = _without_labels_of(erased, schema, x)
    keys[erased], x[erased[erased < len(x)]] = ERASED, np.nan
    for node in erased:
        described["ids"][node] = None
    listed = np.setdiff1d(schema.listed_nodes, erased, assume_unique=True).astype(np.int64)

    schema = dataclasses.replace(
        schema,
        nodes=NodeIndex(**described),
        listed_nodes=listed.tolist(),
        origin=dataclasses.replace(schema.origin, notes=[]),  # Notes may quote ids.
    )
    ledger, learned = Ledger(events, keys, x, old.undirected), record.learned.without(old.t, rows)

    stays = np.arange(len(keys)) < record.num_fixed
    stays[events.src] = stays[events.dst] = stays[listed] = True
    record = Record(schema, ledger, record.trained, learned)
    return renumbered(record, np.flatnonzero(stays), fixed_types)


def renumbered(record: Record, kept: np.ndarray, fixed_types: int) -> Record:
    """A new record with only these nodes, in this order. The fixed ones lead, as they did.

    After the fixed types come those that have events, in order of their names.
    """
    old, schema = record.ledger, record.schema
    index = np.empty(len(old.keys), np.int64)
    index[kept] = np.arange(len(kept))
    listed = index[schema.listed_nodes].tolist()
    schema = dataclasses.replace(schema, nodes=schema.nodes.select(kept), listed_nodes=listed)
    events = old.whole()._replace(src=index[old.src], dst=index[old.dst])
    if events.edge_type is not None:
        names, used = schema.types.names, np.unique(events.edge_type).tolist()
        others = sorted((kind for kind in used if kind >= fixed_types), key=lambda k: str(names[k]))
        order, place = np.array([*range(fixed_types), *others]), np.empty(len(names), np.int64)
        place[order] = np.arange(len(order))
        schema = dataclasses.replace(schema, types=schema.types.select(order))
        events = events._replace(edge_type=place[events.edge_type])
    trained = np.pad(record.trained, (0, len(index) - len(record.trained)))[kept]
    x = np.full((len(kept), old.x.shape[1]), np.nan, np.float32)
    x[kept < len(old.x)] = old.x[kept[kept < len(old.x)]]
    ledger = Ledger(events, old.keys[kept], x, old.undirected)
    return Record(schema, ledger, trained, record.learned)


def _without_labels_of(erased: np.ndarray, schema: Schema, x: np.ndarray) -> Schema:
    """Blanks the labels that are these nodes' ids, and the node labels that only they had."""
    ids = (str(name).casefold() for name in schema.nodes.decode(erased).tolist())
    names = {name for name in ids if not name.isdecimal()}  # A category "3" is not customer 3.
    is_erased = np.isin(np.arange(len(x)), erased)
    theirs_alone = (x[is_erased] == 1).any(axis=0) & ~(x[~is_erased] == 1).any(axis=0)
    # The node table as it was read lists labels that no weight reads, and whose nodes are unknown.
    of_nodes = dataclasses.replace(schema.node_features, read_as=None)
    return dataclasses.replace(
        schema,
        features=_blanked(schema.features, names),
        node_features=_blanked(of_nodes, names, {*np.flatnonzero(theirs_alone)}),
    )


def _blanked(features: Features, names: set[str], places: Collection[int] = ()) -> Features:
    """Each label keeps its place, since weights read it."""
    columns = []
    for column, span in features.spans():
        if isinstance(column, Labels):
            listed = [
                f"(forgotten {place})" if place in places or label.casefold() in names else label
                for place, label in enumerate(column.listed, span.start)
            ]
            column = dataclasses.replace(column, listed=listed)
        columns.append(column)
    read_as = features.read_as and _blanked(features.read_as, names)
    return dataclasses.replace(features, columns=columns, exact=[], read_as=read_as)

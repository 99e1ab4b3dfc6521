"""Which types of event a call means, whether it names them or not."""

import warnings
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from pyg_tnsf.data.cells import as_array
from pyg_tnsf.data.edge_types import EdgeTypes
from pyg_tnsf.data.nodes import Id
from pyg_tnsf.data.provenance import schema_of
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.history.profile import Profile


def own_types(edge_type: Any) -> Any:
    """A read log's `edge_type` holds indices, which stand for the user's names."""
    if isinstance(edge_type, Set):
        return sorted(edge_type, key=str)
    log = schema_of(edge_type)
    return edge_type if log is None else log.types.decode(np.atleast_1d(as_array(edge_type)))


def num_trained_types(profile: Profile) -> int:
    """How many types, from the first, training saw. They keep their index for good."""
    return profile.num_types // (1 + profile.both_directions)


def predicted_types(profile: Profile) -> Sequence[int]:
    """The types that the model was trained to predict. A log without types has type 0."""
    return profile.target or range(num_trained_types(profile))


def asked_types(types: EdgeTypes, profile: Profile, edge_type: Any) -> np.ndarray:
    """The type of each link in a question, or one for all."""
    if edge_type is not None:
        return types.encode(own_types(edge_type))
    if len(meant := np.array(predicted_types(profile))) > 1:
        choices = types.select(meant).listing()
        raise ValueError(
            f"say which type of event you ask about, with edge_type (--type): {choices}"
        )
    return meant


def arriving_types(
    types: EdgeTypes, profile: Profile, edge_type: Any, count: int
) -> tuple[np.ndarray | None, list[Id]]:
    """The types of `count` events, or one for all, and the names among them that are new."""
    if not types:
        return None if edge_type is None else types.encode(edge_type), []
    if edge_type is not None:
        return types.lookup(own_types(edge_type))
    if count and num_trained_types(profile) > 1:
        raise ValueError(f"edge_type is missing: give each event's type, of {types.listing()}")
    return np.zeros(1, np.int64), []


def count_targets(ledger: Ledger, profile: Profile, start: int) -> int:
    """How many of the events from this row on are of a type that the model predicts."""
    if profile.target is None or ledger.edge_type is None:
        return len(ledger) - start
    return int(np.isin(ledger.edge_type[start:], profile.target).sum())


def warn_of_other_targets(types: EdgeTypes, profile: Profile, asked: np.ndarray) -> None:
    """A model scores any type, but has learned to predict only its target."""
    if profile.target and len(other := np.setdiff1d(asked, profile.target)):
        warnings.warn(
            f"the model was trained to predict {types.select(np.array(profile.target)).listing()}, "
            f"so its scores for {types.select(other).listing()} mean little",
            stacklevel=7,
        )

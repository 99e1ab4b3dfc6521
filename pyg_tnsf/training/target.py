"""Which of a log's events a run learns to predict, and in which directions."""

import dataclasses
from collections.abc import Set
from typing import Any

import numpy as np

from pyg_tnsf.data.edge_types import distinct_names
from pyg_tnsf.data.nodes import Id
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.training.settings import Settings


def target_names(target: Any) -> list[Id]:
    """The caller's one type or several, as a list."""
    try:
        return distinct_names(list(target) if isinstance(target, Set | range) else target)[1]
    except ValueError:
        raise ValueError(f"target must be a type or a list of types, not {target!r}") from None


def choose_target(events: TemporalData, settings: Settings) -> tuple[Settings, np.ndarray | None]:
    """The settings with one spelling of their target, and which events have it, if there is one."""
    schema = events.schema
    if settings.both_directions and schema.origin.undirected:
        raise ValueError("both_directions does not apply: an undirected log is asked both ways")
    if settings.both_directions and schema.nodes.bipartite:
        raise ValueError(
            "both_directions needs one id space, and this log is bipartite; a predictor's "
            "top_sources ranks the sources of a destination without it"
        )
    if settings.target is None:
        return settings, None
    chosen = np.unique(schema.types.encode(settings.target, "target"))
    settings = dataclasses.replace(settings, target=schema.types.decode(chosen).tolist())
    return settings, np.isin(events.edge_type.numpy(), chosen)


def epoch_size(
    events: TemporalData, used: np.ndarray, is_target: np.ndarray | None, settings: Settings
) -> int:
    """How many entries fill the batches of an epoch over the rows in `used`."""
    entries = 2 if events.schema.origin.undirected or settings.both_directions else 1
    if is_target is None:
        return len(used) * entries
    places = np.flatnonzero(is_target[used])
    trained = events.schema.types.decode(events.edge_type.numpy()[used[places]])
    if missing := set(settings.target or ()) - set(trained.tolist()):
        raise ValueError(f"the training split has no event of the target {min(missing)!r}")
    if settings.shuffle:
        return len(places) * entries
    # In time order, a batch has the targets of one memory step, however few they are.
    return len(np.unique(places * entries // settings.batch_size)) * settings.batch_size

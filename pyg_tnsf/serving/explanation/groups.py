"""Which reason each of a model's statistics speaks for."""

import re
from typing import NamedTuple

import numpy as np

from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.cooccurrence import VOTES, CooccurrenceStatistics
from pyg_tnsf.history.echo.statistics import EchoStatistics
from pyg_tnsf.history.recency import ANY_GAP, GAP, POPULARITY, RecencyStatistics
from pyg_tnsf.models.baselines import Recency
from pyg_tnsf.models.registry import model_name

# The first pattern that fits the start of a statistic's name gives its group. What follows a colon
# tells apart several groups of one reason.
_PATTERNS = {
    r"pair_|reverse_|(src|dst)_events_since|dst_sent_since|place_of_": "history",
    r"self_loop": "itself",
    r"transition_(\d+)_": r"follows:\1",
    r"peer_related_": "related",
    r"peer_": "peers",
    r"common|via_partner": "contacts",
    r"three_step": "paths",
    r"group_\d+_": "features",
    r"(in|out)_(mean|last)_feature_": "event_features",
    r"(in|out)_": "activity",
    r"debut_from_": "debut",
}
#: The reasons that connect the two ends. Every pair of strangers reads the same for them.
CONNECTIONS = ("history", "itself", "follows", "peers", "related", "contacts", "paths")
OTHER, FEATURES = "other", "features"


class Groups(NamedTuple):
    """The group of each statistic.

    Attributes:
        unconnected: What a pair's statistics are where its ends have no connection.
        has_floor: Whether the score of a pair with no connection is a stand-in for minus infinity.
    """

    of_nodes: list[str]
    of_pairs: list[str]
    unconnected: np.ndarray
    has_floor: bool = False


def group_of(name: str) -> str:
    for pattern, group in _PATTERNS.items():
        if found := re.match(pattern, name):
            return found.expand(group)
    return OTHER


def reason_of(group: str) -> str:
    return group.partition(":")[0]


def groups_of(stream: Stream) -> Groups:
    """Refuses a model whose score is not a function of named statistics."""
    spec, model = stream.needs.statistics, stream.model
    if not (stream.needs.neighbors or model.has_memory):
        if isinstance(spec, EchoStatistics):
            of_nodes, of_pairs = (list(map(group_of, n)) for n in (spec.of_nodes, spec.of_pairs))
            return Groups(of_nodes, of_pairs, np.zeros(len(of_pairs)))
        if isinstance(spec, RecencyStatistics):
            columns = {GAP: "history", ANY_GAP: "history", POPULARITY: "activity"}
            columns |= {VOTES: "peers"} if isinstance(spec, CooccurrenceStatistics) else {}
            of_pairs = [columns[column] for column in range(len(columns))]
            unconnected = np.where(np.array(of_pairs) == "history", np.inf, 0)
            return Groups([], of_pairs, unconnected, has_floor=isinstance(model, Recency))
    raise ValueError(
        f"explain works for echo and the rules, whose scores rest on named statistics. Those of "
        f"{model_name(model)} do not, so no reason could be traced to events"
    )

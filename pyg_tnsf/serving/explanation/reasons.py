"""The table that `explain` returns."""

from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.data.schema import Schema
from pyg_tnsf.serving.explanation.attribution import attribute
from pyg_tnsf.serving.explanation.evidence import Told, Witness
from pyg_tnsf.serving.explanation.groups import Groups, reason_of
from pyg_tnsf.serving.explanation.wording import Wording
from pyg_tnsf.serving.holder import Pairs
from pyg_tnsf.serving.live import LiveStream

#: How many known destinations a link's own is compared with.
NUM_TYPICAL = 16
_COLUMNS = ["src", "dst", "rank", "reason", "contribution", "sentence", "evidence"]


def explain(live: LiveStream, schema: Schema, groups: Groups, pairs: Pairs) -> pd.DataFrame:
    """Each link's reasons, from the one that raises its score most downwards."""
    rows: list[list[tuple[Any, ...]]] = [[] for _ in pairs.t]
    for link in pairs.t.argsort(kind="stable"):  # In time order, so that no history goes back.
        rows[link] = _reasons(live, schema, groups, pairs, link)
    table = [row for reasons in rows for row in reasons]
    return pd.DataFrame(table, columns=[*_COLUMNS, "baseline", "score"])


def typical_destinations(live: LiveStream, visible: int) -> np.ndarray:
    """Evenly spaced from the oldest to the newest."""
    known = live.catalogue.destinations(visible)
    count = min(len(known), NUM_TYPICAL)
    return known[(2 * np.arange(count) + 1) * len(known) // (2 * count)]


def _reasons(
    live: LiveStream, schema: Schema, groups: Groups, pairs: Pairs, link: int
) -> list[tuple[Any, ...]]:
    log, src, dst, t = live.log, int(pairs.src[link]), int(pairs.dst[link]), pairs.t[link]
    visible, own = int(log.visible(t)), slice(link, link + 1)
    typical = typical_destinations(live, visible) if visible else pairs.dst[own]
    grid, keys = np.r_[dst, typical][None], pairs.ends.fresh_keys
    score, inputs = live.inputs(pairs.src[own], grid, pairs.t[own], pairs.edge_type[own], keys)
    if groups.has_floor:  # No sum with that floor would keep a digit of the score.
        oldest = t - log.t[0] if visible else 0
        groups = groups._replace(unconnected=np.minimum(groups.unconnected, oldest))
    found = attribute(score, inputs, groups, directions=1 + log.undirected)

    words = Wording(schema, live.ledger, log, pairs.ends.fresh, t)
    witness, rows = Witness(words, src, dst, visible, typical), []
    ends = schema.nodes.decode([src, dst], pairs.ends.fresh).tolist()
    shares = sorted(found.contributions.items(), key=lambda share: -share[1])
    for rank, (group, value) in enumerate([s for s in shares if s[1]] or [("none", 0.0)], 1):
        told = witness.tell(group) if value else Told("nothing sets it apart from the baseline")
        events = [words.event(entry) for entry in sorted(set(told.entries))]
        reason = rank, reason_of(group), value, told.sentence, events
        rows.append((*ends, *reason, found.baseline, found.score))
    return rows

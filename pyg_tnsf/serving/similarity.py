"""Nodes that have the same partners."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.serving.choice import Choice
from pyg_tnsf.serving.live import LiveStream, Types
from pyg_tnsf.serving.ranking import Asked, Lists, batches, best, check_size, has_pairs


class Similar(NamedTuple):
    lists: Lists
    shared: np.ndarray  # for each entry, how many partners the two nodes have in common


def similar(
    live: LiveStream,
    node: np.ndarray,
    t: np.ndarray,
    types: Types,
    choice: Choice,
    of_sources: bool,
) -> Similar:
    """Each node's likest at one time, by the cosine of their sets of partners."""
    asked = Asked.of(live, node, t, np.zeros_like(node))
    links = live.links(int(asked.visible.max(initial=0)), types)
    partners, holders = links if of_sources else links[::-1]
    asked = asked.take(asked.node < partners.shape[0])
    degree, excluded = np.diff(partners.indptr).astype(np.int64), choice.excluded
    offered = np.ones(len(degree), bool)
    if choice.candidates is not None:
        offered = np.isin(np.arange(len(degree)), choice.candidates)
    offered[excluded.nodes[excluded.nodes < len(degree)]] = False
    check_size(len(node), min(choice.k, int(np.count_nonzero(degree[offered]))))

    steps = partners[asked.node] @ np.diff(holders.indptr).astype(np.int64)
    parts, counts = [], [np.empty(0, np.int64)]
    for rows in batches(steps + excluded.counts(asked.node)):
        part = asked.take(rows)
        common = (partners[part.node] @ holders).tocoo()
        row, other, shared = (x.astype(np.int64) for x in (common.row, common.col, common.data))
        fits = offered[other] & (other != part.node[row])
        fits &= ~has_pairs(row, other, excluded.of(part.node))
        row, other, shared = row[fits], other[fits], shared[fits]
        # One division of whole numbers, so that equal cosines are exactly equal.
        entries = Lists(row, other, np.sqrt(shared**2 / (degree[part.node[row]] * degree[other])))
        chosen = best(live, part, entries, choice.k)
        parts.append(entries.take(chosen)._replace(row=part.row[row[chosen]]))
        counts.append(shared[chosen])
    return Similar(Lists.joined(parts), np.concatenate(counts))

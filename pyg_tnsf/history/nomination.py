"""The destinations that are worth a model's look: for shortlists, and as hard negatives."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.history.links import IN, OUT, Links, span
from pyg_tnsf.history.runs import SIZE, START, count_visible
from pyg_tnsf.history.walk import Reach, Tally, clear, vote, walk
from pyg_tnsf.utils.compiling import compiled

# The share of the votes that each way to nominate has. That of a source's own partners grows with
# the share of the log's events that repeat a link.
_WALK, _NEAR, _OWN, _OWN_PER_REPEAT = 0.45, 0.2, 0.03, 0.6


class Scope(NamedTuple):
    """How far nomination looks, which bounds its cost."""

    own: int  # the source's latest events
    near: int  # the latest links of the source in each role, and of each of those partners
    reach: Reach


class Past(NamedTuple):
    """A log, for compiled loops."""

    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    runs: np.ndarray
    entries: np.ndarray
    links: Links

    @classmethod
    def of(cls, log: HistoryIndex) -> "Past":
        return cls(log.src, log.dst, log.t, *log.node_lists(), log.link_graph().links)


def blank_tallies(num_nodes: int) -> tuple[Tally, Tally]:
    return Tally.blank(num_nodes), Tally.blank(num_nodes)


@compiled(inline="always")
def is_destination(runs: np.ndarray, entries: np.ndarray, node: int, visible: int) -> bool:
    row = 2 * node + IN
    return runs[row, SIZE] > 0 and entries[runs[row, START]].when < visible


@compiled
def nominate(
    past: Past, source: int, visible: int, known: int, scope: Scope, tally: Tally, spare: Tally
) -> int:
    """Votes for the source's own partners, for theirs, and for what the walk finds.

    The votes come from the first `visible` events, and go to the destinations of the first `known`.
    Both tallies are blank at first, and `spare` is left so. Returns how many nodes have votes.
    """
    repeats = 1 - np.searchsorted(past.links.events, visible) / max(visible, 1)
    found = _own(past, source, visible, known, scope.own, spare)
    count = _pour(spare, found, _OWN + _OWN_PER_REPEAT * repeats, tally, 0)
    found = _near(past.links, source, visible, known, scope.near, spare)
    count = _pour(spare, found, _NEAR, tally, count)
    found = walk(past.links, source, visible, scope.reach, spare)
    return _pour(spare, found, _WALK, tally, count)


@compiled
def _own(past: Past, source: int, visible: int, known: int, size: int, tally: Tally) -> int:
    """Each partner in either role, by how many others came since."""
    (src, dst, _, runs, entries, links), (votes, nodes) = past, tally
    count, num_events = 0, count_visible(runs, entries, source, visible)
    for back in range(min(num_events, size)):
        event = entries[runs[source, START] + num_events - 1 - back] >> 1
        partner = src[event] + dst[event] - source
        if not votes[partner] and is_destination(links.runs, links.entries, partner, known):
            count = vote(votes, nodes, count, partner, 1 / np.sqrt(count + 1))
    return count


@compiled
def _near(links: Links, source: int, visible: int, known: int, size: int, tally: Tally) -> int:
    """The partners of partners, which count where nodes are both sources and destinations."""
    (runs, entries, _), (votes, nodes), count = links, tally, 0
    for role in (OUT, IN):
        start, end = span(runs, entries, 2 * source + role, visible)
        for i in range(min(end - start, size)):
            partner = entries[end - 1 - i].node
            for its_role in (OUT, IN):
                first, last = span(runs, entries, 2 * partner + its_role, visible)
                if first == last:  # Those who share a mere destination are the walk's business.
                    break
                for j in range(min(last - first, size)):
                    node = entries[last - 1 - j].node
                    if node != source and is_destination(runs, entries, node, known):
                        count = vote(votes, nodes, count, node, 1 / np.sqrt((i + 1) * (j + 1)))
    return count


@compiled
def _pour(spare: Tally, found: int, share: float, tally: Tally, count: int) -> int:
    """Moves the spare votes into the tally, where they add up to `share`."""
    (theirs, voted), (votes, nodes), total = spare, tally, 0.0
    for node in voted[:found]:
        total += theirs[node]
    scale = share / total
    for node in voted[:found]:
        count = vote(votes, nodes, count, node, theirs[node] * scale)
    clear(spare, found)
    return count

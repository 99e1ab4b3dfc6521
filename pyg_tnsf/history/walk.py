"""The walk that finds a source's likely new destinations.

It goes from the source's *anchors*, which are the destinations of its latest links, to its *peers*,
which are the other sources that have them, and on to what the peers linked to just before or after.
"""

import heapq
from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.links import IN, OUT, Links, span
from pyg_tnsf.history.runs import SIZE, START
from pyg_tnsf.utils.compiling import compiled


class Reach(NamedTuple):
    anchors: int
    peers: int  # of each anchor, the latest
    places: int  # before and after the anchor, in each peer's list


class Tally(NamedTuple):
    """Votes for a few of many nodes. Between uses, all votes are zero."""

    votes: np.ndarray  # per node
    nodes: np.ndarray  # those that have votes, in the order of their first

    @classmethod
    def blank(cls, num_nodes: int) -> "Tally":
        return cls(np.zeros(num_nodes, np.float32), np.zeros(num_nodes + 1, np.int32))


@compiled(inline="always")
def vote(votes: np.ndarray, nodes: np.ndarray, count: int, node: int, weight: float) -> int:
    """Adds a positive weight, and returns how many nodes now have votes."""
    nodes[count] = node  # Always written, since a branch here would be guessed wrong.
    count += votes[node] == 0
    votes[node] += np.float32(weight)
    return count


@compiled
def walk(links: Links, source: int, visible: int, reach: Reach, tally: Tally) -> int:
    """Votes into a blank tally, most for what is near a late anchor. Returns its count of nodes."""
    (runs, entries, _), (votes, nodes), count = links, tally, 0
    start, end = span(runs, entries, 2 * source + OUT, visible)
    later = 0
    for own in range(end - 1, max(start, end - reach.anchors) - 1, -1):
        if entries[own].place != entries[end - 1 - later].place:
            later = end - 1 - own
        first, last = span(runs, entries, 2 * entries[own].node + IN, visible)
        first = max(first, last - reach.peers)
        weight = np.float32(1 / ((1 + later) * np.sqrt(last - first)))
        for j in range(first, last):
            peer, index = entries[j].node, entries[j].index
            if peer == source:
                continue
            base, size = runs[2 * peer + OUT, START], runs[2 * peer + OUT, SIZE]
            for i in range(max(index - reach.places, 0), min(index + reach.places + 1, size)):
                if entries[base + i].when >= visible:
                    break
                if i != index:
                    near = weight / np.float32(1 + abs(i - index))
                    count = vote(votes, nodes, count, entries[base + i].node, near)
    return count


@compiled
def keep_leaders(tally: Tally, count: int, size: int) -> int:
    """Keeps the `size` nodes with the most votes, the earlier of equals, and none without any."""
    votes, nodes = tally
    floor, equals = np.float32(0), 0
    if count > size:
        heap = [votes[node] for node in nodes[:size]]
        heapq.heapify(heap)
        for node in nodes[size:count]:
            if votes[node] > heap[0]:
                heapq.heapreplace(heap, votes[node])
        floor = max(heap[0], floor)
        for value in heap:
            equals += value == floor and value > 0
    kept = 0
    for node in nodes[:count]:
        if votes[node] > floor or (votes[node] == floor and equals > 0):
            equals -= votes[node] == floor
            nodes[kept] = node
            kept += 1
        else:
            votes[node] = 0
    return kept


@compiled
def clear(tally: Tally, count: int) -> None:
    for node in tally.nodes[:count]:
        tally.votes[node] = 0

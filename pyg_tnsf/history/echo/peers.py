"""Co-visitation: what the sources that share a source's destinations have linked to.

A *path* goes from an anchor of the source, through a peer, to the candidate (see `history.walk`).
The source marks its peers once, and each candidate then looks for them among its own sources.
"""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.echo.scaling import Scaling
from pyg_tnsf.history.links import IN, OUT, Links, span
from pyg_tnsf.history.queries import UntypedQueries
from pyg_tnsf.history.walk import Reach, Tally, clear, keep_leaders, walk
from pyg_tnsf.utils.compiling import compiled

# The anchors come in three rings: the source's links of its latest time, its earlier ones, and
# the destinations that the walk finds most related to those.
RINGS = ("last", "earlier", "related")
_PATH_READINGS = {
    "paths": Scaling.COUNT,
    "sources": Scaling.COUNT,
    "walk": Scaling.TINY,
    "alike": Scaling.TINY,
    "after": Scaling.FRACTION,
    "before": Scaling.FRACTION,
    "together": Scaling.FRACTION,
    "next": Scaling.FRACTION,
    "near_alike": Scaling.FRACTION,
    "lately": Scaling.FRACTION,
    "soon": Scaling.FRACTION,
    "best": Scaling.FRACTION,
}
_WIDTH = len(_PATH_READINGS)


def peer_readings(num_rings: int) -> dict[str, Scaling]:
    rings = RINGS[:num_rings]
    return {f"peer_{ring}_{name}": s for ring in rings for name, s in _PATH_READINGS.items()}


class Limits(NamedTuple):
    """Saved weights read statistics with these limits, so other ones need other names."""

    anchors: int = 24
    peers: int = 64  # of each anchor, the latest
    sources: int = 128  # of a candidate, the latest
    related: int = 32
    reach: Reach = Reach(12, 32, 4)  # of the walk that finds the related anchors


_ANCHOR = np.dtype([("node", "i4"), ("ring", "i4"), ("weight", "f4"), ("rarity", "f4")])
# Half a path: an anchor's link with a peer. `previous` chains those of one peer.
_HALF = np.dtype([("anchor", "i4"), ("place", "i4"), ("when", "i4"), ("previous", "i4")])
# How many anchors a peer shares, and their weight: the source's own, and the related ones.
_PEER = np.dtype(
    [("node", "i4"), ("last", "i4"), ("count", "f4", 2), ("weight", "f4", 2), ("rarity", "f4")]
)


class Marks(NamedTuple):
    """One thread's room to work in. Row 0 of `peers` and of `halves` stands for none."""

    peer_of_node: np.ndarray
    anchors: np.ndarray
    peers: np.ndarray
    halves: np.ndarray
    tally: Tally

    @classmethod
    def blank(cls, num_nodes: int, limits: Limits) -> "Marks":
        count = limits.anchors + limits.related
        peers, halves = (np.zeros(count * limits.peers + 1, kind) for kind in (_PEER, _HALF))
        anchors = np.zeros(count, _ANCHOR)
        return cls(np.zeros(num_nodes, np.int32), anchors, peers, halves, Tally.blank(num_nodes))


@compiled
def _choose_anchors(
    links: Links, marks: Marks, limits: Limits, source: int, visible: int, num_rings: int
) -> int:
    (runs, entries, _), anchors, tally = links, marks.anchors, marks.tally
    start, end = span(runs, entries, 2 * source + OUT, visible)
    count, later = min(end - start, limits.anchors), 0
    for i in range(count):
        if entries[end - 1 - i].place != entries[end - 1 - later].place:
            later = i
        anchors[i].node, anchors[i].ring = entries[end - 1 - i].node, later > 0
        anchors[i].weight = 1 / (1 + later)
    if num_rings < len(RINGS) or count == limits.anchors:  # So many have peers enough.
        return count
    found = walk(links, source, visible, limits.reach, tally)
    for i in range(count):
        tally.votes[anchors[i].node] = 0
    found = keep_leaders(tally, found, limits.related)
    total = 0.0
    for node in tally.nodes[:found]:
        total += tally.votes[node]
    for node in tally.nodes[:found]:
        anchors[count].node, anchors[count].ring = node, 2
        anchors[count].weight = 4 * tally.votes[node] / total
        count += 1
    clear(tally, found)
    return count


@compiled
def _mark(
    links: Links, marks: Marks, limits: Limits, source: int, visible: int, num_rings: int
) -> int:
    """Returns the number of peers."""
    (runs, entries, _), (peer_of_node, anchors, peers, halves, _) = links, marks
    num_peers = num_halves = 0
    for i in range(_choose_anchors(links, marks, limits, source, visible, num_rings)):
        first, last = span(runs, entries, 2 * anchors[i].node + IN, visible)
        first = max(first, last - limits.peers)
        anchors[i].rarity = 1 / np.sqrt(last - first)
        weight, kind = anchors[i].weight * anchors[i].rarity, anchors[i].ring >> 1
        for j in range(first, last):
            node = entries[j].node
            if node == source:
                continue
            if not peer_of_node[node]:
                peer_of_node[node] = num_peers = num_peers + 1
                new = peers[num_peers]
                new.node, new.last, new.rarity = node, 0, 0
                new.count[0] = new.count[1] = new.weight[0] = new.weight[1] = 0
            num_halves += 1
            peer, half = peers[peer_of_node[node]], halves[num_halves]
            half.anchor, half.place, half.when = i, entries[j].place, entries[j].when
            half.previous, peer.last = peer.last, num_halves
            peer.count[kind] += 1
            peer.weight[kind] += weight
    return num_peers


@compiled(inline="always")
def _unmark(peer_of_node: np.ndarray, peers: np.ndarray, num_peers: int) -> None:
    for i in range(1, num_peers + 1):
        peer_of_node[peers[i].node] = 0


@compiled
def read_peers(
    links: Links,
    marks: Marks,
    limits: Limits,
    queries: UntypedQueries,
    rows: tuple[int, int],
    num_rings: int,
    scale: float,
    out: np.ndarray,
    at: int,
) -> None:
    """Adds the readings to the zeros in `out[rows, :, at:]`. `scale` is a number of events."""
    (runs, entries, _), (peer_of_node, anchors, peers, halves, _) = links, marks
    src, dst, _, visible = queries
    flat, one, unit = out.reshape(-1), np.float32(1), np.float32(1 / scale)
    marked, num_peers = (-1, -1), 0
    for row in range(rows[0], rows[1]):
        now = visible[row]
        for column in range(dst.shape[1]):
            u, v = src[row, min(column, src.shape[1] - 1)], dst[row, column]
            first, last = span(runs, entries, 2 * v + IN, now)
            if first < last and marked != (u, now):
                _unmark(peer_of_node, peers, num_peers)
                marked, num_peers = (u, now), _mark(links, marks, limits, u, now, num_rings)
            cell = (row * dst.shape[1] + column) * out.shape[2] + at
            for j in range(max(first, last - limits.sources), last):
                if not peer_of_node[entries[j].node]:
                    continue
                link, peer = entries[j], peers[peer_of_node[entries[j].node]]
                if not peer.rarity:
                    start, end = span(runs, entries, 2 * link.node + OUT, now)
                    peer.rarity = 1 / np.sqrt(end - start)
                fresh, chain = one / (one + np.float32(now - link.when) * unit), peer.last
                while chain:
                    half = halves[chain]
                    anchor, chain = anchors[half.anchor], half.previous
                    if anchor.node == v:
                        continue
                    to, kind = cell + anchor.ring * _WIDTH, anchor.ring >> 1
                    shared, rare = peer.count[kind], anchor.weight * anchor.rarity
                    apart = link.place - half.place
                    closeness = one / np.float32(max(abs(apart), 1))
                    near = anchor.weight * closeness
                    flat[to] += one
                    flat[to + 1] += one / shared
                    flat[to + 2] += rare * anchor.rarity * peer.rarity * peer.rarity
                    flat[to + 3] += rare * peer.weight[kind] * peer.rarity
                    if apart:
                        flat[to + 4 + (apart < 0)] += rare * closeness
                    else:
                        flat[to + 6] += rare * peer.rarity
                    flat[to + 7] += near * closeness * closeness * np.float32(apart > 0)
                    flat[to + 8] += near * shared * shared * peer.rarity
                    flat[to + 9] += near * fresh
                    flat[to + 10] += rare / (one + np.float32(abs(link.when - half.when)) * unit)
                    flat[to + 11] = max(flat[to + 11], near * shared * peer.rarity)
    _unmark(peer_of_node, peers, num_peers)

"""The walk and co-visitation against their definitions, worked out from lists of events."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf import Echo, read_events
from pyg_tnsf.data import generate_events
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history.echo.peers import RINGS, Limits, Marks, peer_readings, read_peers
from pyg_tnsf.history.echo.statistics import EchoStatistics
from pyg_tnsf.history.index import HistoryIndex
from pyg_tnsf.history.queries import Queries, UntypedQueries
from pyg_tnsf.history.walk import Reach, Tally, keep_leaders, walk
from pyg_tnsf.training.run import Run

LIMITS = Limits(anchors=4, peers=5, sources=6, related=100, reach=Reach(3, 4, 2))
SCALE = 7.0


class Graph:
    def __init__(self, src, dst, t, now):
        self.now, self.when = (t < now).sum(), {}
        self.out, self.into = defaultdict(list), defaultdict(list)
        for u, v, time in zip(src[: self.now], dst, t, strict=False):
            if (u, v) not in self.when:
                self.when[u, v] = (t < time).sum()
                self.out[u].append(v)
                self.into[v].append(u)

    def place(self, u, v):
        return sum(self.when[u, w] < self.when[u, v] for w in self.out[u])

    def anchors(self, u, count):
        """Each with the number of links at later times."""
        latest = self.out[u][::-1][:count]
        return {w: sum(self.when[u, x] > self.when[u, w] for x in latest) for w in latest}

    def votes(self, u, reach):
        votes = Counter()
        for w, later in self.anchors(u, reach.anchors).items():
            peers = self.into[w][-reach.peers :]
            for peer in set(peers) - {u}:
                for i, v in enumerate(self.out[peer]):
                    if 0 < (apart := abs(i - self.out[peer].index(w))) <= reach.places:
                        votes[v] += 1 / (1 + later) / len(peers) ** 0.5 / (1 + apart)
        return votes

    def readings(self, u, v, limits):
        own = self.anchors(u, limits.anchors)
        votes = self.votes(u, limits.reach) if len(own) < limits.anchors else {}
        votes = {w: n for w, n in votes.items() if w not in own}
        related = {w: ("related", 4 * n / sum(votes.values())) for w, n in votes.items()}
        found = Counter()
        for anchors in ({w: (RINGS[int(n > 0)], 1 / (1 + n)) for w, n in own.items()}, related):
            peers = {w: self.into[w][-limits.peers :] for w in anchors}
            for x in set(self.into[v][-limits.sources :]) - {u}:
                shared = [w for w in anchors if x in peers[w]]
                likeness = sum(anchors[w][1] / len(peers[w]) ** 0.5 for w in shared)
                for w in set(shared) - {v}:
                    (ring, weight), size = anchors[w], len(self.out[x]) ** 0.5
                    rare, apart = weight / len(peers[w]) ** 0.5, self.place(x, v) - self.place(x, w)
                    near = weight / max(abs(apart), 1)
                    for name, value in {
                        "paths": 1,
                        "sources": 1 / len(shared),
                        "walk": weight / len(peers[w]) / len(self.out[x]),
                        "alike": rare * likeness / size,
                        "after": rare / apart if apart > 0 else 0,
                        "before": rare / -apart if apart < 0 else 0,
                        "together": rare / size * (apart == 0),
                        "next": weight / apart**3 if apart > 0 else 0,
                        "near_alike": near * len(shared) ** 2 / size,
                        "lately": near / (1 + (self.now - self.when[x, v]) / SCALE),
                        "soon": rare / (1 + abs(self.when[x, v] - self.when[x, w]) / SCALE),
                    }.items():
                        found[f"peer_{ring}_{name}"] += value
                    best = f"peer_{ring}_best"
                    found[best] = max(found[best], near * len(shared) / size)
        return found


def check(src, dst, t, times, nodes):
    """The log first has other events in place of its second half, which it takes back."""
    log, half = HistoryIndex(), len(t) // 2
    log.append(np.r_[src[:half], dst[half:]], np.r_[dst[:half], dst[half:][::-1]], t)
    log.link_graph()
    log.truncate(half)
    for part in np.array_split(np.arange(half, len(t)), 3):
        log.append(src[part], dst[part], t[part])
        links = log.link_graph().links
    ends = [np.tile(end.ravel(), (len(times), 1)) for end in np.meshgrid(nodes, nodes)]
    names, queries = peer_readings(3), UntypedQueries(*ends, times, log.visible(times))
    found, marks = np.zeros((*ends[0].shape, len(names)), np.float32), Marks.blank(60, LIMITS)
    read_peers(links, marks, LIMITS, queries, (0, len(times)), 3, SCALE, found, 0)
    for row, now in enumerate(times):
        graph = Graph(src, dst, t, now)
        for u, v, values in zip(ends[0][row], ends[1][row], found[row], strict=True):
            expected = dict.fromkeys(names, 0) | graph.readings(u, v, LIMITS)
            assert dict(zip(names, values, strict=True)) == pytest.approx(expected, 1e-4)
        for u in nodes:
            tally = Tally.blank(60)
            voted = tally.nodes[: walk(links, u, graph.now, LIMITS.reach, tally)]
            assert {v: tally.votes[v] for v in voted} == pytest.approx(graph.votes(u, LIMITS.reach))
    return found


@given(data=st.data())
def test_peers_match_on_ties_and_self_loops(tiny_logs, data):
    src, dst, t = data.draw(tiny_logs)
    check(src, dst, t, np.array([t[len(t) // 2], t[-1] + 1.0]), [0, 1, 2, 500])


def test_peers_match_past_every_limit():
    rng = np.random.default_rng(0)
    src, dst = rng.integers(20, size=(2, 300))
    found = check(src, dst, np.sort(rng.integers(40, size=300)), np.array([9.0, 30, 99]), range(6))
    assert found.any(axis=(0, 1)).all()


@given(votes=st.lists(st.integers(0, 4), max_size=12), size=st.integers(1, 8))
def test_the_leaders_have_the_most_votes_and_ties_go_to_the_earlier(votes, size):
    tally = Tally.blank(len(votes))
    tally.votes[:], tally.nodes[:-1] = votes, range(len(votes))
    kept = tally.nodes[: keep_leaders(tally, len(votes), size)].tolist()
    best = sorted(range(len(votes)), key=lambda node: -votes[node])[:size]
    assert kept == sorted(node for node in best if votes[node]) == list(tally.votes.nonzero()[0])


def test_any_number_of_threads_reads_the_same():
    stream = Run.prepare(read_events(generate_events(2000, 300)), Echo(), {}).stream
    log, found, before = stream.log, [], torch.get_num_threads()
    dst = np.random.default_rng(0).choice(log.dst, (len(log), 5))
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            queries = Queries(log.src[:, None], dst, log.t, log.visible(log.t))
            found.append(Lookup(log, stream.needs)(queries).pairs)
    finally:
        torch.set_num_threads(before)
    assert found[0][..., list(stream.needs.statistics.of_pairs).index("peer_last_paths")].any()
    assert found[0].equal(found[1])


def test_the_rings_suit_the_log_and_saved_weights_keep_theirs():
    profile = Run.prepare(read_events(generate_events(300, 20)), Echo(), {}).stream.log.profile
    for changes, rings in (
        ({"repeat_share": 0.0}, 3),
        ({"repeat_share": 0.8}, 2),
        ({"repeat_share": 0.99}, 0),
        ({"undirected": True}, 0),
    ):
        spec = EchoStatistics.for_profile(replace(profile, **changes))
        assert spec.num_rings == rings
        assert ("in_loyalty" in spec.names) == (changes != {"repeat_share": 0.99})
        assert EchoStatistics.for_profile(replace(profile, statistics=spec.names)) == spec

"""Echo's statistics against their definitions, worked out from scratch for each query."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf import Echo, read_events
from pyg_tnsf.data import generate_events
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history import tracker
from pyg_tnsf.history.echo.kernels import NUM_RECENT, SMOOTHING
from pyg_tnsf.history.echo.partners import NUM_PARTNERS
from pyg_tnsf.history.echo.statistics import EchoStatistics
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.loader.inputs import Needs
from pyg_tnsf.training.run import Run


class BruteForce:
    def __init__(self, log, raw_t, now, spec):
        count = int((raw_t < now).sum())
        self.src, self.dst, self.spec = log.src[:count], log.dst[:count], spec
        self.gap = (now - raw_t[:count]) / log.profile.unit
        self.msg = log.edge_features(np.arange(count))

    def record(self, prefix, chosen):
        gap = self.gap[chosen]
        if not len(gap):
            return {}
        distinct = np.unique(gap)
        found = {
            "seen": 1,
            "count": len(gap),
            "distinct_times": len(distinct),
            "gap": distinct[0],
            "previous_gap": distinct[:2].max() - distinct[0],
            "age": distinct[-1],
        }
        found |= {f"decayed_{i}": np.exp(-gap / s).sum() for i, s in enumerate(self.spec.scales)}
        return {f"{prefix}_{name}": value for name, value in found.items()}

    def node(self, node):
        found = {}
        for role, own, other in (("out", self.src, self.dst), ("in", self.dst, self.src)):
            events = np.flatnonzero(own == node)
            if not len(events):
                continue
            partners = other[events].tolist()
            found |= self.record(role, own == node) | {
                f"{role}_degree": len(set(partners)),
                f"{role}_novelty": smoothed(
                    [p not in partners[:i] for i, p in enumerate(partners)]
                ),
                f"{role}_partner_size": smoothed(
                    [np.log1p((other[:e] == other[e]).sum()) for e in events]
                ),
                f"{role}_loyalty": smoothed([0, *(np.diff(partners) == 0)]),
                f"{role}_replies": smoothed([self.is_reply(e) for e in events]),
                f"{role}_partner_gap": smoothed(np.log1p(self.partner_gaps(events, other, -1))),
                f"{role}_partner_age": smoothed(np.log1p(self.partner_gaps(events, other, 0))),
                f"{role}_usual_partner_size": np.mean(
                    [np.log1p((other[:e] == other[e]).sum()) for e in events]
                ),
            }
            for i, column in enumerate(self.msg[events].T):
                found[f"{role}_mean_feature_{i}"] = smoothed(column)
                found[f"{role}_last_feature_{i}"] = column[-1]
        return found

    def partner_gaps(self, events, other, which):
        """At each event, the time since the first or the last one of its partner."""
        earlier = [np.flatnonzero(other[:e] == other[e]).tolist() or [e] for e in events]
        return self.gap[[each[which] for each in earlier]] - self.gap[events]

    def last(self, u, v, end=None):
        return np.flatnonzero((self.src[:end] == u) & (self.dst[:end] == v)).max(initial=-1)

    def is_reply(self, e):
        return self.last(self.dst[e], self.src[e], e) > self.last(self.src[e], self.dst[e], e)

    def conversation(self, u, v):
        found, sent, heard = {}, self.last(u, v), self.last(v, u)
        if sent >= 0:
            found["dst_sent_since"] = (self.src[sent + 1 :] == v).sum()
        if heard >= 0:
            found["reverse_unanswered"] = ((self.src == v) & (self.dst == u))[sent + 1 :].sum()
            found["reverse_src_sent_since"] = (self.src[heard + 1 :] == u).sum()
            found["reverse_src_heard_since"] = (self.dst[heard + 1 :] == u).sum()
        if u in self.src and v in self.dst:
            own, *theirs = (self.gap[self.dst == w][0] for w in (v, *self.dst[self.src == u]))
            found["debut_from_last"] = abs(own - theirs[-1])
            found["debut_from_usual"] = abs(own - smoothed(theirs))
        return found

    def partners(self, node):
        """The latest distinct ones, newest first, each with the weight of its last contact."""
        scale, found = self.spec.scales[2], {}
        for u, v, gap in zip(self.src[::-1], self.dst[::-1], self.gap[::-1], strict=True):
            if u != v and node in (u, v) and len(found) < NUM_PARTNERS:
                found.setdefault(u + v - node, scale / (scale + gap))
        return found

    def paths(self, u, v):
        near_u, near_v = self.partners(u), self.partners(v)
        place = {w: 1 / (i + 1) for i, w in enumerate(near_u)}
        second = [
            (x, [1, near_u[w] * recent, place[w] / len(around)])
            for w, around in ((w, self.partners(w)) for w in near_u)
            for x, recent in around.items()
            if x != u
        ]
        common = [
            [1, near_u[w] * near_v[w], 1 / len(self.partners(w))] for w in near_u if w in near_v
        ]
        third = [
            np.multiply(weights, [1, near_v[x], 1 / len(self.partners(x))])
            for x, weights in second
            if x in near_v
        ]
        found = {
            "place_of_dst": place.get(v, 0),
            "place_of_src": 1 / (list(near_v).index(u) + 1) if u in near_v else 0,
        }
        for name, last, rows in (
            ("common", "rare", common),
            ("via_partner", "walk", [weights for x, weights in second if x == v]),
            ("three_step", "walk", third),
        ):
            names = name, f"{name}_recent", f"{name}_{last}"
            found |= dict(zip(names, np.reshape(rows, (-1, 3)).sum(0), strict=True))
        return found

    def transitions(self, u, v):
        found = {}
        for i, w in enumerate(list(dict.fromkeys(self.dst[self.src == u][::-1]))[:NUM_RECENT]):
            moves = [
                e
                for e in np.flatnonzero(self.dst == v)
                if self.dst[:e][self.src[:e] == self.src[e]][-1:].tolist() == [w]
            ]
            found[f"transition_{i}_count"] = len(moves)
            found[f"transition_{i}_decayed"] = np.exp(-self.gap[moves] / self.spec.scales[-2]).sum()
            found[f"transition_{i}_share"] = len(moves) / (self.dst == w).sum()
        return found

    def pair(self, u, v):
        forward = (self.src == u) & (self.dst == v)
        found = self.record("pair", forward) | self.paths(u, v) | self.transitions(u, v)
        found |= self.record("reverse", (self.src == v) & (self.dst == u)) | {"self_loop": u == v}
        found |= self.conversation(u, v)
        if forward.any():
            last = np.flatnonzero(forward)[-1]
            found["src_events_since"] = (self.src[last + 1 :] == u).sum()
            found["dst_events_since"] = (self.dst[last + 1 :] == v).sum()
            found |= {f"pair_feature_{i}": value for i, value in enumerate(self.msg[last])}
        return found


def smoothed(values):
    mean = 0.0
    for count, value in enumerate(values, start=1):
        mean += max(SMOOTHING, 1 / count) * (value - mean)
    return mean


def check(src, dst, t, times, nodes):
    """Asks about every pair of `nodes` at each time, as the events are appended in two parts."""
    msg = np.random.default_rng(0).normal(size=(len(t), 2)).astype(np.float32)
    x = np.empty((max(*src, *dst) + 1, 0), np.float32)
    log = Log(Profile.measure(src, dst, t, msg, x), x, np.arange(len(x)))
    spec = replace(EchoStatistics.for_profile(log.profile), num_rings=0, only=None)
    lookup, half = Lookup(log, Needs(statistics=spec)), len(t) // 2
    for part in (slice(half), slice(half, None)):
        log.append(src[part], dst[part], log.profile.model_time(t[part]), msg[part])
        lookup.tracker.advance(len(log))
    ends = [np.tile(end.ravel(), (len(times), 1)) for end in np.meshgrid(nodes, nodes)]
    clock = log.profile.model_time(times)
    inputs = lookup(Queries(*ends, clock, log.visible(clock)))
    for row, now in enumerate(times):
        oracle = BruteForce(log, t, now, spec)
        for column, (u, v) in enumerate(zip(ends[0][row], ends[1][row], strict=True)):
            for names, found, expected in (
                (spec.of_pairs, inputs.pairs[row, column], oracle.pair(u, v)),
                (
                    list(spec.of_nodes),
                    inputs.nodes.statistics[inputs.src[row, column]],
                    oracle.node(u),
                ),
            ):
                found = dict(zip(names, found.tolist(), strict=True))
                expected = {name: float(value) for name, value in expected.items()}
                assert found == pytest.approx(dict.fromkeys(names, 0) | expected, 1e-5, 1e-6)


@given(data=st.data(), origin=st.sampled_from([0, 1_700_000_000, 1_700_000_000 * 10**9]))
def test_statistics_match_on_ties_self_loops_and_unix_times(tiny_logs, data, origin):
    src, dst, t = data.draw(tiny_logs)
    t = origin + t.astype(np.int64)
    check(src, dst, t, np.array([t[len(t) // 2], t[-1], t[-1] + 3]), [0, 1, 2, 50])


def test_statistics_match_around_hubs_and_across_strides(monkeypatch):
    monkeypatch.setattr(tracker, "_STRIDE", 37)
    rng = np.random.default_rng(0)
    ends = rng.integers(3 * NUM_PARTNERS, size=(2, 400))
    src, dst = np.where(rng.random((2, 400)) < 0.3, rng.integers(2, size=(2, 400)), ends)
    t = np.sort(rng.integers(150, size=400))
    check(src, dst, t, np.array([20, 21, 90, 200]), [0, 1, 7, 8])


def test_saved_weights_get_the_statistics_that_they_name_in_their_order():
    events = read_events(generate_events(300, 20))
    stream = Run.prepare(events, Echo(), {}).stream
    log, whole = stream.log, stream.needs.statistics
    names = ["in_count", "out_gap", "common", "pair_count"]
    some = EchoStatistics.for_profile(replace(log.profile, statistics=names))
    queries = Queries(
        log.src[200:, None], log.dst[200:, None], log.t[200:], log.visible(log.t[200:])
    )
    everything, chosen = (Lookup(log, Needs(statistics=spec))(queries) for spec in (whole, some))
    of_nodes, of_pairs = list(whole.of_nodes), list(whole.of_pairs)
    assert chosen.pairs.any()
    assert chosen.pairs.equal(everything.pairs[..., [of_pairs.index(n) for n in names[2:]]])
    expected = everything.nodes.statistics[:, [of_nodes.index(n) for n in names[:2]]]
    assert chosen.nodes.statistics.equal(expected)
    with pytest.raises(ValueError, match=r"'moon_phase'.*Upgrade"):
        EchoStatistics.for_profile(replace(log.profile, statistics=["moon_phase"]))


@given(data=st.data())
def test_likeness_matches_its_definition(tiny_logs, data):
    src, dst, t = data.draw(tiny_logs)
    x = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    x, msg = np.vstack([x, [[np.nan] * 3]], dtype=np.float32), np.empty((len(t), 0), np.float32)
    log = Log(Profile.measure(src, dst, t, msg, x, x_widths=[1, 2]), x, np.arange(len(x)))
    log.append(src, dst, t)
    spec, scaled = EchoStatistics.for_profile(log.profile), log.node_features(np.arange(8))
    ends = [end.reshape(1, -1) for end in np.meshgrid(range(8), range(8))]
    queries = Queries(*ends, t[-1:], log.visible(t[-1:]))
    pairs = Lookup(log, Needs(statistics=spec))(queries).pairs[0].numpy()
    earlier = [(u, v) for u, v in zip(src[t < t[-1]], dst[t < t[-1]], strict=True) if u != v]

    def likeness(node, asker, places):
        partners = list(dict.fromkeys(u + v - asker for u, v in earlier[::-1] if asker in (u, v)))
        own, theirs = scaled[node, places], scaled[partners][:, places]
        if not (partners and own.any()):
            return [0, 0, 0]
        means = theirs.mean(0), np.average(theirs, 0, 0.6 ** np.arange(len(partners)))
        cosines = [2 * own @ m / np.sqrt((own @ own + 0.5) * (m @ m + 0.5)) for m in means]
        return [*cosines, np.sqrt(np.square(own - means[0]).mean())]

    for u, v, found in zip(ends[0][0], ends[1][0], pairs, strict=True):
        expected = [
            likeness(*pair, places) for places in ([0], [1, 2]) for pair in ((v, u), (u, v))
        ]
        np.testing.assert_allclose(found[-12:], np.ravel(expected), atol=2e-3)

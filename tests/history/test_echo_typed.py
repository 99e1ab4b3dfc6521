from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history.echo.statistics import EchoStatistics
from pyg_tnsf.history.echo.typed import NUM_SLOTS, TYPED_READINGS
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.loader.inputs import Needs


def typed_log(src, dst, t, edge_type, way="directed"):
    msg, x = np.empty((len(t), 0), np.float32), np.empty((6, 0), np.float32)
    profile = Profile.measure(src, dst, t, msg, x)
    profile = replace(profile, num_types=2, both_directions=way == "both")
    ledger = Ledger(EventRows(src, dst, t, msg, edge_type), np.arange(6), x, way == "undirected")
    return Log.of(ledger, profile)


def record(times, now, scales):
    if not times:
        return [0] * (6 + len(scales))
    distinct = sorted(set(times))
    previous = distinct[-1] - distinct[-2] if len(distinct) > 1 else 0
    decayed = [sum(np.exp((t - now) / scale) for t in times) for scale in scales]
    return [1, len(times), len(distinct), now - times[-1], previous, now - times[0], *decayed]


def brute_force(log, scales, u, asked, v, now):
    """From a list of (end, kind, other end, time), which has each event once from each end."""
    seen = []
    for a, entry, b, t in zip(log.src, log.edge_type, log.dst, log.t, strict=True):
        kind = entry if log.profile.both_directions else 2 * entry
        if t < now and kind % 2 == 0:
            seen += [(a, kind, b, t), (b, kind + 1, a, t)]
    asked = asked if log.profile.both_directions else 2 * asked
    between = [(kind, t) for a, kind, b, t in seen if (a, b) == (u, v)]
    expected = record([t for kind, t in between if kind == asked], now, scales)
    for node, kind in ((u, asked), (v, asked ^ 1)):
        own = [(b, t) for a, k, b, t in seen if (a, k) == (node, kind)]
        expected += [*record([t for _, t in own], now, scales), len({b for b, _ in own})]
    latest = dict.fromkeys(kind for kind, _ in between[::-1] if u != v or kind % 2 == 0)
    for kind in list(latest)[:NUM_SLOTS]:
        of_kind = record([t for k, t in between if k == kind], now, scales)
        expected += [kind + 1, of_kind[1], of_kind[3], of_kind[8]]
    return expected + [0] * (len(TYPED_READINGS) - len(expected))


def check(log, lookup, src, asked, now):
    spec, dst = lookup.needs.statistics, np.arange(7)[None].repeat(len(now), 0)
    pairs = lookup(Queries(src, dst, now, log.visible(now), asked), np.array([99])).pairs
    found = pairs[..., [list(spec.of_pairs).index(name) for name in TYPED_READINGS]]
    for (row, v), u in np.ndenumerate(np.broadcast_to(src, dst.shape)):
        expected = brute_force(log, spec.scales, u, asked[row], v, now[row])
        np.testing.assert_allclose(found[row, v], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("way", ["directed", "undirected", "both"])
@given(data=st.data(), seed=st.integers(0, 99))
def test_typed_statistics_match_brute_force_in_any_order_of_asking(tiny_logs, way, data, seed):
    (src, dst, t), rng = data.draw(tiny_logs), np.random.default_rng(seed)
    log = typed_log(src, dst, t, rng.integers(3, size=len(t)), way)
    log.unsettled = data.draw(st.integers(0, len(log)))  # From here on it goes back by its journal.
    lookup = Lookup(log, Needs(statistics=EchoStatistics.for_profile(log.profile)))
    for width in (1, 7, 1):
        now = np.sort(rng.choice(np.r_[log.t, log.t[-1] + 3], 2))
        check(log, lookup, rng.integers(7, size=(2, width)), rng.integers(6, size=2), now)


def test_a_pair_keeps_its_latest_kinds_and_still_counts_the_others():
    rng = np.random.default_rng(0)
    src = rng.integers(2, size=200)
    log = typed_log(src, 1 - src, np.arange(200) // 2, rng.integers(30, size=200))
    lookup = Lookup(log, Needs(statistics=EchoStatistics.for_profile(log.profile)))
    check(log, lookup, np.arange(30)[:, None] % 2, np.arange(30), np.full(30, 100.0))


def test_the_width_does_not_depend_on_the_number_of_types():
    profile = typed_log(*np.array([[0, 1], [1, 0], [0, 1], [0, 1]])).profile
    widths = [EchoStatistics.for_profile(replace(profile, num_types=n)).width for n in (1, 2, 5000)]
    assert widths[0] + len(TYPED_READINGS) == widths[1] == widths[2]

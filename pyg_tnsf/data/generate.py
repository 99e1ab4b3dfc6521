"""Seeded generated logs with the structure of real ones, for the demo, tests and benchmarks."""

import numpy as np

from pyg_tnsf.data.assemble import assemble
from pyg_tnsf.data.edge_types import EdgeTypes
from pyg_tnsf.data.feature_matrix import FeatureMatrix
from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.data.origin import Origin
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.utils.limits import check_node_count

_COMMUNITIES = 8
_FOUNDERS = 0.25  # share of nodes that are there from the start
_BURST = 0.45  # chance that an event continues its predecessor's burst
_NEWCOMER = 0.25  # chance that a new pair takes a node that arrived lately
_OUTSIDER = 0.1  # chance that a new pair crosses communities
_SHOP_GAP = 60.0  # the mean time between two first views
_CARTED, _BOUGHT_FROM_CART, _BOUGHT_FROM_VIEW = 0.2, 0.7, 0.01


def generate_events(
    num_events: int,
    num_nodes: int,
    *,
    seed: int = 0,
    bipartite: bool = False,
    num_features: int = 0,
    repeat_rate: float = 0.55,
) -> TemporalData:
    """A log over at most `num_nodes` nodes, in the form that `read_events` returns.

    Nodes arrive throughout and fall into communities, and early ones become hubs. Sources act in
    bursts, with ties inside them. About `repeat_rate` of events go back to a destination that their
    source chose lately. The label `y` is mostly 1 for the bursts of one community's sources, and
    edge features are a noisy sign of the destination's community and of the label.
    """
    if num_events < 1 or num_nodes < 2 or num_features < 0 or not 0 <= repeat_rate <= 1:
        raise ValueError(
            "a generated log needs num_events >= 1, num_nodes >= 2, num_features >= 0 "
            "and repeat_rate from 0 to 1"
        )
    check_node_count(num_nodes)
    rng = np.random.default_rng(seed)
    num_dst = max(1, num_nodes // 3) if bipartite else num_nodes
    num_src = num_nodes - num_dst if bipartite else num_nodes

    in_burst = rng.random(num_events) < _BURST
    in_burst[0] = False
    gaps = rng.exponential(np.where(in_burst, 4.0, 400.0)).astype(np.int64)
    src = _draw(rng, _arrived(num_events, num_src))[~in_burst][np.cumsum(~in_burst) - 1]
    dst = _new_partners(rng, src, num_dst, avoid_loops=not bipartite)
    dst = dst[_first_choices(rng, src, repeat_rate)]

    flagged = src % _COMMUNITIES == 1
    y = (rng.random(num_events) < np.where(flagged, 0.3 + 0.5 * in_burst, 0.01)).astype(np.int64)
    msg = rng.standard_normal((num_events, num_features), dtype=np.float32)
    if num_features:
        signs = rng.standard_normal((_COMMUNITIES, min(num_features, 8)), dtype=np.float32)
        msg[:, : signs.shape[1]] += signs[dst % _COMMUNITIES]
        msg[:, 0] += 2 * y

    # The sides have no id in common, so the log means the same once it is written to a file.
    spaces = [0] * num_src + [1] * (num_nodes - num_src)
    schema = Schema(
        NodeIndex(range(num_nodes), spaces, bipartite=bipartite),
        origin=Origin(layout="generated"),
    )
    dst, t = dst + (num_nodes - num_dst), np.cumsum(gaps)
    return assemble(schema, src, dst, t, msg=FeatureMatrix.of_array(msg), y=y)


def generate_shop_events(
    num_events: int, num_users: int, num_items: int, *, seed: int = 0
) -> TemporalData:
    """A bipartite log of the types "view", "cart" and "buy", in the form of `read_events`.

    Users view items as `generate_events` has sources choose. A fifth of the views lead to a cart,
    and as many to a second view, after the same delays. Most carts are bought later, and few views
    are, so only the types tell which items are about to be bought.
    """
    if min(num_events, num_users, num_items) < 1:
        raise ValueError("a generated shop needs at least one event, one user and one item")
    check_node_count(num_users + num_items)
    rng = np.random.default_rng(seed)
    user = _draw(rng, _arrived(num_events, num_users))
    item = _new_partners(rng, user, num_items, avoid_loops=False)
    viewed = rng.exponential(_SHOP_GAP, num_events).cumsum()
    # Delays are counted in a user's own pace, so that other events of theirs come in between.
    pace = _SHOP_GAP * num_events / np.bincount(user)[user]
    again = viewed + pace * rng.exponential(1.0, num_events)
    bought = again + pace * rng.exponential(4.0, num_events)
    fate = rng.random(num_events)
    carts, views = fate < _CARTED, fate > 1 - _CARTED
    buys = rng.random(num_events) < np.where(carts, _BOUGHT_FROM_CART, _BOUGHT_FROM_VIEW)
    parts = [(buys, bought), (carts, again), (views, again), (fate >= 0, viewed)]
    of_view = np.concatenate([np.flatnonzero(chosen) for chosen, _ in parts])
    t = np.concatenate([times[chosen] for chosen, times in parts])
    edge_type = np.repeat([0, 1, 2, 2], [chosen.sum() for chosen, _ in parts])
    first = np.argsort(t, kind="stable")[:num_events]

    nodes = NodeIndex(
        range(num_users + num_items), [0] * num_users + [1] * num_items, bipartite=True
    )
    types = EdgeTypes(["buy", "cart", "view"], text=True)
    schema = Schema(nodes, origin=Origin(layout="generated"), types=types)
    src, dst = user[of_view[first]], num_users + item[of_view[first]]
    return assemble(schema, src, dst, t[first].astype(np.int64), edge_type=edge_type[first])


def demo_events() -> TemporalData:
    return generate_events(12_000, 600, bipartite=True)


def _arrived(num_events: int, num_nodes: int) -> np.ndarray:
    """How many nodes exist at each event."""
    counts = np.linspace(_FOUNDERS * num_nodes, num_nodes, num_events)
    return np.clip(np.ceil(counts).astype(np.int64), min(2, num_nodes), num_nodes)


def _draw(rng: np.random.Generator, arrived: np.ndarray) -> np.ndarray:
    """One node for each event, leaning to the earliest and to the latest arrivals."""
    skewed = (rng.random(len(arrived)) ** 2.5 * arrived).astype(np.int64)
    return np.where(rng.random(len(arrived)) < _NEWCOMER, arrived - 1 - skewed // 8, skewed)


def _new_partners(
    rng: np.random.Generator, src: np.ndarray, num_nodes: int, avoid_loops: bool
) -> np.ndarray:
    arrived = _arrived(len(src), num_nodes)
    anyone = _draw(rng, arrived)
    fellow = anyone - anyone % _COMMUNITIES + src % _COMMUNITIES
    dst = np.where((fellow < arrived) & (rng.random(len(src)) >= _OUTSIDER), fellow, anyone)
    return np.where(dst == src, (dst + 1) % arrived, dst) if avoid_loops else dst


def _first_choices(rng: np.random.Generator, src: np.ndarray, repeat_rate: float) -> np.ndarray:
    """For each event, whose destination it takes: its own, or an earlier one of its source."""
    count = len(src)
    own = np.arange(count)
    by_source = np.sort(src * count + own) % count
    earlier = own - rng.geometric(0.35, count)
    grouped = src[by_source]
    repeats = (rng.random(count) < repeat_rate) & (earlier >= 0)
    repeats &= grouped[np.maximum(earlier, 0)] == grouped
    parent = np.where(repeats, earlier, own)
    # Pointer doubling follows every chain of repeats to its start in a few passes.
    while not np.array_equal(ancestor := parent[parent], parent):
        parent = ancestor
    choices = np.empty(count, np.int64)
    choices[by_source] = by_source[parent]
    return choices

"""The compiled loops behind Echo's statistics."""

from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.echo.partners import PATH_READINGS, add_partner, mark, read_paths, unmark
from pyg_tnsf.history.echo.records import (
    COUNT,
    FIRST,
    LAST,
    NUM_READINGS,
    RECORD_READINGS,
    RECORD_WIDTH,
    add_event,
    decay,
    read_record,
)
from pyg_tnsf.history.echo.scaling import Scaling
from pyg_tnsf.history.pair_table import add_pair, find_pair
from pyg_tnsf.history.queries import Queries, QueryNodes
from pyg_tnsf.utils.compiling import compiled

NUM_RECENT = 3  # a source's latest distinct destinations, from which transitions are read
SMOOTHING = 0.2  # the weight of the newest event in a running mean

# A node's record in one role goes on with its last partner, and with the time at which that one,
# and its partners on average, were first seen. The columns after those are read as they are.
LAST_PARTNER, LAST_DEBUT, MEAN_DEBUT, DEGREE = range(RECORD_WIDTH, RECORD_WIDTH + 4)
NOVELTY, PARTNER_SIZE, LOYALTY, REPLIES, PARTNER_GAP, PARTNER_AGE = range(DEGREE + 1, DEGREE + 7)
# Then come its features: the means of those that pairs have too, their last values, and the mean
# and the last of each other one.
USUAL_SIZE, ROLE_WIDTH = PARTNER_AGE + 1, PARTNER_AGE + 2
# A pair's goes on with the counts at its last event: of its ends in their roles, of its destination
# as a source, and of the reversed pair. Then come that event's features.
SRC_COUNT, DST_COUNT, DST_SENT, REVERSE_COUNT = range(RECORD_WIDTH, RECORD_WIDTH + 4)
PAIR_WIDTH = REVERSE_COUNT + 1
# A transition's columns.
TRANSITION_COUNT, TRANSITION_DECAYED, TRANSITION_LAST, TRANSITION_WIDTH = range(4)

# The statistics by name, in the order in which they are written. A saved model finds its own by
# these names, so a statistic whose meaning changes needs a new one.
TASTE_READINGS = {
    "loyalty": Scaling.SMALL,
    "replies": Scaling.SMALL,
    "partner_gap": Scaling.SMALL,
    "partner_age": Scaling.SMALL,
    "usual_partner_size": Scaling.SMALL,
}
PAIR_TASTE_READINGS = {
    "dst_sent_since": Scaling.COUNT,
    "reverse_unanswered": Scaling.SMALL,
    "reverse_src_sent_since": Scaling.COUNT,
    "reverse_src_heard_since": Scaling.COUNT,
    "debut_from_last": Scaling.DURATION,
    "debut_from_usual": Scaling.DURATION,
}
ROLE_READINGS = RECORD_READINGS | {
    "degree": Scaling.COUNT,
    "novelty": Scaling.SMALL,
    "partner_size": Scaling.SMALL,
    **TASTE_READINGS,
}
_TRANSITION_READINGS = {
    "count": Scaling.COUNT,
    "decayed": Scaling.DECAYED_COUNT,
    "share": Scaling.FRACTION,
}
PAIR_READINGS = {
    **{f"pair_{name}": scaling for name, scaling in RECORD_READINGS.items()},
    **{f"reverse_{name}": scaling for name, scaling in RECORD_READINGS.items()},
    "src_events_since": Scaling.COUNT,
    "dst_events_since": Scaling.COUNT,
    "self_loop": Scaling.SMALL,
    **PAIR_TASTE_READINGS,
    **PATH_READINGS,
    **{
        f"transition_{i}_{name}": scaling
        for i in range(NUM_RECENT)
        for name, scaling in _TRANSITION_READINGS.items()
    },
}
_SINCE, _PATHS, _TRANSITIONS = map(
    list(PAIR_READINGS).index, ("src_events_since", "place_of_dst", "transition_0_count")
)
_PAIR_READINGS = len(PAIR_READINGS)


class State(NamedTuple):
    """Per-node arrays end with at least one blank row, which unknown nodes read."""

    rates: np.ndarray
    path_scale: float
    roles: np.ndarray  # row 2n is node n as a source, and 2n + 1 as a destination
    pair_cells: np.ndarray
    num_pairs: np.ndarray
    pairs: np.ndarray
    transition_cells: np.ndarray
    num_transitions: np.ndarray
    transitions: np.ndarray
    recent: np.ndarray  # [N, NUM_RECENT], destination + 1, or 0
    partners: np.ndarray
    partner_times: np.ndarray
    num_partners: np.ndarray
    marks: np.ndarray


class Events(NamedTuple):
    """The events from the tracker's position on."""

    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    features: np.ndarray


@compiled(inline="always")
def _standing(roles: np.ndarray, role: int, now: float) -> tuple[float, float, float]:
    """The logarithms of a node's count and of its gap, and the time of its first event."""
    if not roles[role, COUNT]:
        return 0.0, 0.0, now
    return np.log1p(roles[role, COUNT]), np.log1p(now - roles[role, LAST]), roles[role, FIRST]


@compiled
def absorb(state: State, events: Events, start: int, end: int) -> None:
    roles, pairs, rates, recent = state.roles, state.pairs, state.rates, state.recent
    transitions, features = state.transitions, events.features
    partners, times, sizes = state.partners, state.partner_times, state.num_partners
    width = pairs.shape[1] - PAIR_WIDTH
    for e in range(start, end):
        u, v, now = events.src[e], events.dst[e], events.t[e]
        pair = add_pair(state.pair_cells, state.num_pairs, u, v)
        is_new = pairs[pair, COUNT] == 0
        back = find_pair(state.pair_cells, v, u) if roles[2 * v, COUNT] or u == v else 0
        is_reply = pairs[back, COUNT] > pairs[pair, REVERSE_COUNT]
        partners_before = _standing(roles, 2 * v + 1, now), _standing(roles, 2 * u, now)
        for role, partner in ((2 * u, v), (2 * v + 1, u)):
            size, gap, debut = partners_before[role & 1]
            is_same = roles[role, COUNT] > 0 and roles[role, LAST_PARTNER] == partner
            add_event(roles, role, now, rates)
            weight = max(SMOOTHING, 1 / roles[role, COUNT])
            roles[role, DEGREE] += is_new
            roles[role, LAST_PARTNER], roles[role, LAST_DEBUT] = partner, debut
            roles[role, USUAL_SIZE] += (size - roles[role, USUAL_SIZE]) / roles[role, COUNT]
            for column, value in (
                (NOVELTY, np.float64(is_new)),
                (PARTNER_SIZE, size),
                (LOYALTY, np.float64(is_same)),
                (REPLIES, np.float64(is_reply)),
                (PARTNER_GAP, gap),
                (PARTNER_AGE, np.log1p(now - debut)),
                (MEAN_DEBUT, debut),
            ):
                roles[role, column] += weight * (value - roles[role, column])
            for j in range(features.shape[1]):
                mean = ROLE_WIDTH + (j if j < width else 2 * j)
                roles[role, mean] += weight * (features[e, j] - roles[role, mean])
                roles[role, mean + (width if j < width else 1)] = features[e, j]
        add_event(pairs, pair, now, rates)
        pairs[pair, SRC_COUNT] = roles[2 * u, COUNT]
        pairs[pair, DST_SENT], pairs[pair, DST_COUNT] = roles[2 * v, COUNT], roles[2 * v + 1, COUNT]
        pairs[pair, REVERSE_COUNT] = pairs[back, COUNT]
        for j in range(width):
            pairs[pair, PAIR_WIDTH + j] = features[e, j]

        if recent[u, 0]:
            row = add_pair(state.transition_cells, state.num_transitions, recent[u, 0] - 1, v)
            fade = decay((now - transitions[row, TRANSITION_LAST]) * rates[-2])
            transitions[row, TRANSITION_COUNT] += 1
            transitions[row, TRANSITION_DECAYED] = transitions[row, TRANSITION_DECAYED] * fade + 1
            transitions[row, TRANSITION_LAST] = now
        moving = v + 1
        for i in range(NUM_RECENT):
            moving, recent[u, i] = recent[u, i], moving
            if moving == v + 1:
                break
        if u != v:
            add_partner(partners, times, sizes, u, v, now)
            add_partner(partners, times, sizes, v, u, now)


@compiled
def add_transitions(
    cells: np.ndarray, size: np.ndarray, recent: np.ndarray, src: np.ndarray, dst: np.ndarray
) -> np.ndarray:
    """The row of the transition that each of the next events will count, or 0."""
    rows, before = np.zeros(len(src), np.int64), np.empty(len(src), np.int64)
    for e in range(len(src)):
        before[e], recent[src[e], 0] = recent[src[e], 0], dst[e] + 1
        if before[e]:
            rows[e] = add_pair(cells, size, before[e] - 1, dst[e])
    for e in range(len(src) - 1, -1, -1):
        recent[src[e], 0] = before[e]
    return rows


@compiled
def _read_nodes(
    state: State, node: np.ndarray, first: int, end: int, now: float, out: np.ndarray
) -> None:
    roles, rates, flat = state.roles, state.rates, out.reshape(-1)
    half, blank = out.shape[1] // 2, len(state.num_partners) - 1
    for i in range(first, end):
        for side in range(2):
            role, at = 2 * min(node[i], blank) + side, (2 * i + side) * half
            if roles[role, COUNT]:
                read_record(roles, role, now, rates, flat, at)
                for j in range(half - NUM_READINGS):
                    flat[at + NUM_READINGS + j] = roles[role, DEGREE + j]


@compiled
def _read_pairs(state: State, queries: Queries, row: int, out: np.ndarray) -> None:
    roles, pairs, rates, recent = state.roles, state.pairs, state.rates, state.recent
    cells, transition_cells, transitions = (
        state.pair_cells,
        state.transition_cells,
        state.transitions,
    )
    partners, times, sizes = state.partners, state.partner_times, state.num_partners
    marks, scale, blank = state.marks, state.path_scale, len(sizes) - 1
    src, dst, now, flat = queries.src, queries.dst, queries.t[row], out.reshape(-1)
    marked = blank
    for column in range(dst.shape[1]):
        u, v = src[row, min(column, src.shape[1] - 1)], dst[row, column]
        at = (row * dst.shape[1] + column) * out.shape[2]
        flat[at + _SINCE + 2] = u == v
        u, v = min(u, blank), min(v, blank)
        if u != marked:
            unmark(partners, sizes, marks, marked)
            mark(partners, times, sizes, marks, u, now, scale)
            marked = u
        read_paths(partners, times, sizes, marks, u, v, now, scale, flat, at + _PATHS)

        back = find_pair(cells, v, u) if roles[2 * v, COUNT] else 0
        pair = find_pair(cells, u, v) if roles[2 * v + 1, COUNT] else 0
        if pairs[back, COUNT]:
            read_record(pairs, back, now, rates, flat, at + NUM_READINGS)
            flat[at + _SINCE + 4] = pairs[back, COUNT] - pairs[pair, REVERSE_COUNT]
            flat[at + _SINCE + 5] = roles[2 * u, COUNT] - pairs[back, DST_SENT]
            flat[at + _SINCE + 6] = roles[2 * u + 1, COUNT] - pairs[back, DST_COUNT]
        if not roles[2 * v + 1, COUNT]:
            continue
        if roles[2 * u, COUNT]:
            flat[at + _SINCE + 7] = abs(roles[2 * v + 1, FIRST] - roles[2 * u, LAST_DEBUT])
            flat[at + _SINCE + 8] = abs(roles[2 * v + 1, FIRST] - roles[2 * u, MEAN_DEBUT])
        if pairs[pair, COUNT]:
            read_record(pairs, pair, now, rates, flat, at)
            flat[at + _SINCE] = roles[2 * u, COUNT] - pairs[pair, SRC_COUNT]
            flat[at + _SINCE + 1] = roles[2 * v + 1, COUNT] - pairs[pair, DST_COUNT]
            flat[at + _SINCE + 3] = roles[2 * v, COUNT] - pairs[pair, DST_SENT]
            for j in range(pairs.shape[1] - PAIR_WIDTH):
                flat[at + _PAIR_READINGS + j] = pairs[pair, PAIR_WIDTH + j]
        for i in range(NUM_RECENT):
            w = recent[u, i] - 1
            found = find_pair(transition_cells, w, v) if w >= 0 else 0
            if found:
                fade = decay((now - transitions[found, TRANSITION_LAST]) * rates[-2])
                count, slot = transitions[found, TRANSITION_COUNT], at + _TRANSITIONS + 3 * i
                flat[slot], flat[slot + 1] = count, transitions[found, TRANSITION_DECAYED] * fade
                flat[slot + 2] = count / roles[2 * w + 1, COUNT]
    unmark(partners, sizes, marks, marked)


@compiled
def sweep(
    state: State,
    events: Events,
    position: int,
    queries: Queries,
    nodes: QueryNodes,
    rows: tuple[int, int],
    node_out: np.ndarray,
    pair_out: np.ndarray,
    around: np.ndarray,
    first_node: int,
) -> None:
    absorbed = 0
    for row in range(rows[0], rows[1]):
        absorb(state, events, absorbed, queries.visible[row] - position)
        absorbed = queries.visible[row] - position
        end = first_node
        while end < len(nodes.row) and nodes.row[end] == row:
            end += 1
        _read_nodes(state, nodes.node, first_node, end, queries.t[row], node_out)
        _read_pairs(state, queries, row, pair_out)
        if len(around):
            for i in range(first_node, end):
                node = min(nodes.node[i], len(state.num_partners) - 1)
                for j in range(state.num_partners[node]):
                    around[i, 1 + j] = state.partners[node, j]
        first_node = end

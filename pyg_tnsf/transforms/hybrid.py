"""ATNSF's sampler."""

import math
from typing import NamedTuple

import numpy as np
from torch_geometric.data import TemporalData

from pyg_tnsf.history.distinct_pairs import DistinctPairs, count_below, nth_free
from pyg_tnsf.transforms.base import Negatives, NegativeSampler, edge_types_of
from pyg_tnsf.transforms.type_pools import TypePools, holds, pool_of
from pyg_tnsf.utils.compiling import compiled
from pyg_tnsf.utils.ids import check_id_values
from pyg_tnsf.utils.sorting import order_by_id

DEFAULT_GAMMA = 0.8
_NO_TYPE = -1
_OF_TYPE = 0.5  # of the random negatives, for a type that has few of the destinations


class _Pool(NamedTuple):
    """The distinct pairs, laid out so that a draw's hard candidates are one range of places.

    That range is in one group: the pairs of a source, the pairs of a type, or all pairs.
    """

    codes: np.ndarray  # by place
    births: np.ndarray  # by place, the pair's number in order of first event
    group_starts: np.ndarray  # each group's first place
    sorted_codes: np.ndarray
    # Where groups are types, a pair may be in several: sorted (group, place in `sorted_codes`).
    typed_codes: np.ndarray
    place_of_sorted_code: np.ndarray  # or of each typed code
    num_sources: int
    num_destinations: int
    of_types: TypePools  # of the destinations' ranks


class _ByType(NamedTuple):
    pool: _Pool
    types: np.ndarray  # of its groups
    first_time: np.ndarray  # by birth


class HybridNegativeSampler(NegativeSampler):
    """Mixes random negatives with hard ones from the past (ATNSF, Algorithm 1).

    Hard negatives are distinct pairs seen strictly before the batch's first time, evenly spaced
    from a random start: each is as likely, and none repeats, but they are not independent. Random
    ones come from real sources × real destinations, and fill in when the past is short. The
    batch's own pairs are in neither pool. Where no negative exists at all, `neg_mask` is False.

    Where events have an `edge_type`, those of each type are a batch of their own. Hard
    negatives are past pairs of that type. With `same_source=True` they are the source's partners of
    any type, so what it viewed is a hard negative for a purchase. Up to half of the random
    negatives are among the destinations that the type has had.

    Args:
        data: The events, in any order. Those at or after a batch's first time are never hard.
        gamma: The share of random negatives.
        num_negatives: K, the negatives per positive.
        same_source: Keep each positive's source, and draw from its own past partners. With
            "random", only the random negatives keep it, which suits TGN and its kin. The default
            is the paper's algorithm, in which every negative changes both ends.
        per_time: Treat each timestamp as a batch of its own, as ranking does.
        seed: By default it is drawn from torch's generator.
        newest: Draw hard negatives from only this share of the past pairs: the last to appear.
    """

    def __init__(
        self,
        data: TemporalData,
        gamma: float = DEFAULT_GAMMA,
        num_negatives: int = 1,
        same_source: bool | str = False,
        per_time: bool = False,
        seed: int | None = None,
        newest: float = 1.0,
    ) -> None:
        super().__init__(data, num_negatives, seed)
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma is the share of random negatives, in [0, 1], not {gamma}")
        if same_source not in (False, True, "random"):
            raise ValueError(f"same_source must be True, False or 'random', not {same_source!r}")
        same_source = same_source if same_source == "random" else bool(same_source)
        if not 0 < newest <= 1:
            raise ValueError(f"newest is a share of the past pairs, in (0, 1], not {newest}")
        self.gamma, self.same_source, self.per_time = gamma, same_source, per_time
        self.newest = float(newest)

        t = data.t.numpy(force=True)
        order = np.argsort(t, kind="stable")
        src, dst = (end.long().numpy(force=True)[order] for end in (data.src, data.dst))
        check_id_values(src=src, dst=dst)
        if np.isnan(t).any():
            raise ValueError("the events have NaN times")
        self.pairs = pairs = DistinctPairs(src, dst)
        self.first_time = t[order[pairs.first_event]]
        group = pairs.codes // len(pairs.destinations) * (same_source is True)
        births = order_by_id(group) if same_source is True else np.arange(len(group))
        types = edge_types_of(data)
        self._pool = _Pool(
            pairs.codes[births],
            births,
            np.concatenate([[0], np.bincount(group).cumsum()]),
            pairs.sorted_codes,
            np.empty(0, np.int64),
            np.argsort(births)[pairs.of_sorted_code],
            len(pairs.sources),
            len(pairs.destinations),
            TypePools.of(
                None if types is None else types[order], pairs.destinations.searchsorted(dst)
            ),
        )
        self._by_type = None
        if types is not None and same_source is not True:
            self._by_type = self._group_by_type(types[order], t[order])

    def _group_by_type(self, types: np.ndarray, t: np.ndarray) -> _ByType:
        of_event = self.pairs.of_sorted_code.argsort()[self.pairs.of_event]
        triples = DistinctPairs(types, of_event)
        group, pair = np.divmod(triples.codes, len(self.pairs.codes))
        births = order_by_id(group)
        pool = self._pool._replace(
            codes=self.pairs.sorted_codes[pair[births]],
            births=births,
            group_starts=np.concatenate([[0], np.bincount(group).cumsum()]),
            typed_codes=triples.sorted_codes,
            place_of_sorted_code=np.argsort(births)[triples.of_sorted_code],
        )
        return _ByType(pool, triples.sources, t[triples.first_event])

    def sample(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, rng: np.random.Generator
    ) -> Negatives:
        return self._sample(src, dst, t, None, rng)

    def sample_typed(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray,
        rng: np.random.Generator,
    ) -> Negatives:
        if type(self).sample is not HybridNegativeSampler.sample:  # A subclass has its own way.
            return self.sample(src, dst, t, rng)
        return self._sample(src, dst, t, edge_type, rng)

    def _sample(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Negatives:
        if len(t) == 0:
            none = np.empty((0, self.num_negatives), np.int64)
            return Negatives(none, none.copy())
        if self.per_time and (np.diff(t) < 0).any():
            raise ValueError("with per_time, a batch must be in time order")
        start = t if self.per_time else np.full_like(t, t.min())
        if edge_type is None:
            return self._sample_runs(src, dst, start, np.full(len(t), _NO_TYPE), rng)
        order = np.lexsort((edge_type, start))
        src, dst, start, edge_type = (part[order] for part in (src, dst, start, edge_type))
        drawn = self._sample_runs(src, dst, start, edge_type, rng).filled()
        back = order.argsort()
        return Negatives(*(part[back] for part in drawn))

    def _sample_runs(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        start: np.ndarray,
        edge_type: np.ndarray,
        rng: np.random.Generator,
    ) -> Negatives:
        """Each run of rows with one first time and one type is a batch."""
        ends = (start[1:] != start[:-1]) | (edge_type[1:] != edge_type[:-1])
        shape = (len(src), self.num_negatives)
        bounds = np.concatenate([[0], np.flatnonzero(ends) + 1, [len(src)]])
        size = math.prod(shape)
        pool, first_time, src_rank = self._pool, self.first_time, _ranks(self.pairs.sources, src)
        group = src_rank * (self.same_source is True)
        if self._by_type and edge_type[0] != _NO_TYPE:
            pool, types, first_time = self._by_type
            group = _ranks(types, edge_type)
        codes, log_prob, pos_log_prob = _draw(
            pool,
            group,
            src_rank,
            self.codes_of(src, dst),
            edge_type,
            bounds,
            first_time.searchsorted(start[bounds[:-1]]),
            size - math.ceil(size * self.gamma - 1e-9),
            bool(self.same_source),
            self.same_source is True,
            self.newest,
            rng.random((3, size)),
            rng.random(),
        )
        mask = (codes >= 0).reshape(shape)
        src_rank, dst_rank = np.divmod(codes.reshape(shape), self._pool.num_destinations)
        # A rank past the known sources is that of the row's own.
        changes = mask & (src_rank < self._pool.num_sources)
        neg_src = self.pairs.sources.take(src_rank, mode="clip")
        return Negatives(
            np.where(changes, neg_src, src[:, None]),
            np.where(mask, self.pairs.destinations[dst_rank], dst[:, None]),
            mask,
            log_prob.reshape(shape),
            pos_log_prob,
        )

    def codes_of(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The pairs' cells in the grid, or -1 for a destination that is not in it."""
        width, dst_rank = len(self.pairs.destinations), _ranks(self.pairs.destinations, dst)
        return np.where(dst_rank < width, _ranks(self.pairs.sources, src) * width + dst_rank, -1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gamma={self.gamma}, num_negatives={self.num_negatives})"


def _ranks(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Places in the sorted `known`; other ids are numbered on from its end."""
    ranks = known.searchsorted(ids)
    unknown = known.take(ranks, mode="clip") != ids
    if unknown.any():
        ranks[unknown] = len(known) + np.unique(ids[unknown], return_inverse=True)[1]
    return ranks


@compiled
def _place(pool: _Pool, group: int, code: int) -> int:
    at = count_below(pool.sorted_codes, code)
    found = at < len(pool.sorted_codes) and pool.sorted_codes[at] == code
    if found and len(pool.typed_codes):
        typed_code = group * len(pool.sorted_codes) + at
        at, found = count_below(pool.typed_codes, typed_code), holds(pool.typed_codes, typed_code)
    return pool.place_of_sorted_code[at] if found else -1


@compiled
def _distinct(values: np.ndarray) -> np.ndarray:
    """The distinct values that are not negative, sorted, in place."""
    if len(values) > 1:
        values.sort()
    count = 0
    for value in values:
        if value >= 0 and (count == 0 or value != values[count - 1]):
            values[count] = value
            count += 1
    return values[:count]


@compiled
def _num_free(taken: np.ndarray, start: int, end: int) -> int:
    return end - start - (count_below(taken, end) - count_below(taken, start))


@compiled
def _draw(
    pool: _Pool,
    group: np.ndarray,
    src_rank: np.ndarray,
    own_codes: np.ndarray,
    edge_type: np.ndarray,
    bounds: np.ndarray,
    num_past: np.ndarray,
    num_hard: int,
    own_grid: bool,
    own_past: bool,
    newest: float,
    noise: np.ndarray,
    phase: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the batches between `bounds`: grid codes (-1 for none), their log probabilities, and
    those that the positives would have had."""
    count, width, num_groups = len(src_rank), pool.num_destinations, len(pool.group_starts) - 1
    per_row = noise.shape[1] // count
    codes = np.full(noise.shape[1], -1, np.int64)
    log_prob = np.zeros(noise.shape[1], np.float32)
    own_places = np.empty(count, np.int64)
    for i in range(count):
        own_places[i] = _place(pool, group[i], own_codes[i])
    pos_log_prob, pos_places = np.zeros(count, np.float32), own_places.copy()
    offset = int(phase * count)

    for batch in range(len(bounds) - 1):
        begin, end = bounds[batch], bounds[batch + 1]
        taken_codes = _distinct(own_codes[begin:end])
        taken_places = _distinct(own_places[begin:end])
        usual = pool_of(pool.of_types, edge_type[begin])
        usual_share = _OF_TYPE * (1 - len(usual) / width) * (len(usual) > 1)
        # Rows that share their past pairs are drawn for together: one row, or the whole batch.
        rows = 1 if own_past else end - begin
        for first in range(begin, end, rows):
            past_start = pool.group_starts[min(group[first], num_groups)]
            past_end = pool.group_starts[min(group[first] + 1, num_groups)]
            past_end = past_start + count_below(pool.births[past_start:past_end], num_past[batch])
            past_start += int((past_end - past_start) * (1 - newest))
            past = _num_free(taken_places, past_start, past_end)

            # The hard draws are spread evenly over the rows and add up exactly.
            before, after = first * num_hard + offset, (first + rows) * num_hard + offset
            hard, slots = min(after // count - before // count, past), rows * per_row
            hard_share = min(rows * num_hard / count, past) / slots
            turn, hard_left, slots_left = int(noise[2, first * per_row] * past), hard, slots
            for row in range(first, first + rows):
                grid_start, grid_end = 0, pool.num_sources * width
                if own_grid:
                    grid_start, grid_end = src_rank[row] * width, (src_rank[row] + 1) * width
                grid = _num_free(taken_codes, grid_start, grid_end)
                num_usual = (grid_end - grid_start) // width * len(usual)
                # How many times as likely as a uniform draw a usual destination is, less the rest.
                boost = usual_share * grid / max(num_usual, 1)
                # Never zero: a positive is at hand even where no draw could have found it.
                draws = max(slots * (1 - hard_share), 1) / max(grid, 1)
                draws *= 1 - usual_share + boost * holds(usual, own_codes[row] % width)
                if past_start <= pos_places[row] < past_end:
                    draws += min(rows * num_hard / count / (past + 1), 1)
                pos_log_prob[row] = np.log(draws / slots)

                for slot in range(row * per_row, (row + 1) * per_row):
                    is_hard = noise[1, slot] * slots_left < hard_left
                    slots_left -= 1
                    if is_hard:  # Evenly spaced from a random start: distinct, and each as likely.
                        hard_left -= 1
                        nth = (turn + hard_left * past // hard) % past
                        place = nth_free(taken_places, past_start, nth)
                        code = pool.codes[place]
                    elif grid:
                        if noise[0, slot] < usual_share:
                            nth = int(noise[0, slot] / usual_share * num_usual)
                            code = grid_start + nth // len(usual) * width + usual[nth % len(usual)]
                            if holds(taken_codes, code):
                                continue
                        else:
                            nth = int((noise[0, slot] - usual_share) / (1 - usual_share) * grid)
                            code = nth_free(taken_codes, grid_start, min(nth, grid - 1))
                        place = _place(pool, group[row], code) if hard_share else -1
                    else:
                        continue
                    chance = hard_share / past if past and past_start <= place < past_end else 0.0
                    if grid_start <= code < grid_end:
                        weight = 1 - usual_share + boost * holds(usual, code % width)
                        chance += (1 - hard_share) / grid * weight
                    codes[slot], log_prob[slot] = code, np.log(chance)
    return codes, log_prob, pos_log_prob

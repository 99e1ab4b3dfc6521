"""Training batches: positives, negatives, and everything looked up for them."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.loader.inputs import Inputs, Needs, Nodes
from pyg_tnsf.transforms.base import NegativeSampler
from pyg_tnsf.utils.distributed import ALONE, Team

# The cap on statistics that are held for shuffling.
CACHE_BYTES = 512 << 20
_BOOKKEEPING_BYTES = 80  # per pair: its ids, times and indices
# Batches sampled for in one go. A model's step evicts the sampler from the processor's caches.
_BURST = 16
_SAMPLED_EVENTS = 500


class Batch(NamedTuple):
    """Rows of one positive, in column 0, and its K negatives."""

    queries: Queries
    inputs: Inputs  # of this process's own rows, where a team divides the batch
    mask: Tensor  # [B, K]
    log_prob: Tensor  # [B, K]
    pos_log_prob: Tensor  # [B], under the first sampler


class Recent(NamedTuple):
    """An epoch of all events from `start` on, and about `older` earlier ones, drawn afresh."""

    start: int
    older: int


class _Drawn(NamedTuple):
    events: np.ndarray
    neg_src: np.ndarray
    neg_dst: np.ndarray
    mask: np.ndarray
    log_prob: np.ndarray
    pos_log_prob: np.ndarray


class TrainingBatches:
    """A batch is a pure function of (events, seed, epoch, index), so any thread may prepare it.

    No batch spans two memory steps. A step that a long timestamp has stretched is cut into
    several batches, which all read the same memory.

    A team divides each batch's rows. Shuffled batches depend on no state, so there each process
    takes whole batches, and samples for those alone.

    Only the log's targets are positives, and with `recent` only some of them. The events that an
    epoch leaves out are still history to those that it has.
    """

    def __init__(
        self,
        log: Log,
        needs: Needs,
        samplers: list[NegativeSampler],
        batch_size: int,
        seed: int,
        shuffle: bool = False,
        team: Team = ALONE,
        recent: Recent | None = None,
    ) -> None:
        self.log, self.samplers, self.seed, self.shuffle = log, samplers, seed, shuffle
        self.lookup = Lookup(log, needs)
        self.visible = log.visible(log.t)
        self._targets = targets = log.targets()
        self.bounds = batch_bounds(log, batch_size, shuffle)
        if recent:  # Like the bounds, it counts targets from here on.
            recent = recent._replace(start=int(targets.searchsorted(recent.start)))
        self.recent, total = recent, len(self.bounds) - 1
        if recent:
            self._first_recent = bisect_right(self.bounds, recent.start) - 1
            self._num_older = -(-min(recent.older, recent.start) // batch_size)
            if not shuffle:
                self._num_older = min(self._num_older, self._first_recent)
            total += self._num_older - self._first_recent
        dealers, self.row_team = (team, ALONE) if shuffle else (ALONE, team)
        # All processes take as many steps, so the last round is filled with the first batches.
        self.indices = sorted((i + dealers.rank) % total for i in range(0, total, dealers.size))

    def __len__(self) -> int:
        return len(self.indices)

    def events(self, epoch: int) -> list[np.ndarray]:
        """The events of each of an epoch's batches, in time order."""
        return [self._targets[places] for places in self._places(epoch)]

    def _places(self, epoch: int) -> list[np.ndarray]:
        if self.recent is None:
            return [np.arange(*ends) for ends in pairwise(self.bounds)]
        start, rng = self.recent.start, np.random.default_rng([self.seed, epoch, 0, 2])
        later = pairwise([start, *self.bounds[self._first_recent + 1 :]])
        older: list[np.ndarray] = []
        if self._num_older and self.shuffle:
            chosen = rng.choice(start, min(self.recent.older, start), replace=False)
            older = np.array_split(np.sort(chosen), self._num_older)
        elif self._num_older:  # Whole batches, since each reads one state of memory.
            chosen = np.sort(rng.choice(self._first_recent, self._num_older, replace=False))
            older = [np.arange(self.bounds[index], self.bounds[index + 1]) for index in chosen]
        return older + [np.arange(*ends) for ends in later]

    def sample(self) -> Inputs:
        """Those of some events from all over the log, with their negatives, whatever the team."""
        events = self._targets[:: max(len(self._targets) // _SAMPLED_EVENTS, 1)]
        inputs = self._look_up(self._draw(0, 0, events), whole=True).inputs
        self.lookup.seek(0)
        return inputs

    def epoch(self, epoch: int) -> Iterator[Batch]:
        events = self.events(epoch)
        if self.shuffle:
            yield from self._shuffled(epoch, events)
        else:
            for start in range(0, len(self), _BURST):
                indices = self.indices[start : start + _BURST]
                yield from map(self._look_up, [self._draw(epoch, i, events[i]) for i in indices])
        self.lookup.seek(0)  # Validation's statistics need the room.

    def _shuffled(self, epoch: int, events: list[np.ndarray]) -> Iterator[Batch]:
        """Looks up as many batches as the cache holds in time order, then deals out their rows."""
        width = self.lookup.needs.statistics.width if self.lookup.needs.statistics else 0
        columns = 1 + sum(sampler.num_negatives for sampler in self.samplers)
        count = sum(len(events[index]) for index in self.indices)
        size = count * columns * (4 * width + _BOOKKEEPING_BYTES)
        blocks = min(-(-size // CACHE_BYTES), len(self))
        for first, end in pairwise(len(self) * i // blocks for i in range(blocks + 1)):
            drawn = (self._draw(epoch, index, events[index]) for index in self.indices[first:end])
            block = self._look_up(_Drawn(*map(np.concatenate, zip(*drawn, strict=True))))
            rng = np.random.default_rng([self.seed, epoch, self.indices[first], 1])
            order = rng.permutation(len(block.mask))
            for rows in map(torch.from_numpy, np.array_split(order, end - first)):
                queries, inputs = block.queries.rows(rows.numpy()), _select(block.inputs, rows)
                yield Batch(
                    queries,
                    inputs,
                    block.mask[rows],
                    block.log_prob[rows],
                    block.pos_log_prob[rows],
                )
            del block  # Or two would be held at once.

    def _look_up(self, drawn: _Drawn, whole: bool = False) -> Batch:
        events, neg_src, neg_dst = drawn.events, drawn.neg_src, drawn.neg_dst
        src, dst = self.log.src[events, None], np.column_stack([self.log.dst[events], neg_dst])
        if (neg_src != src).any():
            src = np.column_stack([src, neg_src])
        t, edge_type = self.log.t[events], self.log.asked_types(events)
        queries = Queries(src, dst, t, self.visible[events], edge_type)
        team = ALONE if whole else self.row_team
        inputs = self.lookup(queries.rows(team.own_rows(len(events))))
        return Batch(
            queries,
            inputs,
            mask=torch.from_numpy(drawn.mask),
            log_prob=torch.from_numpy(drawn.log_prob),
            pos_log_prob=torch.from_numpy(drawn.pos_log_prob),
        )

    def _draw(self, epoch: int, index: int, events: np.ndarray) -> _Drawn:
        rng = np.random.default_rng([self.seed, epoch, index])
        src, dst, t = self.log.src[events], self.log.dst[events], self.log.t[events]
        edge_type = self.log.asked_types(events)
        drawn = [sampler.draw(src, dst, t, rng, edge_type) for sampler in self.samplers]
        return _Drawn(
            events,
            neg_src=np.hstack([each.src for each in drawn]),
            neg_dst=np.hstack([each.dst for each in drawn]),
            mask=np.hstack([each.mask for each in drawn]),
            log_prob=np.hstack([each.log_prob for each in drawn]),
            pos_log_prob=drawn[0].pos_log_prob,
        )


def batch_bounds(log: Log, batch_size: int, shuffle: bool) -> list[int]:
    """Where the batches of an epoch begin and end, among the log's targets."""
    targets = log.targets()
    t = log.t[targets]
    # Shuffled batches read no memory, so only the targets need count towards their size.
    earlier = t.searchsorted(t) if shuffle else log.visible(t)
    steps, bounds = np.flatnonzero(np.diff(earlier // batch_size)) + 1, [0]
    for start, end in pairwise([0, *steps, len(targets)]):
        count = max(round((end - start) / batch_size), 1)
        bounds += [start + (end - start) * (i + 1) // count for i in range(count)]
    return bounds


def _select(inputs: Inputs, rows: Tensor) -> Inputs:
    """Some rows of inputs that have no neighbours."""
    nodes, width = inputs.nodes, inputs.src.size(1)
    ends = torch.cat([inputs.src[rows], inputs.dst[rows]], dim=1)
    used, ends = map(torch.from_numpy, np.unique(ends.numpy(), return_inverse=True))
    distinct, index = map(
        torch.from_numpy, np.unique(nodes.node[used].numpy(), return_inverse=True)
    )
    n_id, key, x = (part.index_select(0, distinct) for part in (nodes.n_id, nodes.key, nodes.x))
    t, statistics = nodes.t.index_select(0, used), nodes.statistics.index_select(0, used)
    nodes = Nodes(n_id, len(n_id), key, x, index, t, statistics, None)
    src, dst = ends[:, :width].contiguous(), ends[:, width:].contiguous()
    edge_type = None if inputs.edge_type is None else inputs.edge_type[rows]
    return Inputs(nodes, src, dst, inputs.pairs.index_select(0, rows), inputs.visible, edge_type)

"""CurNM: a curriculum that picks negatives with the model's own embeddings."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Linear
from torch.nn.functional import softplus

from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.engine.batches import Batch
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.metrics import ap_and_auc
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.history.recency import GAP, RecencyStatistics
from pyg_tnsf.loader.inputs import Needs
from pyg_tnsf.nn.time_code import TimeCode
from pyg_tnsf.training.objectives.base import Objective, shares
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.transforms.base import Negatives, NegativeSampler
from pyg_tnsf.transforms.hybrid import HybridNegativeSampler

POOL, CACHED, RANDOM_SET = 8, 4, 8
_CACHE_FROM = 0.5  # the kept share at and below which sources cache candidates
_SCORE_EPOCHS = 5
_SPREAD_PENALTY = 0.1


class _PoolSampler(HybridNegativeSampler):
    """Half past partners and half random nodes; a source's cached candidates replace half."""

    def __init__(self, data: TemporalData, num_nodes: int) -> None:
        super().__init__(data, 0.5, POOL, same_source=True)
        self.refill = HybridNegativeSampler(data, 0.5, POOL - CACHED, same_source=True)
        self.cache = np.full((num_nodes, CACHED), -1)

    def sample(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, rng: np.random.Generator
    ) -> Negatives:
        neg_src, neg_dst, mask, *_ = super().sample(src, dst, t, rng).filled()
        cached = self.cache[src]
        if (rows := cached[:, 0] >= 0).any():
            _, fresh, fresh_mask, *_ = self.refill.sample(src, dst, t, rng).filled()
            neg_dst[rows] = np.hstack([cached, fresh])[rows]
            mask[rows] = np.hstack([cached != dst[:, None], fresh_mask])[rows]
        return Negatives(neg_src, neg_dst, mask)


class CurNM(Objective):
    """The sampler and loss of Chen et al. (2025), over a prefetched pool of candidates.

    The cache changes only between epochs, so that batches can still be prepared ahead.
    """

    cache: Tensor
    cached_scores: Tensor

    def __init__(self, stream: Stream, settings: Settings) -> None:
        log = stream.log
        if stream.needs.statistics:
            raise ValueError(
                "curnm rescores altered node embeddings, so it needs a model that scores a pair "
                "from two embeddings alone; this one reads statistics of the pair"
            )
        ends, none = (log.src[:1, None], log.dst[:1, None]), np.zeros(1, np.int64)
        first = Queries(*ends, log.t[:1], none, log.asked_types(none))
        with torch.no_grad():
            probe = stream.encode(Lookup(log, stream.needs)(first))[0]
        if not isinstance(probe, Tensor):
            raise ValueError("curnm needs a model whose encode returns one embedding per node")
        super().__init__(stream, settings)
        self.log, self.contacts = log, Lookup(log, Needs(statistics=RecencyStatistics(1.0)))
        log.index_pending()
        dim = probe.size(2)
        self.gates = torch.nn.ModuleList(Linear(dim, dim, bias=False) for _ in range(4))
        self.time_code = TimeCode(dim, log.profile.span)
        self.register_buffer("cache", torch.from_numpy(self.pool.cache).clone())
        self.register_buffer(
            "cached_scores", torch.full((*self.cache.shape, _SCORE_EPOCHS), torch.nan)
        )
        self.kept_share = 1.0
        self.epoch_aps: list[float] = []

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {"loss": "bce", "shuffle": False}

    @classmethod
    def check(cls, settings: Settings, given: dict[str, Any]) -> None:
        if settings.loss != "bce" or "num_negatives" in given:
            raise ValueError("curnm brings its own cross-entropy and its own number of negatives")
        if settings.shuffle:
            raise ValueError("curnm needs its batches in time order, so it cannot shuffle")

    def make_samplers(self, data: TemporalData) -> list[NegativeSampler]:
        self.pool = _PoolSampler(data, data.num_nodes)
        return [self.pool, HybridNegativeSampler(data, 1.0, RANDOM_SET, same_source=True)]

    def get_extra_state(self) -> dict[str, Any]:
        return {"kept_share": self.kept_share, "epoch_aps": self.epoch_aps}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.kept_share, self.epoch_aps = state["kept_share"], list(state["epoch_aps"])

    def start_epoch(self, epoch: int, epochs: int) -> None:
        self.weight = min(1.0, (epoch + 1) / 10)
        self.batch_aps: list[float] = []
        self.pool.cache = self.cache.numpy(force=True).copy()
        self.earlier_scores = self.cached_scores.clone()

    def end_epoch(self) -> None:
        ap, earlier = float(np.mean(self.batch_aps)), self.epoch_aps[-3:]
        improved = not earlier or ap > np.mean(earlier)
        self.kept_share = min(max(self.kept_share + (-0.03 if improved else 0.03), 0.1), 1.0)
        self.epoch_aps.append(ap)
        if self.kept_share > _CACHE_FROM:  # Nothing would renew the cache, so it must not linger.
            self.cache.fill_(-1)
            self.cached_scores.fill_(torch.nan)

    def forward(self, stream: Stream, batch: Batch) -> Tensor:
        src, dst = stream.encode(batch.inputs)

        def score(z: Tensor) -> Tensor:
            return stream.model.decode(src, z, batch.inputs.pairs[:, : z.size(1)])

        scores, own = [score(dst)], batch.queries.rows(self.team.own_rows(len(batch.mask)))
        relevant = self._relevant(src, dst[:, :1], dst[:, 1 : 1 + POOL], own)
        scores += [score(relevant), score(dst[:, : 1 + POOL] - relevant)]
        whole = self.team.all_rows(torch.cat(scores, dim=1), len(batch.mask))
        widths = [1, POOL, RANDOM_SET, 1, POOL, 1, POOL]
        pos, pool, random, r_pos, r_neg, i_pos, i_neg = whole.split(widths, dim=1)
        pool_mask, random_mask = batch.mask.split([POOL, RANDOM_SET], dim=1)

        hardness = -self.weight * (r_pos - r_neg).abs() - (2 - self.weight) * (i_neg - i_pos).abs()
        hardness = hardness.detach().masked_fill(~pool_mask, -torch.inf)
        top = hardness.view(-1).topk(max(round(self.kept_share * hardness.numel()), 1)).indices
        kept = shares(
            torch.zeros_like(hardness).view(-1).index_fill_(0, top, 1).view_as(pool) * pool_mask
        )
        order = softplus(i_pos - r_pos) + softplus(r_neg - i_neg)
        order = order + softplus(r_neg - r_pos) + softplus(i_pos - i_neg)

        self.batch_aps.append(ap_and_auc(*(s[:, 0].numpy(force=True) for s in (pos, random)))[0])
        if self.kept_share <= _CACHE_FROM:
            self._cache(batch.queries, pool.detach(), pool_mask)
        easy = max(self.kept_share, 0.3)
        loss = softplus(-pos).mean() + easy * (softplus(random) * shares(random_mask)).sum()
        return loss + (((1 - easy) * softplus(pool) + 0.3 * order / 4) * kept).sum()

    def _relevant(self, src: Tensor, pos: Tensor, pool: Tensor, queries: Queries) -> Tensor:
        """The relevant parts of the positive, in column 0, and of the pool."""
        candidates, t = queries.dst[:, 1 : 1 + POOL], queries.t[:, None]
        gap = self.contacts(queries._replace(dst=candidates)).pairs[..., GAP].numpy()
        event = self.log.neighbors(candidates.ravel(), queries.visible.repeat(POOL), 1)[1]
        active = np.where(event >= 0, self.log.t[event], 0).reshape(candidates.shape)
        now, contact, active = (
            self.time_code(torch.from_numpy(times).to(src))
            for times in (t, (t - gap).clip(0), active)
        )
        r_pos = pos * (self.gates[0](src) + self.gates[1](pos)).sigmoid() * _mean_one(now)
        gate = (self.gates[2](r_pos) + self.gates[3](pool)).sigmoid()
        return torch.cat([r_pos, pool * gate * _mean_one(contact + active)], dim=1)

    def _cache(self, queries: Queries, scores: Tensor, mask: Tensor) -> None:
        """Draws each source's candidates for the next epoch, from its last row in the batch."""
        ids, back = np.unique(queries.src[::-1, 0], return_index=True)
        rows = len(scores) - 1 - back
        sources, candidates = (
            torch.from_numpy(a).to(scores.device) for a in (ids, queries.dst[rows, 1 : 1 + POOL])
        )
        past = scores.new_full((len(rows), POOL, _SCORE_EPOCHS), torch.nan)
        past[:, :CACHED, :-1] = self.earlier_scores[sources, :, 1:]
        past[:, :, -1] = scores[rows]
        spread = (past - past.nanmean(2, keepdim=True)).square().nanmean(2).sqrt()
        logits = (scores[rows] - _SPREAD_PENALTY * spread).masked_fill(~mask[rows], -1e9)
        chosen = (logits - torch.empty_like(logits).exponential_().log()).topk(CACHED).indices
        self.cache[sources] = candidates.gather(1, chosen)
        self.cached_scores[sources] = past.take_along_dim(chosen.unsqueeze(2), dim=1)


def _mean_one(code: Tensor) -> Tensor:
    return 1 + torch.nn.functional.layer_norm(code, code.shape[-1:])

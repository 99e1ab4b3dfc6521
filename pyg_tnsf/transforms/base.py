"""The extension point for negative samplers."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info
from torch_geometric.data import TemporalData
from torch_geometric.transforms import BaseTransform

from pyg_tnsf.utils.ids import check_id_values


class FilledNegatives(NamedTuple):
    """`Negatives` with every part present."""

    src: np.ndarray
    dst: np.ndarray
    mask: np.ndarray
    log_prob: np.ndarray
    pos_log_prob: np.ndarray


class Negatives(NamedTuple):
    """K negatives for each of B positives. They take their positive's time."""

    src: np.ndarray  # [B, K]
    dst: np.ndarray  # [B, K]
    mask: np.ndarray | None = None  # [B, K], False where no negative exists
    log_prob: np.ndarray | None = None  # [B, K], of the proposal
    pos_log_prob: np.ndarray | None = None  # [B], of each positive, were it a candidate too

    def filled(self) -> FilledNegatives:
        """The five parts, checked, with defaults for those that a sampler left out."""
        src, dst = np.asarray(self.src, np.int64), np.asarray(self.dst, np.int64)
        mask = np.ones(dst.shape, bool) if self.mask is None else np.asarray(self.mask, bool)
        log_prob = np.zeros(dst.shape) if self.log_prob is None else np.asarray(self.log_prob)
        if dst.ndim != 2 or not src.shape == dst.shape == mask.shape == log_prob.shape:
            raise ValueError("a sampler's src, dst, mask and log_prob must all have shape [B, K]")
        check_id_values(neg_src=src, neg_dst=dst)
        once = np.full(len(dst), -np.log(max(dst.shape[1], 1)))
        pos_log_prob = once if self.pos_log_prob is None else np.asarray(self.pos_log_prob)
        if pos_log_prob.shape != once.shape:
            raise ValueError("a sampler's pos_log_prob must have shape [B]")
        return FilledNegatives(
            src, dst, mask, log_prob.astype(np.float32), pos_log_prob.astype(np.float32)
        )


def edge_types_of(events: TemporalData) -> np.ndarray | None:
    edge_type = getattr(events, "edge_type", None)
    return edge_type.long().numpy(force=True) if isinstance(edge_type, torch.Tensor) else None


class NegativeSampler(BaseTransform):
    """A transform that adds negatives to a batch of events. A subclass writes `sample`.

    The batch gains `neg_src`, `neg_dst`, `neg_mask` and `neg_log_prob`, each flat with B·K
    entries, a positive's K together, and `pos_log_prob`. Its `n_id` covers the negatives.

    Args:
        data: The events whose nodes and past the negatives come from.
        num_negatives: K, the negatives per positive.
        seed: By default it is drawn from torch's generator, so `torch.manual_seed` fixes it. In a
            loader's worker process, it is mixed with the seed that torch gives the worker.
    """

    _worker_seed: int | None = None

    def __init__(self, data: TemporalData, num_negatives: int = 1, seed: int | None = None) -> None:
        if not isinstance(num_negatives, int) or num_negatives < 1:
            raise ValueError(f"num_negatives must be a positive integer, not {num_negatives!r}")
        if data.num_events == 0:
            raise ValueError("negatives cannot be drawn from a log with no events")
        self.data = data
        self.num_negatives = num_negatives
        self.rng = np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)

    @abstractmethod
    def sample(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, rng: np.random.Generator
    ) -> Negatives:
        """Negatives for these positives, with all randomness from `rng`."""

    def sample_typed(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray,
        rng: np.random.Generator,
    ) -> Negatives:
        """The same on a log with types. A negative is asked about under its positive's type."""
        return self.sample(src, dst, t, rng)

    def start_epoch(self, epoch: int, epochs: int) -> None:
        """`fit` calls this before each epoch, counted from 0, for samplers with a schedule."""

    def draw(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        rng: np.random.Generator,
        edge_type: np.ndarray | None = None,
    ) -> FilledNegatives:
        """What `sample` gives, checked and filled in."""
        if edge_type is None:
            drawn = self.sample(src, dst, t, rng).filled()
        else:
            drawn = self.sample_typed(src, dst, t, edge_type, rng).filled()
        if len(drawn.src) != len(t):
            raise ValueError(f"the sampler gave {len(drawn.src)} rows for {len(t)} positives")
        return drawn

    def forward(self, batch: TemporalData) -> TemporalData:
        worker = get_worker_info()
        if worker and worker.seed != self._worker_seed:
            # A loader's worker process starts from a copy of `rng`, the same in every epoch.
            self._worker_seed = worker.seed
            self.rng = np.random.default_rng([int(self.rng.integers(2**62)), worker.seed])
        src, dst = batch.src.long().numpy(force=True), batch.dst.long().numpy(force=True)
        drawn = self.draw(src, dst, batch.t.numpy(force=True), self.rng, edge_types_of(batch))
        for name, part in drawn._asdict().items():
            key = name if name == "pos_log_prob" else f"neg_{name}"
            batch[key] = torch.from_numpy(part.ravel()).to(batch.src.device)
        ids = np.sort(np.concatenate([src, dst, drawn.src.ravel(), drawn.dst.ravel()]))
        batch.n_id = torch.from_numpy(ids).unique_consecutive().to(batch.src.device)
        return batch

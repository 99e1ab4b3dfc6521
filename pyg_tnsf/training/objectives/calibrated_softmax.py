"""Echo's objective."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.engine.batches import Batch
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.training.objectives.base import shares
from pyg_tnsf.training.objectives.cross_entropy import cross_entropy
from pyg_tnsf.training.objectives.softmax import Softmax
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.transforms.base import Negatives, NegativeSampler
from pyg_tnsf.transforms.hybrid import HybridNegativeSampler

# Calibration meets two past pairs per positive: one of all, and one of the newest 15%.
_PAST_PAIRS = {1.0: 0.75, 0.15: 0.25}  # the share drawn from, and its weight
_PAST_EVERY = {"hybrid": 1, "walk": 4}  # so many positives meet them, by the kind of negatives


class CalibratedSoftmax(Softmax):
    """The sampled softmax, and a term that makes different sources' scores comparable.

    A softmax over one source's candidates leaves each source's scores free to shift. The
    `calibration` term ties them down: a cross-entropy on the model's calibrated scores against
    uniform negatives, with `past_share` of its weight on other sources' past pairs.
    """

    @classmethod
    def check(cls, settings: Settings, given: dict[str, Any]) -> None:
        """It honours every setting."""

    def make_samplers(self, data: TemporalData) -> list[NegativeSampler]:
        samplers = super().make_samplers(data)
        negatives = self.settings.negatives
        every = _PAST_EVERY.get(negatives) if isinstance(negatives, str) else None
        if self.settings.past_share and every:
            samplers += [_PastPairs(data, newest, every) for newest in _PAST_PAIRS]
        return samplers

    def forward(self, stream: Stream, batch: Batch) -> Tensor:
        own = batch.mask.size(1) - (len(self.samplers) - 1)
        logits, scores = self.scores(stream, batch, own * (self.settings.negatives == "walk"))
        mask, log_prob = batch.mask[:, :own], batch.log_prob[:, :own]
        loss = self.softmax(
            logits[:, 0], logits[:, 1 : 1 + own], mask, log_prob, batch.pos_log_prob
        )
        # Weights of 1 / probability turn the sampler's draws into uniform ones.
        weight = shares(mask * (-log_prob).exp())
        if len(self.samplers) > 1:
            past, columns = self.settings.past_share, batch.mask[:, own:].split(1, dim=1)
            parts = [
                past * w * shares(c) for w, c in zip(_PAST_PAIRS.values(), columns, strict=True)
            ]
            weight = torch.cat([(1 - past) * weight, *parts], dim=1)
        return loss + self.settings.calibration * cross_entropy(scores, weight)


class _PastPairs(NegativeSampler):
    """For only some of the rows, since each brings a source whose statistics must be looked up."""

    def __init__(self, data: TemporalData, newest: float, every: int) -> None:
        super().__init__(data, seed=0)
        self.sampler, self.every = HybridNegativeSampler(data, 0.0, newest=newest), every

    def sample(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, rng: np.random.Generator
    ) -> Negatives:
        return self.sample_typed(src, dst, t, None, rng)

    def sample_typed(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Negatives:
        drawn = self.sampler.draw(src, dst, t, rng, edge_type)
        mask = drawn.mask & (np.arange(len(t))[:, None] % self.every == 0)
        ends = np.where(mask, drawn.src, src[:, None]), np.where(mask, drawn.dst, dst[:, None])
        return Negatives(*ends, mask, drawn.log_prob, drawn.pos_log_prob)

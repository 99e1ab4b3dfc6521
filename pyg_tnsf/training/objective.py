"""The sampler and the loss that a run's settings ask for."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.history.log import Log
from pyg_tnsf.loader.training import Batch
from pyg_tnsf.nn.loss import SampledSoftmaxLoss
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.transforms.base import NegativeSampler
from pyg_tnsf.transforms.hybrid import HybridNegativeSampler

_PAST_PAIRS = 1  # per positive


def create_samplers(log: Log, settings: Settings) -> list[NegativeSampler]:
    """The run's sampler and, if the loss is calibrated against past pairs, a sampler of those."""
    data = TemporalData(*map(torch.from_numpy, (log.src, log.dst, log.t)))
    samplers = [_main_sampler(data, settings)]
    if settings.draws_past_pairs:
        samplers.append(HybridNegativeSampler(data, 0.0, _PAST_PAIRS))
    return samplers


def _main_sampler(data: TemporalData, settings: Settings) -> NegativeSampler:
    if isinstance(settings.negatives, NegativeSampler):
        raise ValueError(
            "negatives takes a sampler's class, or a function that builds one from the training "
            "events; a ready-made sampler would know events that training must not"
        )
    if callable(settings.negatives):
        return settings.negatives(data)
    count = settings.num_negatives
    if settings.negatives == "random":
        return HybridNegativeSampler(data, 1.0, count, same_source=True, per_time=True)
    return HybridNegativeSampler(
        data, settings.gamma, count, settings.same_source, settings.per_time
    )


class Objective:
    """Binary cross-entropy, or the sampled softmax.

    A softmax over one source's candidates leaves each source's scores free to shift. The
    `calibration` term ties them down: a cross-entropy against uniform negatives, with
    `past_share` of its weight on other sources' past pairs.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.softmax = SampledSoftmaxLoss(
            settings.shared, settings.temperature, settings.correction
        )

    def __call__(self, scores: Tensor, batch: Batch) -> Tensor:
        settings, pos, neg, mask = self.settings, scores[:, 0], scores[:, 1:], batch.mask
        if settings.loss == "bce":
            return _cross_entropy(pos, neg, _shares(mask))
        own = mask.size(1) - _PAST_PAIRS * settings.draws_past_pairs
        log_prob = batch.log_prob[:, :own]
        loss = self.softmax(pos, neg[:, :own], mask[:, :own], log_prob)
        if settings.calibration:
            # Weights of 1 / probability turn the sampler's draws into uniform ones.
            weight = _shares(mask[:, :own] * (-log_prob).exp())
            if settings.draws_past_pairs:
                past = settings.past_share
                weight = torch.cat([(1 - past) * weight, past * _shares(mask[:, own:])], dim=1)
            loss = loss + settings.calibration * _cross_entropy(pos, neg, weight)
        return loss


def _shares(weight: Tensor) -> Tensor:
    return weight / weight.sum().clamp(min=1e-12)


def _cross_entropy(pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
    return softplus(-pos).mean() + (softplus(neg) * weight).sum()

"""What training minimises: negatives, and a loss over them."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.distributed import ALONE
from pyg_tnsf.loader.training import Batch
from pyg_tnsf.models.stream import Stream
from pyg_tnsf.nn.loss import SampledSoftmaxLoss
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.transforms.base import NegativeSampler
from pyg_tnsf.transforms.ens import ENSSampler
from pyg_tnsf.transforms.hybrid import HybridNegativeSampler

_PAST_PAIRS = 1  # per positive


class Objective(torch.nn.Module):
    """`forward(stream, batch)` is the loss. A batch has the samplers' negatives side by side."""

    def __init__(self, samplers: list[NegativeSampler]) -> None:
        super().__init__()
        self.samplers = samplers
        self.team = ALONE  # the processes that divide a batch's rows

    def start_epoch(self, epoch: int, epochs: int) -> None:
        for sampler in self.samplers:
            sampler.start_epoch(epoch, epochs)

    def end_epoch(self) -> None:
        pass


class SampledObjective(Objective):
    """Binary cross-entropy, or the sampled softmax.

    A softmax over one source's candidates leaves each source's scores free to shift. The
    `calibration` term ties them down: a cross-entropy against uniform negatives, with
    `past_share` of its weight on other sources' past pairs.
    """

    def __init__(self, data: TemporalData, settings: Settings) -> None:
        super().__init__([_sampler(data, settings)])
        if settings.draws_past_pairs:
            self.samplers.append(HybridNegativeSampler(data, 0.0, _PAST_PAIRS))
        self.settings = settings
        self.softmax = SampledSoftmaxLoss(
            settings.shared, settings.temperature, settings.correction
        )

    def forward(self, stream: Stream, batch: Batch) -> Tensor:
        scores = self.team.all_rows(stream.score(batch.inputs), len(batch.mask))
        settings, pos, neg, mask = self.settings, scores[:, 0], scores[:, 1:], batch.mask
        if settings.loss == "bce":
            return _cross_entropy(pos, neg, shares(mask))
        own = mask.size(1) - _PAST_PAIRS * settings.draws_past_pairs
        log_prob = batch.log_prob[:, :own]
        loss = self.softmax(pos, neg[:, :own], mask[:, :own], log_prob, batch.pos_log_prob)
        if settings.calibration:
            # Weights of 1 / probability turn the sampler's draws into uniform ones.
            weight = shares(mask[:, :own] * (-log_prob).exp())
            if settings.draws_past_pairs:
                past = settings.past_share
                weight = torch.cat([(1 - past) * weight, past * shares(mask[:, own:])], dim=1)
            loss = loss + settings.calibration * _cross_entropy(pos, neg, weight)
        return loss


def shares(weight: Tensor) -> Tensor:
    return weight / weight.sum().clamp(min=1e-12)


def _cross_entropy(pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
    return softplus(-pos).mean() + (softplus(neg) * weight).sum()


def _sampler(data: TemporalData, settings: Settings) -> NegativeSampler:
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
    if settings.negatives == "ens":
        return ENSSampler(data, count)
    return HybridNegativeSampler(
        data, settings.gamma, count, settings.same_source, settings.per_time
    )

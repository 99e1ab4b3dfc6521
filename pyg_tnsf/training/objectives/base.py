"""What training minimises: negatives, and a loss over them."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.engine.batches import Batch
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.log import Log
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.transforms.base import NegativeSampler
from pyg_tnsf.transforms.ens import ENSSampler
from pyg_tnsf.transforms.hybrid import HybridNegativeSampler
from pyg_tnsf.transforms.walk import WalkSampler
from pyg_tnsf.utils.distributed import ALONE
from pyg_tnsf.utils.nested import map_tensors


class Objective(torch.nn.Module, ABC):
    """Draws a batch's negatives, and turns its scores into a loss. Give `fit` a subclass as `loss`.

    An objective's own parameters are trained with the model's, and are kept in checkpoints.

    Args:
        stream: The model, on the training events.
        settings: The run's settings.

    Attributes:
        samplers: A batch has their negatives side by side. At first, the one that `settings` name.
    """

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__()
        self.settings, self.log = settings, stream.log
        self.team = ALONE  # the processes that divide a batch's rows
        self.samplers = self.make_samplers(events_of(stream.log))

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Settings that suit this objective. They go over a model's recipe."""
        return {}

    @classmethod
    def check(cls, settings: Settings, given: dict[str, Any]) -> None:
        """Refuses settings, among those that the caller gave, which it cannot honour."""
        if "past_share" in given:
            raise ValueError(
                "past_share applies only with loss='softmax' and a calibration above 0"
            )

    def make_samplers(self, data: TemporalData) -> list[NegativeSampler]:
        return [_sampler(data, self.log, self.settings)]

    @abstractmethod
    def forward(self, stream: Stream, batch: Batch) -> Tensor:
        """The batch's loss."""

    def scores(self, stream: Stream, batch: Batch, own: int = 0) -> tuple[Tensor, Tensor]:
        """The model's logits and its calibrated scores, `[B, 1 + K]` with the positives first.

        Saying that the first `own` negatives keep their row's source saves work.
        """
        (src, dst), pairs, model = stream.encode(batch.inputs), batch.inputs.pairs, stream.model
        parts = [(src, dst, pairs)]
        if own and batch.inputs.src.size(1) > 1 + own:
            first = _columns(src, slice(1)), *_columns((dst, pairs), slice(1 + own))
            parts = [first, _columns(parts[0], slice(1 + own, None))]
        found = []
        for part in parts:
            logits = model.decode(*part)
            found.append(torch.stack([logits, model.calibrate(part[0], logits)], dim=2))
        both = torch.cat(found, dim=1)
        logits, scores = self.team.all_rows(both, len(batch.mask)).unbind(2)
        return logits, scores

    def start_epoch(self, epoch: int, epochs: int) -> None:
        for sampler in self.samplers:
            sampler.start_epoch(epoch, epochs)

    def end_epoch(self) -> None:
        pass


def events_of(log: Log) -> TemporalData:
    events = TemporalData(*map(torch.from_numpy, (log.src, log.dst, log.t)))
    if log.typed:
        events.edge_type = torch.from_numpy(log.edge_type)
    return events


def shares(weight: Tensor) -> Tensor:
    return weight / weight.sum().clamp(min=1e-12)


def _columns(encoded: Any, columns: slice) -> Any:
    return map_tensors(encoded, lambda tensor: tensor[:, columns])


def _sampler(data: TemporalData, log: Log, settings: Settings) -> NegativeSampler:
    if callable(settings.negatives):
        return settings.negatives(data)
    count = settings.num_negatives
    if settings.negatives == "random":
        return HybridNegativeSampler(data, 1.0, count, same_source=True, per_time=True)
    if settings.negatives == "walk":
        return WalkSampler(data, log, count)
    if settings.negatives == "ens":
        return ENSSampler(data, count)
    return HybridNegativeSampler(
        data, settings.gamma, count, settings.same_source, settings.per_time
    )

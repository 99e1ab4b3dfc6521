"""The training loop."""

import math
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.engine.batches import Batch, Recent, TrainingBatches
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.evaluator import Evaluator
from pyg_tnsf.evaluation.negatives import KINDS
from pyg_tnsf.evaluation.pool import RankingPlan
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.history.log import Log
from pyg_tnsf.loader.async_loader import AsyncLoader
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.nn.node_state import NodeState
from pyg_tnsf.nn.optim import Adam
from pyg_tnsf.training.average import WeightAverage
from pyg_tnsf.training.objectives import choose_objective
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.utils.devices import seed_streams
from pyg_tnsf.utils.distributed import ALONE, GradientMean, Team
from pyg_tnsf.utils.nested import map_tensors

# By `stop_on`, how long the shortlists are on which each epoch is ranked. They hold the likeliest
# rivals, which are the ones that decide a rank, at a small part of an epoch's cost.
_EPOCH_SHORTLIST = {"all": 100, "mrr": 500}
_EPOCH_QUERIES = 1000, 2500  # the fewest and the most, by how quick the model is
_CHECK_EVERY = 32  # batches between looks at the loss, since each look waits for the device
_WARM_UP = 0.15


class Trainer:
    """Trains a stream's model epoch by epoch, and keeps the weights that validate best.

    With no validation split, it keeps the last epoch's. With `recent`, an epoch has only some of
    the training events.
    """

    def __init__(
        self,
        stream: Stream,
        train: Log,
        val: Split | None,
        settings: Settings,
        team: Team = ALONE,
        recent: Recent | None = None,
    ) -> None:
        self.stream, self.model, self.team = stream, stream.model, team
        self.train_log, self.settings = train, settings
        self.objective = choose_objective(settings)(stream.on(train), settings).to(stream.device)
        samplers, size = self.objective.samplers, settings.batch_size
        self.batches = TrainingBatches(
            train, stream.needs, samplers, size, settings.seed, settings.shuffle, team, recent
        )
        self.objective.team = self.batches.row_team
        self.mean_gradient = GradientMean(team, self.model, self.objective)
        parameters = [*self.model.parameters(), *self.objective.parameters()]
        self.optimizer = Adam(parameters, lr=settings.lr, weight_decay=settings.weight_decay)
        plan = None
        if shortlist := _EPOCH_SHORTLIST.get(settings.stop_on):
            queries = int(np.clip(self.model.ranking_budget // 10_000, *_EPOCH_QUERIES))
            plan = RankingPlan(
                0, queries, exact=None, shortlist=shortlist, unseen=False, by_type=False
            )
        self.validator = None
        if val:
            rare = stream.log.profile.repeats_are_rare
            self.validator = Evaluator(
                stream.log, {val: plan}, settings.visibility, only_random=rare
            )
        self.curves: list[dict[str, Any]] = []
        self.best_weights: dict[str, Tensor] = {}
        if type(self.model).adapt is not LinkModel.adapt and not self.model.is_trained:
            for sampler in samplers:  # One with a schedule may not be able to draw until then.
                sampler.start_epoch(0, settings.epochs)
            self.model.adapt(map_tensors(self.batches.sample(), lambda x: x.to(stream.device)))
        self._follow_first()
        horizon = settings.average * settings.epochs * len(self.batches)
        self.averaged = WeightAverage(self.model, horizon)

    @property
    def best_epoch(self) -> int:
        """Counted from 1; 0 before the first."""
        if self.validator is None:
            return len(self.curves)
        scores = [-math.inf] + [epoch["score"] for epoch in self.curves]
        return scores.index(max(scores))

    @property
    def finished(self) -> bool:
        done = len(self.curves)
        return done >= self.settings.epochs or done - self.best_epoch >= self.settings.patience

    @property
    def prefetches(self) -> bool:
        if self.settings.prefetch is not None:
            return self.settings.prefetch
        # On a CPU the worker must not take a core from torch. And only statistics give it enough
        # compiled work to make up for the turns that it takes with the GIL.
        has_spare_core = _cores() > self.team.size * torch.get_num_threads()
        is_worthwhile = has_spare_core and self.stream.needs.statistics is not None
        return self.stream.device.type != "cpu" or is_worthwhile

    def run_epoch(self, on_batch: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """Trains and validates once, and returns the epoch's point on the learning curves."""
        started = time.perf_counter()
        loss = self.train(len(self.curves), on_batch)
        seconds = time.perf_counter() - started
        with self.averaged.in_place():
            measures, weights = self.validate(), self.weights()
        counted = [name for name in measures if self.settings.stop_on in ("all", name)]
        values = [measures[name] for name in counted if measures[name] is not None]
        score = float(np.mean(values)) if values else None
        self.curves.append({"loss": loss, "seconds": seconds, "score": score, **measures})
        if self.best_epoch == len(self.curves):
            self.best_weights = weights
        return self.curves[-1]

    def train(self, epoch: int, on_batch: Callable[[], None] = lambda: None) -> float:
        """One pass over the training events. Returns the mean loss."""
        seed = int(np.random.default_rng([self.settings.seed, epoch]).integers(2**62))
        seed_streams(seed + self.team.rank, self.stream.device)
        stream = self.stream.on(self.train_log)
        self.model.train()
        self.objective.start_epoch(epoch, self.settings.epochs)
        total = torch.zeros((), device=stream.device)
        for index, batch in enumerate(self._loader(epoch)):
            self._set_rate((epoch + (index + 0.5) / len(self.batches)) / self.settings.epochs)
            total += self.train_batch(stream, batch)
            if (
                index % _CHECK_EVERY == 0 or index == len(self.batches) - 1
            ) and not total.isfinite():
                raise FloatingPointError(
                    f"the loss is not finite, in epoch {epoch + 1} by batch {index + 1}; "
                    f"try a learning rate below {self.settings.lr:g}"
                )
            on_batch()
        self.objective.end_epoch()
        self._follow_first()
        return float(total) / len(self.batches)

    def train_batch(self, stream: Stream, batch: Batch) -> Tensor:
        """Trains on one batch. Its loss stays on the device, since reading it would wait."""
        loss = self.objective(stream, batch)
        self.optimizer.zero_grad()
        loss.backward()
        loss = self.mean_gradient(loss.detach())
        self.optimizer.step()
        self.averaged.update()
        return loss

    def validate(self) -> dict[str, Any]:
        """AP under each kind of negative, or None if it says nothing, and MRR if it counts."""
        if self.validator is None:
            return {}
        streams = {"the model": self.stream.on(self.stream.log)}
        (figures,) = self.validator.run(streams, self.team)["the model"].values()
        pairs = figures["transductive"].items()
        measures = dict.fromkeys(KINDS) | {k: of["ap"] for k, of in pairs if of["informative"]}
        return measures | ({"mrr": figures["ranking"]["mrr"]} if "ranking" in figures else {})

    def weights(self) -> dict[str, Tensor]:
        self.model.reset_state()  # Memory is rebuilt from the events, so it need not be kept.
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def restore_best(self) -> None:
        self.model.load_state_dict(self.best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {
            "curves": self.curves,
            "weights": self.weights(),
            "best_weights": self.best_weights,
            "averaged": self.averaged.means,
            "objective": self.objective.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["weights"])
        self.averaged.load(state["averaged"])
        self.objective.load_state_dict(state["objective"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.curves, self.best_weights = state["curves"], state["best_weights"]

    def _follow_first(self) -> None:
        """Aligns what gradients do not: first weights, running statistics, a sampler's cache."""
        for module in (*self.model.modules(), *self.objective.modules()):
            # Memory is rebuilt from the events.
            buffers = [] if isinstance(module, NodeState) else module.buffers(recurse=False)
            self.team.copy_first([*module.parameters(recurse=False), *buffers])

    def _loader(self, epoch: int) -> Iterable[Batch]:
        batches, device = self.batches.epoch(epoch), self.stream.device
        if self.prefetches:
            return AsyncLoader(batches, device)
        if device.type == "cpu":
            return batches
        return (map_tensors(batch, lambda tensor: tensor.to(device)) for batch in batches)

    def _set_rate(self, progress: float) -> None:
        if self.settings.schedule == "one_cycle":
            cooled = max(progress - _WARM_UP, 0) / (1 - _WARM_UP)
            factor = min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * cooled)) / 2
            self.optimizer.param_groups[0]["lr"] = self.settings.lr * factor


def _cores() -> int:
    """How many this process may use, which is fewer than the machine's if it is pinned."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""A running mean of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class WeightAverage:
    """An exponential mean over about `horizon` steps. With a horizon up to 1 it does nothing.

    Sparse tables are left out, since a step must not cost all their rows.
    """

    def __init__(self, model: torch.nn.Module, horizon: float) -> None:
        self.horizon = horizon
        self.weights = [
            parameter
            for module in model.modules()
            if horizon > 1 and not getattr(module, "sparse", False)
            for parameter in module.parameters(recurse=False)
        ]
        self.means = [weight.detach().clone() for weight in self.weights]

    @torch.no_grad()
    def update(self) -> None:
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.lerp_(weight, 1 / self.horizon)

    def load(self, means: list[Tensor]) -> None:
        for mean, saved in zip(self.means, means, strict=True):
            mean.copy_(saved)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """The model has the means for its weights meanwhile."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.data, weight.data = weight.data, mean.data

"""Rules with nothing to learn, shown beside every model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.recency import GAP, POPULARITY, RecencyStatistics
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.models.base import LinkModel

_POPULARITY_SCALE = 0.01  # of the training span
_NEVER = 1e30  # a gap longer than any real one, so that unseen pairs' scores are finite


@dataclass(eq=False, repr=False)
class Baseline(LinkModel):
    ranking_budget = 25_000_000

    def setup(self, profile: Profile) -> Needs:
        return Needs(statistics=RecencyStatistics(profile.span * _POPULARITY_SCALE))

    def encode(self, nodes: Nodes) -> tuple[()]:
        return ()

    def embed(self, nodes: Nodes) -> Tensor:
        raise ValueError(f"{type(self).__name__.lower()} is a rule, and has no node embeddings")


class Recency(Baseline):
    """Minus the time since the directed pair's last event. Unseen pairs tie for last."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        return -pairs[..., GAP].clamp(max=_NEVER)


class Popularity(Baseline):
    """The destination's time-decayed event count."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        return pairs[..., POPULARITY]


class EdgeBank(Baseline):
    """1 if the directed pair has been seen, else 0 (Poursafaei et al. 2022, unlimited memory)."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        return (pairs[..., GAP] < _NEVER).double()


class RecencyPopularity(Baseline):
    """Seen pairs by recency, in (1, 2], then unseen ones by popularity, in [0, 1)."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        gap, count = pairs[..., GAP], pairs[..., POPULARITY]
        return torch.where(gap < _NEVER, 1 + (1 + gap).rsqrt(), count / (1 + count))

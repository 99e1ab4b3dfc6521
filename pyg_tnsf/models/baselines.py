"""Rules with nothing to learn, shown beside every model."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_tnsf.history.cooccurrence import VOTES, CooccurrenceStatistics
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.recency import ANY_GAP, GAP, POPULARITY, RecencyStatistics
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.models.base import LinkModel

_POPULARITY_SCALE = 0.01  # of the training span
_FREE_VOTES = 0.1  # for every destination, so that popularity orders those that no walk reaches
_NEVER = 1e30  # a gap longer than any real one, so that unseen pairs' scores are finite


@dataclass(eq=False, repr=False)
class Baseline(LinkModel):
    """On a log with types, a pair is seen and a destination is counted under the asked type."""

    ranking_budget = 25_000_000

    def setup(self, profile: Profile) -> Needs:
        return Needs(statistics=RecencyStatistics(profile.span * _POPULARITY_SCALE, by_type=True))

    def encode(self, nodes: Nodes) -> tuple[()]:
        return ()

    def embed(self, nodes: Nodes) -> Tensor:
        raise ValueError(f"{type(self).__name__.lower()} is a rule, and has no node embeddings")


class Recency(Baseline):
    """Minus the time since the directed pair's last event. Unseen pairs tie for last."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        return -pairs[..., GAP].clamp(max=_NEVER)


class EdgeBank(Baseline):
    """1 if the directed pair has been seen, else 0 (Poursafaei et al. 2022, unlimited memory)."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        return (pairs[..., GAP] < _NEVER).double()


@dataclass(eq=False, repr=False)
class Recommender(Baseline):
    """A rule that can tell one unseen pair from another, and so can leave out the seen ones.

    Args:
        new_only: Whether a source's past partners come last, with scores below 0. By default they
            do if repeats are rare among the training events.
    """

    new_only: bool | None = None

    def setup(self, profile: Profile) -> Needs:
        self.leaves_out = profile.repeats_are_rare if self.new_only is None else self.new_only
        return super().setup(profile)

    @abstractmethod
    def appeal(self, pairs: Tensor) -> Tensor:
        """The rule's scores, which are not negative."""

    def decode(self, src: tuple[()], dst: tuple[()], pairs: Tensor) -> Tensor:
        scores = self.appeal(pairs)
        if not self.leaves_out:
            return scores
        return torch.where(pairs[..., GAP] < _NEVER, -1 / (1 + scores), scores)


class Popularity(Recommender):
    """The destination's time-decayed event count."""

    def appeal(self, pairs: Tensor) -> Tensor:
        return pairs[..., POPULARITY]


class RecencyPopularity(Recommender):
    """Seen pairs by recency, in (1, 2], then unseen ones by popularity, in [0, 1).

    Pairs that were seen under the asked type come before all others, in (2, 3].
    """

    def setup(self, profile: Profile) -> Needs:
        self.has_types = profile.num_types > 1
        return super().setup(profile)

    def appeal(self, pairs: Tensor) -> Tensor:
        gap, count = pairs[..., ANY_GAP], pairs[..., POPULARITY]
        scores = torch.where(gap < _NEVER, 1 + (1 + gap).rsqrt(), count / (1 + count))
        if not self.has_types:
            return scores
        gap = pairs[..., GAP]
        return torch.where(gap < _NEVER, 2 + (1 + gap).rsqrt(), scores)


class Cooccurrence(Recommender):
    """What others chose just after or before the source's latest destinations, and is popular.

    Pairs that were seen under any type score in (1, 2), and unseen ones in (0, 1).
    """

    def setup(self, profile: Profile) -> Needs:
        super().setup(profile)
        scale = profile.span * _POPULARITY_SCALE
        return Needs(statistics=CooccurrenceStatistics(scale, True, self.leaves_out))

    def appeal(self, pairs: Tensor) -> Tensor:
        score = (1 + pairs[..., POPULARITY]).sqrt_().sqrt_().mul_(pairs[..., VOTES] + _FREE_VOTES)
        return score.div_(1 + score).add_(pairs[..., ANY_GAP] < _NEVER)

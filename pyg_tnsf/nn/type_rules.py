"""Which types of event between two nodes lead to which."""

import torch
from torch import Tensor
from torch.nn.functional import dropout

from pyg_tnsf.history.echo.typed import NUM_SLOTS, SLOT_READINGS
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.nn.cpu.linear import Linear
from pyg_tnsf.nn.edge_types import TypeEmbedding

# Vectors are stored this many times smaller than they are used. Adam's steps have one size for all
# weights, and a rare type gets too few of them.
_GAIN = 3.0
# Training leaves out up to these shares of the asked types and of the pairs' kinds, or many types'
# vectors would learn the training events by heart. The shares are half as large at `_MANY` types.
_ASKED_DROPOUT, _KIND_DROPOUT, _MANY = 0.1, 0.2, 30


class TypeRules(torch.nn.Module):
    """Learns rules such as "a purchase follows a cart", for all pairs of types at once.

    Each kind of event that a pair has had brings its vector, weighted by how often and how lately
    it occurred. The sum is multiplied by a vector of the asked type. So T types take weights in
    proportion to T, where a table of rules would take T², and a pair costs the same for any T.

    Attributes:
        asked_dim: The width of `asked`.
        slots_dim: How many of a pair's statistics, at their end, are the slots that it reads.
    """

    gain: Tensor
    weight: Tensor

    def __init__(self, profile: Profile, out_dim: int, dim: int = 32) -> None:
        super().__init__()
        self.asked_dim, self.slots_dim = 2 * dim, NUM_SLOTS * (1 + len(SLOT_READINGS))
        num_kinds = profile.num_types * (1 if profile.both_directions else 2)
        self.of_asked = TypeEmbedding(profile.num_types, self.asked_dim, std=0.1 / _GAIN)
        self.of_kinds = TypeEmbedding(num_kinds, dim, std=0.1 / _GAIN)
        scales = [scaling.gain_and_weight(profile.span) for scaling in SLOT_READINGS.values()]
        self.register_buffer("gain", torch.tensor([gain for gain, _ in scales]))
        self.register_buffer("weight", torch.tensor([weight for _, weight in scales]))
        self.crowding = profile.num_types / (profile.num_types + _MANY)
        self.strength = Linear(len(scales) + 1, dim)
        self.out = Linear(2 * dim, out_dim, bias=False)

    def asked(self, edge_type: Tensor | None) -> Tensor:
        """`[Q, asked_dim]`. Rows that training leaves out teach it what to do with a new type."""
        vectors = self.of_asked(edge_type) * _GAIN
        if not self.training:
            return vectors
        return vectors * (torch.rand_like(vectors[:, :1]) >= _ASKED_DROPOUT * self.crowding)

    def add_to(self, hidden: Tensor, asked: Tensor, slots: Tensor) -> Tensor:
        """Adds to `hidden [Q, C, D]` in place. Pairs of strangers, which most are, cost nothing."""
        row, column = slots[..., 0].nonzero().unbind(1)
        slots = slots[row, column].unflatten(1, (NUM_SLOTS, -1))
        pair, place = slots[..., 0].nonzero().unbind(1)
        kind, readings = slots[pair, place].tensor_split([1], dim=1)
        readings = (readings * self.gain).log1p_().mul_(self.weight)
        strength = self.strength(torch.cat([readings, 1 / (1 + place[:, None])], dim=1))
        if self.training:
            strength = strength * dropout(torch.ones_like(kind), _KIND_DROPOUT * self.crowding)
        vectors = self.of_kinds(kind.squeeze(1).long() - 1) * strength
        past = vectors.new_zeros(len(row), vectors.size(1)).index_add_(0, pair, vectors) * _GAIN
        wanted = asked[:, : past.size(1)].index_select(0, row) * _GAIN
        found = self.out(torch.cat([past * wanted, past], dim=1))
        return hidden.index_put_((row, column), found, accumulate=True)

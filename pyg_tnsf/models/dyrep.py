"""DyRep."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.loader.step import Step
from pyg_tnsf.models.embedding import EmbeddingModel
from pyg_tnsf.nn.attention import NeighborVectors, TemporalAttention
from pyg_tnsf.nn.recurrent_memory import RecurrentMemory


@dataclass(eq=False, repr=False)
class DyRep(EmbeddingModel):
    """An RNN memory that hears each partner's neighbourhood (Trivedi et al. 2019).

    This is the form that published comparisons use: the message comes from temporal attention
    around the partner, and a node's embedding is its memory. So DyRep ignores the query's time: a
    pair's score changes only when an event changes the memory of one of its ends.
    """

    dim: int = 172
    heads: int = 2
    neighbors: int = 10

    # A plain RNN needs smaller steps than a GRU.
    recipe: ClassVar[dict[str, Any]] = EmbeddingModel.recipe | {"lr": 4e-4}

    def setup(self, profile: Profile) -> Needs:
        self.require_positive("heads", "neighbors")
        msg_dim = self.setup_shared(profile)
        self.memory = _NeighborhoodMemory(self, msg_dim, profile.span)
        return Needs(edge_features=self.edge_features, step_neighbors=self.neighbors)

    def encode(self, nodes: Nodes) -> Tensor:
        state = self.with_features(self.memory(nodes.n_id, nodes.num_asked), nodes)
        return state.index_select(0, nodes.node)

    def update_state(self, step: Step) -> None:
        self.memory.update_state(self.types.in_step(step))


class _NeighborhoodMemory(RecurrentMemory):
    """Keeps the partner's neighbours with each update, so that the attention trains too."""

    def __init__(self, model: DyRep, msg_dim: int, span: float) -> None:
        dim, time_dim = model.dim, model.time_dim
        context_dim = model.neighbors * (dim + 2)
        super().__init__(dim, msg_dim, time_dim, span, gated=False, context_dim=context_dim)
        self.attention = TemporalAttention(dim, dim + time_dim, dim, model.heads)

    def context(self, step: Step, partner_end: Tensor) -> Tensor:
        neighbor = step.neighbor.flatten(0, 1).index_select(0, partner_end)
        gap = step.gap.flatten(0, 1).index_select(0, partner_end)
        state = self.read("state", neighbor.clamp(min=0).view(-1)).unflatten(0, neighbor.shape)
        return torch.cat(
            [state, torch.stack([gap, (neighbor >= 0).float()], dim=2)], dim=2
        ).flatten(1)

    def heard(self, partner: Tensor, context: Tensor) -> Tensor:
        around = context.unflatten(1, (-1, self.dim + 2))
        states, gap, real = around[..., :-2].flatten(0, 1), around[..., -2], around[..., -1] > 0
        index = torch.arange(len(states), device=states.device).view_as(real)
        center = torch.arange(len(partner), device=states.device)
        return self.attention(
            partner,
            NeighborVectors(states, index, self.time_code(gap), around[..., :0], real, center),
        )

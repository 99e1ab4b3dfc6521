"""JODIE."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.loader.step import Step
from pyg_tnsf.models.embedding import EmbeddingModel
from pyg_tnsf.nn.recurrent_memory import RecurrentMemory


@dataclass(eq=False, repr=False)
class JODIE(EmbeddingModel):
    """An RNN memory, projected along the time since its last update (Kumar et al. 2019).

    This is the form that published comparisons use: one RNN for both ends, and a link decoder.
    """

    dim: int = 172

    # A plain RNN needs smaller steps than a GRU.
    recipe: ClassVar[dict[str, Any]] = EmbeddingModel.recipe | {"lr": 4e-4}

    def setup(self, profile: Profile) -> Needs:
        msg_dim = self.setup_shared(profile)
        self.memory = RecurrentMemory(self.dim, msg_dim, self.time_dim, profile.span, gated=False)
        self.projection = torch.nn.Linear(1, self.dim)
        self.log_span = math.log1p(profile.span)
        return Needs(edge_features=self.edge_features)

    def encode(self, nodes: Nodes) -> Tensor:
        state = self.with_features(self.memory(nodes.n_id, nodes.num_asked), nodes)
        gap = self.memory.idle_time(nodes.n_id.index_select(0, nodes.node), nodes.t)
        drift = self.projection(gap.log1p_().div_(self.log_span).unsqueeze(1))
        return state.index_select(0, nodes.node) * drift.add_(1)

    def update_state(self, step: Step) -> None:
        self.memory.update_state(self.types.in_step(step))

"""What the models that score a pair from two node embeddings share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Nodes
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.nn.decoder import LinkDecoder
from pyg_tnsf.nn.edge_types import EdgeTypeInput


@dataclass(eq=False, repr=False)
class EmbeddingModel(LinkModel):
    dim: int = 100
    time_dim: int = 100
    edge_features: bool = True

    recipe: ClassVar[dict[str, Any]] = {"epochs": 15, "schedule": "one_cycle", "lr": 2e-3}

    def setup_shared(self, profile: Profile, project_features: bool = True) -> int:
        """Builds the decoder and what reads types and node features. Returns a message's width."""
        self.require_positive("dim", "time_dim")
        self.decoder = LinkDecoder(self.dim)
        self.node_features = None
        if profile.x_dim and project_features:
            self.node_features = torch.nn.Linear(profile.x_dim, self.dim)
        self.types = EdgeTypeInput(profile.num_types, self.dim)
        return profile.msg_dim * self.edge_features + self.types.width

    def with_features(self, state: Tensor, nodes: Nodes) -> Tensor:
        return state + self.node_features(nodes.x) if self.node_features else state

    def with_type(self, src: Tensor, edge_type: Tensor | None) -> Tensor:
        return self.types(src, edge_type)

    def decode(self, src: Tensor, dst: Tensor, pairs: Tensor) -> Tensor:
        return self.decoder(src, dst)

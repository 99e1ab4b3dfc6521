"""TGAT."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import pad

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.models.embedding import EmbeddingModel
from pyg_tnsf.nn.neighbor_encoder import NeighborEncoder


@dataclass(eq=False, repr=False)
class TGAT(EmbeddingModel):
    """Layers of temporal attention, with no memory (Xu et al. 2020)."""

    dim: int = 172
    layers: int = 2
    heads: int = 2
    neighbors: int = 20
    uniform: bool = False
    dropout: float = 0.1

    ranking_budget = 1_000_000
    recipe: ClassVar[dict[str, Any]] = EmbeddingModel.recipe | {"epochs": 5, "lr": 1e-3}

    def setup(self, profile: Profile) -> Needs:
        self.require_positive("layers", "heads", "neighbors")
        msg_dim = self.setup_shared(profile, project_features=False)
        self.encoder = NeighborEncoder(
            1 + profile.x_dim,
            msg_dim,
            self.dim,
            self.layers,
            self.heads,
            self.dropout,
            profile.span,
            self.time_dim,
        )
        return Needs(self.neighbors, self.layers, self.uniform, self.edge_features)

    def encode(self, nodes: Nodes) -> Tensor:
        # A constant column stands in for the zero vectors that a log without features is given.
        states = pad(nodes.x, (0, 1), value=1.0)
        return self.encoder(states, self.types.in_neighbors(nodes.neighbors))

"""TGN."""

from dataclasses import dataclass

from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.loader.step import Step
from pyg_tnsf.models.embedding import EmbeddingModel
from pyg_tnsf.nn.neighbor_encoder import NeighborEncoder
from pyg_tnsf.nn.recurrent_memory import RecurrentMemory


@dataclass(eq=False, repr=False)
class TGN(EmbeddingModel):
    """A GRU memory, read through temporal attention at the query's time (Rossi et al. 2020)."""

    layers: int = 1
    heads: int = 2
    neighbors: int = 10
    dropout: float = 0.1

    def setup(self, profile: Profile) -> Needs:
        self.require_positive("layers", "heads", "neighbors")
        dim, span, msg_dim = self.dim, profile.span, self.setup_shared(profile)
        self.memory = RecurrentMemory(dim, msg_dim, self.time_dim, span)
        self.encoder = NeighborEncoder(
            dim, msg_dim, dim, self.layers, self.heads, self.dropout, span, self.time_dim
        )
        return Needs(self.neighbors, self.layers, edge_features=self.edge_features)

    def node_states(self, nodes: Nodes) -> Tensor:
        return self.with_features(self.memory(nodes.n_id, nodes.num_asked), nodes)

    def encode(self, nodes: Nodes) -> Tensor:
        return self.encoder(self.node_states(nodes), self.types.in_neighbors(nodes.neighbors))

    def update_state(self, step: Step) -> None:
        self.memory.update_state(self.types.in_step(step))

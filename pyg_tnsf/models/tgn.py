"""TGN."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Needs, Nodes, Step
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.nn.decoder import LinkDecoder
from pyg_tnsf.nn.neighbor_encoder import NeighborEncoder
from pyg_tnsf.nn.recurrent_memory import RecurrentMemory


@dataclass(eq=False, repr=False)
class TGN(LinkModel):
    """A GRU memory, read through temporal attention at the query's time (Rossi et al. 2020)."""

    dim: int = 100
    time_dim: int = 100
    layers: int = 1
    heads: int = 2
    neighbors: int = 10
    dropout: float = 0.1
    edge_features: bool = True

    def setup(self, profile: Profile) -> Needs:
        self.require_positive("dim", "time_dim", "layers", "heads", "neighbors")
        dim, span, msg_dim = self.dim, profile.span, profile.msg_dim * self.edge_features
        self.memory = RecurrentMemory(dim, msg_dim, self.time_dim, span)
        self.node_features = torch.nn.Linear(profile.x_dim, dim) if profile.x_dim else None
        self.encoder = NeighborEncoder(
            dim, msg_dim, dim, self.layers, self.heads, self.dropout, span, self.time_dim
        )
        self.decoder = LinkDecoder(dim)
        return Needs(self.neighbors, self.layers, edge_features=self.edge_features)

    def node_states(self, nodes: Nodes) -> Tensor:
        state = self.memory(nodes.n_id, nodes.num_asked)
        return state + self.node_features(nodes.x) if self.node_features else state

    def encode(self, nodes: Nodes) -> Tensor:
        return self.encoder(self.node_states(nodes), nodes.neighbors)

    def decode(self, src: Tensor, dst: Tensor, pairs: Tensor) -> Tensor:
        return self.decoder(src, dst)

    def update_state(self, step: Step) -> None:
        self.memory.update_state(step.src, step.dst, step.t, step.msg)

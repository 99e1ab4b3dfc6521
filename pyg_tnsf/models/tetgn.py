"""TETGN."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Needs, Nodes, Step
from pyg_tnsf.models.tgn import TGN
from pyg_tnsf.nn.linear import Linear
from pyg_tnsf.nn.trajectory import TrajectoryMemory


@dataclass(eq=False, repr=False)
class TETGN(TGN):
    """TGN whose attention reads each node's trajectory beside its memory (eq. 15).

    Args:
        alpha: The trajectory's gain per hop.
        beta: Its decay rate per second (per time unit, in a log with plain numbers). By default
            it comes from the time between a node's events.
        id_dim: The width d of IDs and trajectories.
        exponential: False is the paper's ablation, which reads the ID alone.
    """

    alpha: float = 2.0
    beta: float | None = None
    id_dim: int = 20
    exponential: bool = True
    gaps: float = 10.0
    decay_partners: bool = True
    max_norm: float = 1e4
    own: bool = False

    def setup(self, profile: Profile) -> Needs:
        needs = super().setup(profile)
        self.require_positive("id_dim")
        rate = 1 / (self.gaps * profile.node_gap) if self.beta is None else profile.rate(self.beta)
        seed = int(torch.randint(2**62, ()))
        self.trajectory = TrajectoryMemory(
            profile.num_nodes,
            self.id_dim,
            self.alpha,
            rate,
            self.exponential,
            seed,
            sparse=True,
            decay_partners=self.decay_partners,
            max_norm=self.max_norm,
        )
        self.readout = Linear(self.id_dim * (1 + self.own), 3 * self.id_dim)
        self.fuse = Linear(3 * self.id_dim, self.dim)
        return needs

    def node_states(self, nodes: Nodes) -> Tensor:
        trajectory = self.trajectory(nodes.n_id, nodes.key)
        trajectory = trajectory * (trajectory.square().mean(1, keepdim=True) + 1e-4).rsqrt()
        if self.own:
            trajectory = torch.cat([trajectory, 3 * self.trajectory.ids(nodes.n_id, nodes.key)], 1)
        return super().node_states(nodes) + self.fuse(self.readout(trajectory).relu_())

    def update_state(self, step: Step) -> None:
        super().update_state(step)
        self.trajectory.update_state(step.src, step.dst, step.t, None, step.src_key, step.dst_key)

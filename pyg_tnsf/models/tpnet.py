"""TPNet."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import ReLU, Sequential

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.sketches import GRAM, WalkSketches
from pyg_tnsf.loader.inputs import Needs, Nodes
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.nn.cpu.linear import Linear
from pyg_tnsf.nn.edge_types import EdgeTypeInput
from pyg_tnsf.nn.mixer import MeanMixer
from pyg_tnsf.nn.time_code import TimeCode

_CPU_TOKENS = 2000  # at a time, so that a layer's output stays in the processor's cache


class _Tokens(NamedTuple):
    """The parts of a node's tokens that do not depend on the other end."""

    features: Tensor  # [..., k, F]
    own: Tensor  # [..., k, GRAM], f(w, the node)
    mask: Tensor  # [..., k]
    edge_type: Tensor | None = None  # [...], that a source is asked about


@dataclass(eq=False, repr=False)
class TPNet(LinkModel):
    """Temporal walk sketches, read through each end's neighbours (Lu et al. 2024).

    Args:
        decay: The sketches' rate λ per second (per time unit, in a log with plain numbers). By
            default it is 2 over the training span.
    """

    dim: int = 172
    time_dim: int = 100
    neighbors: int = 20
    layers: int = 2
    dropout: float = 0.1
    decay: float | None = None
    edge_features: bool = True

    ranking_budget = 100_000
    recipe: ClassVar[dict[str, Any]] = {"epochs": 2, "schedule": "one_cycle", "lr": 5e-4}

    def setup(self, profile: Profile) -> Needs:
        self.require_positive("dim", "time_dim", "neighbors", "layers")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be in [0, 1), not {self.dropout}")
        if self.decay is not None:
            self.require_positive("decay")
        dim, width = self.dim, self.time_dim + profile.x_dim + profile.msg_dim * self.edge_features
        self.types = EdgeTypeInput(profile.num_types, dim)
        width += self.types.width
        self.time_code = TimeCode(self.time_dim, profile.span, sizes=self.time_dim)
        self.pair = Sequential(Linear(GRAM, 4 * GRAM), ReLU(True), Linear(4 * GRAM, GRAM))
        self.token = Sequential(Linear(width + 2 * GRAM, 2 * dim), ReLU(True), Linear(2 * dim, dim))
        self.mixer = MeanMixer(self.neighbors, dim, self.layers, self.dropout)
        self.decoder = Sequential(Linear(2 * dim + GRAM, dim), ReLU(True), Linear(dim, 1))
        sketch_dim = min(10 * int(math.log(2 * profile.num_events) or 1), profile.num_nodes)
        rate = 2 / profile.span if self.decay is None else profile.rate(self.decay)
        sketches = WalkSketches(max(sketch_dim, 1), rate, self.neighbors)
        return Needs(self.neighbors, edge_features=self.edge_features, statistics=sketches)

    def encode(self, nodes: Nodes) -> _Tokens:
        around = self.types.in_neighbors(nodes.neighbors)
        features = [nodes.x[around.node], self.time_code(around.gap), around.msg]
        own = torch.cat([self._read(grams) for grams in self._pieces(nodes.statistics)])
        return _Tokens(torch.cat(features, dim=2), own, around.mask)

    def with_type(self, src: _Tokens, edge_type: Tensor | None) -> _Tokens:
        return src if edge_type is None else src._replace(edge_type=edge_type[:, None])

    def decode(self, src: _Tokens, dst: _Tokens, pairs: Tensor) -> Tensor:
        shape, given = pairs.shape[:2], [p for p in (pairs, *dst[:3], *src) if p is not None]
        parts = [part.expand(*shape, *part.shape[2:]).flatten(0, 1) for part in given]
        pieces = zip(*map(self._pieces, parts), strict=True)
        scores = [self._score(_Tokens(*p[4:]), _Tokens(*p[1:4]), p[0]) for p in pieces]
        return torch.cat(scores).view(shape)

    def embed(self, nodes: Nodes) -> Tensor:
        """A node's side of the pair that it would form with itself."""
        tokens = self.encode(nodes)
        return self._mix(tokens, tokens.own, tokens.own)

    def _pieces(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split(-(-_CPU_TOKENS // self.neighbors) if rows.is_cpu else len(rows))

    def _read(self, grams: Tensor) -> Tensor:
        return self.pair(grams.unflatten(1, (-1, GRAM)).log1p())

    def _score(self, src: _Tokens, dst: _Tokens, pairs: Tensor) -> Tensor:
        to_dst, to_src, between = map(self._read, pairs.split(self.neighbors * GRAM, dim=1))
        asking = self.types(self._mix(src, src.own, to_dst).unsqueeze(1), src.edge_type)
        z = asking.squeeze(1), self._mix(dst, to_src, dst.own), between.squeeze(1)
        return self.decoder(torch.cat(z, dim=1))

    def _mix(self, tokens: _Tokens, to_src: Tensor, to_dst: Tensor) -> Tensor:
        rows = torch.cat([tokens.features, to_src, to_dst], dim=2)
        return self.mixer(rows, tokens.mask, self.token)

"""Echo, the default model."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.history.echo.scaling import Scaling
from pyg_tnsf.history.echo.statistics import EchoStatistics
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Inputs, Needs, Nodes
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.nn.cpu.linear import Linear
from pyg_tnsf.nn.monotone import MonotoneMap
from pyg_tnsf.nn.type_rules import TypeRules

_NODE_FEATURE_DIM = 32
# A learned map of a wider group, such as a title's words, would learn the training nodes by heart.
# Such a group counts only through its likeness.
_MAPPED_GROUP = 24
# A small log would be learned by heart, so its statistics are blurred in training. The noise
# falls in a straight line between these numbers of distinct events.
_NOISE = {20_000: 0.6, 50_000: 0.0}
_LEAST_SPREAD = 0.2  # so that a statistic which is nearly always zero does not become huge


@dataclass(eq=False, repr=False)
class Echo(LinkModel):
    """A small network over exact statistics of a pair, its ends and their neighbourhoods.

    Args:
        screen_features: Whether scores leave out the feature columns that have nothing to do with
            the training links. Embeddings keep them.
    """

    dim: int = 128
    hidden_dim: int = 64
    edge_features: bool = True
    screen_features: bool = True

    ranking_budget = 25_000_000
    recipe: ClassVar[dict[str, Any]] = {
        "negatives": "walk",
        "num_negatives": 24,
        "gamma": 0.6,
        "same_source": True,
        "per_time": True,
        "shared": False,
        "correction": True,
        "calibration": 1.0,
        "past_share": 0.1,
        "shuffle": True,
        "epochs": 30,
        "steps": 1200,
        "epoch_events": 400_000,
        "schedule": "one_cycle",
        "lr": 6e-3,
        "weight_decay": 0.01,
        "average": 0.1,
    }

    def setup(self, profile: Profile) -> Needs:
        self.require_positive("dim", "hidden_dim")
        statistics = EchoStatistics.for_profile(profile, self.edge_features, self.screen_features)
        self.node_scale = _LogScale(statistics.of_nodes, profile.span)
        self.rules = TypeRules(profile, self.dim) if statistics.typed else None
        asked_dim, slots_dim = (
            (self.rules.asked_dim, self.rules.slots_dim) if self.rules else (0, 0)
        )
        self.num_scaled = len(statistics.of_pairs) - slots_dim
        of_pairs = dict(islice(statistics.of_pairs.items(), self.num_scaled))
        self.pair_scale = _LogScale(of_pairs, profile.span)
        wide = {
            place for group in statistics.groups if len(group) > _MAPPED_GROUP for place in group
        }
        useful = profile.x_useful if self.screen_features else range(profile.x_dim)
        read = [place for place in useful if place not in wide]
        self.x_read: Tensor
        self.register_buffer("x_read", torch.tensor(read, dtype=torch.int64), persistent=False)
        self.x_spare = sorted({*range(profile.x_dim)} - {*read})
        self.node_features = Linear(len(read), _NODE_FEATURE_DIM) if read else None
        node_dim = len(statistics.of_nodes) + _NODE_FEATURE_DIM * bool(read)
        pair_dim = self.num_scaled + _NODE_FEATURE_DIM * bool(read)
        self.src = Linear(asked_dim + node_dim, self.dim)
        self.candidate = Linear(node_dim + pair_dim, self.dim, bias=False)
        self.hidden = Linear(self.dim, self.hidden_dim)
        self.out = Linear(self.hidden_dim, 1)
        self.calibration = MonotoneMap(asked_dim + node_dim)
        self.noise = float(np.interp(profile.num_distinct or np.inf, [*_NOISE], [*_NOISE.values()]))
        return Needs(statistics=statistics)

    def adapt(self, inputs: Inputs) -> None:
        self.node_scale.standardise(inputs.nodes.statistics)
        self.pair_scale.standardise(inputs.pairs.flatten(0, 1)[:, : self.num_scaled])

    def encode(self, nodes: Nodes) -> Tensor:
        z = self.node_scale(nodes.statistics)
        if self.node_features:
            mapped = self.node_features(nodes.x.index_select(1, self.x_read))
            z = torch.cat([z, mapped.index_select(0, nodes.node)], dim=1)
        return z

    def embed(self, nodes: Nodes) -> Tensor:
        """The encoding, and the features that it leaves out, which may tell a node's label."""
        read, spare = nodes.statistics.tensor_split([len(self.node_scale.gain)], dim=1)
        z = self.encode(nodes._replace(statistics=read))
        return torch.cat([z, spare, nodes.x[:, self.x_spare][nodes.node]], dim=1)

    def with_type(self, src: Tensor, edge_type: Tensor | None) -> Tensor:
        if not self.rules:
            return src
        asked = self.rules.asked(edge_type).unsqueeze(1).expand(-1, src.size(1), -1)
        return torch.cat([asked, src], dim=2)

    def decode(self, src: Tensor, dst: Tensor, pairs: Tensor) -> Tensor:
        parts = [dst, self.pair_scale(pairs[..., : self.num_scaled] if self.rules else pairs)]
        if self.node_features:
            parts.append(src[..., -_NODE_FEATURE_DIM:] * dst[..., -_NODE_FEATURE_DIM:])
        hidden = self.candidate(self._blurred(torch.cat(parts, dim=2)))
        hidden = hidden.add_(self.src(self._blurred(src)))
        if self.rules:
            hidden = self.rules.add_to(hidden, src[:, 0], pairs[..., self.num_scaled :])
        return self.out(self.hidden(hidden.relu_()).relu_()).squeeze(2)

    def _blurred(self, rows: Tensor) -> Tensor:
        """A row's candidates share their noise, so their differences stay exact."""
        if not (self.training and self.noise):
            return rows
        return rows.add(torch.randn_like(rows[:, :1]), alpha=self.noise)

    def calibrate(self, src: Tensor, logits: Tensor) -> Tensor:
        return self.calibration(src, logits)


class _LogScale(torch.nn.Module):
    """Brings each statistic to a range of a few units: `weight * log(1 + gain * value) + shift`."""

    gain: Tensor
    weight: Tensor
    shift: Tensor

    def __init__(self, statistics: dict[str, Scaling], span: float) -> None:
        super().__init__()
        scales = [scaling.gain_and_weight(span) for scaling in statistics.values()]
        self.register_buffer("gain", torch.tensor([gain for gain, _ in scales]))
        self.register_buffer("weight", torch.tensor([weight for _, weight in scales]))
        self.register_buffer("shift", torch.zeros(len(scales)))

    def standardise(self, sample: Tensor) -> None:
        """Centres the results, and evens out their spread. A network then learns in fewer steps."""
        spread, mean = torch.std_mean(self(sample), dim=0, correction=0)
        factor = torch.where(spread > 1e-6, 1 / (spread + _LEAST_SPREAD), 1)
        self.weight.mul_(factor)
        self.shift.sub_(mean).mul_(factor)

    def forward(self, values: Tensor) -> Tensor:
        return (values * self.gain).log1p_().mul_(self.weight).add_(self.shift)

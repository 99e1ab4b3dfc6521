"""Exact Shapley values of the groups of statistics behind one score."""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.loader.inputs import Inputs
from pyg_tnsf.serving.explanation.groups import CONNECTIONS, FEATURES, Groups, reason_of

_PAIRS_AT_ONCE = 1 << 12


class Attribution(NamedTuple):
    """The contributions add up to the score less the baseline."""

    score: float
    baseline: float
    contributions: dict[str, float]


def attribute(
    score: Callable[[Inputs], np.ndarray], inputs: Inputs, groups: Groups, directions: int
) -> Attribution:
    """Shares out how far a link's score is from the mean over some strangers to its source.

    A set of groups is worth the mean score of the strangers, once they have the link's own
    statistics in those groups.

    Args:
        score: The model's scores `[1, C]`.
        inputs: One row, of the link and then the other destinations, which are made strangers here.
            With two `directions`, the same pairs follow with their ends swapped.
    """
    mixer = _Mixer(inputs, groups, directions)
    count = len(mixer.players)
    members = torch.from_numpy(np.arange(1 << count)[:, None] >> np.arange(count) & 1 == 1)
    pieces = members.split(max(_PAIRS_AT_ONCE // inputs.dst.numel(), 1))
    scores = [score(mixer.mixed(piece)).reshape(directions, len(piece), -1) for piece in pieces]
    worth = np.concatenate([each.mean(axis=(0, 2), dtype=np.float64) for each in scores])
    values = dict(zip(mixer.players, shapley_values(worth).tolist(), strict=True))
    return Attribution(float(worth[-1]), float(worth[0]), values)


def shapley_values(worth: np.ndarray) -> np.ndarray:
    """Each player's mean gain over all orders of joining. Bit i of an index is player i."""
    sets, count = np.arange(len(worth)), len(worth).bit_length() - 1
    weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    values = np.empty(count)
    for player in range(count):
        others = sets[sets >> player & 1 == 0]
        gains = worth[others | 1 << player] - worth[others]
        values[player] = gains @ weights[np.bitwise_count(others)]
    return values


class _Mixer:
    """Makes inputs that have some groups of statistics from the link, and the rest from strangers.

    Attributes:
        players: The groups in which the link differs from a stranger. Any other adds exactly 0.
    """

    def __init__(self, inputs: Inputs, groups: Groups, directions: int) -> None:
        self.inputs, nodes = inputs, inputs.nodes
        pairs = inputs.pairs[0].unflatten(0, (directions, -1))  # [directions, 1 + R, F]
        rows = inputs.dst[0, : pairs.size(1)]
        self.statistics, self.node = nodes.statistics[rows], nodes.node[rows]
        is_connection = torch.tensor([reason_of(group) in CONNECTIONS for group in groups.of_pairs])
        self.own_pair = pairs[:, None, :1]
        unconnected = torch.from_numpy(groups.unconnected).to(pairs.dtype)
        self.other_pairs = torch.where(is_connection, unconnected, pairs[:, None, 1:])

        x = nodes.x[self.node]
        differs = [
            *(self.own_pair != self.other_pairs).flatten(0, 2).any(0).tolist(),
            *(self.statistics[:1] != self.statistics[1:]).any(0).tolist(),
            bool(groups.of_nodes and (x[:1] != x[1:]).any()),
        ]
        names = [*groups.of_pairs, *groups.of_nodes, FEATURES]
        self.players = sorted({name for name, its in zip(names, differs, strict=True) if its})
        places = {name: place for place, name in enumerate(self.players)}
        self.owners = torch.tensor([places.get(name, -1) for name in names])

    def mixed(self, members: Tensor) -> Inputs:
        """One row with a pair for each direction, each row of `members` and each stranger."""
        inputs, nodes, source = self.inputs, self.inputs.nodes, self.inputs.src[0, :1]
        is_own = torch.nn.functional.pad(members, (0, 1), value=True)[:, None, self.owners]
        widths = [self.own_pair.size(3), self.statistics.size(1), 1]
        in_pair, in_node, in_features = is_own.split(widths, dim=2)
        pairs = torch.where(in_pair, self.own_pair, self.other_pairs)
        statistics = torch.where(in_node, self.statistics[:1], self.statistics[1:]).flatten(0, 1)
        node = torch.where(in_features[..., 0], self.node[:1], self.node[1:]).flatten()
        nodes = nodes._replace(
            node=torch.cat([nodes.node[source], node]),
            t=nodes.t[source].repeat(1 + len(node)),
            statistics=torch.cat([nodes.statistics[source], statistics]),
        )
        dst = torch.arange(1, 1 + len(node))[None]
        src = torch.zeros(1, 1, dtype=torch.int64)
        if len(pairs) == 2:
            src, dst = torch.hstack([dst * 0, dst]), torch.hstack([dst, dst * 0])
        return inputs._replace(nodes=nodes, src=src, dst=dst, pairs=pairs.flatten(0, 2)[None])

"""Layers, memories and losses."""

from pyg_tnsf.nn.decoder import LinkDecoder
from pyg_tnsf.nn.edge_types import EdgeTypeInput
from pyg_tnsf.nn.id_table import IDTable
from pyg_tnsf.nn.loss import SampledSoftmaxLoss
from pyg_tnsf.nn.neighbor_encoder import NeighborEncoder
from pyg_tnsf.nn.node_state import NodeState
from pyg_tnsf.nn.optim import Adam
from pyg_tnsf.nn.recurrent_memory import RecurrentMemory
from pyg_tnsf.nn.tgn.memory import TGNMemory
from pyg_tnsf.nn.tgn.message import IdentityMessage, LastAggregator, MeanAggregator
from pyg_tnsf.nn.time_code import TimeCode
from pyg_tnsf.nn.trajectory import TrajectoryMemory

__all__ = [
    "Adam",
    "EdgeTypeInput",
    "IDTable",
    "IdentityMessage",
    "LastAggregator",
    "LinkDecoder",
    "MeanAggregator",
    "NeighborEncoder",
    "NodeState",
    "RecurrentMemory",
    "SampledSoftmaxLoss",
    "TGNMemory",
    "TimeCode",
    "TrajectoryMemory",
]

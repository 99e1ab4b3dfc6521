"""Link models, all on one contract."""

from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.baselines import Cooccurrence, EdgeBank, Popularity, Recency, RecencyPopularity
from pyg_tnsf.models.dyrep import DyRep
from pyg_tnsf.models.echo import Echo
from pyg_tnsf.models.embedding import EmbeddingModel
from pyg_tnsf.models.jodie import JODIE
from pyg_tnsf.models.tetgn import TETGN
from pyg_tnsf.models.tgat import TGAT
from pyg_tnsf.models.tgn import TGN
from pyg_tnsf.models.tpnet import TPNet

__all__ = [
    "JODIE",
    "TETGN",
    "TGAT",
    "TGN",
    "Cooccurrence",
    "DyRep",
    "Echo",
    "EdgeBank",
    "EmbeddingModel",
    "LinkModel",
    "Popularity",
    "Recency",
    "RecencyPopularity",
    "TPNet",
]

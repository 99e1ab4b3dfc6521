"""The built-in models by name."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.baselines import Cooccurrence, EdgeBank, Popularity, Recency, RecencyPopularity
from pyg_tnsf.models.dyrep import DyRep
from pyg_tnsf.models.echo import Echo
from pyg_tnsf.models.jodie import JODIE
from pyg_tnsf.models.tetgn import TETGN
from pyg_tnsf.models.tgat import TGAT
from pyg_tnsf.models.tgn import TGN
from pyg_tnsf.models.tpnet import TPNet
from pyg_tnsf.utils.options import check_type, did_you_mean

BASELINES: dict[str, type[LinkModel]] = {
    "recency": Recency,
    "popularity": Popularity,
    "edgebank": EdgeBank,
    "recency_popularity": RecencyPopularity,
    "cooccurrence": Cooccurrence,
}
MODELS: dict[str, type[LinkModel]] = {
    "echo": Echo,
    "tetgn": TETGN,
    "tgn": TGN,
    "jodie": JODIE,
    "dyrep": DyRep,
    "tgat": TGAT,
    "tpnet": TPNet,
    **BASELINES,
}
DEFAULT_MODEL = "echo"


def model_name(model: LinkModel) -> str:
    """A built-in model's name, or the import path of a user's class."""
    names = {kind: name for name, kind in MODELS.items()}
    return names.get(type(model), f"{type(model).__module__}.{type(model).__qualname__}")


def create_model(name: str, options: dict[str, Any], settings: Iterable[str] = ()) -> LinkModel:
    """`settings` are the other names that the caller may have meant by an unknown option."""
    if name not in MODELS:
        hint = did_you_mean(name, MODELS)
        raise ValueError(f"there is no model {name!r}; the models are {', '.join(MODELS)}{hint}")
    kind: Any = MODELS[name]
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    for option, value in options.items():
        if option not in types:
            known = f"its options are {', '.join(types)}" if types else "it has none"
            hint = did_you_mean(option, [*settings, *types]) or f"; {known}"
            raise ValueError(f"{option} is neither a setting nor an option of {name}{hint}")
        check_type(option, value, types[option])
    return kind(**options)

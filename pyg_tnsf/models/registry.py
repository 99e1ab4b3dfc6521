"""The built-in models by name."""

import dataclasses
from typing import Any

from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.baselines import EdgeBank, Popularity, Recency, RecencyPopularity
from pyg_tnsf.models.dyrep import DyRep
from pyg_tnsf.models.echo import Echo
from pyg_tnsf.models.jodie import JODIE
from pyg_tnsf.models.tetgn import TETGN
from pyg_tnsf.models.tgat import TGAT
from pyg_tnsf.models.tgn import TGN
from pyg_tnsf.models.tpnet import TPNet

BASELINES: dict[str, type[LinkModel]] = {
    "recency": Recency,
    "popularity": Popularity,
    "edgebank": EdgeBank,
    "recency_popularity": RecencyPopularity,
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


def create_model(name: str, options: dict[str, Any]) -> LinkModel:
    if name not in MODELS:
        raise ValueError(f"there is no model {name!r}; the models are {', '.join(MODELS)}")
    kind: Any = MODELS[name]
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    for option, value in options.items():
        if option not in types:
            known = f"its options are {', '.join(types)}" if types else "it has none"
            raise ValueError(f"{option} is neither a setting nor an option of {name}; {known}")
        check_type(option, value, types[option])
    return kind(**options)


def check_type(name: str, value: Any, expected: Any) -> None:
    """Refuses a value that is not of an option's declared type. An int will do for a float."""
    if isinstance(value, bool):
        fits = issubclass(bool, expected) and not issubclass(int, expected)
    else:
        fits = isinstance(value, expected) or (isinstance(value, int) and isinstance(0.0, expected))
    if not fits:
        raise ValueError(f"{name} must be {getattr(expected, '__name__', expected)}, not {value!r}")

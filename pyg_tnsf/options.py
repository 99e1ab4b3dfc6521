"""The options of `fit`, checked without any data."""

from typing import Any

from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.pipeline import _own_model, _plain
from pyg_tnsf.training.settings import Settings, choose_device


def check_options(
    model: str | LinkModel, options: dict[str, Any]
) -> tuple[LinkModel, dict[str, Any]]:
    """A new model with its own options, and the settings among the rest."""
    options = {name: _plain(value) for name, value in options.items() if value is not None}
    given = {name: options.pop(name) for name in Settings.names() & options.keys()}
    model = _own_model(model, options)
    choose_device(Settings.for_model(model, given).device)
    return model, given

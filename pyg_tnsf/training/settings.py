"""How a run trains and evaluates."""

import dataclasses
import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from pyg_tnsf.evaluation.summary import MEASURING, Measuring
from pyg_tnsf.evaluation.task import VISIBILITIES
from pyg_tnsf.loader.inputs import Needs
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.transforms.base import NegativeSampler
from pyg_tnsf.transforms.hybrid import DEFAULT_GAMMA
from pyg_tnsf.utils.options import check_type

CHOICES = {
    "negatives": ("random", "hybrid", "walk", "ens", "curnm"),
    "loss": ("bce", "softmax"),
    "schedule": ("constant", "one_cycle"),
    "stop_on": ("all", "rnd", "mrr"),
    "visibility": VISIBILITIES,
}
_AT_LEAST_ONE = ("num_negatives", "epochs", "patience", "batch_size", "rank_k")
_SHARES = ("gamma", "average", "past_share", "val_ratio", "test_ratio", "hold_out_nodes")
_OF_HYBRID = ("gamma", "same_source", "per_time")
# Settings that mean something only under some choices of another.
_ONLY_WITH: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_OF_HYBRID, ("negatives", "hybrid")),
    "calibration": ("loss", "softmax"),
    "past_share": ("negatives", "hybrid", "walk"),
    "shared": ("loss", "softmax"),
    "correction": ("loss", "softmax"),
    "temperature": ("loss", "softmax"),
}
# The set-ups of the published tables, which with random negatives choose their epoch on rnd AP.
_SUITED_TO_NEGATIVES = {"random": {"stop_on": "rnd"}, "ens": {"loss": "bce"}}
#: Settings that mean nothing to a model with no weights.
OF_TRAINING = (
    "negatives",
    "num_negatives",
    "loss",
    "lr",
    "weight_decay",
    "schedule",
    "average",
    *_ONLY_WITH,
)


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `fit`. A model's `recipe` replaces some of these defaults."""

    target: list | None = None
    both_directions: bool = False

    val_ratio: float = 0.15
    test_ratio: float = 0.15
    val_from: float | str | None = None
    test_from: float | str | None = None
    hold_out_nodes: float = 0.0
    visibility: str = "event"
    rank_queries: int | str | None = None
    rank_candidates: int | None = None
    rank_k: int = 10
    exact: bool | None = None
    horizon: float | str | None = None

    negatives: str | Callable = "hybrid"
    num_negatives: int = 1
    gamma: float = DEFAULT_GAMMA
    same_source: bool | str = "random"
    per_time: bool = False
    loss: str | Callable = "softmax"
    shared: bool = True
    correction: bool = False
    temperature: float = 1.0
    calibration: float = 0.0
    past_share: float = 0.03

    epochs: int = 50
    steps: int | None = None
    epoch_events: int | None = None
    patience: int = 20
    stop_on: str = "all"
    batch_size: int = 200
    shuffle: bool = False
    lr: float = 1e-3
    weight_decay: float = 0.0
    schedule: str = "constant"
    average: float = 0.0
    seed: int = 0
    device: str | None = None
    prefetch: bool | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            check_type(field.name, getattr(self, field.name), field.type)
        for name, choices in CHOICES.items():
            if isinstance(value := getattr(self, name), str):
                self._require(name, value in choices, f"one of {', '.join(choices)}")
        for name in _AT_LEAST_ONE:
            self._require(name, getattr(self, name) >= 1, "at least 1")
        for name in _SHARES:
            self._require(name, 0 <= getattr(self, name) <= 1, "in [0, 1]")
        for name in ("lr", "temperature"):
            self._require(name, 0 < getattr(self, name) < math.inf, "positive")
        for name in ("weight_decay", "seed", "calibration"):
            self._require(name, 0 <= getattr(self, name) < 2**63, "zero or more")
        for name in ("steps", "epoch_events", "rank_candidates"):
            count = getattr(self, name)
            self._require(name, count is None or count >= 1, "at least 1")
        self._require(
            "same_source", self.same_source in (True, False, "random"), "a bool or 'random'"
        )
        self._require("target", self.target != [], "one type or more")
        count = self.rank_queries
        is_count = isinstance(count, int) and count >= 0
        self._require("rank_queries", is_count or count in (None, "all"), "0 or more, or 'all'")
        if self.rank_candidates and self.exact is not None:
            raise ValueError("give exact or rank_candidates, which ranks among a sample, not both")
        if self.horizon is not None and self.rank_queries == 0:
            raise ValueError("horizon does not apply: with rank_queries=0 nothing is ranked")
        if isinstance(self.negatives, NegativeSampler):
            raise ValueError(
                "negatives takes a sampler's class, or a function that builds one from the "
                "training events; a ready-made sampler would know events that training must not"
            )

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in dataclasses.fields(cls)}

    @classmethod
    def for_model(cls, model: LinkModel, given: dict[str, Any]) -> "Settings":
        """The caller's settings over the model's recipe."""
        for part in ("val", "test"):
            if f"{part}_from" in given and f"{part}_ratio" in given:
                raise ValueError(f"give {part}_from or {part}_ratio, not both")
        defaults = dict(model.recipe)
        if defaults.get("negatives") == "walk" and given.keys() & _OF_HYBRID:
            defaults["negatives"] = "hybrid"
        if isinstance(negatives := given.get("negatives"), str):
            defaults |= _SUITED_TO_NEGATIVES.get(negatives, {})
        if negatives == "walk":  # Its only negative would be a uniform one.
            defaults.setdefault("num_negatives", 8)
        elif negatives not in (None, "hybrid") and (defaults | given).get("loss") == "bce":
            defaults["num_negatives"] = 1
        if "epochs" in given:
            defaults |= {"steps": None, "epoch_events": None}
        return cls(**defaults | given)

    def for_events(self, count: int) -> "Settings":
        """With no more epochs than make `steps` batches of this many training events."""
        if self.steps is None:
            return self
        count = min(count, self.epoch_events or count)
        epochs = min(math.ceil(self.steps * self.batch_size / count), self.epochs)
        return dataclasses.replace(self, epochs=epochs)

    def check_applies(self, model: LinkModel, needs: Needs, given: dict[str, Any]) -> None:
        """Refuses a given setting that could have no effect, on a model that has been set up."""
        for name, (other, *choices) in _ONLY_WITH.items():
            if name in given and getattr(self, other) not in choices:
                wanted = " or ".join(map(repr, choices))
                raise ValueError(f"{name} applies only with {other}={wanted}")
        if not self.validates and (moot := given.keys() & {"patience", "stop_on"}):
            raise ValueError(f"{min(moot)} does not apply: with val_ratio=0 the last epoch is kept")
        if callable(self.negatives) and "num_negatives" in given:
            raise ValueError("give num_negatives to your own sampler, not to fit")
        if not list(model.parameters()) and (unused := [n for n in OF_TRAINING if n in given]):
            raise ValueError(f"{unused[0]} does not apply: this model has nothing to train")
        if self.shuffle and (model.has_memory or needs.neighbors):
            raise ValueError("shuffle needs a model with no memory and no neighbour lookups")

    @property
    def measuring(self) -> Measuring:
        return Measuring(**{name: getattr(self, name) for name in MEASURING})

    @property
    def validates(self) -> bool:
        return self.val_ratio > 0 or self.val_from is not None

    def describe(self) -> dict[str, Any]:
        """As plain data, with None for what does not apply."""
        values = {name: getattr(self, name) for name in sorted(self.names())}
        for name in ("negatives", "loss"):
            if callable(own := getattr(values[name], "func", values[name])):
                values[name] = getattr(own, "__name__", type(own).__name__)
                if values[name] in CHOICES[name]:  # It must not pass for the built-in one.
                    values[name] = f"{own.__module__}.{values[name]}"
        unused = [n for n, (other, *fit) in _ONLY_WITH.items() if getattr(self, other) not in fit]
        return values | dict.fromkeys(unused)


def plain(value: Any) -> Any:
    """A setting's value in Python's own types."""
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value).isoformat()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{pd.Timedelta(value) // pd.Timedelta(microseconds=1)}us"
    is_scalar = isinstance(value, np.generic | torch.Tensor) and value.ndim == 0
    return value.item() if is_scalar else value

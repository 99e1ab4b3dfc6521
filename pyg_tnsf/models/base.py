"""The one contract that every link model meets."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.history.profile import Profile
from pyg_tnsf.loader.inputs import Inputs, Needs, Nodes
from pyg_tnsf.loader.step import Step
from pyg_tnsf.nn.node_state import NodeState
from pyg_tnsf.utils.nested import map_tensors

ALREADY_TRAINED = (
    "this model already has weights, which fit would throw away. Give a new one, or train on from "
    "them with Predictor.update"
)


class LinkModel(torch.nn.Module, ABC):
    """Scores pairs from what was looked up for them. Scoring never writes.

    A model's options are its dataclass fields, if it is a dataclass. Its memory, if it has any,
    lives in buffers and changes only in `update_state`.
    """

    #: Training settings that suit this model, used where the caller gives none.
    recipe: ClassVar[Mapping[str, Any]] = {}
    #: How many pairs the default ranking evaluation may score.
    ranking_budget: ClassVar[int] = 2_000_000
    #: Whether this object's weights have been trained or loaded.
    is_trained = False

    def __post_init__(self) -> None:
        super().__init__()

    @abstractmethod
    def setup(self, profile: Profile) -> Needs:
        """Builds the layers for a log, and says what to look up for them."""

    def adapt(self, inputs: Inputs) -> None:
        """Sees a sample of the training inputs once, before the first step, to set its scales."""

    @abstractmethod
    def encode(self, nodes: Nodes) -> Any:
        """All work that depends on one node: a tensor, or a bundle of tensors, with M rows."""

    @abstractmethod
    def decode(self, src: Any, dst: Any, pairs: Tensor) -> Tensor:
        """Logits `[Q, C]`, from encodings `[Q, 1 or C, ...]` and `[Q, C, ...]`."""

    def with_type(self, src: Any, edge_type: Tensor | None) -> Any:
        """The sources' encodings `[Q, 1 or C, ...]`, told the type `[Q]` that each row asks about.

        `edge_type` is None on a log without types. Those from `profile.num_types` on are new.
        """
        return src

    def calibrate(self, src: Any, logits: Tensor) -> Tensor:
        """Makes different sources' logits comparable. It must keep each source's own order."""
        return logits

    def embed(self, nodes: Nodes) -> Tensor:
        """Node embeddings `[M, D]`. A model whose encoding is a bundle overrides this."""
        return self.encode(nodes)

    def update_state(self, step: Step) -> None:
        """Takes one step of events into memory."""

    def reset_state(self) -> None:
        """Forgets every event."""
        for module in self.modules():
            if isinstance(module, NodeState):
                module.reset_state()

    def encode_ends(self, inputs: Inputs) -> tuple[Any, Any]:
        encoded = self.encode(inputs.nodes)
        src, dst = _rows(encoded, inputs.src), _rows(encoded, inputs.dst)
        return self.with_type(src, inputs.edge_type), dst

    def forward(self, inputs: Inputs) -> Tensor:
        src, dst = self.encode_ends(inputs)
        return self.calibrate(src, self.decode(src, dst, inputs.pairs))

    @property
    def has_memory(self) -> bool:
        return type(self).update_state is not LinkModel.update_state

    @property
    def options(self) -> dict[str, Any]:
        fields: dict[str, Any] = dataclasses.asdict(self) if dataclasses.is_dataclass(self) else {}
        return {n: v.item() if isinstance(v, np.generic) else v for n, v in fields.items()}

    @property
    def default_options(self) -> dict[str, Any]:
        """An option that a saved file does not know had this value."""
        if not dataclasses.is_dataclass(self):
            return {}
        fields = dataclasses.fields(self)
        return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}

    def require_positive(self, *names: str) -> None:
        for name in names:
            if not (value := getattr(self, name)) > 0:
                raise ValueError(f"the model option {name} must be positive, not {value}")


def _rows(encoded: Any, index: Tensor) -> Any:
    # Unlike indexing, index_select has a gradient that repeats exactly on a CPU.
    return map_tensors(
        encoded, lambda z: z.index_select(0, index.view(-1)).unflatten(0, index.shape)
    )

"""Which method of a model broke the contract."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from pyg_tnsf.models.base import LinkModel

_METHODS = (
    "setup", "encode", "with_type", "decode", "calibrate", "embed", "update_state", "reset_state",
)  # fmt: skip


class ContractError(AssertionError):
    """A model breaks the contract.

    Attributes:
        method: The name of the method at fault.
    """

    def __init__(self, model: LinkModel, method: str, problem: str) -> None:
        super().__init__(f"{type(model).__name__}.{method} {problem}")
        self.method = method


def require(holds: object, model: LinkModel, method: str, problem: str) -> None:
    if not holds:
        raise ContractError(model, method, problem)


@contextmanager
def blaming(model: LinkModel, otherwise: str, situation: str) -> Iterator[None]:
    """Names the model's method in which an error arose, or else the method `otherwise`."""
    try:
        yield
    except ContractError:
        raise
    except Exception as error:
        methods = (
            frame.f_code.co_name
            for frame, _ in traceback.walk_tb(error.__traceback__)
            if isinstance(frame.f_locals.get("self"), type(model))
        )
        method = next((name for name in methods if name in _METHODS), otherwise)
        raise ContractError(model, method, f"failed {situation}: {error!r}") from error

"""Arrays and tensors that grow in amortised constant time."""

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.utils.limits import check_node_count


def with_room(rows: np.ndarray, count: int, fill: float = 0) -> np.ndarray:
    """`rows` if it has `count` rows already, else a longer copy padded with `fill`."""
    if count <= len(rows):
        return rows
    # The first array has room to spare too, or a predictor's first event would copy its history.
    shape = (count * 3 // 2, *rows.shape[1:])
    # Zeros cost no memory until they are written.
    out = np.full(shape, fill, rows.dtype) if fill else np.zeros(shape, rows.dtype)
    out[: len(rows)] = rows
    return out


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end, each entry's run and its place in that run."""
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) - (counts.cumsum() - counts)[run]


@torch.inference_mode(False)  # Rows made in that mode could not be written outside it.
def grown(rows: Tensor, count: int, fill: float = 0) -> Tensor:
    """`rows` with `fill` rows added up to `count`, in amortised constant time per row.

    The result is a view on storage with room to spare, which the next call uses.
    """
    known = len(rows)
    if count <= known:
        return rows
    shape, row_bytes = (count, *rows.shape[1:]), rows.shape[1:].numel() * rows.element_size()
    check_node_count(count, row_bytes)
    if (
        rows.is_contiguous()
        and not rows.storage_offset()
        and count * row_bytes <= rows.untyped_storage().nbytes()
    ):
        out = rows.new_empty(0).set_(rows.untyped_storage(), 0, shape, ())
    else:
        out = rows.new_zeros((max(count, known + known // 2), *shape[1:]))[:count].detach()
        out[:known] = rows.detach()
    out[known:] = fill
    return out


def without_room(rows: Tensor) -> Tensor:
    """`rows` on storage of its own size. torch would save the room too; safetensors refuses it."""
    return rows.clone() if rows.untyped_storage().nbytes() > rows.nbytes else rows

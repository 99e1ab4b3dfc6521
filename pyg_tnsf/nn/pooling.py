"""The weighted sum at the heart of temporal attention."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.history.arrays import compiled

_vectorized = compiled(fastmath={"reassoc", "contract"})


class Around(NamedTuple):
    """k neighbours for each of R rows. One's vector is `[states[node], time, msg]`, W wide."""

    states: Tensor  # [U, D]
    node: Tensor  # [R, k]
    time: Tensor  # [R, k, D'], a constant
    msg: Tensor  # [R, k, F], a constant
    mask: Tensor  # [R, k], False for padding


def attend(query: Tensor, around: Around, keep: Tensor) -> Tensor:
    """`Σ keep · softmax(query · vector) · vector`, `[H, R, W]`. `keep` is 0 for padding."""
    if query.is_cpu and query.dtype == torch.float32:
        return _CompiledAttend.apply(query, keep, *around)
    return attend_in_torch(query, around, keep)


def attend_in_torch(query: Tensor, around: Around, keep: Tensor) -> Tensor:
    states = around.states.index_select(0, around.node.reshape(-1)).unflatten(0, around.node.shape)
    vectors = torch.cat([states, around.time, around.msg], dim=2)
    logits = torch.einsum("hrw,rkw->hrk", query, vectors).masked_fill(~around.mask, -1e9)
    return torch.einsum("hrk,rkw->hrw", logits.softmax(dim=2) * keep, vectors)


class _CompiledAttend(torch.autograd.Function):
    """On a CPU, thousands of tiny matrix products cost several times these loops."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, keep: Tensor, *around: Tensor) -> Tensor:
        ctx.save_for_backward(query, keep, *around)
        logits, out = query.new_full(keep.shape, -1e9), query.new_empty(query.shape)
        _products(*_arrays(query, *around, logits))
        # Shares too small to matter would lead to denormal numbers, which are very slow.
        ctx.shares = torch.threshold_(logits.softmax(dim=2), 1e-10, 0)
        _sums(*_arrays(ctx.shares * keep, *around, out))
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        query, keep, *around = ctx.saved_tensors
        to_weight, to_query, to_states = (
            query.new_zeros(keep.shape),
            query.new_empty(query.shape),
            None,
        )
        grad, weight = grad.contiguous(), ctx.shares * keep
        _products(*_arrays(grad, *around, to_weight))
        to_logits = to_weight * weight
        to_logits -= ctx.shares * to_logits.sum(dim=2, keepdim=True)
        _sums(*_arrays(to_logits, *around, to_query))
        if ctx.needs_input_grad[2]:
            states, index, _, _, mask = around
            to_states = query.new_zeros(states.shape)
            _scatter(*_arrays(weight, grad, index, mask, to_states))
            _scatter(*_arrays(to_logits, query, index, mask, to_states))
        return to_query, None, to_states, None, None, None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@compiled(inline="always")
def _dot(a: np.ndarray, at: int, b: np.ndarray, start: int, width: int) -> np.float32:
    # Unsigned indices spare the check for negative ones, which would stop vectorisation.
    total = np.float32(0)
    for i in range(width):
        total += a[np.uint64(at + i)] * b[np.uint64(start + i)]
    return total


@compiled(inline="always")
def _add(
    out: np.ndarray, at: int, b: np.ndarray, start: int, width: int, weight: np.float32
) -> None:
    for i in range(width):
        out[np.uint64(at + i)] += weight * b[np.uint64(start + i)]


@_vectorized
def _products(
    rows: np.ndarray,
    states: np.ndarray,
    index: np.ndarray,
    time: np.ndarray,
    msg: np.ndarray,
    mask: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[h, r, j] = rows[h, r] · vector[r, j]`."""
    heads, count, width = rows.shape
    d, t, f, size = states.shape[1], time.shape[2], msg.shape[2], mask.shape[1]
    flat, flat_states, flat_time, flat_msg = rows.ravel(), states.ravel(), time.ravel(), msg.ravel()
    for r in range(count):
        for j in range(size):
            for h in range(heads if mask[r, j] else 0):
                at, slot = (h * count + r) * width, r * size + j
                out[h, r, j] = (
                    _dot(flat, at, flat_states, index[r, j] * d, d)
                    + _dot(flat, at + d, flat_time, slot * t, t)
                    + _dot(flat, at + d + t, flat_msg, slot * f, f)
                )


@_vectorized
def _sums(
    weight: np.ndarray,
    states: np.ndarray,
    index: np.ndarray,
    time: np.ndarray,
    msg: np.ndarray,
    mask: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[h, r] = Σ weight[h, r, j] · vector[r, j]`."""
    heads, count, width = out.shape
    d, t, f, size = states.shape[1], time.shape[2], msg.shape[2], mask.shape[1]
    flat, flat_states, flat_time, flat_msg = out.ravel(), states.ravel(), time.ravel(), msg.ravel()
    for r in range(count):
        for h in range(heads):
            out[h, r] = 0
        for j in range(size):
            for h in range(heads if mask[r, j] else 0):
                at, slot = (h * count + r) * width, r * size + j
                _add(flat, at, flat_states, index[r, j] * d, d, weight[h, r, j])
                _add(flat, at + d, flat_time, slot * t, t, weight[h, r, j])
                _add(flat, at + d + t, flat_msg, slot * f, f, weight[h, r, j])


@_vectorized
def _scatter(
    weight: np.ndarray, rows: np.ndarray, index: np.ndarray, mask: np.ndarray, out: np.ndarray
) -> None:
    """`out[index[r, j]] += Σ weight[h, r, j] · rows[h, r, :D]`."""
    heads, count, width = rows.shape
    d, flat, flat_rows = out.shape[1], out.ravel(), rows.ravel()
    for r in range(count):
        for j in range(mask.shape[1]):
            for h in range(heads if mask[r, j] else 0):
                _add(flat, index[r, j] * d, flat_rows, (h * count + r) * width, d, weight[h, r, j])

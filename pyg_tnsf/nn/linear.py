"""A linear layer that picks the faster of torch's two CPU libraries."""

from typing import Any

import torch
from torch import Tensor

# oneDNN runs large products about twice as fast as MKL on AMD processors, and as fast on Intel's.
# It builds a kernel for each new shape, which small products do not repay.
_MIN_MULTIPLICATIONS = 1 << 25
_HAS_ONEDNN = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    large = x.numel() * len(weight) >= _MIN_MULTIPLICATIONS
    if not (large and _HAS_ONEDNN and x.is_cpu and x.dtype == weight.dtype == torch.float32):
        return torch.nn.functional.linear(x, weight, bias)
    return _OneDNNLinear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


class Linear(torch.nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x, weight = x.contiguous(), weight.contiguous()
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (to_x, to_weight, to_bias) = ctx.saved_tensors, ctx.needs_input_grad
        grad, weight_grad = grad.contiguous(), None
        if to_weight:  # The first operand is copied to be transposed, so it is the narrower one.
            narrow = grad.size(1) <= x.size(1)
            weight_grad = _product(grad.T, x.T) if narrow else _product(x.T, grad.T).T
        return (
            _product(grad, weight.T) if to_x else None,
            weight_grad,
            grad.sum(0) if to_bias else None,
        )

"""ATNSF's loss."""

import torch
from torch import Tensor


class SampledSoftmaxLoss(torch.nn.Module):
    """The mean over positives of `-s + log(exp(s) + Σ exp(n))` (ATNSF, section 5.3).

    Args:
        shared: Contrast each positive with the whole batch's negatives, as the paper does, or
            only with its own K.
        temperature: Divides every score.
        correction: Subtract from each negative the log of how often the sampler is expected to
            draw it. The sum then estimates that of a softmax over all candidates, and drawing
            hard negatives more often no longer pushes their scores down.
    """

    def __init__(
        self, shared: bool = True, temperature: float = 1.0, correction: bool = False
    ) -> None:
        super().__init__()
        if not 0 < temperature < float("inf"):
            raise ValueError(f"temperature must be positive, not {temperature}")
        self.shared, self.temperature, self.correction = shared, temperature, correction

    def forward(
        self,
        pos: Tensor,
        neg: Tensor,
        mask: Tensor | None = None,
        log_prob: Tensor | None = None,
        pos_log_prob: Tensor | None = None,
    ) -> Tensor:
        """Takes logits: `pos` is `[B]`, and `neg` is `[B, K]` or flat with a positive's K together.

        `mask` (False drops a negative) and `log_prob` have one entry per negative. With
        `pos_log_prob`, the correction covers the positives too. Without it, a few negatives
        underestimate the rarely drawn candidates, which then rank too high.
        """
        pos = pos.reshape(-1) / self.temperature
        if len(pos) == 0:
            return pos.sum()
        if not self.shared and neg.numel() % len(pos):
            raise ValueError(f"{neg.numel()} negatives do not divide among {len(pos)} positives")
        for name, part in (("mask", mask), ("log_prob", log_prob)):
            if part is not None and part.numel() != neg.numel():
                raise ValueError(f"{name} has {part.numel()} entries for {neg.numel()} negatives")
        rows = 1 if self.shared else len(pos)
        neg = neg.reshape(rows, neg.numel() // rows) / self.temperature
        keep = torch.ones_like(neg, dtype=torch.bool) if mask is None else mask.reshape(neg.shape)
        if self.correction:
            if log_prob is None:
                raise ValueError("the correction needs log_prob, the sampler's neg_log_prob")
            neg = neg - log_prob.reshape(neg.shape)
            if pos_log_prob is None:
                neg = neg - keep.sum(dim=1, keepdim=True).log()
            elif pos_log_prob.numel() == len(pos):  # The number of draws cancels out.
                pos = pos - pos_log_prob.reshape(-1)
            else:
                raise ValueError(f"pos_log_prob has {pos_log_prob.numel()} entries, not {len(pos)}")
        # Not -inf, which gives NaN gradients in a row with no negative.
        neg = neg.masked_fill(~keep, torch.finfo(neg.dtype).min)
        return torch.nn.functional.softplus(neg.logsumexp(dim=1) - pos).mean()

    def extra_repr(self) -> str:
        return f"shared={self.shared}, temperature={self.temperature}, correction={self.correction}"

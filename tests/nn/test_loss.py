import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from pyg_tnsf import SampledSoftmaxLoss


@given(st.integers(0, 99), st.booleans(), st.booleans(), st.sampled_from([0.5, 1.0]), st.booleans())
def test_values_and_gradients_match_cross_entropy(seed, shared, correction, temperature, flat):
    torch.manual_seed(seed)
    pos = torch.randn(4, dtype=torch.float64, requires_grad=True)
    neg = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    mask, log_prob = torch.rand(4, 3) < 0.6, torch.rand(4, 3).double().log()

    rows = []
    for i in range(4):
        kept = mask & (shared | (torch.arange(4) == i))[:, None]
        rivals = neg[kept] / temperature
        if correction:
            rivals = rivals - (len(rivals) * log_prob[kept].exp()).log()
        rows.append(cross_entropy(torch.cat([pos[[i]] / temperature, rivals]), torch.tensor(0)))
    expected = torch.stack(rows).mean()

    parts = [part.flatten() if flat else part for part in (neg, mask, log_prob)]
    loss = SampledSoftmaxLoss(shared, temperature, correction)(pos, *parts)
    torch.testing.assert_close(
        (loss, *torch.autograd.grad(loss, (pos, neg))),
        (expected, *torch.autograd.grad(expected, (pos, neg))),
    )


def test_by_default_each_positive_meets_the_whole_batch_in_pygs_shapes():
    loss = SampledSoftmaxLoss()(torch.zeros(5, 1), torch.zeros(5, 1))
    assert loss.item() == pytest.approx(math.log(6))


def test_the_correction_estimates_the_softmax_over_all_candidates():
    torch.manual_seed(0)
    scores, proposal = torch.randn(20), torch.randn(20).softmax(0)
    drawn = torch.multinomial(proposal, 50_000, replacement=True)
    loss = SampledSoftmaxLoss(correction=True)(
        torch.zeros(1), scores[drawn], log_prob=proposal[drawn].log()
    )
    assert loss.item() == pytest.approx(scores.exp().sum().log1p().item(), abs=0.03)


def test_huge_logits_do_not_overflow():
    assert SampledSoftmaxLoss()(torch.tensor([-1e4]), torch.tensor([1e4])).item() == 2e4


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(0, 2), (2, 0), (2, 2)])
def test_nothing_to_contrast_gives_zero_loss_and_gradient(shared, rows, columns):
    pos, neg = torch.ones(rows, requires_grad=True), torch.ones(rows, columns)
    loss = SampledSoftmaxLoss(shared, correction=True)(pos, neg, neg < 0, neg)
    loss.backward()
    assert loss.item() == 0
    assert not pos.grad.any()


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({"temperature": 0}, {}, "temperature"),
        ({"temperature": math.nan}, {}, "temperature"),
        ({"shared": False}, {}, "do not divide"),
        ({"correction": True}, {}, "needs log_prob"),
        ({}, {"mask": torch.ones(2, dtype=torch.bool)}, "mask has 2 entries"),
    ],
)
def test_bad_arguments_are_refused(options, inputs, message):
    with pytest.raises(ValueError, match=message):
        SampledSoftmaxLoss(**options)(torch.zeros(2), torch.zeros(3), **inputs)

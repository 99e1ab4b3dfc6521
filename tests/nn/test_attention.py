import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from pyg_tnsf.nn.attention import TemporalAttention
from pyg_tnsf.nn.pooling import Around


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["compiled", "torch"])
@pytest.mark.parametrize("heads", [1, 3])
def test_folded_attention_equals_torchs_in_values_and_gradients(heads, dtype):
    torch.manual_seed(0)
    layer = TemporalAttention(5, 9, 6, heads).to(dtype)
    nodes, center = torch.randn(5, 5, dtype=dtype, requires_grad=True), torch.randint(5, (7,))
    node = nodes[center]
    states, index = torch.randn(6, 4, dtype=dtype, requires_grad=True), torch.randint(6, (7, 6))
    time, msg = torch.randn(7, 6, 2, dtype=dtype), torch.randn(7, 6, 3, dtype=dtype)
    around = torch.cat([states[index], time, msg], dim=2)
    mask = torch.arange(6) < torch.arange(7)[:, None]  # The first row has no neighbour.

    query = layer.query(node).view(7, heads, 1, -1)
    key = torch.einsum("rkw,hdw->rhkd", around, layer.key)
    value = torch.einsum("rkw,hwd->rhkd", around, layer.value)
    heard = scaled_dot_product_attention(query, key, value, mask[:, None, None]).flatten(1)
    expected = layer.out(layer.merge(torch.cat([heard, node], dim=1)).relu())

    found = layer(nodes, Around(states, index, time, msg, mask, center))
    inputs = [nodes, states, *layer.parameters()]
    torch.testing.assert_close(
        (found, *torch.autograd.grad(found.square().sum(), inputs)),
        (expected, *torch.autograd.grad(expected.square().sum(), inputs)),
    )


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="does not divide"):
        TemporalAttention(4, 4, 5, 2)

import torch

from pyg_tnsf.nn.monotone import MonotoneMap


def test_order_is_kept_whatever_the_weights_and_the_map_depends_on_the_context():
    torch.manual_seed(0)
    layer, context = MonotoneMap(3), 30 * torch.randn(50, 1, 3)
    mapped = layer(context, torch.linspace(-20, 20, 200).expand(50, -1))
    assert (mapped.diff(dim=1) > 0).all()
    assert mapped.std(dim=0).min() > 0.1

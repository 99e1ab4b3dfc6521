import pytest
import torch

from pyg_tnsf.training.average import WeightAverage


@pytest.mark.parametrize(("horizon", "expected"), [(4, 0.75 * 2 + 0.25 * 4), (0, 4)])
def test_the_model_has_the_running_mean_only_meanwhile(horizon, expected):
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    average = WeightAverage(layer, horizon)
    for value in (8, 4):
        torch.nn.init.constant_(layer.weight, value)
        average.update()
    with average.in_place():
        assert layer.weight.item() == expected
    assert layer.weight.item() == 4

import numpy as np
import pytest
import torch

from pyg_tnsf import TemporalData, fit


@pytest.mark.parametrize("kind", ["edge", "wide edge", "node"])
def test_features_reveal_destinations_that_the_events_alone_do_not(kind):
    """Each source acts twice, and goes the second time to the side that its features name."""
    rng, count = np.random.default_rng(0), 1500
    side = rng.integers(2, size=count)
    src = np.arange(count).reshape(-1, 10).repeat(2, axis=0).ravel()
    second = np.arange(2 * count) // 10 % 2 == 1
    dst = count + np.where(second, side[src], 2)
    hint = torch.as_tensor(side, dtype=torch.float32)[:, None]
    features = {
        "edge": {"msg": hint[src]},
        "wide edge": {"msg": hint[src] + torch.as_tensor(rng.normal(size=(2 * count, 40))).float()},
        "node": {"x": torch.cat([hint, torch.tensor([[0], [1], [0.5]])])},
    }[kind]

    def mrr(**extra):
        events = TemporalData(*map(torch.as_tensor, (src, dst, np.arange(2 * count))), **extra)
        return fit(events, "echo", epochs=8, progress=False).metrics["test"]["ranking"]["mrr"]

    assert mrr() < 0.9
    assert mrr(**features) > 0.97

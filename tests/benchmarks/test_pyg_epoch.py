import runpy
from itertools import count
from pathlib import Path

import torch
from torch_geometric.data import TemporalData

benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "pyg_epoch.py"))


def test_the_unit_runs_on_none_of_our_classes():
    def ours(script):
        return [v for v in script.values() if isinstance(v, type) and "pyg_tnsf" in v.__module__]

    assert ours(benchmark["load_script"](pyg=False))
    assert not ours(benchmark["load_script"](pyg=True))


def test_sampled_batches_are_scaled_up_to_the_epoch():
    t = torch.arange(800)
    data, random_state = TemporalData(t % 7, 7 + t % 5, t), torch.get_rng_state()
    # On this clock the reset, the one timed batch of four, and the closing step take 1 each.
    assert benchmark["pyg_epoch_seconds"](data, batches=1, clock=count().__next__) == 1 + 4 + 1
    assert torch.get_rng_state().equal(random_state)

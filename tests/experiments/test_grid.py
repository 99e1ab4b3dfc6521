from dataclasses import dataclass

import pytest

from pyg_tnsf.cli.reproduce import _PRESETS
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.experiments.datasets import DataSet
from pyg_tnsf.experiments.grid import Grid
from pyg_tnsf.experiments.job import Job
from pyg_tnsf.experiments.presets import PRESETS
from pyg_tnsf.models.registry import MODELS

DATA = DataSet("log", generate_events(100, 20))


def choose(name, models=(), negatives=(), **overrides):
    return Grid.choose(name, ["demo"], models, negatives, 1, overrides)


def keys(grid, folder):
    return [Job(folder, DATA, variant, 0).key for variant in grid.variants]


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_rows_are_distinct_runs_that_can_work(name, tmp_path):
    grid = choose(name)
    assert not grid.refusals
    assert len(set(keys(grid, tmp_path))) == len(grid.variants) > 1
    assert {variant.options["hold_out_nodes"] for variant in grid.variants} == {0.1}
    assert name in _PRESETS


@pytest.mark.parametrize("model", ["tgn", "echo"])
def test_the_sweep_and_the_ablation_share_the_plain_runs(model, tmp_path):
    random, hybrid = keys(choose("atnsf-samplers", [model], ["random", "hybrid"]), tmp_path)
    assert hybrid in keys(choose("atnsf-gamma", [model]), tmp_path)
    assert {random, hybrid} < set(keys(choose("atnsf-ablation", [model]), tmp_path))


def test_a_key_follows_values_not_their_spelling(tmp_path):
    whole, fraction, other = (
        keys(choose(None, ["tetgn"], alpha=a), tmp_path) for a in (3, 3.0, 3.5)
    )
    assert whole == fraction != other


def test_the_ablations_tgn_is_as_large_as_tetgn(monkeypatch):
    @dataclass(eq=False, repr=False)
    class Deeper(MODELS["tetgn"]):
        layers: int = 3

    monkeypatch.setitem(MODELS, "tetgn", Deeper)
    grid = choose("tetgn-ablation", dim=8)
    assert {(v.options["layers"], v.options["dim"]) for v in grid.variants} == {(3, 8)}


def test_a_free_grid_pairs_losses_unless_one_is_set():
    def losses(**overrides):
        return [
            v.options["loss"]
            for v in choose(None, ["tgn"], ["ens", "hybrid"], **overrides).variants
        ]

    assert losses() == ["bce", "softmax"]
    assert losses(loss="bce") == ["bce", "bce"]

import re
from pathlib import Path

import pytest
import torch

SOURCE = (Path(__file__).parents[2] / "examples" / "drop_in_tgn.py").read_text()


def on_pyg():
    """The script after the edit that its own docstring describes."""
    imports = "\n".join(re.findall(r"^    (from torch_geometric.*)", SOURCE, re.MULTILINE))
    return re.sub(r"from pyg_tnsf import \(.*?\)", imports, SOURCE, flags=re.DOTALL)


def run(source, capsys, *args):
    """The script's globals, and the last test score it printed."""
    script = {"__name__": "script"}
    exec(source, script)
    script["WIDTH"] = 32
    script["main"](list(args))
    return script, float(capsys.readouterr().out.split()[-1])


@pytest.mark.parametrize("package", ["pyg_tnsf", "torch_geometric"])
def test_it_learns_with_either_imports(package, capsys):
    script, score = run(SOURCE if package == "pyg_tnsf" else on_pyg(), capsys, "--epochs", "2")
    for name in "TGNMemory", "LastNeighborLoader", "TemporalData", "TemporalDataLoader":
        assert script[name].__module__.startswith(package)
    assert score > 0.7


def test_it_learns_with_atnsf(capsys):
    assert run(SOURCE, capsys, "--epochs", "2", "--atnsf")[1] > 0.7


def test_it_reads_a_raw_jodie_file(tmp_path, capsys):
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features"
    rows = [f"{i % 7},{i % 5},{i}.0,0,0.5,{i % 2}" for i in range(60)]
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]))
    assert 0 <= run(SOURCE, capsys, str(tmp_path / "log.csv"), "--epochs", "1")[1] <= 1


def test_destinations_are_renumbered_into_one_run():
    script = {"__name__": "script"}
    exec(SOURCE, script)
    events = script["TemporalData"](*torch.tensor([[0, 2, 9, 1], [1, 5, 1, 5], [1, 2, 3, 4]]))
    assert script["as_pyg_expects"](events).edge_index.tolist() == [[0, 1, 2, 3], [3, 4, 3, 4]]

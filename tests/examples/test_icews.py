import numpy as np
import pandas as pd

from pyg_tnsf.data.generate import generate_events


def test_every_test_fact_is_asked_both_ways(run_alone, tmp_path, capsys):
    events, day = generate_events(400, 40), np.arange(400) // 10
    facts = pd.DataFrame({"src": events.src, "dst": events.dst, "t": 24 * day})
    facts["rel"] = facts["dst"] % 3
    facts["split"] = np.select([day < 30, day < 34], ["train", "valid"], "test")
    facts.to_csv(tmp_path / "facts.csv", index=False)
    metrics = run_alone("icews", "facts.csv", "--epochs", 1)["predictor"].metrics
    assert metrics["events"] == {"train": 300, "val": 40, "test": 60}
    assert metrics["test"]["ranking"]["queries"] == 120
    assert f"MRR {metrics['test']['ranking']['mrr']:.4f}" in capsys.readouterr().out

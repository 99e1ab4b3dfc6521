"""Files that a release wrote still open, and still give the answers that they gave then.

Each folder of `released/` was written by running this file at its release, on a generated log:

    python tests/test_released_files.py tests/released/0.1.0

Never write a folder again. A change that fails here needs a migration.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.training.trainer import Trainer

RELEASED = Path(__file__).parent / "released"
SMALL = {"dim": 4, "time_dim": 20}
OPTIONS = {
    "echo": {"dim": 4, "hidden_dim": 4},
    "tgn": SMALL,
    "tetgn": SMALL | {"id_dim": 4, "dropout": 0.0},
    "jodie": SMALL,
    "dyrep": SMALL | {"neighbors": 2},
    "tgat": SMALL,
    "tpnet": SMALL | {"neighbors": 4},
    "recency_popularity": {},
}
FEATURES = ["price", "channel"]
STEPS = np.arange(150)
TABLE = pd.DataFrame(
    {
        "user": [f"u{step * step % 11}" for step in STEPS],
        "item": STEPS**3 // 7 % (4 + STEPS // 25),
        "when": pd.Timestamp("2024-03-01") + pd.to_timedelta((STEPS % 4 * 90).cumsum(), "s"),
        "price": STEPS * 7 % 13 / 4,
        "channel": np.array(["web", "shop", "phone"])[STEPS // 2 % 3],
    }
)
FIRST, LATER = TABLE[:120], TABLE[120:]


def fitted(name, **settings):
    ages = pd.DataFrame({"user": ["u0", "u1", "u4"], "age": [31, 45, 27]})
    events = read_events(FIRST, features=FEATURES, node_features=ages)
    training = {"epochs": 2, "batch_size": 16, "device": "cpu", "progress": False}
    return fit(events, name, **OPTIONS[name] | training | settings)


def answers(predictor):
    """Scores at the file's own time, and after more events."""
    users, items = np.repeat(["u0", "u3", "u9", "stranger"], 3), [0, 2, 8] * 4
    at_first = predictor.score(users, items, predictor.last_time)
    predictor.observe(LATER.user, LATER.item, LATER.when, LATER[FEATURES])
    return [*at_first, *predictor.score(users, items, LATER.when.max() + pd.Timedelta(hours=1))]


def losses(predictor):
    return [epoch["loss"] for epoch in predictor.metrics["curves"]]


def saved(pattern):
    paths = sorted(RELEASED.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


@saved("*.safetensors")
def test_a_released_predictor_answers_as_it_did(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert len(set(expected)) > 5
    np.testing.assert_allclose(answers(Predictor.load(path, "cpu")), expected, rtol=1e-4, atol=1e-5)


@saved("*.checkpoint")
def test_an_interrupted_run_goes_on_as_it_would_have(path, tmp_path):
    resumed = fitted(path.stem, checkpoint=shutil.copy(path, tmp_path), resume=True)
    uninterrupted = Predictor.load(path.with_suffix(".safetensors"), "cpu")
    assert losses(resumed) == pytest.approx(losses(uninterrupted), rel=1e-4)


if __name__ == "__main__":
    folder, found = Path(sys.argv[1]), {}
    folder.mkdir(parents=True)
    for name in OPTIONS:
        predictor = fitted(name)
        predictor.save(folder / f"{name}.safetensors")
        found[name] = answers(predictor)
    for name in ("echo", "tetgn"):
        stop = mock.patch.object(Trainer, "validate", side_effect=[{"rnd": 0.5}, KeyboardInterrupt])
        with stop, suppress(KeyboardInterrupt):
            fitted(name, checkpoint=folder / f"{name}.checkpoint")
    (folder / "answers.json").write_text(json.dumps(found) + "\n")

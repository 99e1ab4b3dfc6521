"""`check_model`: each method alone, and then the model in training and in serving."""

import copy
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.serving.predictor import Predictor
from pyg_tnsf.tasks.fitting import check_options, fit
from pyg_tnsf.testing.blame import blaming, require
from pyg_tnsf.testing.methods import check_methods
from pyg_tnsf.testing.sample import IDS, STEP, TEST_START, awkward_table, read, typed_table
from pyg_tnsf.training.run import Run
from pyg_tnsf.utils.devices import own_random_streams
from pyg_tnsf.utils.torch_defaults import torch_defaults

_SETTINGS: dict[str, Any] = {"batch_size": STEP, "epochs": 1, "device": "cpu", "prefetch": False}


@torch_defaults()
def check_model(model: LinkModel) -> None:
    """Checks that an untrained model meets the contract, on small generated logs, in seconds.

    It checks each method's shapes, that scoring writes nothing and does not depend on the rest of
    a batch, that memory is all in buffers and is cleared by `reset_state`, that new nodes can be
    scored, that every parameter gets a gradient, that a seed repeats, and that scores survive
    saving and any order of arrival. It does so with and without types of event. The model itself
    is left as it was.

    Raises:
        ContractError: At the first breach. Its message begins with the method at fault.
    """
    model, _ = check_options(model, {})
    with own_random_streams(torch.device("cpu")):
        tables = awkward_table(), typed_table()
        for events in (read(tables[0]), read(tables[0], features=False), read(tables[1])):
            with blaming(model, "setup", "on a small log"):
                run = Run.prepare(events, copy.deepcopy(model), _SETTINGS)
            check_methods(run.stream)
        for table in tables if list(run.stream.model.parameters()) else ():
            with blaming(model, "decode", "in training"):
                _check_gradients(model, table)
        for table in tables:
            method = "update_state" if model.has_memory else "encode"
            with blaming(model, method, "in serving"), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* a new type of event")
                _check_serving(model, table)


def _check_gradients(model: LinkModel, table: pd.DataFrame) -> None:
    # Cross-entropy, since a softmax gives no gradient to what shifts all of a source's scores.
    run = Run.prepare(read(table), copy.deepcopy(model), _SETTINGS | {"loss": "bce"})
    waiting = {name: p for name, p in run.stream.model.named_parameters() if p.requires_grad}

    def note_gradients() -> None:
        for name, parameter in list(waiting.items()):
            if parameter.grad is not None and parameter.grad.to_dense().any():
                del waiting[name]

    run.trainer().train(0, note_gradients)
    problem = "which never get a gradient: encode and decode must use every parameter"
    require(not waiting, model, "setup", f"makes {', '.join(waiting)}, {problem}")


def _check_serving(model: LinkModel, table: pd.DataFrame) -> None:
    first, later = read(table[:TEST_START]), table[TEST_START:]
    quick: dict[str, Any] = _SETTINGS | {"rank_queries": 0, "progress": False, "distributed": False}
    predictor, again = (fit(first, model, **quick) for _ in range(2))
    problem = "gives another model for the same seed; take all randomness from torch"
    require(_agree(predictor, again), model, "setup", problem)

    with tempfile.TemporaryDirectory() as folder:
        predictor.save(path := Path(folder, "model"))
        loaded = Predictor.load(path, "cpu", model)
    problem = "makes something that saving loses; keep it in a parameter or a buffer"
    require(_agree(predictor, loaded), model, "setup", problem)

    predictor.observe(later)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(later)), 6):
        loaded.observe(later.iloc[rows], late="insert")
        _probe(loaded)
    method = "update_state" if model.has_memory else "encode"
    problem = "makes scores depend on the order in which events arrive"
    require(_agree(predictor, loaded), model, method, problem)


def _probe(predictor: Predictor) -> np.ndarray:
    """Scores of a fixed sample of pairs, strangers among them, at the last time and after it."""
    src, dst = np.random.default_rng(1).choice(IDS, (2, 100))
    types = np.resize(sorted(predictor.schema.types.names), 100) if predictor.schema.types else None
    return predictor.score(src, dst, predictor.last_time + np.arange(100) % 2 * 50, types)


def _agree(first: Predictor, second: Predictor) -> bool:
    return np.allclose(_probe(first), _probe(second), rtol=1e-4, atol=1e-5)

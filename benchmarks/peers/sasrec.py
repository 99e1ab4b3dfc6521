"""RecTools' SASRec (Kang and McAuley 2018), with a softmax over all items."""

import copy
import logging
import time
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytorch_lightning as lightning
import torch
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet
from rectools.models.nn.transformers.lightning import TransformerLightningModule

from peers.peer import Peer, Settings
from pyg_tnsf.nn.cpu.linear import linear

MAX_EPOCHS = 40
# Both must pass without a gain. A small log's first epochs learn little but popularity.
PATIENT_EPOCHS, PATIENT_BATCHES = 3, 900
MAX_LENGTH = 50
TARGETS_IN_A_BATCH = 640

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="pytorch_lightning|pydantic|rectools")


class QuickLoss(TransformerLightningModule):
    """RecTools' own loss in less time.

    It skips the logits of padded places, which RecTools computes and ignores, and multiplies with
    the same kernel as our models do.
    """

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        items, real = self.torch_model.item_model.get_all_embeddings(), batch["y"] != 0
        states = self.torch_model.encode_sessions(batch, items)[real]
        return torch.nn.functional.cross_entropy(linear(states, items), batch["y"][real])


class EarlyStop(lightning.Callback):
    def __init__(self, validate: Callable[[], float]) -> None:
        self.validate, self.curve, self.weights = validate, [], {}

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: Any) -> None:
        self.curve.append(self.validate())
        module.train()
        if (since_best := len(self.curve) - 1 - int(np.argmax(self.curve))) == 0:
            self.weights = copy.deepcopy(module.state_dict())
        batches = since_best * trainer.num_training_batches
        trainer.should_stop = since_best >= PATIENT_EPOCHS and batches >= PATIENT_BATCHES


class Stopwatch(lightning.Callback):
    def __init__(self, batches: int) -> None:
        self.batches, self.times = batches, []

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.times.append(time.perf_counter())
        trainer.should_stop = len(self.times) > self.batches


class SASRec(Peer):
    package = "rectools"
    grid: ClassVar = {"dropout": (0.2, 0.5), "factors": (64,), "lr": (0.003,)}
    fits = 1

    def fit(self, events: pd.DataFrame, validate: Callable[[], float] | None) -> Settings:
        if validate is None:
            self._train(events, self.settings["epochs"])
            return {}
        self._train(events, MAX_EPOCHS, stop := EarlyStop(validate))
        self.model.lightning_model.load_state_dict(stop.weights)
        return {"epochs": int(np.argmax(stop.curve)) + 1, "curve": stop.curve}

    def epoch_seconds(self, events: pd.DataFrame, batches: int, as_shipped: bool) -> float:
        """One epoch without validation, scaled up from a few batches."""
        module = TransformerLightningModule if as_shipped else QuickLoss
        self._train(events, 1, watch := Stopwatch(batches), module=module)
        return float(np.median(np.diff(watch.times))) * self.model.fit_trainer.num_training_batches

    def _train(
        self,
        events: pd.DataFrame,
        epochs: int,
        *callbacks: lightning.Callback,
        module: type[TransformerLightningModule] = QuickLoss,
    ) -> None:
        settings = self.settings
        self.length = min(int(events.groupby("src").size().quantile(0.95)) + 1, MAX_LENGTH)
        windows = cut_into_windows(events, self.length)
        targets = len(windows) / windows[Columns.User].nunique() - 1
        self.known = np.bincount(windows[Columns.Item], minlength=self.num_items) > 0
        torch.manual_seed(0)
        self.model = SASRecModel(
            n_blocks=2,
            n_heads=2,
            n_factors=settings["factors"],
            dropout_rate=settings["dropout"],
            lr=settings["lr"],
            session_max_len=self.length,
            batch_size=round(TARGETS_IN_A_BATCH / targets),
            item_net_block_types=(IdEmbeddingsItemNet,),
            lightning_module_type=module,
        )
        self.model._trainer = _Trainer(
            max_epochs=epochs,
            callbacks=list(callbacks),
            accelerator="cpu",
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        self.model.fit(Dataset.construct(windows))

    @torch.no_grad()
    def score(self, histories: list[np.ndarray]) -> np.ndarray:
        token = np.zeros(self.num_items, np.int64)  # 0 is RecTools' padding.
        items = self.model.data_preparator.get_known_item_ids().astype(np.int64)
        token[items] = 1 + np.arange(len(items))
        x = np.zeros((len(histories), self.length), np.int64)
        for row, history in zip(x, histories, strict=True):
            row[-len(history) :] = token[history[-self.length :]]
        network = self.model.torch_model.eval()
        embeddings = network.item_model.get_all_embeddings()
        states = network.encode_sessions({"x": torch.from_numpy(x)}, embeddings)[:, -1]
        return (states @ embeddings[token].T).numpy()


class _Trainer(lightning.Trainer):
    """RecTools trains with a copy of its trainer, whose callbacks would validate a copy too."""

    def __deepcopy__(self, memo: dict) -> "_Trainer":
        return self


def cut_into_windows(events: pd.DataFrame, length: int) -> pd.DataFrame:
    """RecTools' table of interactions, in which each window of a history is a user of its own.

    RecTools trains on a user's last `length` steps only. Windows give it every step, once.
    """
    table = events.assign(order=np.arange(len(events)))
    from_end = table.groupby("src").cumcount(ascending=False)
    joints = table[(from_end % length == 0) & (from_end > 0)]  # A target, and the next one's start.
    table = pd.concat(
        [
            table.assign(window=from_end // length),
            joints.assign(window=from_end[joints.index] // length - 1),
        ]
    )
    windows = table.groupby(["src", "window"])
    columns = {
        Columns.User: windows.ngroup(),
        Columns.Item: table["item"],
        Columns.Weight: 1.0,
        Columns.Datetime: pd.to_datetime(table["order"], unit="s"),
    }
    return pd.DataFrame(columns)[windows["item"].transform("size") > 1].reset_index(drop=True)

"""A log and a model, made ready to train."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyg_tnsf.data.horizon import describe_horizon, read_horizon
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.engine.batches import Recent
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.holdout import events_without, held_out_nodes
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.repeats import is_repeat
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.registry import model_name
from pyg_tnsf.training.inputs import describe_encodings, encode_log
from pyg_tnsf.training.objectives import choose_objective, resolve_settings
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.training.sizes import build_model, check_batch_size
from pyg_tnsf.training.splitting import split_log
from pyg_tnsf.training.target import choose_target, epoch_size
from pyg_tnsf.training.trainer import Trainer
from pyg_tnsf.utils.devices import choose_device, seed_streams
from pyg_tnsf.utils.distributed import ALONE, Team

# From the rows that training uses and the run's configuration, to the checkpoint to resume, if any.
Resume = Callable[[np.ndarray, dict[str, Any]], dict[str, Any] | None]


@dataclass
class Run:
    settings: Settings
    config: dict[str, Any]  # the model and the settings, as plain data
    schema: Schema
    ledger: Ledger
    stream: Stream  # on the whole log
    train: Log
    splits: dict[str, Split]  # "train", and any "val" and "test", in rows of the ledger
    resumed: dict[str, Any] | None  # the trainer's state in a checkpoint

    @classmethod
    def prepare(
        cls,
        events: TemporalData,
        model: LinkModel,
        given: dict[str, Any],
        resume: Resume = lambda *_: None,
    ) -> "Run":
        """Splits events from `read_events`, measures the training part and builds the model."""
        schema, settings = events.schema, resolve_settings(model, given)
        settings = _with_plain_times(settings, schema)
        src, dst, t = events.src.numpy(), events.dst.numpy(), events.t.numpy()
        settings, is_target = choose_target(events, settings)
        parts = split_log(t, schema.clock, settings, given, is_target)
        splits = {split.name: split for split in parts}
        train_end = splits["train"].end
        hidden = held_out_nodes(src, dst, train_end, settings.hold_out_nodes)
        used = events_without(hidden, src[:train_end], dst[:train_end])
        settings = settings.for_events(epoch_size(events, used, is_target, settings))
        config = {"model": model_name(model), "model_options": model.options, **settings.describe()}
        saved = resume(used, config)

        schema, ledger, profile = encode_log(events, used, settings, saved and saved["inputs"])
        log = Log.of(ledger, profile)
        first = slice(train_end * log.entries_per_event)
        train = log.select(events_without(hidden, log.src[first], log.dst[first]))
        repeats = float(is_repeat(train)[train.targets()].mean())
        profile = dataclasses.replace(profile, repeat_share=repeats, undirected=log.undirected)
        if not saved:
            profile = dataclasses.replace(profile, num_distinct=_count_distinct(train))
        log.profile = train.profile = profile
        meets_past_pairs = settings.calibration and config["past_share"]
        if meets_past_pairs and profile.repeats_are_rare and "past_share" not in given:
            # Past pairs would teach that a repeat is false.
            settings = dataclasses.replace(settings, past_share=0.0)
            config = config | {"past_share": 0.0}

        device = choose_device(settings.device)
        seed_streams(settings.seed, device)
        needs = build_model(model, profile)
        choose_objective(settings).check(settings, given)
        settings.check_applies(model, needs, given)
        check_batch_size(settings, model, needs, len(used))
        stream = Stream(model.to(device), needs, log, settings.batch_size, device)
        resumed = saved["trainer"] if saved else None
        return cls(settings, config, schema, ledger, stream, train, splits, resumed)

    def trainer(self, team: Team = ALONE) -> Trainer:
        val = next((split for split in self.measured if split.name == "val"), None)
        trainer = Trainer(self.stream, self.train, val, self.settings, team, self._recent)
        if self.resumed:
            trainer.load_state_dict(self.resumed)
            self.resumed = None
        return trainer

    @property
    def _recent(self) -> Recent | None:
        """Which events an epoch has, if not all."""
        targets, most = self.train.targets(), self.settings.epoch_events
        if most is None or len(targets) <= most:
            return None
        return Recent(int(targets[most // 2 - most]), most // 2)

    @property
    def inputs(self) -> dict[str, Any]:
        """What the weights read, for a checkpoint to hold."""
        return {"profile": self.stream.describe_inputs(), **describe_encodings(self.schema)}

    @property
    def measured(self) -> list[Split]:
        """The validation and test splits, in entries of the log."""
        size = self.stream.log.entries_per_event
        later = (split for split in self.splits.values() if split.name != "train")
        return [Split(split.name, split.start * size, split.end * size) for split in later]

    @property
    def trained_nodes(self) -> np.ndarray:
        """Per node, whether training sees it."""
        trained = np.zeros(self.stream.log.num_nodes, bool)
        trained[self.train.src] = trained[self.train.dst] = True
        return trained


def _count_distinct(log: Log) -> int:
    """Of the targets. The order of ties puts a link's copies side by side."""
    targets = log.targets()
    differs = [np.diff(part[targets]) != 0 for part in (log.src, log.dst, log.t)]
    return 1 + int(np.logical_or.reduce(differs).sum())


def _with_plain_times(settings: Settings, schema: Schema) -> Settings:
    """One spelling for each cut, so that a run resumes however the caller writes it."""
    cuts: dict[str, Any] = {}
    for name in ("val_from", "test_from"):
        if (time := getattr(settings, name)) is not None:
            cuts[name] = schema.plain_time(schema.one_time(time, name))
    if settings.horizon is not None:
        ticks = read_horizon(settings.horizon, schema.clock.datetimes, "horizon")
        cuts["horizon"] = describe_horizon(ticks, schema.clock.datetimes)
    return dataclasses.replace(settings, **cuts)

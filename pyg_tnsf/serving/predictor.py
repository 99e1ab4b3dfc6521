"""A trained model that goes on with its stream."""

import copy
import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import torch

from pyg_tnsf import migrations
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.summary import MEASURING, evaluate
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.history.ledger import EventRows
from pyg_tnsf.history.log import Log
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.serving import saving
from pyg_tnsf.serving.arrivals import LateEventError, admit
from pyg_tnsf.serving.changes import Changes
from pyg_tnsf.serving.edge_types import count_targets
from pyg_tnsf.serving.holder import exclusive
from pyg_tnsf.serving.live import LiveStream
from pyg_tnsf.serving.probability.head import Head
from pyg_tnsf.serving.questions import Questions
from pyg_tnsf.serving.surprise import standing
from pyg_tnsf.training.settings import Settings, plain
from pyg_tnsf.utils import storage
from pyg_tnsf.utils.devices import choose_device
from pyg_tnsf.utils.files import StrPath
from pyg_tnsf.utils.options import check_count


class Predictor(Changes, Questions):
    """Scores links, in the user's own ids and times. `fit` and `Predictor.load` make one.

    Its answers depend on its weights and on its set of events alone, and a score at time t uses
    exactly the events strictly before t. Every method takes scalars or array-likes, and a scalar
    goes with each entry of the others. Where a method takes events, they may also be one table: a
    DataFrame like the log, a file, or a slice of a read log. Questions change nothing. A change
    that fails or is interrupted leaves nothing. All methods are safe to call from several threads.

    Attributes:
        metrics: The figures of the run that trained it, as in `metrics.json`, and under
            `"update"` and `"calibration"` those of the latest `update` and `calibrate`.
    """

    @exclusive
    def events(self, edge_type: Any = None) -> pd.DataFrame:
        """The observed events in time order: `src`, `dst`, `t`, any `edge_type`, and the features.

        With `edge_type`, only those of these types.
        """
        events = self._events_of(edge_type)
        table = self._table(events)
        if self.schema.features.names:
            features = self.schema.features.decode(events.msg.copy())
            table = pd.concat(
                [table, features.rename(columns=lambda n: n + "_feature" * (n in table))], axis=1
            )
        return table

    @exclusive
    def score_events(
        self,
        events: Any = None,
        dst: Any = None,
        t: Any = None,
        msg: Any = None,
        edge_type: Any = None,
        *,
        rivals: int = 100,
    ) -> pd.DataFrame:
        """Scores each event at its own time, and says how surprising it was.

        Returns the events as `src`, `dst` and `t`, in their order and with a DataFrame's index,
        and their `score`. `rank` is the destination's place among all destinations known at
        that time, from 1. `surprise` is the share of those others that scored higher, from 0 to 1,
        and compares across sources.

        Args:
            events: By default the observed events. Others, as a table or as their sources, are
                scored as if they had been observed too, and are not kept.
            dst: With sources as `events`, their destinations.
            t: Their times.
            msg: Their features.
            edge_type: Their types. With no events, the types of the observed ones to score.
            rivals: Past this many known destinations, `rank` and `surprise` are estimated from
                this many. With 0 there is only the `score`, which is far quicker.
        """
        check_count("rivals", rivals, least=0)
        record, on_trial = self._record, 0
        if events is dst is t is msg is None:
            asked = self._events_of(edge_type)
        else:
            asked, ends = self._arrivals(events, dst, t, msg, edge_type)
            on_trial = admit(record, asked, ends, "insert", "skip", far_future=True).taken
        clock = self._stream.log.profile.model_time(asked.t)
        types = np.zeros_like(asked.src) if asked.edge_type is None else asked.edge_type
        types = self._as_entries(types)
        found = self._ask(
            lambda live: standing(live, asked.src, asked.dst, clock, types, rivals),
            on_trial=on_trial,
        )
        table = self._table(asked).assign(**found)
        if isinstance(events, pd.DataFrame) and len(events) == len(table):
            table.index = events.index
        record.recover()
        return table

    def evaluate(
        self,
        src: Any,
        dst: Any = None,
        t: Any = None,
        msg: Any = None,
        edge_type: Any = None,
        **options: Any,
    ) -> dict[str, Any]:
        """The protocol's figures on later events, under `"test"`. They are not observed.

        All are history to those after them, and only those of the run's `target` are measured.
        `options` are `visibility`, `exact`, `horizon`, `rank_k`, `rank_queries` and
        `rank_candidates`, as for `fit`.
        """
        if unknown := options.keys() - {*MEASURING}:
            raise ValueError(f"{min(unknown)} is not an option of evaluate")
        settings = Settings(**{name: plain(v) for name, v in options.items() if v is not None})
        stream, schema, first, count = self._with_later_events(src, dst, t, msg, edge_type)
        split = Split("test", first * stream.log.entries_per_event, len(stream.log))
        figures = evaluate(stream, [split], self._record.trained, schema, settings.measuring)
        return figures | {"events": {"test": count}, "config": self.metrics["config"]}

    @exclusive
    def replay(self) -> Stream:
        """An independent copy of the model and the observed events, at their start."""
        return self._stream.fork(Log.of(self.ledger, self._stream.log.profile))

    @exclusive
    def save(self, path: StrPath) -> None:
        """Writes everything to one file at exactly `path`, whole or not at all.

        It replaces a predictor that is there, keeping the file's mode, and refuses any other file.
        """
        storage.save(path, "predictor", self._pack())

    @classmethod
    def load(
        cls,
        path: StrPath,
        device: str | torch.device | None = None,
        model: LinkModel | None = None,
    ) -> "Predictor":
        """Reads a saved predictor, running no code from the file.

        For a model of your own, pass a new object of its class as `model`.
        """
        return cls._unpack(migrations.load(path, "predictor"), model, choose_device(device))

    def __repr__(self) -> str:
        sizes = f"{self.num_events:,} events, {len(self.schema.nodes):,} nodes"
        return f"Predictor({self.metrics['config']['model']}, {sizes}, up to {self.last_time})"

    @exclusive
    def __reduce__(self) -> tuple[Any, ...]:
        # A copy is rebuilt as a file is, since a lock cannot be pickled.
        return self._unpack, copy.deepcopy((self._pack(), self.model, self._stream.device))

    def _pack(self) -> dict[str, Any]:
        self._ask(LiveStream.settle)
        packed = self._ask(lambda live: saving.pack(self._record, live.stream))
        return packed | {"metrics": self.metrics, "head": self._head and self._head.pack()}

    @classmethod
    def _unpack(
        cls, saved: dict[str, Any], model: LinkModel | None, device: torch.device
    ) -> "Predictor":
        head = Head.unpack(saved["head"]) if saved.get("head") else None
        return cls(*saving.unpack(saved, model, device), saved["metrics"], head)

    def _events_of(self, edge_type: Any) -> EventRows:
        ledger, types = self.ledger, self._some_types(edge_type)
        if types is None or ledger.edge_type is None:
            return ledger.whole()
        return ledger.rows(np.flatnonzero(np.isin(ledger.edge_type, types)))

    @exclusive
    def _with_later_events(self, *columns: Any) -> tuple[Stream, Schema, int, int]:
        """A replay that goes on with these events, a schema with their types, their first row, and
        how many of them are targets."""
        record, held = self._record, self.ledger.t
        events, ends = self._arrivals(*columns)
        if len(events.t) == 0:
            raise ValueError("there are no events to evaluate")
        if early := len(held) and int((events.t < held[-1]).sum()):
            raise LateEventError(
                f"{early:,} of the {len(events.t):,} events are before the latest observed event, "
                f"at {record.schema.format_time(held[-1])}. Give later events only"
            )
        if np.isin(events.t, record.learned.undone).any():
            raise ValueError(
                "the weights were trained on events at these times before they were forgotten, so "
                "these are not held out. Give later events only"
            )
        stream = self.replay()
        if (until := record.learned.until) is not None and events.t.min() <= until:
            raise ValueError(
                f"the weights were trained on events up to {record.schema.format_time(until)}, so "
                "those of that time are not held out. Give later events only"
            )
        admit(record, events, ends, late="raise", repeats="keep", far_future=True)
        stream.log.follow(record.ledger, len(held))
        count = count_targets(record.ledger, stream.log.profile, len(held))
        schema = dataclasses.replace(record.schema, types=copy.deepcopy(record.schema.types))
        record.recover()
        if not count:
            raise ValueError(
                "none of these events is of the model's target, so none can be measured"
            )
        return stream, schema, len(held), count

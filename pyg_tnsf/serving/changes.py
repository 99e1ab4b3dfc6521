"""The methods of a predictor that change it."""

import copy
from typing import Any

import numpy as np

from pyg_tnsf.data.horizon import read_horizon
from pyg_tnsf.io.node_features import read_later_nodes
from pyg_tnsf.serving import forgetting, updating
from pyg_tnsf.serving.arrivals import Late, Observed, Repeats, admit
from pyg_tnsf.serving.edge_types import arriving_types, num_trained_types
from pyg_tnsf.serving.holder import Holder, Side, end_of, exclusive
from pyg_tnsf.serving.live import LiveStream
from pyg_tnsf.serving.probability import calibration


class Changes(Holder):
    """A change that fails or is interrupted leaves nothing."""

    @exclusive
    def observe(
        self,
        src: Any,
        dst: Any = None,
        t: Any = None,
        msg: Any = None,
        edge_type: Any = None,
        *,
        late: Late = "raise",
        repeats: Repeats = "keep",
        far_future: bool = False,
    ) -> Observed:
        """Takes in events, in any order, and says how many it took and left.

        Args:
            src: The sources, or all the columns as one table.
            dst: The destinations.
            t: The times.
            msg: The events' features, if the log has any, as they stand in the log.
            edge_type: Their types, if the log has any. A type may be new.
            late: What to do with an event older than the latest one observed: `"raise"` a
                `LateEventError`, `"insert"` it at its own time, or `"drop"` it.
            repeats: What to do with an event that equals an observed one in its ends, time, type
                and features: `"keep"` it as one more, `"skip"` it, or `"raise"` a `ValueError`.
            far_future: Accept a time that is absurdly long after the latest one.
        """
        record = self._record
        events, ends = self._arrivals(src, dst, t, msg, edge_type)
        observed = admit(record, events, ends, late, repeats, far_future)
        if self._live and self._live.is_far_behind:
            self._ask(LiveStream.settle)
        record.commit()
        return observed

    @exclusive
    def set_node_features(self, table: Any, side: Side | None = None) -> None:
        """Gives nodes features, in place of any that they had. The nodes may be new.

        Args:
            table: A DataFrame or a file with a column of ids, and the columns of a node table that
                the log was read with. It is encoded as in training.
            side: In a bipartite log, whose ids these are, where neither the name of their column
                nor the log says.
        """
        record = self._record
        later = read_later_nodes(table, record.schema, None if side is None else end_of(side))
        ends = record.ends(*(([], later.ids) if later.space else (later.ids, [])))
        record.set_features(ends, later.places, later.rows)
        record.commit()

    @exclusive
    def forget(
        self,
        node: Any = None,
        side: Side = "src",
        *,
        before: Any = None,
        after: Any = None,
        edge_type: Any = None,
    ) -> int:
        """Removes events as if they had never been observed, and returns how many.

        Args:
            node: Remove these nodes, with their events, ids and features.
            side: In a bipartite log, whose ids these are. Otherwise a node goes from both ends.
            before: Remove the events strictly before this time.
            after: Remove the events strictly after this time.
            edge_type: Remove the events of these types. With one of the others, remove only such
                events among those, and keep the nodes.
        """
        ways = sum(value is not None for value in (node, before, after))
        if ways > 1 or (not ways and edge_type is None):
            raise ValueError("give one of node, before and after, or an edge_type")
        if node is None and end_of(side):
            raise ValueError("side applies only with node")
        ledger, erased = self.ledger, np.empty(0, np.int64)
        rows = np.ones(len(ledger), bool)
        if node is not None:
            erased = np.unique(self._nodes(node, side)[0])
            erased = erased[erased < len(ledger.keys)]
            rows = np.isin(ledger.src, erased) | np.isin(ledger.dst, erased)
        elif before is not None:
            rows = ledger.t < self._one_time(before, "before")
        elif after is not None:
            rows = ledger.t > self._one_time(after, "after")
        profile = self._stream.log.profile
        if edge_type is not None:  # One that is not known removes nothing, as an id does.
            types = arriving_types(self.schema.types, profile, edge_type, 1)[0]
            rows &= np.isin(np.asarray(ledger.edge_type), np.asarray(types))
            erased = erased[:0]
        if rows.any() or len(erased):
            self._record = forgetting.without(
                self._record, rows, erased, num_trained_types(profile)
            )
        return int(rows.sum())

    @exclusive
    def update(
        self, *, older: int | None = None, progress: bool = True, **settings: Any
    ) -> dict[str, Any]:
        """Trains on from the current weights, over the new events and a sample of older ones.

        An event is new if it is later than all that the weights have learned, and is of the run's
        `target` if that had one. Returns the figures on the new events from before it trained,
        under `"test"`, and keeps them in `metrics["update"]`. With no new event nothing changes,
        and `"test"` is None. A calibrated predictor is calibrated anew, for the same horizon and
        type.

        Args:
            older: How many older events each epoch draws. By default, as many as are new, and at
                least 40 batches.
            progress: Show progress on standard error.
            **settings: Those of `fit` that concern negatives, the loss, the optimiser and ranking,
                and `epochs` and `seed`. They are by default the run's own, but for one epoch at
                a fifth of its `lr`, and a smaller sample for ranking. Your own `negatives` or
                `loss` must be given again each time.
        """
        config = self.metrics["config"]
        figures, new = updating.update(
            self._record, self._stream, config, settings, older, progress
        )
        if new:
            metrics = self.metrics | {"update": copy.deepcopy(figures)}
            parts = {"_record": new.record, "_stream": new.live.stream, "_live": new.live}
            if self._head:
                refitted = calibration.recalibrate(new.record, new.live.stream, self._head)
                parts["_head"], metrics["calibration"] = refitted
            vars(self).update(parts, metrics=metrics)  # One step, which no interrupt can divide.
        return figures

    @exclusive
    def calibrate(
        self, within: Any, *, test_from: Any = None, edge_type: Any = None
    ) -> dict[str, Any]:
        """Prepares `probability` for one horizon. The model and its scores stay as they are.

        Returns how reliable the probabilities are on a later period than they were learned from,
        and keeps that in `metrics["calibration"]`.

        Args:
            within: The horizon. For a log of datetimes, a `timedelta` or text such as `"7D"`,
                `"12h"` or `"30min"`. Otherwise a number in the log's own unit.
            test_from: The first time of the later period. By default that period is about the
                last 15% of the log, and at least two horizons.
            edge_type: The one type of event whose chance is wanted. By default, the run's target.
        """
        record, stream = self._record, self._ask(lambda live: live.stream)
        within = read_horizon(within, record.schema.clock.datetimes)
        cut = None if test_from is None else self._one_time(test_from, "test_from")
        if len(types := stream.log.event_type(self._entry_types(edge_type))) != 1:
            raise ValueError(f"calibrate takes one edge_type, not {len(types):,}")
        name = record.schema.types.names[types[0]] if record.schema.types else None
        head, report = calibration.calibrate(record, stream, within, cut, name)
        metrics = self.metrics | {"calibration": copy.deepcopy(report)}
        vars(self).update(_head=head, metrics=metrics)
        return report

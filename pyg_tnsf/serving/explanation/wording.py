"""Nodes, times and entries of the history, as the user would name them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.data.nodes import Node
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.history.log import Log

_MOST_TYPES = 3  # that a sentence lists
_HOURS_MATTER = pd.Timedelta(days=2)


class Wording:
    """For one question, whose time `t` is on the model's clock and whose new nodes are `fresh`."""

    def __init__(
        self, schema: Schema, ledger: Ledger, log: Log, fresh: Sequence[Node], t: float
    ) -> None:
        self.schema, self.ledger, self.log, self.fresh = schema, ledger, log, fresh
        self.bipartite, self._now = (
            schema.nodes.bipartite,
            log.profile.origin + t * log.profile.unit,
        )
        self.verb = "had" if self.bipartite else "linked with" if log.undirected else "linked to"

    def name(self, node: int, as_dst: bool = False) -> str:
        """A bare number would not read as a node, so it gets the name of its column."""
        name = str(self.schema.nodes.decode([node], self.fresh)[0])
        if not _is_number(name):
            return name
        if not self.bipartite:
            return f"node {name}"
        origin = self.schema.origin
        column = origin.header and (origin.dst if as_dst else origin.src)
        return f"{column or ('destination' if as_dst else 'source')} {name}"

    def when(self, entry: int) -> str:
        tick, clock = self._tick(entry), self.schema.clock
        if not clock.datetimes:
            return f"at time {self.schema.format_time(tick)}"
        then, now = (pd.Timestamp(int(t), unit="us", tz=clock.timezone) for t in (tick, self._now))
        day = f"on {then.day_name()} {then.day} {then.month_name()}"
        if now - then < _HOURS_MATTER and then != then.normalize():
            return f"{day} at {then:%H:%M}"
        return day if then.year == now.year else f"{day} {then.year}"

    def types(self, entries: Any) -> str:
        """The types of these entries in brackets, with their counts if there are several."""
        if not self.schema.types:
            return ""
        names = map(str, self._types(np.atleast_1d(entries)))
        counts = Counter(f"type {name}" if _is_number(name) else name for name in names)
        if len(counts) == 1:
            return f" ({next(iter(counts))})"
        listed = [f"{count:,} × {name}" for name, count in counts.most_common(_MOST_TYPES)]
        return f" ({', '.join(listed)}{', …' * (len(counts) > _MOST_TYPES)})"

    def ends(self, entry: int) -> tuple[int, int]:
        """The source and destination of the event behind an entry, which may be its inverse."""
        log = self.log
        src, dst = int(log.src[entry]), int(log.dst[entry])
        return (
            (dst, src) if log.profile.both_directions and log.edge_type[entry] % 2 else (src, dst)
        )

    def which(self, node: int, entry: int) -> str:
        """A node with one of its events, as in "p7, which ann had on Tuesday 3 March"."""
        src, dst = self.ends(entry)
        tail = f"{self.when(entry)}{self.types(entry)}"
        if dst == node:
            return f"{self.name(dst, True)}, which {self.name(src)} {self.verb} {tail}"
        return f"{self.name(src)}, which {self.verb} {self.name(dst, True)} {tail}"

    def event(self, entry: int) -> dict[str, Any]:
        """The event behind an entry, as `Predictor.events` lists it."""
        (src, dst), tick, ledger = self.ends(entry), self._tick(entry), self.ledger
        if ledger.undirected:
            rows = slice(ledger.t.searchsorted(tick), ledger.t.searchsorted(tick, "right"))
            is_it = (ledger.src[rows] == src) & (ledger.dst[rows] == dst)
            if ledger.edge_type is not None:
                is_it &= ledger.edge_type[rows] == self.log.edge_type[entry]
            src, dst = (src, dst) if is_it.any() else (dst, src)
        ids, t = self.schema.nodes.decode([src, dst]).tolist(), self.schema.decode_times(tick)
        event = {"src": ids[0], "dst": ids[1], "t": t}
        return event | {"edge_type": self._types([entry]).item()} if self.schema.types else event

    def _types(self, entries: Any) -> np.ndarray:
        return self.schema.types.decode(self.log.event_type(self.log.edge_type[entries]))

    def _tick(self, entry: int) -> Any:
        # Entries and rows differ in their order only within one time.
        return self.ledger.t[entry // self.log.entries_per_event].item()


def _is_number(name: str) -> bool:
    return name.lstrip("-").isdecimal()


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

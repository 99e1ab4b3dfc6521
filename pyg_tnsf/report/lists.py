"""A few of a predictor's lists, in the user's own ids.

They are kept out of its metrics, where an id would outlive `forget`.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from pyg_tnsf.serving.predictor import Predictor

_LISTS, _LENGTH, _HISTORY = 4, 10, 5
_LATEST = 500  # events, from which they are taken: a predictor goes back this far at little cost


class ExampleList(NamedTuple):
    source: Any
    when: str | None  # None for now
    type: Any  # None on a log without types
    new_only: bool
    history: list[Any]  # its latest distinct destinations, newest first
    offered: list[Any]
    chosen: list[Any] | None  # None where the list is for the future


def example_lists(predictor: "Predictor") -> list[ExampleList]:
    """The lists before some held-out events, evenly spaced, or for now if none is held out."""
    ledger, schema, metrics = predictor.ledger, predictor.schema, predictor.metrics
    src, dst, t, types = ledger.src, ledger.dst, ledger.t, ledger.edge_type
    events = np.arange(len(t))
    if types is not None and (target := metrics["config"]["target"]):
        events = events[np.isin(types, schema.types.encode(target))]
    held_out = events[events >= predictor.num_learned]
    events = (held_out if len(held_out) else events)[-_LATEST:]
    events = np.sort(events[np.unique(src[events], return_index=True)[1]])
    spaced = np.unique(np.linspace(0, len(events) - 1, _LISTS).astype(int))
    new_only, found = metrics.get("repeats", {}).get("rare", False), []
    for event in events[spaced]:
        own, partner = src == src[event], dst
        if schema.origin.undirected:
            own, partner = own | (dst == src[event]), src + dst - src[event]
        kind = None if types is None else schema.types.decode(types[event : event + 1]).tolist()[0]
        past, chosen, when, words = own, None, None, None
        if len(held_out):
            past, now = own & (t < t[event]), own & (t == t[event])
            now = now if types is None else now & (types == types[event])
            chosen = schema.nodes.decode(np.unique(partner[now])).tolist()
            when, words = schema.decode_times(t[event : event + 1]), schema.format_time(t[event])
        source = schema.nodes.decode(src[event : event + 1])
        asked = {} if kind is None else {"edge_type": kind}
        offered = predictor.top_k(source, when, _LENGTH, new_only=new_only, **asked).dst.tolist()
        latest = [*dict.fromkeys(partner[past][::-1].tolist())][:_HISTORY]
        history = schema.nodes.decode(np.array(latest, np.int64)).tolist()
        found.append(ExampleList(source[0], words, kind, new_only, history, offered, chosen))
    return found

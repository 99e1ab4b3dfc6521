"""Reading DATA as the command line says, and saying how it was read."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pyg_tnsf.cli.messages import tell
from pyg_tnsf.cli.options import READING, Options, given

if TYPE_CHECKING:
    from pyg_tnsf.data.temporal import TemporalData


def read(data: list[str], options: Options, aloud: bool = False) -> "TemporalData":
    """The log in these files. Warnings are always shown, and with `aloud` a summary too."""
    from pyg_tnsf.io.read import read_events

    reading = given(options, READING)
    for name in reading.keys() & {"features", "categorical", "node_columns"}:
        reading[name] = [part.strip() for value in reading[name] for part in value.split(",")]
    if reading.pop("no_features", False) and reading.setdefault("features", []):
        raise ValueError("--features and --no-features cannot both be given")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        events = read_events(data[0] if len(data) == 1 else data, **reading)
    warned = [str(warning.message) for warning in caught]
    for line in _summary(events, warned) if aloud else ():
        tell(line)
    for message in warned:
        tell(f"Warning: {message}")
    return events


def _summary(events: "TemporalData", warned: list[str]) -> Iterator[str]:
    schema = events.schema
    origin, nodes = schema.origin, schema.nodes
    columns = ""
    if origin.src is not None:
        src, dst, time = (
            repr(c) if origin.header else c for c in (origin.src, origin.dst, origin.time)
        )
        columns = f": sources in column {src}, destinations in {dst}, times in {time}"
    yield f"Read {len(events):,} events from {origin.name}{columns}."
    if nodes.bipartite:
        destinations = int(nodes.spaces.sum())
        yield (
            f"Two id spaces (bipartite): {len(nodes) - destinations:,} sources "
            f"and {destinations:,} destinations."
        )
    else:
        yield (
            f"One id space: {len(nodes):,} nodes, and a source and a destination with the same id "
            f"are one node. Links are {'undirected' if origin.undirected else 'directed'}."
        )
    if schema.types:
        yield f"There are {len(schema.types):,} types of event: {schema.types.listing()}."
    first, last = map(schema.format_time, (events.t[0], events.t[-1]))
    written = f", written as {schema.clock.format}" if schema.clock.format else ""
    yield f"Times run from {first} to {last}{written}."
    for note in origin.notes:
        if not any(note in message for message in warned):
            yield f"Note: {note}"

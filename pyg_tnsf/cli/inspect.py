"""`pyg-tnsf inspect`: how a log was read, and what it holds."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pyg_tnsf.cli.files import check_image
from pyg_tnsf.cli.messages import printable
from pyg_tnsf.cli.options import READING, Data, takes
from pyg_tnsf.cli.reading import read

if TYPE_CHECKING:
    from pyg_tnsf.data.features import Features
    from pyg_tnsf.data.summary import Summary
    from pyg_tnsf.data.temporal import TemporalData

Rows = Iterator[tuple[str, str]]

_DELIMITER_NAMES = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}


@takes(READING)
def inspect(
    data: Data,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw plots into this .png, .svg or .pdf file."),
    ] = None,
    **options: Any,
) -> None:
    """Show how a log is read and what it holds."""
    check_image(plot)
    from pyg_tnsf.data.summary import Summary

    events = read(data, options)
    summary = Summary.of(events)
    _print("How it was read", _reading(events))
    _print("What it holds", _contents(events, summary))
    _print("First events", _first_events(events))
    if plot is not None:
        from pyg_tnsf.report.log_plots import save_plots

        origin = events.schema.origin
        title = f"{len(events):,} events"
        if origin.header and origin.src is not None:
            title += f" from {origin.src} to {origin.dst}"
        save_plots(summary, plot, title=title, datetimes=events.schema.clock.datetimes)
        typer.echo(f"Plots are in {plot}")


def _print(title: str, rows: Rows) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False)
    table.add_column(style="cyan", no_wrap=True, min_width=13)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(name, Text(printable(value)))
    Console().print(Text(title, style="bold"), table, "")


def _feature_names(features: "Features") -> list[str]:
    return [f"{c.name} ({c.summary})" if c.summary else c.name for c in features.columns]


def _listing(values: Iterable[Any], limit: int = 8) -> str:
    names = [str(value) for value in values]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _reading(events: "TemporalData") -> Rows:
    schema = events.schema
    origin, clock, features = schema.origin, schema.clock, schema.features
    layout = origin.layout
    if origin.delimiter is not None:
        separator = _DELIMITER_NAMES.get(origin.delimiter, repr(origin.delimiter))
        layout += f", separated by {separator}, {'with' if origin.header else 'no'} header"
    yield "Layout", layout

    def column(key: str | None) -> str:
        return "" if key is None else f"column {repr(key) if origin.header else key}: "

    for role, key, text in zip(
        ("Source", "Destination"), (origin.src, origin.dst), schema.nodes.text, strict=True
    ):
        yield role, column(key) + ("text ids" if text else "integer ids")
    if clock.datetimes:
        times = f"datetimes ({clock.format or 'ISO 8601'}), in {clock.timezone} unless they say"
    else:
        times = "fractional numbers" if events.t.is_floating_point() else "whole numbers"
    yield "Time", column(origin.time) + times
    yield (
        "Id spaces",
        (
            "two (bipartite): a source and a destination with the same id are different nodes"
            if schema.nodes.bipartite
            else "one: a source and a destination with the same id are the same node"
        ),
    )
    yield "Direction", "undirected" if origin.undirected else "from source to destination"
    if schema.types:
        yield "Types", column(origin.edge_type) + _types(events)
    names = _feature_names(features)
    where = "from the .npy file beside it" if origin.features_beside else _listing(names)
    yield "Edge features", f"{features.width} wide: {where}" if names else "none"
    yield (
        "Node features",
        "none"
        if events.x is None
        else f"{events.x.shape[1]} wide: {_listing(_feature_names(schema.node_features))}",
    )
    yield "Labels", column(origin.label) + _labels(events) if "y" in events else "none"
    for note in origin.notes:
        yield "Note", note


def _types(events: "TemporalData") -> str:
    counts, names = events.edge_type.bincount(), events.schema.types.names
    by_count = counts.argsort(descending=True, stable=True)
    return _listing(f"{counts[index]:,} × {names[index]}" for index in by_count)


def _labels(events: "TemporalData") -> str:
    if events.y.is_floating_point():
        return f"numbers from {events.y.min():g} to {events.y.max():g}"
    classes = events.schema.origin.classes
    values, counts = (part.tolist() for part in events.y.unique(return_counts=True))
    return _listing(
        f"{count:,} × {classes[value] if classes else value}"
        for value, count in zip(values, counts, strict=True)
    )


def _contents(events: "TemporalData", summary: "Summary") -> Rows:
    schema, count = events.schema, len(events)

    def share(part: int) -> str:
        return f"{part:,} events ({part / count:.1%})"

    first, last = summary.t[0].item(), summary.t[-1].item()
    length = (
        timedelta(microseconds=last - first) if schema.clock.datetimes else f"{last - first:,.15g}"
    )
    yield "Events", f"{count:,}"
    yield "Span", f"{schema.format_time(first)} to {schema.format_time(last)} ({length})"
    nodes = f"{len(schema.nodes):,}: {summary.sources:,} sources"
    nodes += f", {summary.destinations:,} destinations"
    if (both := summary.sources + summary.destinations - len(summary.degrees)) > 0:
        nodes += f", {both:,} of them both"
    if idle := len(schema.nodes) - len(summary.degrees):
        nodes += f", {idle:,} with features but no events"
    yield "Nodes", nodes
    yield "Pairs", f"{summary.pairs:,} distinct"
    yield "Repeats", f"{share(summary.repeats.sum())} have a pair seen at an earlier time"
    yield (
        "Ties",
        (
            f"{share(summary.tied)} share a time; {len(summary.events_per_time):,} distinct times, "
            f"at most {summary.events_per_time.max():,} at one"
        ),
    )
    yield "Duplicates", f"{share(summary.duplicates)} repeat an earlier row's pair and time"
    yield "Self-loops", share(summary.self_loops)
    fifths = " / ".join(f"{arrivals:,}" for arrivals in summary.arrivals_by_part(5))
    yield "New nodes", f"{fifths} in each fifth of the events"


def _first_events(events: "TemporalData") -> Rows:
    schema, head = events.schema, events[:3]
    for src, dst, t in zip(
        schema.nodes.decode(head.src), schema.nodes.decode(head.dst), head.t, strict=True
    ):
        yield schema.format_time(t), f"{src} -> {dst}"

"""Options that several commands share. Their defaults and their checks are the library's."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

Options = dict[str, Any]

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="Text, Parquet or JSON files, a folder of them, or demo, wikipedia, reddit, mooc or "
        "lastfm.",
        show_default=False,
    ),
]
Model = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A run's folder, or a predictor's file.")
]
Bipartite = Annotated[
    bool | None,
    typer.Option(
        "--bipartite/--no-bipartite",
        help="Whether source 1 and destination 1 are two nodes.",
        rich_help_panel="What DATA holds",
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
JsonOut = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Also write the figures as JSON.")
]
CsvOut = Annotated[
    Path | None,
    typer.Option("--out", metavar="FILE", help="Write the CSV here, not to the terminal."),
]
RawIds = Annotated[
    bool, typer.Option("--raw-ids", help="Put no ' before text that a spreadsheet would run.")
]
AskedType = Annotated[
    str | None,
    typer.Option(
        "--type", metavar="TYPE", help="The type of event. By default, the model's target."
    ),
]
SomeTypes = Annotated[
    list[str] | None,
    typer.Option("--type", metavar="TYPE", help="Only events of this type. Repeatable."),
]
SaveAs = Annotated[
    Path | None,
    typer.Option("--save", metavar="PATH", help="Save it here, and leave MODEL as it is."),
]


def _group(panel: str | None, *rows: tuple[str, Any, str | None, str]) -> Options:
    """Annotations by parameter name, from rows of flag, type, metavar and help."""
    return {
        flag.split("/")[0].removeprefix("--").replace("-", "_"): Annotated[
            kind | None, typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)
        ]
        for flag, kind, metavar, text in rows
    }


_MODELS = (
    "echo (default), tetgn, tgn, jodie, dyrep, tgat, tpnet, or a rule: edgebank, recency, "
    "popularity, recency_popularity, cooccurrence."
)
DEVICE = _group(None, ("--device", str, "NAME", "cpu, cuda or cuda:N. A GPU if there is one."))
RANKING = _group(
    "Evaluation",
    ("--visibility", str, "RULE", "event (default): all before a query; window: before its 200."),
    (
        "--rank-queries",
        str,
        "N|all",
        "Events to rank, or 0. By default a sample, if they are many.",
    ),
    ("--rank-candidates", int, "N", "Rank among a random sample of N destinations."),
    ("--rank-k", int, "K", "The length of the lists that NDCG and recall measure."),
    ("--exact/--no-exact", bool, None, "Rank among all destinations, not as predict would."),
    ("--horizon", str, "TIME", "Also measure lists that are used for this long, as in 7D."),
)
TRAINING = {
    **_group(
        "What to predict",
        ("--target", list[str], "TYPE", "Train on and measure only this type. Repeatable."),
        ("--both-directions", bool, None, "Ask each event from its destination too."),
    ),
    **_group(
        "Model",
        ("--model", str, "NAME", _MODELS),
        ("--alpha", float, "A", "TETGN: the trajectory's gain per hop."),
        ("--beta", float, "B", "TETGN: its decay rate per second, or per unit of time."),
        ("--id-dim", int, "D", "TETGN: the width of IDs and trajectories."),
        ("--set", list[str], "NAME=VALUE", "Any other model option or setting. Repeatable."),
    ),
    **_group(
        "Training (the model's recipe fills in the rest)",
        ("--negatives", str, "NAME", "random, hybrid, walk, ens or curnm."),
        ("--num-negatives", int, "N", "Negatives per event."),
        ("--gamma", float, "G", "The share of hybrid negatives that is random."),
        ("--loss", str, "NAME", "bce or softmax."),
        ("--epochs", int, "N", "The most epochs."),
        ("--patience", int, "N", "Stop after this many epochs with no gain."),
        ("--stop-on", str, "NAME", "Choose the epoch on all measures, on rnd or on mrr."),
        ("--lr", float, "RATE", "The learning rate."),
        ("--batch-size", int, "N", "Events per step."),
        ("--seed", int, "S", "The same seed gives the same run."),
        ("--prefetch/--no-prefetch", bool, None, "Prepare batches on a second thread."),
    ),
    **_group(
        "Evaluation",
        ("--val-ratio", float, "SHARE", "Of the events, to validate on. May be 0."),
        ("--test-ratio", float, "SHARE", "Of the events, to test on. May be 0."),
        ("--val-from", str, "TIME", "The first time of validation, in place of a ratio."),
        ("--test-from", str, "TIME", "The first time of the test, in place of a ratio."),
        ("--hold-out-nodes", float, "SHARE", "Of the nodes, to hide from training."),
    ),
    **RANKING,
    **DEVICE,
}
# How a later file may differ from the one that a model was trained on.
LATER_FILE = _group(
    "Reading DATA",
    ("--src", str, "COLUMN", "Sources, by name or position from 0."),
    ("--dst", str, "COLUMN", "Destinations."),
    ("--time", str, "COLUMN", "Numbers or datetimes."),
    ("--edge-type", str, "COLUMN", "The type of each event, such as view or buy."),
    ("--time-format", str, "FORMAT", "As in '%d/%m/%Y %H:%M', or 'number'."),
    ("--timezone", str, "ZONE", "Of datetimes that name none. UTC by default."),
    ("--header/--no-header", bool, None, "Whether the first row names the columns."),
    ("--delimiter", str, "TEXT", "Up to four characters, 'tab' or 'space'."),
    ("--decimal", str, "CHAR", "'.' (default) or ','."),
    ("--encoding", str, "NAME", "As in cp1252. UTF-8 by default."),
    ("--quotes/--no-quotes", bool, None, "Whether double quotes enclose cells."),
    ("--drop-incomplete/--no-drop-incomplete", bool, None, "Drop rows that lack an id or a time."),
)
# What to do with newer events that are not simply new.
ARRIVAL = _group(
    "Newer events",
    ("--late", str, "RULE", "If one is older than the latest: raise (default), insert, drop."),
    ("--repeats", str, "RULE", "If one is observed already: raise (default), skip, keep."),
    ("--far-future", bool, None, "Accept one that is absurdly later than the others."),
)
NEWER = _group("Newer events", ("--events", str, "DATA", "Observe these first.")) | ARRIVAL
READING = (
    LATER_FILE
    | {"bipartite": Bipartite}
    | _group(
        "What DATA holds",
        ("--undirected/--directed", bool, None, "Whether an event links its nodes both ways."),
        ("--far-future", bool, None, "Keep an event that is absurdly later than the others."),
        ("--features", list[str], "COLUMNS", "Edge features: a,b,c or '*' for all others."),
        ("--no-features", bool, None, "Leave out the layout's edge features."),
        ("--categorical", list[str], "COLUMNS", "Features whose numbers are category codes."),
        ("--label", str, "COLUMN", "A label for each event."),
        ("--node-features", list[str], "FILE", "A table with a row for each id. Repeatable."),
        ("--node-columns", list[str], "COLUMNS", "The node tables' columns to use: a,b,c."),
    )
)
WHOSE = _group(
    "Whose lists",
    ("--source", list[str], "ID", "A source. Repeatable."),
    ("--sources", Path, "FILE", "Sources, one id a line."),
    ("--all-sources", bool, None, "Every source that has been observed."),
    ("--destination", list[str], "ID", "A destination. Repeatable."),
    ("--destinations", Path, "FILE", "Destinations, one id a line."),
    ("--all-destinations", bool, None, "Every destination that has been observed."),
)
CHOICE = _group(
    "What a list holds",
    ("--k", int, "N", "Its length. 10 by default."),
    ("--candidate", list[str], "ID", "Choose among these only. Repeatable."),
    ("--candidates", Path, "FILE", "The same, one id a line."),
    ("--exclude", list[str], "ID", "Leave this out of every list. Repeatable."),
    ("--exclude-ids", Path, "FILE", "The same, one id a line."),
    ("--exclude-pairs", Path, "FILE", "Leave out these rows of src and dst."),
)


def takes(shared: Options) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Declares what a command's `**options` are. One that is not given is None."""

    def declare(command: Callable[..., None]) -> Callable[..., None]:
        *own, rest = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in shared.items()
        ]
        command.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        return command

    return declare


def given(options: Options, group: Options) -> Options:
    """The options of a group that the user gave, as the library's keyword arguments."""
    values = {name: options[name] for name in group if options[name] not in (None, [])}
    if "rank_queries" in values:
        values["rank_queries"] = _typed(values["rank_queries"])
    for assignment in values.pop("set", ()):
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not (name and text):
            raise ValueError(f"--set takes NAME=VALUE, not {assignment!r}")
        if (name := name.replace("-", "_")) in values:
            raise ValueError(f"{name} is given twice")
        values[name] = _typed(text)
    return values


def _typed(text: str) -> bool | int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)

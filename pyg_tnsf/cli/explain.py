"""`pyg-tnsf explain`: the reasons for some links' scores."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from pyg_tnsf.cli.lists import At, pairs_in, warn_of_unseen
from pyg_tnsf.cli.options import DEVICE, AskedType, CsvOut, Model, RawIds, takes
from pyg_tnsf.cli.session import opened


@takes(DEVICE)
def explain(
    model: Model,
    source: Annotated[str | None, typer.Option(metavar="ID", help="The link's source.")] = None,
    destination: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Its destination. Repeatable.")
    ] = None,
    pairs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Explain these rows of src, dst and perhaps time."),
    ] = None,
    at: At = None,
    asked_type: AskedType = None,
    out: CsvOut = None,
    raw_ids: RawIds = False,
    **options: Any,
) -> None:
    """Write the reasons for some links' scores, with the events behind them, as CSV."""
    if not (bool(source) == bool(destination) != bool(pairs)):
        raise ValueError("give --source with --destination, or --pairs")
    with opened(model, options, out=out, inputs=(pairs,)) as predictor:
        from pyg_tnsf.cli.csv_output import write_csv

        if pairs:
            asked = pairs_in(pairs, predictor, at, asked_type)[1]
        else:
            asked = source, destination, at, asked_type
            warn_of_unseen(predictor, source, destination)
        reasons = predictor.explain(*asked)
        reasons["evidence"] = [
            json.dumps(events, ensure_ascii=False, default=lambda time: time.isoformat())
            for events in reasons.evidence
        ]
        write_csv(reasons, out, raw_ids)

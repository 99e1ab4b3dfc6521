"""`pyg-tnsf score`: how surprising each event was."""

from typing import Annotated, Any

import typer

from pyg_tnsf.cli.options import DEVICE, LATER_FILE, CsvOut, Model, RawIds, SomeTypes, given, takes
from pyg_tnsf.cli.session import opened, refuse_without


@takes(DEVICE | LATER_FILE)
def score(
    model: Model,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="Later events. By default, the observed ones."),
    ] = None,
    rivals: Annotated[
        int | None,
        typer.Option(metavar="N", help="Destinations to rank each among (100). 0 is quickest."),
    ] = None,
    types: SomeTypes = None,
    out: CsvOut = None,
    raw_ids: RawIds = False,
    **options: Any,
) -> None:
    """Score each event at its own time, with its rank and surprise, as CSV."""
    reading, count = given(options, LATER_FILE), {} if rivals is None else {"rivals": rivals}
    if data is None:
        refuse_without("DATA", **reading)
    elif types:
        raise ValueError("--type chooses among the observed events, so it does not apply with DATA")
    with opened(model, options, out=out, inputs=(data,)) as predictor:
        from pyg_tnsf.cli.csv_output import write_csv
        from pyg_tnsf.io.later import read_like

        events: Any = None, None, None, None, types or None
        if data is not None:
            events = read_like(data, predictor.schema, sort=False, **reading)
        write_csv(predictor.score_events(*events, **count), out, raw_ids)

"""`pyg-tnsf ids`: the sources and destinations that a saved predictor knows."""

from typing import Annotated

import typer

from pyg_tnsf.cli.lists import At
from pyg_tnsf.cli.options import CsvOut, Model, RawIds, SomeTypes
from pyg_tnsf.cli.session import opened


def ids(
    model: Model,
    side: Annotated[
        str | None, typer.Option(metavar="src|dst", help="Only this side's. By default, both.")
    ] = None,
    at: At = None,
    types: SomeTypes = None,
    out: CsvOut = None,
    raw_ids: RawIds = False,
) -> None:
    """Write the sources and destinations that a saved predictor has observed, as CSV."""
    if side not in (None, "src", "dst"):
        raise ValueError(f"--side must be src or dst, not {side!r}")
    with opened(model, {"device": "cpu"}, out=out) as predictor:
        import pandas as pd

        from pyg_tnsf.cli.csv_output import write_csv

        known = {"src": predictor.sources, "dst": predictor.destinations}
        sides = [side] if side else known
        tables = [pd.DataFrame({"side": s, "id": known[s](at, types or None)}) for s in sides]
        write_csv(pd.concat(tables, ignore_index=True), out, raw_ids)

"""`pyg-tnsf events`: what a saved predictor has observed."""

from pyg_tnsf.cli.options import CsvOut, Model, RawIds, SomeTypes
from pyg_tnsf.cli.session import opened


def events(
    model: Model, types: SomeTypes = None, out: CsvOut = None, raw_ids: RawIds = False
) -> None:
    """Write the events that a saved predictor holds, as CSV."""
    with opened(model, {"device": "cpu"}, out=out) as predictor:
        from pyg_tnsf.cli.csv_output import write_csv

        write_csv(predictor.events(types or None), out, raw_ids)

"""`pyg-tnsf evaluate`: a saved model on later events."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyg_tnsf.cli.files import check_output, predictor_file, write_json
from pyg_tnsf.cli.options import DEVICE, LATER_FILE, RANKING, JsonOut, Model, given, takes


@takes(DEVICE | RANKING | LATER_FILE)
def evaluate(
    model: Model,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Later events, read as the model's own log was.")
    ],
    out: JsonOut = None,
    **options: Any,
) -> None:
    """Evaluate a saved model on later events, beside the baselines."""
    path, ranking = predictor_file(model), given(options, RANKING)
    check_output(out, path, Path(data))
    from pyg_tnsf.cli.results import print_results
    from pyg_tnsf.io.later import read_like
    from pyg_tnsf.serving.predictor import Predictor
    from pyg_tnsf.training.settings import Settings

    Settings(**ranking)
    predictor = Predictor.load(path, options["device"])
    schema = predictor.schema
    src, dst, t, *rest = read_like(data, schema, **given(options, LATER_FILE))
    ticks, (last,) = schema.encode_times(t), schema.encode_times(predictor.last_time)
    if early := int((ticks <= last).sum()):
        raise ValueError(
            f"{early:,} of the {len(t):,} events in {data} are at or before "
            f"{schema.format_time(last)}, up to which the model has observed its log. Give later "
            "events only; the figures on its own test split are in its run's metrics.json"
        )
    figures = predictor.evaluate(src, dst, t, *rest, **ranking)
    if out:
        write_json(out, figures)
    print_results(figures)

"""`pyg-tnsf calibrate`: probabilities for a saved predictor."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyg_tnsf.cli.files import PREDICTOR, check_image, check_output, predictor_file, write_json
from pyg_tnsf.cli.messages import tell
from pyg_tnsf.cli.options import DEVICE, LATER_FILE, NEWER, AskedType, JsonOut, Model, SaveAs, takes
from pyg_tnsf.cli.session import opened


@takes(DEVICE | NEWER | LATER_FILE)
def calibrate(
    model: Model,
    within: Annotated[
        str,
        typer.Option(
            metavar="HORIZON", help="As in 7D, 12h or 30min. A number, if the log's times are."
        ),
    ],
    test_from: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Measure from this time on, and learn before it."),
    ] = None,
    asked_type: AskedType = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .png, .svg or .pdf. By default, beside the model."),
    ] = None,
    out: JsonOut = None,
    save: SaveAs = None,
    **options: Any,
) -> None:
    """Learn the chance that a pair links within a horizon, for predict --probability."""
    path = predictor_file(model)
    if save and (save / PREDICTOR).is_file():
        save /= PREDICTOR
    save = save or path
    check_output(save)
    check_image(plot := plot or save.with_name(f"{save.stem}.calibration.svg"))
    check_output(plot, path, save, out, options["events"])
    with opened(model, options, save, out) as predictor:
        report = predictor.calibrate(within, test_from=test_from, edge_type=asked_type)
    from pyg_tnsf.report.reliability import plot_reliability

    plot_reliability(report, plot)
    if out:
        write_json(out, report)
    typer.echo("\n".join(_lines(report)))
    if abs(report["predicted"] - report["links"]) > report["links"] / 4:
        tell("The prediction is off by over 25%. A later --test-from learns from newer events.")
    if not report["held_out"]:
        tell("The model has trained on this period, so later ones may be predicted less well.")
    tell(f"The plot is in {plot}")


def _lines(report: dict[str, Any]) -> list[str]:
    rows = {"Calibrated": report, "Rate rule": report["rule"]}
    return [
        f"Measured from {report['test_from']} to {report['test_to']}.",
        f"On average, {report['links']:,.1f} of {report['pairs']:,.0f} pairs linked within "
        f"{report['within']}.",
        "",
        f"{'':<16}{'Predicted':>14}{'Log loss':>14}",
        *(f"{n:<16}{r['predicted']:>14,.1f}{r['log_loss']:>14.4g}" for n, r in rows.items()),
        "",
        f"{'Probability':<16}{'Predicted':>14}{'True':>14}{'Pairs':>22}",
        *(
            "{:<16}{predicted:>14,.1f}{links:>14,.1f}{pairs:>22,.1f}".format(
                f"{row['low']:g} to {row['high']:g}", **row
            )
            for row in report["bins"]
        ),
    ]

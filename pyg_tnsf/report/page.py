"""A run's report as one HTML file, with no scripts and nothing to fetch."""

from collections.abc import Sequence
from typing import Any

import jinja2

from pyg_tnsf.report.comparison import Comparison, percent
from pyg_tnsf.report.lists import ExampleList


def render_report(metrics: dict[str, Any], lists: Sequence[ExampleList] = ()) -> str:
    """The page for `predictor.metrics`, or for the contents of a `metrics.json`."""
    charts = {}
    if metrics.get("curves"):
        from pyg_tnsf.report.curves import draw_curves  # Matplotlib is most of a report's cost.

        charts = draw_curves(metrics["curves"], metrics["best_epoch"])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyg_tnsf.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "thousands": "{:,}".format}
    settings = dict(metrics["config"])
    options = settings.pop("model_options")
    data = dict(metrics.get("data") or {})
    data["types"] = len(data.get("types") or ()) or None  # Their names have a table of their own.
    config = {
        "Data": {name: value for name, value in data.items() if value is not None},
        "Model": {"model": settings.pop("model"), "pyg_tnsf": metrics.get("version")} | options,
        "Settings": settings,
    }
    return environment.get_template("page.html").render(
        metrics=metrics,
        comparison=Comparison(metrics),
        lists=lists,
        charts=charts,
        config=config,
    )

"""The epochs section as a picture."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from pyg_tnsf.report.curves import STYLE

PEERS = ("PyG's TGN", "TGM's TGN")
WIDEST = 1.5  # in PyG epochs; a longer bar runs off the edge


def draw_epochs(rows: Iterable[dict], path: Path) -> None:
    """A panel for each log, with a bar for each model."""
    logs = pd.DataFrame(rows).groupby("Log", sort=False)
    with matplotlib.style.context(["default", STYLE, {"axes.grid": False}]):
        figure = Figure(figsize=(1.5 + 4 * len(logs), 3.8), layout="constrained")
        panels = figure.subplots(1, len(logs), sharey=True, squeeze=False)[0]
        for axes, (log, part) in zip(panels, logs, strict=True):
            ratios = part["PyG epochs"]
            colors = ["#c4cad3" if model in PEERS else "#7fa8ec" for model in part["Model"]]
            axes.barh(part["Model"], ratios, color=colors)
            for place, (ratio, took) in enumerate(zip(ratios, part["Epoch (s)"], strict=True)):
                text = f" {ratio:.2f} ({took:.1f} s){' → ' if ratio > WIDEST else ' '}"
                side = "right" if ratio > 0.9 else "left"
                axes.text(min(ratio, WIDEST), place, text, ha=side, va="center", size=9)
            axes.set(title=log, xlim=(0, WIDEST), xlabel="A training epoch, in PyG epochs")
        panels[0].invert_yaxis()
        figure.savefig(path, dpi=100, format="png")

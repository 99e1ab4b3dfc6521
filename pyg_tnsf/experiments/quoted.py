"""Test AP ×100 from the TETGN paper's Table II, for the models that this package lacks."""

from pyg_tnsf.experiments.datasets import DataSet

NOTE = "Rows marked quoted are from Table II of the TETGN paper (ten runs), and were not run here."

# A log is known by its size, not by its name. Each row is transductive, then inductive, as
# (mean, deviation).
_REDDIT, _WIKIPEDIA, _LASTFM = (672_447, 10_984), (157_474, 9_227), (1_293_103, 1_980)
_ROWS = {
    (*_REDDIT, 172): {
        "GAT": ((97.33, 0.2), (95.37, 0.3)),
        "GraphSAGE": ((97.65, 0.2), (96.27, 0.2)),
        "CAW-N": ((98.39, 0.1), (97.81, 0.1)),
        "PINT": ((98.79, 0.1), (98.25, 0.1)),
    },
    (*_WIKIPEDIA, 172): {
        "GAT": ((94.73, 0.2), (91.27, 0.4)),
        "GraphSAGE": ((93.56, 0.3), (91.09, 0.3)),
        "CAW-N": ((98.63, 0.1), (98.22, 0.1)),
        "PINT": ((98.40, 0.1), (97.14, 0.1)),
    },
    (*_REDDIT, 0): {"CAW-N": ((98.41, 0.1), (97.45, 0.1)), "PINT": ((97.35, 0.1), (94.72, 0.1))},
    (*_WIKIPEDIA, 0): {"CAW-N": ((98.58, 0.1), (98.15, 0.1)), "PINT": ((98.55, 0.1), (97.42, 0.2))},
    (*_LASTFM, 0): {"CAW-N": ((81.29, 0.1), (85.67, 0.5)), "PINT": ((77.06, 1.5), (81.57, 0.1))},
}


def quoted_rows(data: DataSet) -> dict[str, dict[str, float]]:
    """By model, the paper's figures from 0 to 1 under their columns. Empty for any other log."""
    events, nodes, width = data.size
    if width and not data.events.msg.any():  # LastFM's file has columns of zeros.
        width = 0
    return {
        model: {
            f"{subset}_rnd_ap{suffix}": value / 100
            for subset, figure in zip(("transductive", "inductive"), figures, strict=True)
            for suffix, value in zip(("", "_std"), figure, strict=True)
        }
        for model, figures in _ROWS.get((events, nodes, width), {}).items()
    }

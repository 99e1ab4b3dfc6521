"""TETGN with ATNSF, on LastFM listens.

    python examples/lastfm.py [FILE] [--epochs N]

α and d are the TETGN authors' for this log. We did not tune them, since we do not have it.
"""

from jodie_logs import run

# Its feature columns are placeholders.
predictor = run("lastfm", alpha=1.0, id_dim=20, features=[])

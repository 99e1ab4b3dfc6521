"""TETGN with ATNSF, on Reddit posts.

    python examples/reddit.py [FILE] [--epochs N]

α and d are the TETGN authors' for this log. We did not tune them, since we do not have it.
"""

from jodie_logs import run

predictor = run("reddit", alpha=2.0, id_dim=4)

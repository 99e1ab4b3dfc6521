"""TETGN with ATNSF, on Wikipedia edits.

    python examples/wikipedia.py [FILE] [--epochs N]

α and d are the TETGN authors' for this log. We did not tune them: we have these events, but not
their 172 edge features.
"""

from jodie_logs import run

predictor = run("wikipedia", alpha=2.0, id_dim=4)

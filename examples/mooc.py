"""TETGN with ATNSF, on students' actions in an online course.

    python examples/mooc.py [FILE] [--epochs N]

The TETGN paper has no MOOC run. It finds α = 2 best, and a wider d where edge features are missing;
this log has only four. We did not tune these, since we do not have it.
"""

from jodie_logs import run

predictor = run("mooc", alpha=2.0, id_dim=12)

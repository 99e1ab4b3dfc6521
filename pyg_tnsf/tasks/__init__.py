"""Whole jobs: from events to a predictor, or to figures."""

from pyg_tnsf.tasks.classification import classify
from pyg_tnsf.tasks.comparison import compare
from pyg_tnsf.tasks.fitting import fit
from pyg_tnsf.tasks.lists import rank_lists
from pyg_tnsf.tasks.tgb import fit_tgb

__all__ = ["classify", "compare", "fit", "fit_tgb", "rank_lists"]

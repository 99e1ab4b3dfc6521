"""Grids of runs, and the papers' tables and figures made from them."""

"""Event logs: the container, and how files and users' values become one."""

from pyg_tnsf.data.generate import generate_events, generate_shop_events
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.data.temporal import TemporalData

__all__ = ["Schema", "TemporalData", "generate_events", "generate_shop_events"]

"""A horizon as the user writes it."""

import math
import re
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

# Not "m", which is a minute to some and a month to others.
_SECONDS = {
    name: seconds
    for names, seconds in {
        "w week weeks": 7 * 86_400,
        "d day days": 86_400,
        "h hour hours": 3600,
        "min minute minutes": 60,
        "s sec second seconds": 1,
        "ms": 1e-3,
        "us": 1e-6,
    }.items()
    for name in names.split()
}
_PART = r"([0-9]+(?:\.[0-9]+)?) *([a-z]+) *"
_DURATION = "a duration such as '7D', '12h' or '30min'"


def read_horizon(within: Any, datetimes: bool, name: str = "within") -> float:
    """The horizon in the log's ticks, microseconds for datetimes. `name` is the option's."""
    ticks = _microseconds(within, name) if datetimes else _number(within, name)
    if not 0 < ticks < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {within!r}")
    return ticks


def describe_horizon(ticks: float, datetimes: bool) -> int | float | str:
    """A horizon for a JSON file or a message, which `read_horizon` reads back."""
    if not datetimes:
        return int(ticks) if ticks.is_integer() else ticks
    units = {
        unit: round(_SECONDS[unit.lower()] * 1e6) for unit in ("D", "h", "min", "s", "ms", "us")
    }
    return next(f"{int(ticks // size)}{unit}" for unit, size in units.items() if not ticks % size)


def _microseconds(within: Any, name: str) -> float:
    if isinstance(within, str) and re.fullmatch(f"(?:{_PART})+", text := within.strip().lower()):
        parts = re.findall(_PART, text)
        if unknown := [unit for _, unit in parts if unit not in _SECONDS]:
            raise ValueError(
                f"{unknown[0]!r} in {name}={within!r} is not a unit of one fixed length; "
                "use W, D, h, min, s, ms or us"
            )
        return round(1e6 * sum(float(count) * _SECONDS[unit] for count, unit in parts), 0)
    if isinstance(within, np.timedelta64) and np.datetime_data(within.dtype)[0] != "generic":
        with suppress(ValueError):  # Months and years have no fixed length.
            within = pd.Timedelta(within)
    if not isinstance(within, timedelta):
        raise ValueError(
            f"this log's times are datetimes, so {name} must be {_DURATION}, not {within!r}"
        )
    return round(within / timedelta(microseconds=1), 0)


def _number(within: Any, name: str) -> float:
    if isinstance(within, str | Real) and not isinstance(within, bool | np.timedelta64):
        with suppress(ValueError, OverflowError):
            return float(within)
    raise ValueError(
        f"this log's times are plain numbers, so {name} must be a number in their unit "
        f"(a day is 86400 if they are seconds), not {within!r}"
    )

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf.data.horizon import describe_horizon, read_horizon

WEEK = (
    "7D",
    "7d",
    " 1W ",
    "7 days",
    "168h",
    "6D 24H",
    "10080min",
    timedelta(7),
    pd.Timedelta(days=7),
)


@pytest.mark.parametrize("within", [*WEEK, np.timedelta64(1, "W")])
def test_a_duration_is_read_in_microseconds(within):
    assert read_horizon(within, datetimes=True) == 7 * 86_400e6


@pytest.mark.parametrize("text", ["7D", "36h", "90min", "1s", "1500ms", "1us"])
def test_a_duration_is_written_as_it_is_read(text):
    assert describe_horizon(read_horizon(text, True), True) == text


@pytest.mark.parametrize("within", [2.5, "2.5", np.float32(2.5)])
def test_a_number_is_in_the_logs_unit(within):
    assert read_horizon(within, datetimes=False) == 2.5


@pytest.mark.parametrize(
    ("datetimes", "cause", "values"),
    [
        (True, "must be a duration", [7, "7", "1:30", "-1D", "", None, pd.NaT, pd.DateOffset(1)]),
        (True, "must be a duration", [np.timedelta64(1, "M"), np.timedelta64("NaT", "s")]),
        (True, "not a unit of one fixed length", ["1m", "1M", "1 month", "1Y"]),
        (True, "positive and finite", ["0D", "0.1us", timedelta(-1), "9" * 400 + "D"]),
        (False, "must be a number", ["7D", timedelta(7), np.timedelta64(7, "D"), True, None, [7]]),
        (False, "positive and finite", [0, -1, np.nan, "inf"]),
    ],
)
def test_what_is_ambiguous_or_absurd_is_refused(datetimes, cause, values):
    for within in values:
        with pytest.raises(ValueError, match=cause):
            read_horizon(within, datetimes)

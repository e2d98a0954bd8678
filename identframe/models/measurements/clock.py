"""When each reading in a table was taken, in the model's time."""

from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import InputError
from identframe.tables import dates, holds_dates, numbers, refuse

DAYS = {
    "second": 1 / 86400,
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "year": 365.25,
}
# Times that agree this closely are the same time, written with fewer digits.
SAME_TIME = 1e-9


def row_times(
    column: pd.Series,
    used: np.ndarray,
    start: Any,
    unit: str,
    dayfirst: bool | None,
    lead: float,
) -> np.ndarray:
    """The time of each row; NaN where none is given.

    Without `start`, the earliest date is the time `lead`.
    """
    called_date = start is not None or "date" in str(column.name).lower()
    if not holds_dates(column, numbers_too=called_date):
        remedy = "Give times as numbers in the model's unit, or as dates."
        column.attrs["remedy"] = remedy
        times = numbers(column)
        if start is not None:
            refuse(column, 0, "is not a date, so start= has no meaning. Leave it out.")
        return times
    if (days := DAYS.get(str(unit).lower().removesuffix("s"))) is None:
        raise InputError(f"unit={unit!r} is none of: {', '.join(DAYS)}.")
    stamps = dates(column, dayfirst)

    def since(origin: pd.Timestamp) -> np.ndarray:
        return ((stamps - origin) / pd.Timedelta(days=1)).to_numpy(float) / days

    if start is None:
        times = since(stamps.min())
        # Empty rows at the top may already reach back that far.
        return times + max(0, lead - np.nanmin(times[used], initial=np.inf))
    given = pd.Series([start], name="start", dtype=object)
    given.attrs["source"] = "the options"
    times = since(dates(given, dayfirst)[0])
    for position in np.flatnonzero(used & (times < 0)):
        refuse(column, position, f"comes before start={start!r}. Start earlier.")
    return times


def nearest(times: np.ndarray, offered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each time the offered one that it stands for, and whether there is one."""
    ordered = np.sort(offered)
    places = np.searchsorted(ordered, times - SAME_TIME * np.abs(times))
    found = ordered[places.clip(max=len(ordered) - 1)]
    return found, np.isclose(times, found, SAME_TIME, atol=0, equal_nan=True)

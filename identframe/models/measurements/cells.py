"""What the cells of a table of data say: values, censoring, labels and times."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from identframe.errors import InputError, suggest
from identframe.tables import dates, fold, holds_dates, is_blank, match, numbers, refuse

_BOUND = re.compile(r"\s*([<>]=?|[≤≥])\s*(.*)")
_FLAGS = {"0": 0, "false": 0, "no": 0, "=": 0, "-1": -1, "<": -1, ">": 1}
_FLAGS |= {"below": -1, "left": -1, "above": 1, "right": 1}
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


def refuse_any(column: pd.Series, wrong: Any, complaint: str) -> None:
    """Raise an error that names the first of the wrong cells, if there is one."""
    for position in np.flatnonzero(wrong):
        refuse(column, position, complaint)


def labels(column: pd.Series, names: Collection[str], what: str) -> np.ndarray:
    """The model's name for the label in each cell."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    meant = np.array([match(label, names) for label in distinct], object)[codes]
    for position in np.flatnonzero(pd.isna(meant)):
        hint = suggest(str(column.iloc[position]), names)
        refuse(column, position, f"is no {what} of the model. {hint}")
    return meant


def values_and_sides(
    column: pd.Series, censored: bool | Mapping[Any, str], missing: Collection[Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's number, its censoring (-1, 0, +1), and whether it allows equality."""
    sides, closed = np.zeros(len(column), int), np.zeros(len(column), bool)
    marks = _marks(censored)
    if marks or not pd.api.types.is_numeric_dtype(column):
        column = column.astype(object)
        cells = column.to_numpy(copy=True)
        for position, cell in enumerate(cells):
            meant = marks.get(fold(cell), "")
            if bound := _BOUND.fullmatch(meant if meant[1:] else str(cell)):
                if not censored:
                    refuse(
                        column,
                        position,
                        "is a limit, not a reading. Give censored=True to use it as a "
                        "censored reading, or empty the cell to leave it out.",
                    )
                if is_blank(bound[2]):
                    refuse(column, position, "needs a number after its sign.")
                sides[position] = -1 if bound[1][0] in "<≤" else 1
                closed[position] = bound[1] not in "<>"
                cells[position] = float(bound[2]) if meant[1:] else bound[2]
        column[:] = cells
    column.attrs["remedy"] = (
        "Correct it or empty the cell. If it marks a gap, list it in missing=; if a "
        "reading beyond a limit, say so like censored={'BLQ': '<0.05'}."
    )
    values = numbers(column, missing)
    refuse_any(column, np.isinf(values), "is not finite. Correct it, or empty the cell.")
    return values, sides, closed


def flagged_sides(column: pd.Series, censored: bool | Mapping[Any, str]) -> np.ndarray:
    """The censoring (-1, 0, +1) that a column of flags gives to its rows."""
    folded = ["0" if is_blank(cell) else fold(cell) for cell in column]
    # To some programs a flag of 1 means below and to others above, so it needs a -1
    # beside it, in the column that `Model.data` has, or else the user's word.
    ours = fold(column.name) == "censored"
    flags = _FLAGS | ({"1": 1} if "-1" in folded else {})
    flags = {flag: side for flag, side in flags.items() if ours or "1" not in flag}
    flags |= {flag: -1 if m[0] in "<≤" else 1 for flag, m in _marks(censored).items()}
    for position, flag in enumerate(folded):
        if flag not in flags:
            refuse(
                column,
                position,
                "does not say on which side of its value the reading lies. Give "
                f"censored={{{flag!r}: '<'}} for below, or '>' for above.",
            )
    return np.array([flags[flag] for flag in folded], int)


def _marks(censored: bool | Mapping[Any, str]) -> dict[str, str]:
    if not isinstance(censored, Mapping):
        return {}
    for mark, meant in censored.items():
        if not re.fullmatch(r"([<>]=?|[≤≥]) *(-?\d*\.?\d+(e[-+]?\d+)?)?", str(meant)):
            raise InputError(
                f"censored= says that {mark!r} means {meant!r}. Give a limit such as "
                "'<0.05' or, for a flag beside the limit, just '<' or '>'."
            )
    return {fold(mark): meant for mark, meant in censored.items()}


def row_times(
    column: pd.Series,
    rows: np.ndarray,
    start: Any,
    unit: str,
    dayfirst: bool | None,
    lead: float,
) -> np.ndarray:
    """The time of each of these rows; NaN where none is given.

    Without `start`, the earliest date is the time `lead`.
    """
    called_date = start is not None or "date" in str(column.name).lower()
    if not holds_dates(column, numbers_too=called_date):
        remedy = "Give times as numbers in the model's unit, or as dates."
        column.attrs["remedy"] = remedy
        times = numbers(column)
        if start is not None:
            refuse(column, 0, "is not a date, so start= has no meaning. Leave it out.")
        return times[rows]
    if (days := DAYS.get(str(unit).lower().removesuffix("s"))) is None:
        raise InputError(f"unit={unit!r} is none of: {', '.join(DAYS)}.")
    stamps = dates(column, dayfirst)

    def since(origin: pd.Timestamp) -> np.ndarray:
        return ((stamps - origin) / pd.Timedelta(days=1)).to_numpy(float)[rows] / days

    if start is None:
        times = since(stamps.min())
        # Empty rows at the top may already reach back that far.
        return times + max(0, lead - np.nanmin(times, initial=np.inf))
    given = pd.Series([start], name="start", dtype=object)
    given.attrs["source"] = "the options"
    times = since(dates(given, dayfirst)[0])
    refuse_any(
        column.iloc[rows], times < 0, f"comes before start={start!r}. Start earlier."
    )
    return times


def nearest(times: np.ndarray, offered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each time the offered one that it stands for, and whether there is one."""
    ordered = np.sort(offered)
    places = np.searchsorted(ordered, times - SAME_TIME * np.abs(times))
    found = ordered[places.clip(max=len(ordered) - 1)]
    return found, np.isclose(times, found, SAME_TIME, atol=0, equal_nan=True)

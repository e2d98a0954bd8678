"""From cells to dates. Whether day or month comes first is proved, never guessed."""

import datetime
import re
from typing import Any

import pandas as pd

from identframe.tables.cells import is_blank, numbers, plain, refuse

_YEAR_LAST = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}([./-])\d{1,2}\1\d{1,2}(?!\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_MONTH_NAMED = re.compile(
    rf"(?:\d{{1,2}}[ -]{_MONTH}|{_MONTH} \d{{1,2}}),?[ -]\d{{2,4}}", re.IGNORECASE
)
# Spreadsheets count days from the end of 1899; these are the years 1927 to 2119.
_SERIALS = (10_000, 80_000)
_COMPACT = (1900_01_01, 2199_12_31)


def is_date(cell: Any) -> bool:
    """Whether a cell holds a date in one of the usual spellings."""
    if not isinstance(cell, str):
        return isinstance(cell, datetime.date)
    return any(p.match(plain(cell)) for p in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED))


def holds_dates(column: pd.Series, numbers_too: bool = False) -> bool:
    """Whether most of a column is dates.

    With ``numbers_too``, spreadsheet serial numbers and 20240131 count as well.
    """
    if pd.api.types.is_numeric_dtype(column):
        filled = column.dropna()
        within = (filled.between(*span).all() for span in (_SERIALS, _COMPACT))
        return numbers_too and any(within)
    filled = [cell for cell in column if not is_blank(cell)]
    return 2 * sum(map(is_date, filled)) > len(filled)


def dates(column: pd.Series, dayfirst: bool | None = None) -> pd.Series:
    """A column of `read_table` as UTC times, NaT where it is blank."""
    if pd.api.types.is_numeric_dtype(column):
        days = pd.Series(numbers(column))
        if days.max() <= _SERIALS[1]:
            return pd.to_datetime(days, unit="D", origin="1899-12-30", utc=True)
        stamps = pd.to_datetime(
            days.map("{:.0f}".format), format="%Y%m%d", errors="coerce", utc=True
        )
    else:
        texts = [plain(str(cell)) if is_date(cell) else "" for cell in column]
        found = [_YEAR_LAST.match(text) for text in texts]
        if dayfirst is None:
            dayfirst = _day_is_first(column, found)
        texts = [
            _year_first(each, dayfirst) if each else text
            for text, each in zip(texts, found, strict=True)
        ]
        stamps = pd.to_datetime(
            pd.Series(texts), format="mixed", errors="coerce", utc=True
        )
    for position in stamps.index[stamps.isna()]:
        if not is_blank(column.iloc[position]):
            refuse(column, position, "is not a date. Write it like 2024-01-31.")
    return stamps


def _day_is_first(column: pd.Series, found: list[re.Match[str] | None]) -> bool:
    matches = [(position, each) for position, each in enumerate(found) if each]
    if any(int(each[1]) > 12 or each[2] == "." for _, each in matches):
        return True
    if not any(int(each[3]) > 12 for _, each in matches):
        for position, each in matches:
            if int(each[1]) != int(each[3]):
                refuse(
                    column,
                    position,
                    "could have the day or the month first. Give dayfirst=True or "
                    "dayfirst=False, or write dates like 2024-01-31.",
                )
    return False


def _year_first(found: re.Match[str], dayfirst: bool) -> str:
    day, month = (found[1], found[3]) if dayfirst else (found[3], found[1])
    year = found[4]
    if len(year) == 2:
        year = str(datetime.datetime.strptime(year, "%y").year)
    if int(month) > 12:  # pandas would swap the two
        return ""
    return f"{year}-{month:0>2}-{day:0>2}{found.string[found.end() :]}"

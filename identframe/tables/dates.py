"""From cells to dates. Whether day or month comes first is proved, never guessed."""

import re
from typing import Any

import pandas as pd

from identframe.tables.cells import is_blank, numbers, plain, refuse

_YEAR_LAST = r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)"
_YEAR_FIRST = r"\d{4}[./-]\d{1,2}[./-]\d{1,2}(?!\d)"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?:{_MONTHS})[a-z]{{0,6}}\.?"
_MONTH_NAMED = rf"(?:\d{{1,2}}[ -]{_MONTH}|{_MONTH} \d{{1,2}}),?[ -]\d{{2,4}}"
_DATE = re.compile(f"{_YEAR_LAST}|{_YEAR_FIRST}|{_MONTH_NAMED}", re.IGNORECASE)
_NAMES = dict(enumerate(_MONTHS.split("|"), 1))
# Spreadsheets count days from the end of 1899; these are the years 1927 to 2119.
_SERIALS = (10_000, 80_000)
_COMPACT = 1000_00_00  # pandas would read a shorter 240131 as a day in 2401


def dates(column: pd.Series, dayfirst: bool | None = None) -> pd.Series:
    """A column of `read_table` as UTC times, NaT where it is blank."""
    if pd.api.types.is_numeric_dtype(column):
        days = pd.Series(numbers(column))
        if days.max() <= _SERIALS[1]:
            return pd.to_datetime(days, unit="D", origin="1899-12-30", utc=True)
        texts, layout = [f"{day:.0f}" if day > _COMPACT else "" for day in days], "%Y%m%d"
    else:
        texts = [plain(cell) if is_date(cell) else "" for cell in column]
        texts, layout = _with_months_named(column, texts, dayfirst), "mixed"
    stamps = pd.to_datetime(pd.Series(texts), format=layout, errors="coerce", utc=True)
    for position in stamps.index[stamps.isna()]:
        if not is_blank(column.iloc[position]):
            refuse(column, position, "is not a date. Write it like 2024-01-31.")
    # Years of two digits are put within fifty of today, which can part two neighbours.
    has_century = all(re.search(r"\d{4}", text) for text in texts if text)
    if not has_century and stamps.dt.year.max() - stamps.dt.year.min() > 50:
        refuse(column, stamps.argmax(), "has no century. Write all four digits.")
    return stamps


def holds_dates(column: pd.Series, numbers_too: bool = False) -> bool:
    """Whether most of a column is dates.

    With `numbers_too`, spreadsheet serial numbers and 20240131 count as well.
    """
    if pd.api.types.is_numeric_dtype(column):
        return numbers_too and bool(column.min() >= _SERIALS[0])
    filled = [cell for cell in column if not is_blank(cell)]
    return 2 * sum(map(is_date, filled)) > len(filled)


def is_date(cell: Any) -> bool:
    """Whether a cell holds a date in one of the usual spellings."""
    return bool(_DATE.match(plain(cell)))


def _with_months_named(
    column: pd.Series, texts: list[str], dayfirst: bool | None
) -> list[str]:
    """Dates such as 1/2/24 in a spelling that pandas cannot read in another order."""
    found = {i: m for i, text in enumerate(texts) if (m := re.match(_YEAR_LAST, text))}
    if dayfirst is None:
        short = {i: m for i, m in found.items() if len(m[4]) == 2}
        if len({m[4] for m in short.values()}) > len({m[1] for m in short.values()}):
            refuse(column, min(short), "may start with its year. Write all four digits.")
        dayfirst = any(int(m[1]) > 12 or m[2] == "." for m in found.values())
        if not dayfirst and all(int(m[3]) <= 12 for m in found.values()):
            for position in (i for i, m in found.items() if int(m[1]) != int(m[3])):
                refuse(
                    column,
                    position,
                    "could have the day or the month first. Give dayfirst=True or "
                    "dayfirst=False, or write dates like 2024-01-31.",
                )
    for i, m in found.items():
        day, month = m.group(1, 3) if dayfirst else m.group(3, 1)
        texts[i] = f"{day} {_NAMES.get(int(month), '?')} {texts[i][m.start(4) :]}"
    return texts

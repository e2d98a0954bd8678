"""From cells to numbers, with nothing guessed and nothing dropped in silence."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from identframe.errors import InputError
from identframe.tables.names import fold

BLANKS = frozenset(
    ["", "na", "n/a", "n.a", "nan", "-nan", "#n/a", "null", "none", "missing", "-", "–"]
)

# By decimal mark: a sign, digits that may be grouped in threes, and an exponent.
_NUMBER = {
    mark: rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[eEdD][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_IS_NUMBER = {mark: re.compile(pattern) for mark, pattern in _NUMBER.items()}
# A column of just these signs can go to NumPy whole, which is ten times as fast.
_ONLY_ORDINARY = re.compile(r"[-+.\deE]*")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ENOUGH = 3  # cells of one form that are no coincidence
_BOUND = re.compile(r"[<>≤≥]=?\s*")
# A line that is a number under this decimal mark and under no other.
_SETTLES = {
    mark: re.compile(
        rf"^[<>≤≥= ]*(?!{_NUMBER[other]}$){_NUMBER[mark]}$", flags=re.MULTILINE
    )
    for mark, other in (".,", ",.")
}


def plain(text: str) -> str:
    """Text with ordinary digits, spaces and minus signs."""
    if text.isascii():
        return text.strip()
    # Compatibility forms would turn 10³ into 103.
    wide = (
        unicodedata.normalize("NFKC", letter)
        if letter.isspace() or unicodedata.east_asian_width(letter) == "F"
        else letter
        for letter in text
    )
    return "".join(wide).replace("−", "-").strip()


def is_blank(cell: Any) -> bool:
    """Whether a cell is empty, or says that it has no value."""
    return fold(cell) in BLANKS if isinstance(cell, str) else bool(pd.isna(cell))


def is_number(cell: Any) -> bool:
    """Whether a cell holds a number, or a bound such as ``<0.05``, in any notation."""
    if not isinstance(cell, str):
        return isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
    text = _BOUND.sub("", plain(cell), count=1)
    return any(_parse(text, mark) is not None for mark in ".,")


def decimal_mark(columns: Iterable[Iterable[Any]]) -> str | None:
    """The decimal mark that most columns prove; None if no cell settles it."""
    votes = dict.fromkeys(_SETTLES, 0)
    for column in columns:
        text = "\n".join(cell for cell in column if isinstance(cell, str))
        for mark, pattern in _SETTLES.items():
            if "," in text or (mark == "." and "." in text):
                votes[mark] += bool(pattern.search(text))
    if votes["."] == votes[","]:
        return None
    return max(votes, key=votes.__getitem__)


def numbers(column: pd.Series, blanks: Collection[Any] = ()) -> np.ndarray:
    """A column of `read_table` as floats, NaN where it is blank or among ``blanks``.

    Any other cell that is no number, or that could be two, is an error that names it.
    """
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values = _from_cells(column, blanks)
    codes = np.array([_parse(str(each), ".") for each in blanks], float)
    return np.where(np.isin(values, codes), np.nan, values)


def _from_cells(column: pd.Series, blanks: Collection[Any]) -> np.ndarray:
    cells = column.to_numpy(object)
    mark = column.attrs.get("decimal") or _own_mark(column)
    if mark == "." and _ONLY_ORDINARY.fullmatch("".join(map(str, cells))):
        with contextlib.suppress(ValueError):
            return np.where(cells == "", np.nan, cells).astype(float)
    skipped, values = {fold(each) for each in blanks}, np.full(len(cells), np.nan)
    for position, cell in enumerate(cells):
        if isinstance(cell, str):
            value = _parse(plain(cell), mark)
        else:
            value = cell if is_number(cell) else None
        if value is not None:
            values[position] = value
        elif not is_blank(cell) and fold(cell) not in skipped:
            _refuse_number(column, position, mark)
    return values


def refuse(column: pd.Series, position: int | np.integer, complaint: str) -> NoReturn:
    """Raise an error that names one cell by its file, row and column."""
    cell = column.iloc[position]
    shown = repr(cell[:60]) if isinstance(cell, str) else str(cell)
    source = column.attrs.get("source", "the table")
    raise InputError(
        f"In {source}, row {column.index[position]}, column {column.name!r}: "
        f"{'a missing value' if cell == '' or pd.isna(cell) else shown} {complaint}"
    )


def _parse(text: str, mark: str) -> float | None:
    if _IS_NUMBER[mark].fullmatch(text):
        digits = re.sub(rf"[^-+\deEdD{mark}]", "", text).replace(",", ".")
        return float(digits.lower().replace("d", "e"))
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return -np.inf if text.startswith("-") else np.inf
    return None


def _own_mark(column: pd.Series) -> str:
    """The decimal mark of a column in a table that settles none."""
    if mark := decimal_mark([column]):
        return mark
    texts = [plain(cell) if isinstance(cell, str) else "" for cell in column]
    # Points group thousands only where commas are decimal, and a file of that kind
    # is not separated by commas. Elsewhere it takes whole numbers to raise the doubt.
    separator = column.attrs.get("separator")
    whole = [len(str(cell)) for cell in column if re.fullmatch(r"[1-9]\d*", str(cell))]
    points_may_group = separator == ";" or (
        separator != "," and 0 < max(whole, default=0) <= 3
    )
    doubtful = [i for i, text in enumerate(texts) if _EITHER.fullmatch(text)]
    # Counts as a spreadsheet exports them: 5, 140, "2,008". Were the commas decimal,
    # some cell would have fewer than three digits after one.
    grouped = [i for i in doubtful if "," in texts[i]]
    if (
        separator == ","
        and min(len(grouped), len(whole)) >= _ENOUGH
        and max(whole) <= 3
    ):
        return "."
    for position in doubtful:
        if "," in (text := texts[position]) or points_may_group:
            refuse(
                column,
                position,
                f"could be {_parse(text, '.'):g} or {_parse(text, ','):g}. Give "
                "decimal='.' or decimal=',', or save it without thousands marks.",
            )
    return "."


def _refuse_number(column: pd.Series, position: int, mark: str) -> NoReturn:
    cell = column.iloc[position]
    if isinstance(cell, str) and is_number(cell) and not _BOUND.match(plain(cell)):
        complaint = f"does not use the decimal mark {mark!r} of the other cells."
    else:
        complaint = "is not a number. " + column.attrs.get(
            "remedy", "Correct it, or empty the cell."
        )
    refuse(column, position, complaint)

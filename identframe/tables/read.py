"""Finding the table in a file: its separator, its sheet, its header and its end."""

import contextlib
import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from identframe.errors import IdentframeWarning, InputError
from identframe.tables.cells import decimal_mark, is_blank, is_number, numbers
from identframe.tables.dates import is_date
from identframe.tables.names import fold, without_unit

WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", *WORKBOOKS)

# Of text, or of a workbook once unpacked. Its cells take some ten times as much memory.
MAX_BYTES = 256 * 2**20
# How far down the header may lie, and how many lines decide the separator.
_HEAD = 200
_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum|mean|average|avg|median|min|max|std?|sd|stdev):?"
)

Rows = dict[int, list[Any]]


def read_table(
    source: str | Path | pd.DataFrame,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    expect: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file as people save them.

    Titles and notes around the table, empty rows and a row of units are passed over,
    and a row of totals with a warning. A column of numbers comes back as floats, any
    other as it was written. The index holds the row numbers in the file. A DataFrame
    keeps its index and gets the same treatment of its cells.

    Parameters
    ----------
    sheet
        Of a workbook; needed only if several sheets could be meant.
    decimal
        ``"."`` or ``","``; needed only if no cell settles what ``1.234`` means.
    encoding
        Of a text file.
    expect
        Names that the header is likely to hold; they help to find it.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source)
    elif isinstance(source, str | Path):
        table = _from_file(Path(source), sheet, encoding, {fold(n) for n in expect})
    else:
        raise InputError(
            f"A table is a DataFrame or a file's path, not {type(source).__name__}."
        )
    if table.empty:
        raise InputError(f"There are no rows of data in {table.attrs['source']}.")
    table.attrs["decimal"] = decimal or decimal_mark(
        column.tolist() for _, column in table.items()
    )
    for position, (_, column) in enumerate(table.items()):
        # A column that is not all numbers is refused only if it is used as such.
        with contextlib.suppress(InputError):
            table.isetitem(position, numbers(column))
    return table


def _from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    levels = [n for n in frame.index.names if n not in (None, "row", *frame.columns)]
    table = frame.reset_index(levels) if levels else frame.copy()
    table.columns = pd.Index([_tidy(str(name)) for name in table.columns])
    table.attrs = {"source": "the table", **frame.attrs}
    return table


def _from_file(
    path: Path, sheet: str | None, encoding: str, expect: set[str]
) -> pd.DataFrame:
    name, separator = repr(path.name), None
    try:
        _check_size(name, path.stat().st_size)
        if path.suffix.lower() in WORKBOOKS:
            title, rows = _workbook_rows(path, sheet, expect)
            name += f", sheet {title!r}"
        else:
            separator, rows = _text_rows(path.read_text(encoding, errors="replace"))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except Exception as error:  # Damaged files raise whatever their parser meets first.
        raise InputError(
            f"Cannot read {name} ({error}). Save it again as CSV in UTF-8 or as xlsx."
        ) from None
    if not rows:
        raise InputError(f"There is no table in {name}: it is empty.")
    table = _frame(rows, name, expect)
    table.attrs = {"source": name, "separator": separator}
    return table


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds over {MAX_BYTES // 2**20} MB. Keep only the rows and "
            "columns that are needed, or pass a DataFrame."
        )


def _text_rows(text: str) -> tuple[str, Rows]:
    """The separator that sets the most numbers apart, and the rows by their line."""
    lines = io.StringIO(text).readlines()
    if "\0" in text[:4]:
        raise ValueError("it is not UTF-8; for other text give encoding='utf-16'")

    def split(lines: list[str], separator: str) -> Rows:
        if separator == " ":
            lines = [re.sub(r"^# ", "#", " ".join(line.split())) for line in lines]
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, list(map(_tidy, row))) for row in reader)
        return {line: row for line, row in rows if any(row)}

    def values_set_apart(separator: str) -> int:
        rows = split(lines[:_HEAD], separator).values()
        return sum(_is_value(cell) for row in rows if len(row) > 1 for cell in row)

    separator = max("\t;|,", key=values_set_apart)
    if not values_set_apart(separator):
        separator = " " if values_set_apart(" ") else ","
    rows = split(lines, separator)
    for line, row in rows.items():
        # A quote that is never closed swallows the rows after it.
        if row[-1].count("\n") > 1:
            swallowed = row[-1].splitlines()[1:]
            if all(each.count(separator) >= max(len(row) - 1, 1) for each in swallowed):
                raise ValueError(f"a quote opens in row {line - len(swallowed)}")
    return separator, rows


def _workbook_rows(path: Path, sheet: str | None, expect: set[str]) -> tuple[str, Rows]:
    """The title and rows of the sheet that is named, or else the one with the table."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_size(repr(path.name), sum(part.file_size for part in archive.filelist))
    sheets: dict[str, Rows] = {}
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for page in book.worksheets:
            if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
                page.reset_dimensions()  # Some writers state a wrong size.
                sheets[page.title] = {
                    line: ["" if cell is None else _tidy(cell) for cell in row]
                    for line, row in enumerate(page.values, 1)
                    if any(cell is not None and str(cell).strip() for cell in row)
                }

    def merit(rows: Rows) -> tuple[int, bool]:
        head = list(rows.values())[:_HEAD]
        records = sum(
            len(_filled(row)) > 1 and any(map(_is_value, row)) for row in head
        )
        return max((_matches(row, expect) for row in head), default=0), records > 1

    merits = {title: merit(rows) for title, rows in sheets.items()}
    best = [title for title in sheets if merits[title] == max(merits.values())]
    if len(best) != 1 and (not best or any(merits[best[0]])):
        raise InputError(
            f"Say which sheet of {path.name!r} holds the table, with sheet= one of "
            f"{', '.join(map(repr, best or book.sheetnames))}."
        )
    return best[0], sheets[best[0]]


def _frame(rows: Rows, name: str, expect: set[str]) -> pd.DataFrame:
    def merit(line: int) -> tuple[int, bool, int]:
        filled = _filled(rows[line])
        words = len(filled) > 1 and not any(map(_is_value, filled))
        return _matches(filled, expect) * (len(filled) > 1), words, len(set(filled))

    top = max(list(rows)[:_HEAD], key=merit)
    header = rows[top]
    if all(map(_is_value, _filled(header))):
        raise InputError(
            f"{name} has no header. Add a first row that names the columns."
        )
    body = _body({line: rows[line] for line in rows if line > top}, name, expect)

    named = max(position for position, cell in enumerate(header) if cell != "") + 1
    for line, row in body.items():
        if len(row) > len(header) and any(map(_is_value, row[named:])):
            raise InputError(
                f"In {name}, row {line} has more cells than the header in row {top}. "
                "Name every column, and quote any cell that holds the separator."
            )
    table = pd.DataFrame(
        [row[:named] + [""] * (named - len(row)) for row in body.values()],
        index=pd.Index(list(body), name="row"),
        columns=[_column_name(cell) for cell in header[:named]],
        dtype=object,
    )
    return table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]


def _body(rows: Rows, name: str, expect: set[str]) -> Rows:
    """The rows below the header, less units, comments, footnotes and totals."""

    def is_remark(row: list[Any]) -> bool:
        return not any(map(_is_value, row)) and not _matches(row, expect)

    lines = [
        line
        for line, row in rows.items()
        if not (str(row[0]).startswith("#") and (len(row) == 1 or is_remark(row)))
    ]
    if len(lines) > 1 and is_remark(rows[lines[0]]):
        del lines[0]
    while lines:
        row = rows[lines[-1]]
        first = next(position for position, cell in enumerate(row) if cell != "")
        label = row[first]
        if (
            _SUMMARY.fullmatch(fold(label))
            and fold(label) not in expect
            and not any(label in rows[line][first : first + 1] for line in lines[:-1])
        ):
            warnings.warn(
                f"In {name}, row {lines[-1]} ({label!r}) is left out as a summary of "
                "the other rows.",
                IdentframeWarning,
                stacklevel=2,
            )
        elif not (is_remark(row) and len(_filled(row)) == 1):
            break
        lines.pop()
    return {line: rows[line] for line in lines}


def _column_name(cell: Any) -> str:
    return " ".join(str(cell).split()).removeprefix("#").strip()


def _tidy(cell: Any) -> Any:
    return unicodedata.normalize("NFC", cell).strip() if isinstance(cell, str) else cell


def _filled(row: list[Any]) -> list[Any]:
    return [cell for cell in row if cell != ""]


def _is_value(cell: Any) -> bool:
    return not is_blank(cell) and (is_number(cell) or is_date(cell))


def _matches(row: list[Any], expect: set[str]) -> int:
    names = [_column_name(cell) for cell in row]
    return len(expect & {*map(fold, names), *map(without_unit, names)})

"""Users' tables as people save them: the one place that reads CSV, TSV and xlsx."""

from identframe.tables.cells import is_blank, is_number, numbers, refuse
from identframe.tables.dates import dates, holds_dates
from identframe.tables.names import match
from identframe.tables.read import SUFFIXES, read_table

__all__ = [
    "SUFFIXES",
    "dates",
    "holds_dates",
    "is_blank",
    "is_number",
    "match",
    "numbers",
    "read_table",
    "refuse",
]

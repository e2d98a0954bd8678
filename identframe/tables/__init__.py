"""Users' tables as people save them: the one place that reads CSV, TSV and xlsx.

`read` finds the table in a file. `cells` then reads its names and numbers, and `dates`
its dates. `Model.with_data` and the plugin `tables` say what the columns mean.
"""

from identframe.tables.cells import fold, is_blank, is_number, match, numbers, refuse
from identframe.tables.dates import dates, holds_dates
from identframe.tables.read import SUFFIXES, read_table

__all__ = [
    "SUFFIXES",
    "dates",
    "fold",
    "holds_dates",
    "is_blank",
    "is_number",
    "match",
    "numbers",
    "read_table",
    "refuse",
]

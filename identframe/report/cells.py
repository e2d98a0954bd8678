"""Tables and figures in the form that the templates take."""

import base64
import io
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import xarray as xr

from identframe.models.base import Model
from identframe.models.parameters import declare
from identframe.report.mathml import formula
from identframe.results.record import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS, MOST_COLUMNS = 200, 16
DIGITS = 4
# Sharp on a phone and on paper. A bitmap's size does not grow with the runs drawn.
DOTS_PER_INCH, PIXELS_PER_INCH = 170, 96


class Grid(NamedTuple):
    head: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    shape: tuple[int, int]  # before it was cut short


class Picture(NamedTuple):
    source: str
    width: int
    height: int
    description: str


def grid(table: pd.DataFrame) -> Grid:
    """A table as text. Its column `formula`, if it has one, is set as mathematics."""
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        names = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    shown = table.iloc[:MOST_ROWS, :MOST_COLUMNS]
    head = [str(name).replace("_", " ") for name in shown.columns]
    rows = [
        [
            formula(value)
            if name == "formula" and isinstance(value, str)
            else cell(value)
            for name, value in zip(head, row, strict=True)
        ]
        for row in shown.itertuples(index=False, name=None)
    ]
    return Grid(head, [kind.kind in "fiu" for kind in shown.dtypes], rows, table.shape)


def cell(value: Any) -> str:
    """A value in a few characters.

    >>> cell([1 / 3, 12345.678, 2e-7, True, None])
    '0.3333, 12346, 2e-7, yes, –'
    """
    if isinstance(value, float) and math.isinf(value):
        return "∞" if value > 0 else "−∞"
    match plain(None if value is pd.NA else value):
        case None:
            return "–"
        case bool() as truth:
            return "yes" if truth else "no"
        case float() as number:
            form = ".0f" if 10**DIGITS <= abs(number) < 1e6 else f".{DIGITS}g"
            return format(number, form).replace("e-0", "e-").replace("e+0", "e")
        case list() as items:
            return ", ".join(map(cell, items))
        case Mapping() as items:
            return "; ".join(f"{key}: {cell(item)}" for key, item in items.items())
        case other:
            return str(other)


def picture(figure: "Figure", description: str) -> Picture:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(DOTS_PER_INCH)
    # savefig would draw it twice.
    FigureCanvasAgg(figure).print_png(content := io.BytesIO())
    source = "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
    width, height = (round(side * PIXELS_PER_INCH) for side in figure.get_size_inches())
    return Picture(source, width, height, description)


def parameter_grid(source: Model | xr.Dataset) -> Grid:
    if isinstance(source, Model):
        rows: Any = [
            (name, p.value, *p.range, p.scale, p.nuisance)
            for name, p in declare(source.parameters).items()
        ]
    else:
        names = ("parameter", "nominal", "lower", "upper", "scale", "nuisance")
        rows = zip(*(source[name].values for name in names), strict=True)
    columns = ["parameter", "value", "from", "to", "scale", "nuisance"]
    table = pd.DataFrame(rows, columns=columns)
    return grid(table if table["nuisance"].any() else table.drop(columns="nuisance"))

"""The conformal grid that the effective and redundant coordinates make."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from identframe.numerics.figures import (
    EFFECTIVE_COLOUR,
    REDUNDANT_COLOUR,
    panels,
    plane,
    shown,
)
from identframe.numerics.ranges import from_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRID = 50


def level_sets(ds: xr.Dataset, parameters: Any = None) -> "Figure":
    """Level sets of the first effective and redundant coordinates over two parameters.

    Any other parameters are held at the middle of their ranges.
    """
    ds = shown(ds)
    drawing, (axes,) = panels()
    columns = plane(ds, axes, parameters)
    unit = np.zeros((GRID, GRID, ds.sizes["parameter"]))
    unit[..., columns] = np.stack(np.meshgrid(*[np.linspace(-1, 1, GRID)] * 2), axis=-1)
    theta = from_unit(unit, ds)
    x, y = np.moveaxis(theta[..., columns], -1, 0)
    for kind, colour in (
        ("effective", EFFECTIVE_COLOUR),
        ("redundant", REDUNDANT_COLOUR),
    ):
        values = ds.idf.transform(theta.reshape(GRID**2, -1), to=kind).values
        if values.size:
            # Of several, the coordinate that changes most over this plane.
            z = values[:, values.std(axis=0).argmax()].reshape(GRID, GRID)
            axes.contour(x, y, z, 12, colors=colour, linewidths=1, linestyles="-")
            axes.plot([], [], color=colour, label=f"{kind} coordinate constant")
    drawing.legend(loc="outside upper center", ncols=2, frameon=False, fontsize="small")
    return drawing

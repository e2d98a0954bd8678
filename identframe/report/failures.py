"""The runs that failed: why, and where in the ranges."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from identframe import plotting
from identframe.numerics.ranges import to_unit
from identframe.numerics.regions import locate
from identframe.report.cells import Grid, Picture, grid, picture
from identframe.results import record

MOST_REASONS, LONGEST_REASON = 8, 300
WIDE = 20  # over less than this factor, a logarithmic axis has no round ticks
MOST_POINTS = 3_000  # of each kind; more only blacken the plot


class Failures(NamedTuple):
    reasons: Grid
    picture: Picture


def section(samples: xr.Dataset) -> Failures | None:
    return None if samples["ok"].all() else Failures(_reasons(samples), _map(samples))


def _reasons(samples: xr.Dataset) -> Grid:
    # Reasons are numbered from the commonest; the rare ones share a row.
    codes = samples["failure"].values.clip(max=MOST_REASONS + 1)
    reasons = [*record.read(samples)["reasons"][:MOST_REASONS], "other reasons"]
    rows = [
        (
            int((codes == code).sum()),
            reasons[code - 1][:LONGEST_REASON],
            locate(codes == code, samples),
            samples["sample"].values[codes == code][0],
        )
        for code in np.unique(codes[codes > 0])
    ]
    return grid(pd.DataFrame(rows, columns=["runs", "reason", "where", "first sample"]))


def _map(samples: xr.Dataset) -> Picture:
    """The runs over the two parameters that best tell the failed from the rest."""
    theta, failed = samples["theta"].values, ~samples["ok"].values
    unit = to_unit(theta, samples)
    shifts = [abs(u[failed].mean(0) - u.mean(0)) for u in (unit, abs(unit))]
    chosen = np.argsort(-np.maximum(*shifts))[:2]
    points = np.column_stack([theta[:, chosen], samples["sample"].values])
    names = samples["parameter"].values[chosen]
    labels = [*map(plotting.label, names), "run"]
    wide = (samples["scale"] == "log") & (samples["upper"] > WIDE * samples["lower"])
    scales = [*np.where(wide[chosen], "log", "linear"), "linear"]

    figure, (axes,) = plotting.figure()
    for rows, label, colour, marker in (
        (~failed, "succeeded", plotting.SKY, "."),
        (failed, "failed", plotting.RED, "x"),
    ):
        x, y = points[rows][:MOST_POINTS, :2].T
        axes.plot(x, y, marker, color=colour, markersize=4, label=label)
    axes.set(xlabel=labels[0], ylabel=labels[1], xscale=scales[0], yscale=scales[1])
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return picture(figure, f"Failed runs over {' and '.join(names)}")

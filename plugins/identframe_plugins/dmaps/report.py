"""What `dmaps` says and draws about its choice of coordinates."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from identframe.numerics import figures, views
from identframe.numerics.manifolds.clouds import SAME

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Coordinates that rebuild the runs no better than this overlap somewhere.
POOR_CHART = 0.1


def summary(ds: xr.Dataset) -> str:
    """The answer, then whatever limits it."""
    found, limit = int(ds["estimated_dimension"]), ds["limit"].item()
    left = views.percent(max(float(ds["unexplained"]), SAME))
    count = ds.sizes["component"]
    side = ds["embedded"].item().replace("both", "outputs and parameters together")
    coordinates = f"{count} coordinate{'s' * (count != 1)}"
    if limit == "none":
        lines = [f"Dimension: none found. The {side} cannot be told from noise."]
    elif found == 0 and ds["resolved"]:
        lines = [f"The {side} do not vary: dimension 0."]
    elif limit in ("samples", "loud"):
        cause = (
            "There are too few distinct runs to tell curvature from a further dimension: "
            "take more, or narrow the ranges."
            if limit == "samples"
            else f"Noise, {left} of their spread, could hide more."
        )
        lines = [
            f"Cannot tell the dimension of the {side}; it is at least {found}.",
            cause,
        ]
    else:
        held = f", in {coordinates}" * (int(ds["dimension"]) >= found)
        lines = [f"The {side} have dimension {found}{held}."]
        if limit == "noise":
            lines.append(
                f"A lower bound: noise, {left} of the spread, hides weaker directions."
            )
        elif limit == "resolution":
            lines[0] = f"{lines[0][:-1]}, to within {left} of their spread."

    if int(ds["dimension"]) != found:
        lines.insert(0, f"{coordinates.capitalize()}, as asked.")
    if ds.sizes["part"] > 1:
        each = " and ".join(
            map(str, sorted(set(ds["piece_dimension"].values.tolist())))
        )
        lines.append(
            f"The runs form {ds.sizes['part']} pieces of dimension {each}, disconnected: "
            "a step between pieces is not an effective parameter."
        )
    if ds["embedded"] == "outputs" and ds["nuisance"].any():
        lines.append("The count includes the effect of the nuisance parameters.")
    error = float(ds.get("chart_error", 0))
    if ds["resolved"] and error > max(POOR_CHART, 2 * float(ds["unexplained"])):
        remedy = "; more runs would sharpen them" * (int(ds["dimension"]) >= found)
        lines.append(
            f"The coordinates give the runs back only to {error:.0%} "
            f"of their spread{remedy}."
        )
    return "\n".join(lines)


def residuals(ds: xr.Dataset) -> "Figure":
    """How little each eigenvector follows from the coordinates chosen before it."""
    if "selected" not in ds:
        return figures.message("No effective coordinates were found")
    selected = ds["selected"].values
    count = min(np.flatnonzero(selected)[-1] + 8, len(selected))
    numbers, values = np.arange(1, count + 1), ds["selection_residual"].values[:count]
    drawing, (axes,) = figures.panels()
    for chosen, colour, label in (
        (selected[:count], figures.EFFECTIVE_COLOUR, "new direction"),
        (~selected[:count], "0.6", "harmonic"),
    ):
        axes.scatter(numbers[chosen], values[chosen], color=colour, label=label)
    axes.set(xlabel="eigenvector", ylabel="residual of local regression")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
    return drawing

"""Plots of a reduction's `spectrum` and `directions`."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from identframe import plotting

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOWEST = 1e-32  # an eigenvalue this far below the largest is rounding, squared
MOST_MODES = 24


def ladder(
    result: xr.Dataset, rank: int | None = None, resolution: float | None = None
) -> "Figure":
    """The eigenvalues as rungs, coloured by whether they count."""
    figure, (axes,) = plotting.figure()
    spectrum, dimension = result["spectrum"].values, int(result["dimension"])
    largest = spectrum[0] if spectrum[0] > 0 else 1.0
    spectrum, modes = spectrum.clip(LOWEST * largest), np.arange(len(spectrum)) + 1
    rank = len(spectrum) if rank is None else rank
    for name, part, colour in (
        ("determined", slice(dimension), plotting.BLUE),
        ("weak", slice(dimension, rank), plotting.ORANGE),
        ("null", slice(rank, None), plotting.GREY),
    ):
        if len(at := modes[part]):
            axes.hlines(
                spectrum[part], at - 0.4, at + 0.4, colour, label=name, linewidth=3
            )
    if resolution:
        cut = resolution**2 * largest
        axes.axhline(cut, color="black", linestyle=":", linewidth=1, label="resolution")
    axes.set(yscale="log", xlabel="direction", ylabel="eigenvalue")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)
    return figure


def loadings(result: xr.Dataset) -> "Figure":
    """How much each parameter takes part in each direction."""
    result = result.isel(parameter=~result["nuisance"].values, mode=slice(MOST_MODES))
    directions = result["directions"].values
    count, modes = directions.shape
    figure, (axes,) = plotting.figure(size=(4.6 + modes / 12, 1.6 + 0.19 * count))
    extent = (0.5, modes + 0.5, count - 0.5, -0.5)
    image = axes.imshow(
        directions, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", extent=extent
    )
    if int(result["dimension"]) < modes:
        axes.axvline(int(result["dimension"]) + 0.5, color="black")
    axes.set_yticks(range(count), map(plotting.label, result["parameter"].values))
    axes.set_xlabel(
        "direction (those left of the line matter)"
        if int(result["dimension"]) < modes
        else "direction"
    )
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.colorbar(image, label="loading")
    return figure

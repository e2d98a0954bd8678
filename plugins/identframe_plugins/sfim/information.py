"""The observed information beside the expected, at one point of a model with noise."""

import numpy as np
import xarray as xr

from identframe.numerics.ranges import unit_slopes

# Directions under this share of the largest eigenvalue are too weak to compare.
COMPARABLE = 1e-6
# Curvatures within this factor agree, and a point this many standard errors from the
# optimum is not at it.
AGREE, AWAY = 1.5, 0.1


def compare(result: xr.Dataset) -> list[str]:
    """A line on how the two differ; none unless `sample` recorded both, as numbers."""
    if "observed_information" not in result:
        return []
    slopes = unit_slopes(result["theta"].values[0], result)
    expected = result["expected_information"].values * np.outer(slopes, slopes)
    observed = result["observed_information"].values * np.outer(slopes, slopes)
    if not (np.isfinite(expected + observed).all() and expected.any()):
        return []
    values, axes = np.linalg.eigh(expected)
    clear = values > COMPARABLE * values[-1]
    whitening = axes[:, clear] / np.sqrt(values[clear])
    least, most = np.linalg.eigvalsh(whitening.T @ observed @ whitening)[[0, -1]]
    distance = np.linalg.norm(result["score"].values * slopes @ whitening)

    line = f"The observed information is {least:.2g} to {most:.2g} times the expected"
    if distance > AWAY:
        line += f", but this point is {distance:.2g} standard errors from a best fit"
    elif least <= 0:
        line += ": this is a stationary point of the likelihood, but no maximum"
    elif least < 1 / AGREE or most > AGREE:
        line += ", so standard errors are a poor guide here: profile"
    return [f"{line}."]

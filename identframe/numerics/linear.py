"""The scaled parameters in which a linear reduction's `directions` are given.

A result that has `parameter_scaling` and `centre` can be mapped both ways.
"""

import numpy as np
import xarray as xr

from identframe.numerics.ranges import from_unit, to_unit


def centre_of(samples: xr.Dataset, scaling: str) -> np.ndarray:
    """The parameters at which every linear coordinate is zero.

    That is the middle of the ranges or, for raw parameters whose box holds it, the
    origin, as in Brouwer and Eisenberg (2018).
    """
    lower, upper = samples["lower"].values, samples["upper"].values
    if scaling == "none" and ((lower <= 0) & (upper >= 0)).all():
        return np.zeros(len(lower))
    return from_unit(np.zeros(len(lower)), samples)


def offsets(theta: np.ndarray, result: xr.Dataset) -> np.ndarray:
    """Scaled parameters, measured from the centre."""
    match result["parameter_scaling"].item():
        case "range":
            return to_unit(theta, result)
        case "log":
            return np.log(theta / result["centre"].values)
    return theta - result["centre"].values


def from_offsets(scaled: np.ndarray, result: xr.Dataset) -> np.ndarray:
    """The inverse of `offsets`."""
    match result["parameter_scaling"].item():
        case "range":
            return from_unit(scaled, result)
        case "log":
            return result["centre"].values * np.exp(scaled)
    return result["centre"].values + scaled

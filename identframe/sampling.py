"""From a model to samples."""

from typing import Any

import numpy as np
import xarray as xr

from identframe import registry
from identframe.errors import InputError, ModelError, PluginError
from identframe.interfaces import Sampler
from identframe.models.base import Model, Runs, check_memory
from identframe.progress import progress
from identframe.results.samples import assemble, commonest_reason
from identframe.running import run_design
from identframe.steps import check_needs, extend, returned

# The Jacobian's error is measured at this many samples, and at no more than a quarter.
PROBES, FEWEST_PROBES = 32, 8


def sample(
    model: Model,
    sampler: str | Sampler = "sobol",
    *,
    jacobian: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Choose parameters and run the model at each.

    Parameters
    ----------
    model
        The model to run.
    sampler
        A sampler, or the name of an installed one.
    jacobian
        Whether to keep the derivatives too, with their measured error.
    **options
        Fields of that sampler, such as `n` and `seed`.

    Returns
    -------
    `theta`, `y`, `ok` and `held_out`. A failed run is a row of NaN, and is counted.

    Examples
    --------
    >>> import identframe as idf
    >>> idf.sample(idf.load("product"), "sobol", n=8)["y"].shape
    (8, 1)
    """
    if not isinstance(model, Model):
        raise InputError(
            f"sample takes a model, not {type(model).__name__}. See idf.load."
        )
    plugin, count = registry.make("sampler", sampler, options), len(model.nominal)
    check_needs(plugin, model)
    if isinstance(planned := getattr(plugin, "n", None), int):
        check_memory(planned, len(model.observations), count, jacobian)
    design = returned(plugin, plugin(model), "theta")
    if "parameter" in design.coords:
        design = design.reindex(parameter=list(model.parameters))
    theta = design["theta"]
    if dict(theta.sizes) != {
        "sample": design.sizes.get("sample") or -1,
        "parameter": count,
    }:
        raise PluginError(
            f"The sampler {plugin.name!r} must return theta(sample, parameter) with "
            f"{count} parameters and at least one sample, not {dict(theta.sizes)}."
        )
    points = np.asarray(theta.transpose("sample", "parameter"), float)
    runs = run_design(model, points, jacobian)
    if len(runs.failure) == len(points):
        raise ModelError(
            f"Every run of the model failed: {commonest_reason(runs.failure)}. Check "
            "the equations, the initial values and the parameters' ranges."
        )
    samples = assemble(points, runs, model.parameters, model.observations, model)
    if jacobian:
        samples["jacobian_error"] = _jacobian_error(model, samples)
    return extend("sampler", plugin, samples, design.drop_vars("theta"))


def fit(model: Model, **options: Any) -> xr.Dataset:
    """Short for `sample(model, "fit", **options)`."""
    return sample(model, "fit", **options)


def profile(model: Model, **options: Any) -> xr.Dataset:
    """Short for `sample(model, "profile", **options)`."""
    return sample(model, "profile", **options)


def _jacobian_error(model: Model, samples: xr.Dataset) -> xr.DataArray:
    good = np.flatnonzero(samples["ok"])
    count = min(PROBES, len(good), max(FEWEST_PROBES, len(good) // 4))
    rows = np.sort(np.random.default_rng(0).choice(good, count, replace=False))
    theta, y, slopes = (
        samples[name].values[rows] for name in ("theta", "y", "jacobian")
    )
    with progress("Measuring the error"):
        error = model.jacobian_error(theta, Runs(y, slopes, {}))
    return xr.DataArray(error, {"probe": rows}, ("probe", "observation", "parameter"))

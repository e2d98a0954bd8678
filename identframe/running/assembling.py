"""A study's runs as a Dataset."""

import numpy as np
import xarray as xr

from identframe.models.base import Model, Runs
from identframe.progress import progress
from identframe.results.samples import assemble
from identframe.running.budget import probes
from identframe.running.study import Study, all_failed


def samples_at(study: Study, points: np.ndarray, jacobian: bool) -> xr.Dataset:
    return samples_of(study, points, study.routed.run(points, jacobian))


def samples_of(study: Study, points: np.ndarray, runs: Runs) -> xr.Dataset:
    """The runs as a Dataset, with the error of any Jacobians measured."""
    if len(runs.failure) == len(points):
        raise all_failed(runs.failure)
    model = study.model
    if runs.jacobian is not None and model.differenced:
        # Otherwise the model would measure its noise again, outside the study.
        vars(model).setdefault("accuracy", study.routed.accuracy)
    observations = study.routed.observations
    samples = assemble(points, runs, model.parameters, observations, model)
    if runs.jacobian is not None:
        samples["jacobian_error"] = _jacobian_error(study, samples)
    return samples


def _jacobian_error(study: Study, samples: xr.Dataset) -> xr.DataArray:
    good = np.flatnonzero(samples["ok"])
    rng = np.random.default_rng(0)
    rows = np.sort(rng.choice(good, probes(len(good)), replace=False))
    theta, y, slopes = (
        samples[name].values[rows] for name in ("theta", "y", "jacobian")
    )
    model = study.model
    own_way = type(model).jacobian_error is not Model.jacobian_error
    own_way |= model._rougher() is not model
    measuring = model if own_way and model is study.simulator else study.routed
    with progress("Measuring the error"):
        error = measuring.jacobian_error(theta, Runs(y, slopes, {}))
    return xr.DataArray(error, {"probe": rows}, ("probe", "observation", "parameter"))

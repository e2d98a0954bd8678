"""A study's runs as a Dataset."""

import numpy as np
import pandas as pd
import xarray as xr

from identframe.models.base import Model
from identframe.models.runs import Runs
from identframe.numerics.sensitivity import CLEAR
from identframe.progress_bars import progress
from identframe.results.samples import assemble
from identframe.running.budget import probes
from identframe.running.study import Study, all_failed

# A parameter whose slope is nil at this many probes is moved across its range at a few.
FLAT_PROBES, MOVED_PROBES = 8, 4
# A step is this many times the model's accuracy, and this share of its output's size.
STEP_ACCURACIES, LEAST_STEP = 100.0, 1e-6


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
        if (stepwise := _stepwise(study, samples)).any():
            samples["stepwise"] = "parameter", stepwise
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
    own_way |= model.coarsened(1) is not model
    measuring = model if own_way and model is study.simulator else study.routed
    with progress("Measuring the error"):
        error = measuring.jacobian_error(theta, Runs(y, slopes, {}))
    return xr.DataArray(error, {"probe": rows}, ("probe", "observation", "parameter"))


def _stepwise(study: Study, samples: xr.Dataset) -> np.ndarray:
    """Which parameters move the readings only in jumps, as a change point does."""
    probed = samples.isel(sample=samples["probe"].values)
    theta, y, slopes = (probed[name].values for name in ("theta", "y", "jacobian"))
    sizes = pd.Series(abs(y).max(axis=0)).groupby(samples["output"].values)
    share = max(STEP_ACCURACIES * study.model.accuracy, LEAST_STEP)
    least = share * sizes.transform("max").to_numpy()
    ends = np.c_[samples["lower"], samples["upper"]]
    flat = (CLEAR * abs(slopes) * np.ptp(ends, axis=1) <= least[:, None]).all(
        axis=(0, 1)
    )
    stepwise = flat & ~samples["nuisance"].values & (len(theta) >= FLAT_PROBES)
    theta, y = (each[:MOVED_PROBES].repeat(2, axis=0) for each in (theta, y))
    for column in np.flatnonzero(stepwise):
        moved = theta.copy()
        moved[:, column] = np.tile(ends[column], MOVED_PROBES)
        affordable = study.left >= len(moved)
        stepwise[column] = (
            affordable and (abs(study.routed.run(moved).y - y) > least).any()
        )
    return stepwise

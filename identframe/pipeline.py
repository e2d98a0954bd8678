"""The verbs: model --sample--> samples --reduce--> reduction --interpret--> meaning."""

from typing import Any

import numpy as np
import xarray as xr

from identframe import registry
from identframe.errors import InputError, ModelError, PluginError
from identframe.interfaces import Interpreter, Reducer, Sampler
from identframe.models.base import Model, Runs, check_memory
from identframe.models.symbolic import SymbolicModel
from identframe.progress import progress
from identframe.results import record
from identframe.results.samples import assemble, commonest_reason
from identframe.running import run_design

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
    _check_needs(plugin, model)
    if isinstance(planned := getattr(plugin, "n", None), int):
        check_memory(planned, len(model.observations), count, jacobian)
    design = _returned(plugin, plugin(model), "theta")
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
    return _extend("sampler", plugin, samples, design.drop_vars("theta"))


def reduce(
    samples: xr.Dataset, method: str | Reducer = "sfim", **options: Any
) -> xr.Dataset:
    """Find how many combinations of the parameters the outputs depend on.

    Parameters
    ----------
    samples
        The result of `sample`, or of `load` on a table of runs.
    method
        A reducer, or the name of an installed one.
    **options
        Fields of that reducer.

    Returns
    -------
    The samples with `dimension`, `effective` and the method's own variables. They
    speak only of the runs that succeeded, and of the ranges sampled.

    Examples
    --------
    >>> import identframe as idf
    >>> samples = idf.sample(idf.load("product"), "sobol", n=64, jacobian=True)
    >>> int(reduce(samples, "sfim")["dimension"])
    1
    """
    plugin = registry.make("reducer", method, options)
    samples = _prepared(plugin, record.before(samples, "reducer"), None)
    if not samples["ok"].any():
        raise InputError("None of these runs succeeded, so there is nothing to reduce.")
    good = samples if samples["ok"].all() else samples.isel(sample=samples["ok"].values)
    with progress(f"Running {plugin.name}"):
        new = _returned(plugin, plugin(good.copy()), "dimension")
    return _extend("reducer", plugin, samples, _realigned(plugin, new, good, samples))


def interpret(
    reduction: xr.Dataset,
    method: str | Interpreter = "formulas",
    *,
    model: Model | None = None,
    **options: Any,
) -> xr.Dataset:
    """Say what a reduction means in the model's own terms.

    A formula is determined only up to an invertible change of coordinates (`a*b` and
    `log(a*b)` say the same) and is checked only over the sampled ranges.

    Parameters
    ----------
    reduction
        The result of `reduce`, or samples.
    method
        An interpreter, or the name of an installed one.
    model
        The model that was sampled, for interpreters that can use it.
    **options
        Fields of that interpreter.

    Returns
    -------
    The reduction with the method's own variables.
    """
    plugin = registry.make("interpreter", method, options)
    reads = getattr(plugin, "reads", None)
    reduction = record.before(reduction, "interpreter", keep=reads)
    reduced = any(step["kind"] == "reducer" for step in record.steps(reduction))
    if not reduced and ("reducer", reads) in registry.installed().entries:
        reduction = reduce(reduction, str(reads))
    reduction = _prepared(plugin, reduction, model)
    with progress(f"Running {plugin.name}"):
        new = _returned(plugin, plugin(reduction.copy(), model))
    return _extend("interpreter", plugin, reduction, new)


def fit(model: Model, **options: Any) -> xr.Dataset:
    """Short for `sample(model, "fit", **options)`."""
    return sample(model, "fit", **options)


def profile(model: Model, **options: Any) -> xr.Dataset:
    """Short for `sample(model, "profile", **options)`."""
    return sample(model, "profile", **options)


def _check_needs(plugin: Any, model: Model | None) -> None:
    needs = set(getattr(plugin, "needs", ())) - {"jacobian"}
    if needs and model is None:
        raise InputError(f"{plugin.name} needs the model. Pass it as model=.")
    if "symbolic" in needs and not isinstance(model, SymbolicModel):
        raise InputError(
            f"{plugin.name} needs equations: an ODEModel or AlgebraicModel."
        )
    if "data" in needs and model is not None and model.data is None:
        raise InputError(
            f"{plugin.name} needs data. Add them with model.with_data(table)."
        )


def _prepared(plugin: Any, samples: xr.Dataset, model: Model | None) -> xr.Dataset:
    _check_needs(plugin, model)
    if "jacobian" not in getattr(plugin, "needs", ()) or "jacobian" in samples:
        return samples
    return with_jacobians(samples, plugin.name)


def with_jacobians(samples: xr.Dataset, user: str) -> xr.Dataset:
    """Give the runs of a table or a black box a surrogate's gradients."""
    if record.read(samples)["model"]["derivatives"] == "exact":
        raise InputError(f"{user} needs Jacobians. Call sample with jacobian=True.")
    from identframe.numerics.surrogate import with_gradients

    with progress("Fitting a surrogate"):
        result = with_gradients(samples)
    return result.assign(surrogate=True).assign_attrs(samples.attrs)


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


def _returned(plugin: Any, new: Any, *required: str) -> xr.Dataset:
    if not isinstance(new, xr.Dataset) or any(name not in new for name in required):
        got = (
            f"one with {list(new)}"
            if isinstance(new, xr.Dataset)
            else type(new).__name__
        )
        wanted = " with " + " and ".join(required) if required else ""
        raise PluginError(f"{plugin.name!r} must return a Dataset{wanted}, not {got}.")
    return new


def _realigned(
    plugin: Any, new: xr.Dataset, good: xr.Dataset, every: xr.Dataset
) -> xr.Dataset:
    """Put a gap wherever a run failed."""
    if "sample" not in new.dims or good is every:
        return new
    if new.sizes["sample"] != good.sizes["sample"]:
        raise PluginError(
            f"{plugin.name!r} must return one row for each sample it gets."
        )
    if "sample" not in new.coords:
        new = new.assign_coords(sample=good["sample"].values)
    blanks = {"b": False, "U": "", "O": ""}
    fill = {name: blanks.get(v.dtype.kind, np.nan) for name, v in new.variables.items()}
    return new.reindex(sample=every["sample"].values, fill_value=fill)


def _extend(kind: str, plugin: Any, old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    """Add a plugin's variables, and its step to the record."""
    if taken := [name for name in new.data_vars if name in old.variables]:
        raise PluginError(
            f"{plugin.name!r} returned {taken[0]!r}, which is already there."
        )
    try:
        merged = xr.merge(
            [old, new], join="exact", compat="equals", combine_attrs="override"
        )
    except ValueError as error:
        raise PluginError(
            f"What {plugin.name!r} returned does not fit the samples: {error}"
        ) from None
    added = [str(name) for name in merged.variables if name not in old.variables]
    return record.add_step(merged, kind, plugin, added, new.attrs)

"""Gradients for runs that have none, from a surrogate checked on held-out runs."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from identframe.errors import InputError, listing
from identframe.numerics.ranges import to_unit, unit_slopes
from identframe.numerics.surrogate.process import Process, learn_kernel

#: A linear fit and its check need this many runs for each parameter, and one more.
FEWEST_RUNS_EACH = 6
#: With this many for each, the curved test functions gave up their dimension.
ENOUGH_RUNS_EACH = 25
#: The kernel has a number for each pair of parameters.
MAX_PARAMETERS = 100

# Principal components of the outputs that are fitted, and those that shape the kernel.
_COMPONENTS, _LEADING = 24, 6
# A component this faint holds nothing near the resolution of a verdict.
_FAINT = 1e-6
# Inputs that vary less than this along some direction leave the slope there unknown.
_TIED = 1e-2
# Held-out runs at which the error is stated, and those that measure it.
_PROBES, _TESTED = 32, 4096
# A direction counts if it has this share of the largest size that errors could give it.
# On test functions with and without noise, directions that did not exist reached 0.6.
_CLEARANCE = 0.8


class Slopes(NamedTuple):
    """A surrogate's gradients in the units of its input, and how far they hold."""

    jacobian: np.ndarray
    probes: np.ndarray
    probe_error: np.ndarray
    dimension: int
    held_out_error: float


def with_gradients(samples: xr.Dataset) -> xr.Dataset:
    """The samples with a surrogate's Jacobians, at no further run of the model.

    Adds `jacobian` (NaN for failed runs), its standard error `jacobian_error` at some
    held-out runs, `surrogate_error` (on the held-out runs, as a share of the outputs'
    spread, so noise included) and `resolved_dimension`, the number of directions that
    stand clear of the error. That is a lower bound: more runs may show more.

    Raises `InputError` if the runs are too few to show anything.
    """
    ok = samples["ok"].values
    theta = samples["theta"].values[ok]
    unit = to_unit(theta, samples)
    _check_design(unit, [str(name) for name in samples["parameter"].values])
    slopes = fit_slopes(unit, samples["y"].values[ok], samples["held_out"].values[ok])

    stretch = unit_slopes(theta, samples)[:, None]
    jacobian = np.full((len(ok), *slopes.jacobian.shape[1:]), np.nan)
    jacobian[ok] = slopes.jacobian / stretch
    by_reading = ("observation", "parameter")
    return samples.assign(
        jacobian=(("sample", *by_reading), jacobian),
        jacobian_error=xr.DataArray(
            slopes.probe_error / stretch[slopes.probes],
            dims=("probe", *by_reading),
            coords={"probe": samples["sample"].values[ok][slopes.probes]},
        ),
        surrogate_error=slopes.held_out_error,
        resolved_dimension=slopes.dimension,
    )


def fit_slopes(x: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> Slopes:
    """The gradients of ``y`` (N, M) by ``x`` (N, P) in [-1, 1], at every run."""
    # Tables are often sorted, and the process looks hardest at its first rows.
    order = np.random.default_rng(0).permutation(len(x))
    train, test = order[~held_out[order]], order[held_out[order]][:_TESTED]
    probes = np.sort(test[:_PROBES])
    jacobian = np.zeros((len(x), y.shape[1], x.shape[1]))
    error = np.zeros_like(jacobian[probes])
    moving = np.ptp(y, axis=0) > 16 * np.finfo(float).eps * np.abs(y).max(axis=0)
    if not moving.any():
        return Slopes(jacobian, probes, error, 0, 0.0)

    scores, loadings, stretch, remainder = _components(x, y[:, moving])
    kernel = learn_kernel(x[train], scores[train, :_LEADING])
    process = Process(kernel, x[train], scores[train])
    predicted, variance = process.predict(x[test])
    misses = predicted - scores[test]
    missed = np.mean(misses**2, axis=0)

    # The process is sure of the directions that its projection leaves out only because
    # it was fitted so; give them the error of the others. The held-out runs say by how
    # much it understates that.
    spread = process.gradient_variance(x[probes]).mean(axis=2)
    spread *= np.maximum(missed / np.mean(variance + process.noise, axis=0), 1)
    gradient = process.gradient(x)
    predictable = _beats_the_mean(misses, scores[test])
    if not predictable.any():
        _too_few(x, "a surrogate fitted to them predicts nothing of the held-out runs")
    # What cannot be predicted may be noise, or a slope as large as its own size.
    spread[:, ~predictable] = np.maximum(
        spread[:, ~predictable], np.mean(gradient[:, ~predictable] ** 2, axis=(0, 2))
    )
    gradient[:, ~predictable] = 0
    dimension = _resolved(
        (gradient[probes] / np.sqrt(spread)[..., None])[:, predictable],
        misses[:, predictable],
    )
    if dimension == 0:
        _too_few(x, "the gradients of a surrogate are no larger than their error")

    jacobian[:, moving] = stretch[..., None] * (loadings @ gradient)
    reading_error = np.sqrt(spread @ loadings.T**2 + remainder / len(train))
    error[:, moving] = (stretch[probes] * reading_error)[..., None]
    held_out_error = np.sqrt((missed.sum() + remainder.sum()) / moving.sum())
    return Slopes(jacobian, probes, error, dimension, float(held_out_error))


def _components(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Principal components of the standardised outputs, or of their logarithms.

    Gives the scores (N, C), the loadings (M, C), the slope (N, M) of each output by
    its standardised form, and the variance (M,) that the components leave out.
    """
    logged = _better_logged(x, y)
    values = np.where(logged, np.log(np.abs(np.where(logged, y, 1))), y)
    # By the range first, or the squares of very small outputs would underflow.
    scale = np.ptp(values, axis=0)
    scale *= np.std(values / scale, axis=0)
    standard = (values - values.mean(axis=0)) / scale
    _, sizes, rows = np.linalg.svd(standard, full_matrices=False)
    loadings = rows[: min(np.sum(sizes > _FAINT * sizes[0]), _COMPONENTS)].T
    scores = standard @ loadings
    remainder = np.mean((standard - scores @ loadings.T) ** 2, axis=0)
    return scores, loadings, scale * np.where(logged, y, 1), remainder


def _better_logged(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which outputs a simple fit finds likelier as logarithms (Box and Cox 1964)."""
    one_sign = (y > 0).all(axis=0) | (y < 0).all(axis=0)
    logs = np.log(np.abs(np.where(one_sign, y, 1)))
    logs -= logs.mean(axis=0)
    basis, _ = np.linalg.qr(np.column_stack([np.ones(len(x)), x, x**2]))

    def misfit(values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values - basis @ (basis.T @ values), axis=0)

    # Over a narrow range the logarithm is nearly linear, and changes nothing.
    wide = np.ptp(logs, axis=0) > np.log(10)
    with np.errstate(over="ignore", invalid="ignore"):
        return wide & ~(misfit(np.exp(logs)) < misfit(logs))


def _beats_the_mean(misses: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Which components are predicted better than by their mean, beyond chance."""
    # Absolute errors, so that a few runs in a corner do not decide.
    gains = np.abs(scores - np.median(scores, axis=0)) - np.abs(misses)
    return gains.mean(axis=0) > 2 * gains.std(axis=0) / np.sqrt(len(gains))


def _resolved(signal: np.ndarray, misses: np.ndarray) -> int:
    """Count the directions of Jacobians (probes, C, P) whose entries err by 1.

    Errors alone give a largest singular value near √C + √P, and more if the components
    err together, which their held-out misses show.
    """
    _, components, parameters = signal.shape
    together = np.linalg.norm(np.sign(misses), ord=2) / np.sqrt(len(misses))
    chance = np.sqrt(components) + together * np.sqrt(parameters)
    sizes = np.median(np.linalg.svd(signal, compute_uv=False), axis=0)
    return int(np.sum(sizes > _CLEARANCE * chance))


def _check_design(unit: np.ndarray, names: list[str]) -> None:
    if len(names) > MAX_PARAMETERS:
        raise InputError(
            f"Gradients are estimated from runs for at most {MAX_PARAMETERS} "
            f"parameters, not {len(names)}. Hold some fixed, or give the model itself."
        )
    fewest = FEWEST_RUNS_EACH * (len(names) + 1)
    if len(unit) < fewest:
        _too_few(unit, f"it takes at least {fewest}")
    _, sizes, rows = np.linalg.svd(unit - unit.mean(axis=0), full_matrices=False)
    if sizes[-1] < _TIED * np.sqrt(len(unit)):
        tied = [n for n, part in zip(names, rows[-1], strict=True) if abs(part) > 0.1]
        raise InputError(
            f"The runs do not vary {listing(tied)} independently, so their effects "
            "cannot be told apart. Leave one out of the parameters, or add runs that "
            "fill the ranges."
        )


def _too_few(x: np.ndarray, why: str) -> None:
    runs, parameters = x.shape
    enough = ENOUGH_RUNS_EACH * (parameters + 1)
    if runs > enough / 2:
        enough = 4 * runs  # Halves the error that noise causes.
    raise InputError(
        f"{runs:,} successful runs are too few to tell which combinations of "
        f"{parameters} parameters matter: {why}. About {enough:,} would usually do; "
        "narrower ranges and less noise need fewer."
    )

"""The `fit` sampler."""

import contextlib
import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.descent import Optimum
from identframe.numerics.threads import one_blas_thread
from identframe_plugins.fitting import noise, plots, signs
from identframe_plugins.fitting.multistart import (
    ENOUGH_AGREED,
    agreeing,
    drawn_starts,
    multistart,
)
from identframe_plugins.fitting.objective import Misfit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Equally good fits whose coordinates differ by more than this (5%) disagree.
SCATTERED = 0.05
# Only fits this close to the best are compared so: looser ones differ by their error.
TIED = 1e-4
MOST_LISTED = 6
MAX_STARTS = 100_000


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Bounded maximum likelihood from many starts. The samples are the optima.

    They come best first, and `best` repeats the first. No number of starts proves
    that it is the global optimum; `agreed` counts those that reached it. Without data,
    the fit aims at the nominal outputs. Priors, where parameters have them, steer the
    fit but are left out of `log_likelihood`.

    Parameters
    ----------
    starts
        How many, of which the first is the nominal point; or the points themselves, in
        any form that `model.evaluate` takes; or an earlier result.
    starts_in
        "range" or "bounds". By default half lie in the ranges and half reach up to 20
        times beyond them.
    iterations
        The most runs of the model for one descent.
    seconds
        Stop after this long, compiling aside, with the best found so far; or sooner,
        if it is slow work and five starts agree.
    """

    name: ClassVar[str] = "fit"
    space_filling: ClassVar[bool] = False
    plots: ClassVar[tuple[str, ...]] = ("data",)

    starts: Any = 20
    starts_in: str | None = None
    seed: int = 0
    iterations: int = 500
    seconds: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "starts", _checked_starts(self.starts))
        if self.starts_in not in (None, "range", "bounds"):
            raise idf.InputError(
                f"starts_in is {self.starts_in!r}. Choose 'range' or 'bounds'."
            )
        if not isinstance(self.iterations, int | np.integer) or self.iterations < 1:
            raise idf.InputError("iterations must be a whole number, 1 or more.")
        if self.seconds is not None and not self.seconds > 0:
            raise idf.InputError("seconds must be positive, or None for no limit.")

    def __call__(self, model: idf.Model) -> xr.Dataset:
        if self.seconds and not model.differenced:
            model.run(model.nominal[None], jacobian=True)  # compiling is not counted
        # A black box may want its threads.
        with contextlib.nullcontext() if model.differenced else one_blas_thread():
            return self._search(model, time.monotonic(), self.seconds or math.inf)

    def _search(self, model: idf.Model, now: float, seconds: float) -> xr.Dataset:
        misfit, optima = self._fitted(model, now + seconds)
        return described(misfit, optima, optima)

    def _fitted(self, model: idf.Model, deadline: float) -> tuple[Misfit, list[Optimum]]:
        """The misfit and its optima, best first. Some offsets may have been set free."""
        starts = self.starts
        while True:
            misfit = Misfit(model)
            drawn = drawn_starts(misfit, starts, self.starts_in, self.seed)
            optima = multistart(misfit, drawn, self.iterations, deadline)
            best = misfit.coordinates.theta(optima[0].x)
            if not (freed := signs.freed(model, best)):
                return misfit, optima
            # All starts are run again: a wrong sign may have led any of them astray.
            model = model.replace(parameters={**model.parameters, **freed})
            starts = np.vstack([best, misfit.coordinates.theta(drawn[1:, 0])])

    def summary(self, result: xr.Dataset) -> str:
        values = (f"{name} = {value:.4g}" for name, value in _estimates(result).items())
        best = f"Best fit: {listing(values, MOST_LISTED)}."
        return "\n".join([best, *quality(result)])

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        return {
            "log_likelihood": result["best_log_likelihood"],
            "estimates": {
                name: {"value": value, "intervals": []}
                for name, value in _estimates(result).items()
            },
            "starts": result["starts"],
            "agreed": result["agreed"],
            "converged": result["best_converged"],
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """The estimates, and whether each is on a bound or differs between best fits."""
        columns = ["best", "on_bound", "scattered"]
        table = result.reset_coords()[columns].to_dataframe()
        return table.rename(columns={"best": "estimate"})

    def plot(self, result: xr.Dataset, kind: str | None = None, **options: Any) -> "Figure":
        return getattr(plots, kind or self.plots[0])(result, **options)


def _checked_starts(starts: Any) -> Any:
    """A count, or points in a form that a result's record can hold."""
    if isinstance(starts, xr.Dataset):
        starts = starts["theta"].isel(sample=starts["ok"].values)
    if isinstance(starts, xr.DataArray) and "parameter" in starts.indexes:
        names = starts["parameter"].values.tolist()
        return {name: starts.sel(parameter=name).values for name in names}
    counted = isinstance(starts, int | np.integer) and 1 <= starts <= MAX_STARTS
    if not (counted or isinstance(starts, Mapping) or np.ndim(starts)):
        raise idf.InputError(
            f"starts is {starts!r}. Give a whole number from 1 to {MAX_STARTS:,}, "
            "sets of parameters, or the result of a fit."
        )
    return starts


def described(
    misfit: Misfit, optima: Sequence[Optimum], samples: Sequence[Optimum]
) -> xr.Dataset:
    """What fits and profiles both hold. The first of the `samples` is the best fit."""
    model, coordinates, best = misfit.model, misfit.coordinates, optima[0]
    x = np.array([optimum.x for optimum in samples])
    theta, log_prior = coordinates.theta(x), misfit.log_prior(x).sum(1)
    values = np.array([optimum.value for optimum in samples])
    log_likelihood = np.where(np.isinf(values), np.nan, -values) - log_prior
    tied = [optimum.x for optimum in optima if optimum.value < best.value + TIED]
    derived = [
        coordinates.formula(formula, x[:1], model.constants)[0][0]
        for formula in model.derived.values()
    ]
    return xr.Dataset(
        {
            "theta": (("sample", "parameter"), theta),
            "log_likelihood": ("sample", log_likelihood),
            "converged": ("sample", [optimum.converged for optimum in samples]),
            "best": ("parameter", theta[0]),
            "best_derived": ("derived", np.array(derived, float)),
            "best_log_likelihood": log_likelihood[0],
            "best_converged": best.converged,
            **noise.checks(misfit, x[0]),
            "on_bound": ("parameter", np.equal(best.x, misfit.box).any(0)),
            "held_to_sign": ("parameter", signs.pulls(model, theta[0]) > 1),
            "scattered": ("parameter", np.ptp(tied, axis=0) > SCATTERED),
            "has_prior": ("parameter", np.isin(range(x.shape[1]), list(misfit.priors))),
            "observed": ("observation", misfit.likelihood.values),
            "censored": ("observation", misfit.likelihood.censored),
            "has_data": model.data is not None,
            "has_noise": misfit.likelihood.stated,
            "agreed": agreeing(optima),
            **misfit.tally,
        },
        {"derived": np.array(list(model.derived), str)},
    )


def quality(result: xr.Dataset, undetermined: Collection[str] = ()) -> Iterator[str]:
    """How good the best fit is, and how far to trust that it is the best.

    Nothing more is said of the parameters that are known to be `undetermined`.
    """

    def marked(key: str, but: Collection[str] = ()) -> str:
        names = result["parameter"].values[result[key].values]
        return listing((name for name in names if name not in but), MOST_LISTED)

    starts, agreed = int(result["starts"]), int(result["agreed"])
    reached = f"reached by {agreed} of {starts} starts" if starts > 1 else "from 1 start"
    yield f"Log-likelihood {float(result['best_log_likelihood']):.3f}, {reached}."
    if result["poor"]:
        yield (
            f"The fit is poor: it misses the data by {float(result['scatter']):.3g} times "
            "their noise. Trust no estimate until the model or the noise is mended."
        )
    if result["flat"]:
        yield (
            "The fitted outputs are all alike. If the data show a trend or a peak, no "
            "start came near it: give values that do."
        )
    if names := marked("noise_unknown"):
        yield (
            f"The fit passes through every reading behind {names}, which therefore cannot "
            "be estimated. Trust no interval or error until you state the noise."
        )
    if not result["best_converged"]:
        yield (
            "That fit ran out of iterations or time, or into failed runs, so it may not "
            "be an optimum."
        )
    elif agreed <= 1 and result["has_data"]:
        yield "There may be a better optimum: try more starts."
    if (left := int(result["starts_planned"]) - starts) and agreed < ENOUGH_AGREED:
        yield f"Time ran out before {left} more starts."
    if redrawn := int(result["starts_redrawn"]):
        yield f"Starts with no finite likelihood were drawn again ({redrawn} in all)."
    if names := marked("has_prior"):
        yield f"The priors on {names} count in the fit, but not in that figure."
    if not result["has_data"]:
        yield "With no data, the nominal outputs stand in for them."
    if not result["has_noise"]:
        yield "No noise is stated, so a standard deviation of 1 is assumed."
    if names := marked("held_to_sign"):
        yield (
            f"The data pull {names} through 0, but a bare value keeps its sign. "
            "If the sign may change, give a range such as (-1, 1)."
        )
    if names := marked("scattered", but=undetermined):
        yield f"Equally good fits differ in {names}."
    if names := marked("on_bound", but=undetermined):
        yield f"On a bound: {names}."


def _estimates(result: xr.Dataset) -> dict[str, float]:
    names = [*result["parameter"].values, *result["derived"].values]
    values = [*result["best"].values, *result["best_derived"].values]
    return {str(name): float(value) for name, value in zip(names, values, strict=True)}

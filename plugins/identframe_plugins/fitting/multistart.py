"""Fits from many starts."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import identframe as idf
from identframe.numerics.coordinates import latin_hypercube
from identframe.numerics.descent import Optimum, Search, Task, run
from identframe.numerics.trust import restricted
from identframe_plugins.fitting.objective import Misfit

# All in log-likelihood, in which the 95% threshold is 1.92.
TOLERANCE = 1e-8
TIE, AGREEMENT = 1e-6, 0.01
# If the noise is stated, polishing ends where twenty iterations gain less than this,
# and only the likely winner needs more than the looser tolerance.
CRAWL, LOOSER = 5e-4, 1e-5
MAX_STARTS = 100_000
# Half the starts reach this far past the ranges: a factor of 20 on a log scale.
BEYOND_RANGE = 3.0
REDRAWS = 4
# The search solves roughly, and gives up early on runs that blow up. Every optimum is
# then polished at the model's own accuracy, for at least this many iterations.
SEARCH_RTOL, SEARCH_STEPS, POLISH = 1e-5, 5000, 20
# A direction is a plateau under this curvature, and worth leaving if Gauss-Newton,
# which does not see the scale, expects this gain.
PLATEAU_CURVATURE, PLATEAU_GAIN, LONGEST_LEAP = 1e-3, 0.02, 40.0


class _Descent(NamedTuple):
    """An optimum, its start, and how often that had to be drawn again."""

    optimum: Optimum
    start: np.ndarray
    redrawn: int

    @property
    def value(self) -> float:
        return self.optimum.value


class Fits(NamedTuple):
    """The optima, best first, with where each began."""

    optima: list[Optimum]
    starts: np.ndarray
    planned: int
    redrawn: int


def checked_starts(starts: Any) -> Any:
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


def deadline_after(seconds: float | None, model: idf.Model) -> float | None:
    if seconds is None:
        return None
    if not seconds > 0:
        raise idf.InputError("seconds must be positive, or None for no limit.")
    if not model.differenced:
        # Compiling is not counted.
        model.run(model.nominal[None], jacobian=True)
    return time.monotonic() + seconds


def drawn_starts(
    misfit: Misfit, starts: Any, starts_in: str | None, seed: int
) -> np.ndarray:
    """(start, try, parameter): each start, and others to try if the model fails there."""
    if not isinstance(starts, int | np.integer):
        theta = misfit.model.batch(starts)[0]
        if not len(theta) or not np.isfinite(theta).all():
            raise idf.InputError("starts must hold at least one point, and no NaN.")
        return misfit.coordinates.of(theta)[:, None]
    rng = np.random.default_rng(seed)
    draws = [_draw(misfit, int(starts), starts_in, rng) for _ in range(1 + REDRAWS)]
    draws[0][0] = misfit.coordinates.of(misfit.model.nominal)
    return np.stack(draws, axis=1)


def multistart(
    misfit: Misfit, starts: np.ndarray, iterations: int, deadline: float | None
) -> Fits:
    """Descend from each of `drawn_starts` with rough solves, and polish what is found."""
    found = {}
    rough = misfit.rougher(SEARCH_RTOL, SEARCH_STEPS)
    searches = (_search(tries, misfit, iterations) for tries in starts)
    with idf.progress("Fitting", len(starts)) as advance:
        for place, descent in run(rough, misfit.box, searches, misfit.width, deadline):
            found[place] = descent
            advance(1)

    ranked = sorted(found, key=lambda place: found[place].value)
    # A start that only the limit on steps has failed gets its chance if all did.
    ranked = [place for place in ranked if np.isfinite(found[place].value)] or ranked
    lowest = found[ranked[0]].value
    leader = min(place for place in ranked if found[place].value <= lowest + LOOSER)

    def polish(place: int) -> Search[_Descent]:
        begun = found[place].optimum
        left = max(iterations - begun.iterations, min(iterations, POLISH))
        task = Task(begun.x, TOLERANCE, left)
        if misfit.likelihood.stated and np.isfinite(lowest):
            tolerance = TOLERANCE if place == leader else LOOSER
            task = task._replace(tolerance=tolerance, mark=lowest, crawl=CRAWL)
        finer = yield task
        finer = finer._replace(iterations=begun.iterations + finer.iterations)
        return found[place]._replace(optimum=finer)

    polishes = map(polish, ranked)
    for rank, descent in run(misfit, misfit.box, polishes, misfit.width, deadline):
        found[ranked[rank]] = descent

    # On a flat ridge the earliest start wins, not whichever rounding favours.
    tied = min(descent.value for descent in found.values()) + TIE
    if np.isinf(tied):
        raise idf.ModelError(_hopeless(misfit, starts[0, :1]))
    ranked = sorted(found, key=lambda place: (max(found[place].value, tied), place))
    optima, begun, redrawn = zip(*(found[place] for place in ranked), strict=True)
    return Fits(list(optima), np.array(begun), len(starts), sum(redrawn))


def _search(tries: np.ndarray, misfit: Misfit, iterations: int) -> Search[_Descent]:
    for redrawn, start in enumerate(tries):
        optimum = yield from _descend(Task(start, TIE, iterations), misfit)
        descent = _Descent(optimum, start, redrawn)
        if np.isfinite(descent.value):
            break
    return descent


def _descend(task: Task, misfit: Misfit) -> Search[Optimum]:
    """Minimise, and try once to get off any plateau on which that ends."""
    first = yield task
    leap = off_plateau(first, misfit, task.held) if first.converged else None
    if leap is None:
        return first
    second = yield task._replace(start=leap)
    best = second if second.value < first.value - task.tolerance else first
    return best._replace(iterations=first.iterations + second.iterations)


def off_plateau(
    optimum: Optimum, misfit: Misfit, held: np.ndarray | bool
) -> np.ndarray | None:
    """A point at which parameters that have run off to extremes matter again, or None.

    Out there their effect dies away exponentially, so its slope still says whether
    the data want them back, and its size how far back they begin to count.
    """
    lower, upper = misfit.box
    free = ~(held | pressing(optimum.x, optimum.gradient, misfit.box))
    hessian = restricted(optimum.hessian, free)
    axes = np.linalg.eigh(hessian).eigenvectors
    # Rayleigh quotients keep digits that the eigenvalues lose to the largest.
    curvatures = np.abs((hessian @ axes * axes).sum(0))
    curvatures = curvatures.clip(min=np.exp(-2 * LONGEST_LEAP))
    slopes = (optimum.gradient * free) @ axes
    inward = ((lower + upper) / 2 - optimum.x) @ axes * slopes < 0
    wanted = (curvatures < PLATEAU_CURVATURE) & (
        slopes**2 > 2 * PLATEAU_GAIN * curvatures
    )
    if not (chosen := wanted & inward).any():
        return None
    return optimum.x + free * (
        axes @ (chosen * np.sign(slopes) * np.log(curvatures) / 2)
    )


def pressing(
    x: np.ndarray, gradient: np.ndarray, box: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Which parameters lie on a bound and would cross it."""
    return (x <= box[0]) & (gradient > 0) | (x >= box[1]) & (gradient < 0)


def _draw(
    misfit: Misfit, count: int, starts_in: str | None, rng: np.random.Generator
) -> np.ndarray:
    coordinates, (lower, upper) = misfit.coordinates, misfit.box
    if starts_in not in (None, "range", "bounds"):
        raise idf.InputError(f"starts_in is {starts_in!r}. Choose 'range' or 'bounds'.")
    if starts_in == "bounds":
        return lower + (upper - lower) * latin_hypercube(count, len(lower), rng)
    x = coordinates.scatter(count, rng)
    if starts_in is None:
        least, most = coordinates.widened(BEYOND_RANGE)
        x[1::2] = least + (most - least) * latin_hypercube(count // 2, len(lower), rng)
    return x


def _hopeless(misfit: Misfit, first: np.ndarray) -> str:
    model, theta = misfit.model, misfit.coordinates.theta(first)
    y, _, failure = model.run(theta, jacobian=True)
    reason = failure.get(0, "a prior is zero, or the readings are vastly off")
    impossible = np.flatnonzero(np.isneginf(misfit.likelihood.terms(theta, y)[0]))
    for row in impossible[:1]:
        output, _, time = model.observations.iloc[row][["output", "condition", "time"]]
        when = "" if np.isnan(time) else f" at time {time:g}"
        reason = (
            f"the data are impossible under the predictions, since {output}{when} is "
            f"read as {misfit.likelihood.values[row]:g} and the model gives {y[0, row]:g}"
        )
    return (
        f"No start of the fit has a finite likelihood. At the first: {reason}. Check "
        "the nominal and initial values, when the model starts, and the noise."
    )

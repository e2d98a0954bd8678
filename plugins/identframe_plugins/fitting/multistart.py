"""Fits from many starts, for `fit`: a rough search, and then a polish of what it finds."""

import itertools
from typing import Any, NamedTuple

import numpy as np

import identframe as idf
from identframe.numerics.coordinates import latin_hypercube, swapped
from identframe.numerics.descent import Optimum, Search, Task, run
from identframe_plugins.fitting.objective import Misfit

# In log-likelihood, in which the 95% threshold is 1.92. Only the best fit needs the
# tight tolerance, unless no noise is stated and the scale is therefore arbitrary.
TIGHT, LOOSE, AGREEMENT = 1e-8, 1e-5, 0.01
# Half the starts reach this far past the ranges: a factor of 20 on a log scale.
BEYOND_RANGE = 3.0
REDRAWS = 4
# The search solves roughly, and gives up early on runs that blow up.
SEARCH_RTOL, SEARCH_STEPS = 1e-5, 5000
# Enough iterations for a fit that starts beside its optimum.
FEW_ITERATIONS = 20
MOST_EXCHANGED = 12  # among more parameters, there are too many pairs to try


class Descent(NamedTuple):
    """An optimum, its start, and how often that had to be drawn again."""

    optimum: Optimum
    start: np.ndarray
    redrawn: int


def multistart(
    misfit: Misfit, starts: np.ndarray, iterations: int, deadline: float
) -> list[Descent]:
    """The descent from each of `drawn_starts` that there was time for, best first."""
    stated, found = misfit.likelihood.stated, {}
    task = Task(starts[0, 0], LOOSE if stated else TIGHT, iterations)
    rough = misfit.rougher(SEARCH_RTOL, SEARCH_STEPS)
    searches = (_search(tries, task, misfit) for tries in starts)
    with idf.progress("Fitting", len(starts)) as advance:
        for place, descent in run(rough, misfit.box, searches, misfit.width, deadline):
            found[place] = descent
            advance(1)

    def polish(places: list[int], task: Task) -> None:
        tasks = [task._replace(start=found[place].optimum.x) for place in places]
        for place, finer in zip(places, misfit.minimise(tasks, deadline), strict=False):
            runs = found[place].optimum.iterations + finer.iterations
            found[place] = found[place]._replace(
                optimum=finer._replace(iterations=runs)
            )

    def ranked() -> list[int]:
        # On a flat ridge the earliest start wins, not whichever rounding favours.
        tied = min(each.optimum.value for each in found.values()) + 2 * task.tolerance
        return sorted(found, key=lambda i: (max(found[i].optimum.value, tied), i))

    lowest = found[ranked()[0]].optimum.value
    # A start that only the limit on steps has failed gets its chance if all did.
    alive = [i for i in ranked() if found[i].optimum.value < np.inf] or ranked()
    polish(alive, task._replace(mark=lowest if stated and lowest < np.inf else np.nan))
    order = ranked()
    best = found[order[0]]
    if np.isinf(best.optimum.value):
        raise idf.ModelError(_why_hopeless(misfit, starts[0, :1]))
    if best.optimum.converged:
        polish(order[:1], task._replace(tolerance=TIGHT, iterations=FEW_ITERATIONS))
        optimum = found[order[0]].optimum._replace(converged=True)
        found[order[0]] = best._replace(optimum=optimum)
    return [found[place] for place in order]


def _search(tries: np.ndarray, task: Task, misfit: Misfit) -> Search[Descent]:
    """Descend from the first start at which the model runs, and off any plateau."""
    for redrawn, start in enumerate(tries):  # noqa: B007
        optimum = yield task._replace(start=start)
        if optimum.value < np.inf:
            break
    # Where a parameter has run off, its effect dies away exponentially. Its gradient
    # over its curvature still says whether the data want it back.
    x, gradient = optimum.x, optimum.gradient
    home = x.clip(*misfit.coordinates.ranges)
    if optimum.converged:
        wanted = gradient**2 > 4 * AGREEMENT * optimum.hessian.diagonal()
        if (stuck := wanted & ((home - x) * gradient < 0)).any():
            second = yield task._replace(start=np.where(stuck, home, x))
            optimum = second if second.value < optimum.value else optimum
    return Descent(optimum, start, redrawn)


def drawn_starts(
    misfit: Misfit, starts: Any, starts_in: str | None, seed: int
) -> np.ndarray:
    """(start, try, parameter): each start, and others to try if the model fails there."""
    coordinates, rng = misfit.coordinates, np.random.default_rng(seed)
    if not isinstance(starts, int | np.integer):
        theta = misfit.model.batch(starts)[0]
        if not len(theta) or not np.isfinite(theta).all():
            raise idf.InputError("starts must hold at least one point, and no NaN.")
        return coordinates.of(theta)[:, None]

    def within(count: int, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return lower + (upper - lower) * latin_hypercube(count, len(lower), rng)

    def draw(count: int) -> np.ndarray:
        if starts_in == "bounds":
            return within(count, *misfit.box)
        x = coordinates.scatter(count, rng)
        if starts_in is None:
            x[1::2] = within(count // 2, *coordinates.widened(BEYOND_RANGE))
        return x

    drawn = np.stack([draw(int(starts)) for _ in range(1 + REDRAWS)], axis=1)
    drawn[0, 0] = coordinates.of(misfit.model.nominal)
    return drawn


def exchanged(
    misfit: Misfit, best: Optimum, mark: float, deadline: float
) -> list[Optimum]:
    """Fits in which two parameters have changed places, as two exponentials can."""
    parameters = misfit.model.parameters.values()
    places = [j for j, parameter in enumerate(parameters) if not parameter.nuisance]
    if len(places) > MOST_EXCHANGED:
        return []
    pairs = list(itertools.combinations(places, 2))
    starts = swapped(misfit.coordinates.theta(best.x), pairs)
    lower, upper = misfit.coordinates.limits
    within = ((lower <= starts) & (starts <= upper)).all(1)
    tasks = [
        Task(x, LOOSE, FEW_ITERATIONS, mark=mark)
        for x in misfit.coordinates.of(starts[within])
    ]
    return misfit.rougher(0, SEARCH_STEPS).minimise(tasks, deadline)


def _why_hopeless(misfit: Misfit, first: np.ndarray) -> str:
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

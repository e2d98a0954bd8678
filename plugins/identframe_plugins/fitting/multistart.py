"""Fits from many starts, for `fit`: a rough search, and then a polish of what it finds."""

import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import identframe as idf
from identframe.numerics.coordinates import latin_hypercube, swapped
from identframe.numerics.descent import HUGE, Optimum, Search, Task, run
from identframe_plugins.fitting.objective import Misfit

# In log-likelihood, in which the 95% threshold is 1.92. Only the best fit needs the
# tight tolerance, unless no noise is stated and the scale is therefore arbitrary.
TIGHT, LOOSE, AGREEMENT = 1e-8, 1e-5, 0.01
# Half the starts reach this far past the ranges: a factor of 20 on a log scale.
BEYOND_RANGE = 3.0
REDRAWS = 4
# The search solves roughly, and gives up early on runs that blow up.
SEARCH_RTOL, SEARCH_STEPS = 1e-5, 5000
# Under a time limit, no start begins after this share of it once this many agree.
SHARE_IF_AGREED, ENOUGH_AGREED = 0.3, 5
# Enough iterations for a fit that starts beside its optimum.
FEW_ITERATIONS = 12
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
    stated, found = misfit.likelihood.stated, dict[int, Descent]()
    task = Task(starts[0, 0], LOOSE if stated else TIGHT, iterations)
    early = time.monotonic() + SHARE_IF_AGREED * (deadline - time.monotonic())

    def ranked(tie: float) -> list[tuple[float, int]]:
        """Each misfit over the lowest, less the tie, with the place of its start."""
        values = np.array([descent.optimum.value for descent in found.values()])
        gaps = values - values.min(initial=HUGE) - tie
        return sorted(zip(gaps.clip(min=0), found, strict=True))

    def searches() -> Iterator[Search[Descent]]:
        for tries in starts:
            late = time.monotonic() > early
            if late and sum(gap == 0 for gap, _ in ranked(AGREEMENT)) >= ENOUGH_AGREED:
                return
            yield _search(tries, task, misfit)

    rough = misfit.rougher(SEARCH_RTOL, SEARCH_STEPS)
    with idf.progress("Fitting", len(starts)) as advance:
        for place, descent in run(
            rough, misfit.box, searches(), misfit.width, deadline
        ):
            found[place] = descent
            advance(1)

    # On a flat ridge the earliest start wins, not whichever rounding favours.
    order = ranked(tie := 2 * task.tolerance)
    # A start that only the limit on steps has failed gets its chance if all did.
    places = [i for gap, i in order if gap < np.inf] or list(found)
    leader = found[places[0]]
    if stated and leader.optimum.value < np.inf:
        task = task._replace(mark=leader.optimum.value)
    polishes = (_polish(found[i], task, found[i] is leader) for i in places)
    for rank, descent in run(misfit, misfit.box, polishes, misfit.width, deadline):
        found[places[rank]] = descent

    descents = [found[place] for _, place in ranked(tie)]
    if np.isinf(descents[0].optimum.value):
        raise idf.ModelError(_why_hopeless(misfit, starts[0, :1]))
    return descents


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


def _polish(descent: Descent, task: Task, is_best: bool) -> Search[Descent]:
    """Go on from a rough optimum, at the model's own accuracy."""
    rough = descent.optimum
    fine = yield task._replace(start=rough.x)
    converged, runs = (
        rough.converged or fine.converged,
        rough.iterations + fine.iterations,
    )
    if is_best and fine.converged:
        fine = yield Task(fine.x, TIGHT, FEW_ITERATIONS)
    return descent._replace(optimum=fine._replace(converged=converged, iterations=runs))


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

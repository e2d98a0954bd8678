"""Fits to a reference's own outputs from far away, and which of them are twins."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import identframe as idf
from identframe.numerics.coordinates import Coordinates, latin_hypercube, swapped
from identframe.numerics.descent import Local, Optimum, Search, Task, run
from identframe.numerics.quantities import Quantities
from identframe.numerics.subspaces import singular_directions

if TYPE_CHECKING:
    from . import Alternatives

# Lengths are in `Coordinates`, where 1 is a factor of e.
BEYOND_RANGE = 2.5  # how far past the ranges the scattered starts reach
DISTINCT = 0.02  # nearer than this, two values are one
LONGEST_SLIDE = 10.0  # how far a direction that the outputs ignore is taken to run
# The search solves roughly and gives up early on wild runs. Twins are then polished.
SEARCH_RTOL, SEARCH_STEPS = 1e-6, 2000
ITERATIONS, POLISH, REFIT, MOST_SLIDES = 40, 25, 10, 12
# Damping in proportion to the misfit converges fast where solutions are not isolated
# (Yamashita and Fukushima 2001), and keeps a fit from drifting along them.
DAMPING = 1e-3
# No reading is weighted over this many times the most sensitive one of its output.
MOST_WEIGHT = 1e3
# A quantity differs if it does so by this many times what the mismatch could explain.
CLEAR = 10.0
# Directions under this share of the strongest are slid along, as sfim calls them weak.
WEAK = 1e-3
MOST_TWINS = 12
SEARCH_SHARE = 0.7  # of the time; the rest is for confirming


class Twin(NamedTuple):
    theta: np.ndarray
    error: float
    differs: np.ndarray  # by quantity


class Found(NamedTuple):
    """The twins of `reference`, the exact ones and then the nearest first."""

    reference: np.ndarray
    twins: list[Twin]
    tried: int
    matched: int
    timed_out: bool


def find_twins(
    model: idf.Model, quantities: Quantities, options: "Alternatives"
) -> Found:
    coordinates, rng = (
        Coordinates(model.parameters),
        np.random.default_rng(options.seed),
    )
    rough = model.coarsened(SEARCH_RTOL, SEARCH_STEPS)
    references = _references(model, coordinates, rng)
    # A black box may spend its time in another process.
    clock = time.monotonic if model.differenced else time.process_time
    end, results = clock() + options.seconds, []
    for reference in references:
        target = _Target(model.refined(), coordinates, reference, clock)
        if rough.run(reference[None], jacobian=True).failure:
            rough = model
        starts = _starts(target, options.starts, rng)
        results.append(target.twins(rough, starts, quantities, options.tolerance, end))
        if results[-1].twins:
            return results[-1]
        if results[-1].timed_out:
            break
    return results[0]._replace(timed_out=results[-1].timed_out)


def _references(
    model: idf.Model, coordinates: Coordinates, rng: np.random.Generator
) -> list[np.ndarray]:
    """The nominal point, and another in the ranges if it may be its own twin."""
    x = np.vstack([coordinates.of(model.nominal), coordinates.scatter(4, rng)])
    theta = np.vstack([model.nominal, coordinates.theta(x[1:])])
    runs = model.run(theta, jacobian=True)
    good = [row for row in range(len(x)) if row not in runs.failure]
    if not good:
        raise idf.ModelError(
            f"The model fails at its nominal values ({runs.failure[0]}), so there are "
            "no outputs to match. Change them."
        )
    slopes = np.asarray(runs.jacobian)[good] * coordinates.slopes(x[good])[:, None]
    values = np.linalg.svd(slopes, compute_uv=False)
    ranks = (values > WEAK * np.median(values[:, 0])).sum(1)
    special = ranks[0] < np.median(ranks) or len(set(theta[0])) < len(theta[0])
    # The better determined a point, the farther it lies from where twins meet.
    clearest = 1 + values[1:, max(ranks.max() - 1, 0)].argsort()[-1:]
    return list(theta[good][[0, *clearest][: 1 + special]])


def _starts(target: "_Target", count: int, rng: np.random.Generator) -> np.ndarray:
    """The reference with two values exchanged, and points scattered past the ranges."""
    coordinates, moving = target.coordinates, target.jacobian.any(0)
    pairs = list(itertools.combinations(np.flatnonzero(moving), 2))
    swaps = swapped(target.theta, rng.permutation(pairs)[: count // 2])
    ranges, (least, most) = coordinates.ranges, coordinates.widened(BEYOND_RANGE)
    cube = latin_hypercube(count - len(swaps), len(least), rng)
    scattered = least + (most - least) * cube
    scattered[::3] = ranges[0] + (ranges[1] - ranges[0]) * cube[::3]
    return np.vstack([coordinates.of(swaps), scattered])


class _Point(NamedTuple):
    x: np.ndarray
    error: float
    values: np.ndarray  # of the quantities
    units: np.ndarray  # how much each changes over a length of 1
    slack: np.ndarray  # how far each could move without the mismatch showing it


class _Target:
    """The outputs at a reference, and the points that match them."""

    def __init__(
        self,
        model: idf.Model,
        coordinates: Coordinates,
        theta: np.ndarray,
        clock: Callable[[], float],
    ) -> None:
        self.model, self.coordinates, self.clock = model, coordinates, clock
        self.theta, self.x = theta, coordinates.of(theta)
        runs = model.run(theta[None], jacobian=True)
        self.y = runs.y[0]
        self.jacobian = np.asarray(runs.jacobian)[0] * coordinates.slopes(self.x)
        sizes = np.linalg.norm(self.jacobian, axis=1)
        # An output that nothing moves here, such as a total, is judged by its size.
        sizes = np.maximum(sizes, np.sqrt(model.accuracy) * np.abs(self.y))
        outputs = model.observations["output"].factorize()[0]
        largest = np.zeros(outputs.max() + 1)
        np.maximum.at(largest, outputs, sizes)
        self.broad = np.where(largest > 0, largest, 1)[outputs]
        self.scale = np.maximum(sizes, self.broad / MOST_WEIGHT)
        self.timed_out = False

    def twins(
        self,
        rough: idf.Model,
        starts: np.ndarray,
        quantities: Quantities,
        tolerance: float,
        end: float,
    ) -> Found:
        def fit(start: np.ndarray) -> Search[Optimum]:
            return (yield Task(start, (tolerance / 100) ** 2, ITERATIONS))

        pause = self.clock() + SEARCH_SHARE * (end - self.clock())
        fits = list(self._run(rough, self.broad, map(fit, starts), pause))
        near = [f.x for f in fits if _root_mean_square(f) < 3 * tolerance]
        home = self._examine(self.model, [self.x], quantities, tolerance)
        points = self._examine(rough, near, quantities, np.inf)

        # One of each kind is polished, and slid as near to the reference as it goes.
        searches = (self._slide(p.x, tolerance) for p in self._distinct(points, home))
        ends = list(self._run(self.model, self.scale, searches, end))
        points = self._examine(self.model, ends, quantities, tolerance)
        twins = [
            Twin(self.coordinates.theta(p.x), p.error, _differs(p, home[0]))
            for p in self._distinct(points, home)
        ]
        return Found(self.theta, twins, len(fits), len(near), self.timed_out)

    def _distinct(self, points: list[_Point], home: list[_Point]) -> list[_Point]:
        """Those that differ from the reference and from each other, nearest first."""
        kept = list(home)
        for point in sorted(points, key=lambda point: point.error):
            if home and all(_differs(point, other).any() for other in kept):
                kept.append(point)
        return sorted(kept[1:], key=lambda p: self._distance(p.x))[:MOST_TWINS]

    def _slide(self, start: np.ndarray, tolerance: float) -> Search[np.ndarray]:
        """Move towards the reference along weak directions while the outputs match."""
        precise = max(self.model.accuracy, 1e-13) ** 2
        here = yield Task(start, precise, POLISH)
        allowed, length = max(_root_mean_square(here), tolerance / CLEAR), 2.0
        for _ in range(MOST_SLIDES if np.isfinite(here.value) else 0):
            curvatures, axes = np.linalg.eigh(here.hessian)
            weak = axes[:, curvatures < WEAK**2 * curvatures[-1]]
            step = weak @ (weak.T @ (self.x - here.x))
            if min(size := float(np.linalg.norm(step)), length) < DISTINCT * CLEAR / 2:
                break
            moved = here.x + step * min(1, length / size)
            there = yield Task(moved, (allowed / 100) ** 2, REFIT)
            nearer = self._distance(there.x) < self._distance(here.x) - DISTINCT / 100
            if nearer and _root_mean_square(there) <= allowed:
                here = there
            else:
                length = min(length, size) / 3
        return (yield Task(here.x, precise, REFIT)).x

    def _examine(
        self,
        model: idf.Model,
        rows: list[np.ndarray],
        quantities: Quantities,
        tolerance: float,
    ) -> list[_Point]:
        """The points whose every reading is within the tolerance."""
        if not rows:
            return []
        x = np.array(rows)
        residuals, jacobians = self._residuals(model, self.scale, x)
        errors = np.abs(residuals).max(1)
        good = errors <= tolerance
        x, errors = x[good], errors[good]
        sizes, directions = singular_directions(jacobians[good])
        blur = np.linalg.norm(residuals[good], axis=1) + CLEAR * model.accuracy
        reach = blur[:, None] / np.maximum(sizes, blur[:, None] / LONGEST_SLIDE)
        theta = self.coordinates.theta(x)
        gradients = quantities.gradients(theta, self.coordinates.slopes(x))
        slack = np.linalg.norm(gradients @ directions * reach[:, None], axis=2)
        units = np.linalg.norm(gradients, axis=2)
        columns = x, errors, quantities.values(theta), units, slack
        return list(map(_Point._make, zip(*columns, strict=True)))

    def _run(
        self, model: idf.Model, scale: np.ndarray, searches: Iterable, end: float
    ) -> Iterator:
        def misfit(x: np.ndarray) -> Local:
            if self.clock() > end:
                self.timed_out = True
                raise TimeoutError
            residuals, jacobians = self._residuals(model, scale, x)
            # asinh keeps a run that is far off from being ruled by its worst reading.
            root = np.sqrt(len(scale))
            jacobians /= root * np.hypot(1, residuals)[..., None]
            residuals = np.arcsinh(residuals) / root
            value = (residuals**2).sum(1) / 2
            damping = DAMPING * value[:, None, None] * np.eye(x.shape[1])
            gradient = (residuals[:, None] @ jacobians)[:, 0]
            return Local(value, gradient, jacobians.mT @ jacobians + damping)

        width = self.coordinates.batch_width(len(scale))
        with contextlib.suppress(TimeoutError):
            for _, result in run(misfit, self.coordinates.box, searches, width):
                yield result

    def _residuals(
        self, model: idf.Model, scale: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        runs = model.run(self.coordinates.theta(x), jacobian=True)
        jacobians = np.asarray(runs.jacobian) * self.coordinates.slopes(x)[:, None]
        return (runs.y - self.y) / scale, jacobians / scale[:, None]

    def _distance(self, x: np.ndarray) -> float:
        return float(np.linalg.norm(x - self.x))


def _differs(one: _Point, other: _Point) -> np.ndarray:
    """The quantities that are pinned down at both points, to different values."""
    pinned = (CLEAR * one.slack < one.units) & (CLEAR * other.slack < other.units)
    least = np.maximum(
        CLEAR * (one.slack + other.slack), DISTINCT * np.minimum(one.units, other.units)
    )
    return pinned & (np.abs(one.values - other.values) > least)


def _root_mean_square(optimum: Optimum) -> float:
    return float(np.sqrt(2 * optimum.value))

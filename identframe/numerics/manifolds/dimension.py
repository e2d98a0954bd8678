"""The dimension of a cloud of points, with no bandwidth to choose.

Around a few anchors, the cloud is fitted as a polynomial of d local coordinates, for
d = 1, 2, ... What such a fit leaves is one of three things. Curvature shrinks as the
degree rises. Noise does not, and the parameters cannot predict it. A further dimension
does not shrink either, but they can.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from identframe.numerics.arrays import count_terms, monomials, spaced, standardise
from identframe.numerics.manifolds.local import neighbours

#: Beyond this dimension a few thousand points have no neighbourhoods to speak of.
MOST_DIMENSIONS = 8
#: With fewer distinct points no neighbourhood holds a curved fit.
FEWEST_POINTS = 24
ANCHORS = 20
#: Small neighbourhoods follow sharp bends; large ones afford a high degree.
SIZES = (16, 48, 144, 432)
MOST_TERMS, HIGHEST_DEGREE = 84, 6
#: A residual is steady if the highest degree leaves this share of what the one before
#: left. Curvature leaves 0.1 to 0.6 of it, thickness and noise all of it.
STEADY = 0.85
#: Shares of a residual's variance that the parameters predict: under the first it is
#: noise, over the second a dimension.
UNRELATED, RELATED = 0.2, 0.5
#: A coordinate that cuts the residual by this factor took up more than noise.
DROP = 2.5
#: One that leaves this share of it took up nothing else.
FLAT = 0.75
#: A residual within this factor of the resolution counts as on the line.
MARGIN = 3.0
#: Noise over this share of the spread could hide even a strong direction.
LOUD = 0.25

Limit = Literal["resolution", "full", "noise", "loud", "samples", "none"]


@dataclass(frozen=True)
class Estimate:
    """A lower bound on the dimension, and what kept it from being higher.

    `limit` is "resolution" (what is left is under it), "full" (no more readings or
    parameters), "noise", "loud" (so much noise that the bound says little), "samples"
    (too few for this curvature or dimension) or "none" (no structure was found).
    `residuals[d]` is the share of the spread that d coordinates leave.
    """

    dimension: int
    limit: Limit
    residuals: tuple[float, ...]

    @property
    def resolved(self) -> bool:
        """Whether the bound can be taken as the dimension."""
        return self.limit not in ("loud", "samples")

    @property
    def unexplained(self) -> float:
        """The share of the spread left over; a weaker direction would not be seen."""
        known = self.dimension < len(self.residuals)
        return self.residuals[self.dimension] if known else 0.0


def estimate_dimension(
    points: np.ndarray,
    parameters: np.ndarray | None = None,
    *,
    resolution: float = 1e-3,
) -> Estimate:
    """How many coordinates describe `points` to `resolution` of their spread.

    `points` are distinct and of total variance 1. `parameters`, if given, are what
    produced each row; they only tell noise from signal and cap the answer.
    """
    count, ambient = points.shape
    if ambient == 0:
        return Estimate(0, "full", (0.0,))
    if count < FEWEST_POINTS:
        return Estimate(1, "samples", (1.0,))
    if parameters is not None and _follows(points, parameters):
        levels = _levels(points, parameters)
        return _climb(levels, min(ambient, parameters.shape[1]), resolution)

    # With no parameters to ask, the whole profile has to show where the noise starts.
    profile = []
    for level in _levels(points, None):
        profile.append(level)
        if level.residual < resolution:
            return _climb(iter(profile), len(profile), resolution)
    drops = [d for d, level in enumerate(profile, 1) if level.drop >= DROP]
    # A thin last direction is taken as real: noise would have two or more.
    last = max(drops, default=ambient)
    if last >= ambient - 1:
        if parameters is not None or ambient > MOST_DIMENSIONS:
            return Estimate(0, "none", (1.0,))
        last = ambient
    return _climb(iter(profile), last, resolution)


def _climb(levels: Iterator["_Level"], most: int, resolution: float) -> Estimate:
    """Add coordinates, up to `most`, while what is left is a further dimension."""
    residuals = [1.0]

    def answer(dimension: int, limit: Limit) -> Estimate:
        return Estimate(dimension, limit, tuple(residuals))

    for dimension, level in enumerate(levels, 1):
        residuals.append(level.residual)
        noise: Limit = "noise" if level.residual < LOUD else "loud"
        if level.residual < resolution * (1 if level.steady else MARGIN):
            return answer(dimension, "resolution")
        if dimension == most:
            return answer(dimension, noise if level.steady else "full")
        if not level.steady:
            return answer(dimension, "samples")
        if level.predicted < UNRELATED:
            return answer(dimension, noise)
        if level.predicted < RELATED:
            # Noise with some curvature in it gains little from one more coordinate.
            following = next(levels, None)
            flat = following and following.residual > FLAT * level.residual
            return answer(dimension, noise if flat else "samples")
    dimension = len(residuals)
    return answer(dimension, "full" if dimension == most else "samples")


def _follows(points: np.ndarray, parameters: np.ndarray) -> bool:
    """Whether the points depend on the parameters at all, locally or on the whole."""
    rows = spaced(len(points), 256)
    nearest = neighbours(parameters, rows, 1)[:, 0]
    # Unrelated points of total variance 1 lie at a mean squared distance of 2.
    if np.square(points[rows] - points[nearest]).sum(axis=1).mean() < 1:
        return True
    constant = np.full((1, len(points), 1), len(points) ** -0.5)
    leading = standardise(points[None, :, :1])
    return _predicted_share(leading, constant, parameters[None]) > UNRELATED


@dataclass(frozen=True)
class _Level:
    """What is left with some number of coordinates."""

    residual: float
    steady: bool
    predicted: float
    drop: float


def _levels(points: np.ndarray, parameters: np.ndarray | None) -> Iterator[_Level]:
    """The fits with 1, 2, ... coordinates, each computed when it is asked for."""
    count, ambient = points.shape
    sizes = sorted({min(size, count // 2) for size in SIZES})
    near = neighbours(points, spaced(count, ANCHORS), sizes[-1])
    if parameters is not None:
        sizes = [n for n in sizes[:-1] if _mixed(parameters, near[:, :n])] + sizes[-1:]
    patches = [_Patches(points[near[:, :size]]) for size in sizes]
    for dimension in range(1, min(ambient - 1, MOST_DIMENSIONS) + 1):
        patches = [p for p in patches if 2 * count_terms(dimension, 2) <= p.size]
        if not patches:
            return
        for patch in patches:
            patch.add_coordinate()
        least = min(patch.residual for patch in patches)
        # A steady residual counts only if no other neighbourhood does far better.
        steady = [p for p in patches if p.kept > STEADY and p.residual < DROP * least]
        predicted = np.nan
        # The smallest neighbourhood with room for the parameters is the least curved.
        for patch in steady:
            if parameters is not None and np.isnan(predicted):
                predicted = patch.predicted(parameters[near[:, : patch.size]])
        yield _Level(least, bool(steady), predicted, max(p.drop for p in patches))


def _mixed(parameters: np.ndarray, near: np.ndarray) -> bool:
    """Whether typical neighbourhoods hold more than a few lines of a grid.

    A polynomial could zigzag along those, and so hide a dimension.
    """

    def levels(values: np.ndarray) -> np.ndarray:
        return 1 + np.count_nonzero(np.diff(np.sort(values, axis=-2), axis=-2), axis=-2)

    wanted = np.minimum(levels(parameters), HIGHEST_DEGREE + 1)
    return bool((np.median(levels(parameters[near]), axis=0) >= wanted).all())


class _Patches:
    """Neighbourhoods of one size, fitted with ever more local coordinates.

    Attributes
    ----------
    left, leading, residual
        What the fit leaves, its leading direction, and its typical size.
    drop
        The factor by which the last coordinate cut the residual.
    kept
        The share of the residual that the highest degree left.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.size = points.shape[1]
        self.points = points - points.mean(axis=1, keepdims=True)
        self.left = self.points
        self.leading = _leading_direction(self.left)
        self.coordinates = self.points[..., :0]
        self.residual = float(np.sqrt(np.median(points.var(axis=1).sum(axis=1))))

    def add_coordinate(self) -> None:
        """Refit with one more coordinate, along the residual's leading direction."""
        new = self.points @ self.leading
        old = self.coordinates
        new -= old @ (old.mT @ new) / self.size
        self.coordinates = np.concatenate([old, standardise(new)], axis=-1)

        dimension = self.coordinates.shape[-1]
        room = min(self.size // 2, MOST_TERMS)
        degree = max(
            p for p in range(HIGHEST_DEGREE + 1) if count_terms(dimension, p) <= room
        )
        self.basis = np.linalg.qr(monomials(self.coordinates, degree)).Q
        weights = self.basis.mT @ self.points
        self.left = self.points - self.basis @ weights
        self.leading = _leading_direction(self.left)

        terms, lower = (count_terms(dimension, p) for p in (degree, degree - 1))
        squares = np.square(self.left).sum(axis=(1, 2)) + np.finfo(float).tiny
        before = squares + np.square(weights[:, lower:]).sum(axis=(1, 2))
        variance = squares / (self.size - terms)
        residual = float(np.sqrt(np.median(variance)))
        self.drop, self.residual = self.residual / residual, residual
        self.kept = float(np.sqrt(np.median(variance * (self.size - lower) / before)))

    def predicted(self, parameters: np.ndarray) -> float:
        """The share of the leading residual that the parameters predict."""
        return _predicted_share(self.left @ self.leading, self.basis, parameters)


def _leading_direction(residuals: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(residuals.mT @ residuals).eigenvectors[..., -1:]


def _predicted_share(
    residual: np.ndarray, basis: np.ndarray, parameters: np.ndarray
) -> float:
    """Median adjusted R² of a residual on the parameters, beyond a basis fitted before."""
    free = basis.shape[1] - basis.shape[2]
    degrees = [p for p in (1, 2) if count_terms(parameters.shape[2], p) <= free // 2]
    if not degrees:
        return np.nan
    terms = monomials(standardise(parameters), degrees[-1])[..., 1:]
    terms = np.linalg.qr(terms - basis @ (basis.mT @ terms)).Q
    total = np.square(residual).sum(axis=(1, 2)) + np.finfo(float).tiny
    left = 1 - np.square(terms.mT @ residual).sum(axis=(1, 2)) / total
    return float(1 - np.median(left) * free / (free - terms.shape[2]))
